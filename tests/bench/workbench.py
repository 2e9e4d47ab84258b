"""The pages and the JSON routes on a run of 100,000 readings, while `/metrics` is scraped."""

import json
import random
import time
from concurrent.futures import ThreadPoolExecutor
from statistics import median
from threading import Event

from tests.bench import long_replies
from tests.support.harness import Figure, harness
from tests.support.http import fetch

ITEMS, MODELS = 10_000, 10
SUITE = """
name = "large"
items = "items.jsonl"
prompt = "{{ question }}"
slices = ["kind"]
[checks.target]
grade = "number"
"""
API = "/api/runs/large"
PAGES = ["/", "/runs/large", "/runs/large/readings", API, f"{API}/readings/99999"]
PAGES += [f"{API}/readings", f"{API}/readings?page=1000", f"{API}/grid?page=200"]
FILTERS = [
    f"{API}/{view}?{query}"
    for view in ("readings", "grid")
    for query in (
        "model=m3",
        "show=missed",
        "show=ok&page=900",
        "slice=kind%3Dk2",
        "disagree=1",
        "min=0&max=1&page=150",
        "field=target&page=900",
        "item=q9999",
    )
]
SEARCHES = [f"{API}/readings?q={text}" for text in ("needle", "e", "not+in+any+reply")]
_TRIES = 3
_WORDS = [f"{start}{end}" for start in ("che", "lo", "ma", "re") for end in ("ck", "nd", "st", "p")]


def figures():
    with harness() as at, ThreadPoolExecutor() as pool:
        at.evalq("grade", *_write_run(at.evalq), "--name=large")
        server = at.evalq.start("serve", "--port=0")
        address = server.stdout.readline().strip()
        done = Event()
        scrapes = pool.submit(_scrape, address, done)
        try:
            first_s = _seconds(f"{address}{API}/readings?wait=0")
            whole_s = first_s + _seconds(address + API)
            found = f"{first_s * 1000:.0f} ms; all are there in {whole_s:.1f} s"
            yield Figure(
                "100,000 readings of 0.5 kB: first opened", found, "< 300 ms", first_s < 0.3
            )
            for measure, paths, most_s in (
                ("a page", PAGES, 0.3),
                ("a filter", FILTERS, 0.3),
                ("a search", SEARCHES, 2),
            ):
                times = [median(_seconds(address + path) for _ in range(_TRIES)) for path in paths]
                yield _slowest(f"  {measure}", times, most_s)
            assert json.loads(fetch(address + SEARCHES[0]).text)["total"] == MODELS
            assert json.loads(fetch(f"{address}{API}/readings").text)["total"] == ITEMS * MODELS
            yield Figure("  its report, built", f"{_seconds(f'{address}/runs/large/report'):.1f} s")
        finally:
            done.set()
        yield _slowest("  /metrics, all the while", scrapes.result(), 1)
        yield from long_replies.figures(at.evalq, address)
        server.terminate()  # Killed, it would leave its idle helpers to time out.
        server.wait()


def _write_run(evalq):
    draw = random.Random(0)
    items = (
        {"id": f"q{n}", "question": f"What is {n} + 1?", "kind": f"k{n % 5}", "target": n + 1}
        for n in range(ITEMS)
    )
    rows = (
        {
            "model": f"m{model}",
            "item": f"q{n}",
            "reply": f"{' '.join(draw.choices(_WORDS, k=100))} {'needle' * (n == ITEMS - 1)}\n"
            f"Answer: {n + (draw.random() < 0.8)}",
        }
        for n in range(ITEMS)
        for model in range(MODELS)
    )
    evalq.write("items.jsonl", "\n".join(map(json.dumps, items)))
    answers = evalq.write("answers.jsonl", "\n".join(map(json.dumps, rows)))
    return evalq.write("suite.toml", SUITE), answers


def _seconds(url):
    started = time.monotonic()
    answer = fetch(url)
    assert answer.status == 200, (url, answer)
    return time.monotonic() - started


def _scrape(address, done):
    times = []
    while not done.wait(0.2):
        times.append(_seconds(f"{address}/metrics"))
    return times


def _slowest(measure, times, most_s):
    found = (
        f"{max(times) * 1000:.0f} ms at most, median {median(times) * 1000:.0f}, of {len(times)}"
    )
    return Figure(measure, found, f"< {most_s * 1000:,.0f} ms", max(times) < most_s)

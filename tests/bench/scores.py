"""What a trend, a macro-F1 and PDFs cost, each beside the nearest command without it."""

import json
import os
import random
from unittest.mock import patch

import evalq as api
from tests.support.harness import Figure, harness
from tests.support.pdfs import pdf_of


def figures():
    with harness() as at:
        yield from _trend(at)
        yield from _classes(at)
        yield from _pdfs(at)


def _timed(at, measure, *command):
    cost = at.timed(*command)
    return Figure(measure, f"{cost.wall_s:.2f} s, {cost.cpu_s:.2f} s of CPU")


def _trend(at):
    suite = at.evalq.folder / at.evalq.questions(100)
    rows = [{"model": "m", "item": f"q{n}", "reply": "yes"} for n in range(100)]
    with patch.dict(os.environ, at.evalq.env):
        for step in range(200):
            api.grade(suite, rows, tag={"step": step}, grade="exact", progress=False)
    yield _timed(at, "a trend of 200 runs", "trend", "--by=step")
    yield _timed(at, "the same, with a picture", "trend", "--by=step", "--chart=trend.png")
    yield _timed(at, "the list of those runs", "runs")


def _classes(at):
    draw, names = random.Random(0), [f"class_{n}" for n in range(77)]
    rows = (
        {"id": n, "prompt": "?", "target": right, "reply": draw.choice([right] * 300 + names)}
        for n, right in enumerate(draw.choices(names, k=20_000))
    )
    path = at.evalq.write("classes.jsonl", "\n".join(map(json.dumps, rows)))
    items = ("--columns=item=id", "--model=m")
    for grader, measure in (("choice", "with macro-F1"), ("exact", "by `exact`, with none")):
        yield _timed(
            at, f"20,000 replies {measure}", "grade", path, path, *items, "--grade", grader
        )


def _pdfs(at):
    at.serve({"m": {}})
    for number in range(1000):
        at.evalq.write(f"{number}.pdf", pdf_of(*[f"Invoice {number}"] * 5))
    at.evalq.write("pdfs.csv", "doc,total\n" + "".join(f"{n}.pdf,{n}\n" for n in range(1000)))
    for files, measure in (('["doc"]', "1,000 PDFs of five pages"), ("[]", "those items alone")):
        text = f'items = "pdfs.csv"\nfiles = {files}\nprompt = "{{{{ total }}}}"\n[checks.total]'
        suite = at.evalq.write("pdfs.toml", text)
        yield _timed(at, f"a plan for {measure}", "run", suite, "--models=lab/m", "--dry-run")

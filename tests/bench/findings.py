"""A report of ten times the models, and a label draw from 200 MB of replies."""

import asyncio
import json
import random
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

from tests.support.harness import Figure, harness

SUITE = """
name = "many"
items = "items.jsonl"
prompt = "{{ question }}"
slices = ["kind"]
[checks.total]
grade = "number"
[checks.colour]
grade = "choice"
choices = ["red", "green", "blue"]
extract = "(red|green|blue)"
"""
COLOURS = ("red", "green", "blue")
_WORDS = [f"{start}{end}" for start in ("che", "lo", "ma", "re") for end in ("ck", "nd", "st", "p")]
_TRIES = 4


def figures():
    with harness() as at:
        for models in (30, 300):
            write_run(at.evalq, f"models-{models}", models, items=100, words=40)
        # A command's peak memory starts from that of this process, so reports are built in another.
        with ProcessPoolExecutor(1, get_context("spawn")) as pool:
            few, many = pool.submit(_least_costs, at.evalq.env).result()
        for measure, unit, before, after in zip(
            ("A report, 30 to 300 models: CPU", "  its size"), ("s", "MB"), few, many, strict=True
        ):
            found = f"{after / before:.1f}× ({before:.2f} to {after:.2f} {unit})"
            yield Figure(measure, found, "≤ 11×", after <= 11 * before)

        replies_mb = write_run(at.evalq, "long", models=10, items=1000, words=4000) / 1e6
        peak_mb = at.timed("label", "long", "--sample=20").peak_mb
        found = f"{peak_mb / replies_mb:.2f} ({peak_mb:.0f} of {replies_mb:.0f} MB)"
        measure = "A label draw's peak memory ÷ the replies"
        yield Figure(measure, found, "≤ 1", peak_mb <= replies_mb)


def _least_costs(env):
    """Ten small reports take turns with a large one, so that both meet the same load."""
    _reports(env, 30, times=1)  # This loads the code and the templates.
    tries = [(_reports(env, 30, times=10), _reports(env, 300, times=1)) for _ in range(_TRIES)]
    return [min(costs) for costs in zip(*tries, strict=True)]


def _reports(env, models, times):
    """The mean CPU time of a report, and its size in MB. It is built here, with no start-up."""
    from evalq.runner.settings import Settings
    from evalq.runner.usecases.findings import report

    settings, started = Settings(env), time.process_time()
    for _ in range(times):
        html = asyncio.run(report(settings, f"models-{models}", html=True)).html
    return (time.process_time() - started) / times, len(html.encode()) / 1e6


def write_run(evalq, name, models, items, words):
    """Grades replies of models that range from poor to good. Returns the replies' size."""
    draw, size = random.Random(0), 0
    rows = (
        {"id": f"q{n}", "question": f"{n} + 1?", "kind": f"k{n % 5}"}
        | {"total": n + 1, "colour": COLOURS[n % 3]}
        for n in range(items)
    )
    evalq.write("items.jsonl", "\n".join(map(json.dumps, rows)))
    with (evalq.folder / "answers.jsonl").open("w") as answers:
        for model in range(models):
            skill, cost = draw.uniform(0.3, 0.95), 10 ** draw.uniform(-4, -2)
            for n in range(items):
                colour = COLOURS[(n + (draw.random() > skill)) % 3]
                reply = " ".join(draw.choices(_WORDS, k=words))
                reply += f"\nIt is {colour}. Answer: {n + (draw.random() < skill)}"
                row = {"model": f"lab{model % 7}/model-{model}", "item": f"q{n}", "reply": reply}
                print(json.dumps(row | {"cost_usd": cost}), file=answers)
                size += len(reply)
    evalq("grade", evalq.write("suite.toml", SUITE), "answers.jsonl", f"--name={name}")
    return size

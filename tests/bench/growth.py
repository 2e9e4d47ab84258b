"""Each feature at its usual size and at ten times that, on varied replies.

The target is for a command's whole CPU. Beside it stands the ratio with start-up aside, taking the
same command on a tiny run as start-up. That ratio is noisy where the work itself is small.
"""

import json
import random
import subprocess
import sys

from tests.bench.prose import prose, reply
from tests.support.harness import MODELS, NO_BUDGET, Figure, cost_of, harness

ITEMS, MOST_GROWTH = (3, 336, 3360), 11
_RUN = ("run", "items.csv", "--models=lab/*", NO_BUDGET)
_COMMANDS = {
    "run": (*_RUN, "--name=first", "--tag=step=1"),
    "a cached repeat": (*_RUN, "--name=second", "--tag=step=2"),
    "pick --best, from the cache": ("pick", "items.csv", "--models=lab/*", "--best", NO_BUDGET),
    "report --html": ("report", "first", "--html=report.html"),
    "compare": ("compare", "first", "second"),
    "trend": ("trend", "items", "--by=step"),
    "show --failed": ("show", "first", "--failed"),
    "label --sample 20": ("label", "first", "--sample=20"),
    "export": ("export", "first"),
    "export as CSV": ("export", "first", "--format=csv"),
    "export as Parquet": ("export", "first", "--format=parquet"),
    "grade": ("grade", "items.csv", "answers.jsonl"),
    "to_pandas": "import evalq; evalq.load('first').to_pandas()",
    "cache export": ("cache", "export", "first"),
    "cache verify": ("cache", "verify"),
    "cache prune": ("cache", "prune", "--older-than=0", "--yes"),
    "cache import": ("cache", "import", "first.evalq"),
}


def figures():
    for name, costs in zip(_COMMANDS, zip(*map(_costs, ITEMS), strict=True), strict=True):
        start_s, usual_s, large_s = (each.cpu_s for each in costs)
        ratio, aside = large_s / usual_s, (large_s - start_s) / max(usual_s - start_s, 0.01)
        found = f"{ratio:.1f}× ({usual_s:.1f} s, {large_s:.1f} s); {aside:.0f}× start-up aside"
        yield Figure(f"10 times the readings: {name}", found, "≤ 11×", ratio <= MOST_GROWTH)


def serve(at, items, models):
    """The models are close in skill, which is a pick's worst case. Every right answer is 1."""
    chance = random.Random(0)
    rows = (f'i{number},"{prose(chance, 1, 4)}",1\n' for number in range(items))
    at.evalq.write("items.csv", "id,prompt,target\n" + "".join(rows))
    answers = {
        name: [reply(chance, 1 + (chance.random() < 0.3), 20) for _ in range(items)]
        for name in models
    }
    at.serve({name: {"replies": replies} for name, replies in answers.items()})
    return answers


def timed(at, command):
    """`command` is the arguments of a command, or a program that uses evalq from Python."""
    if not isinstance(command, str):
        return at.timed(*command)
    python, place = [sys.executable, "-c", command], {"cwd": at.evalq.folder, "env": at.evalq.env}
    return cost_of(lambda output: subprocess.Popen(python, stdout=output, stderr=output, **place))


def _costs(items):
    with harness() as at:
        rows = (
            json.dumps({"item": f"i{number}", "model": name, "reply": text})
            for name, replies in serve(at, items, MODELS).items()
            for number, text in enumerate(replies)
        )
        at.evalq.write("answers.jsonl", "\n".join(rows))
        return [timed(at, command) for command in _COMMANDS.values()]

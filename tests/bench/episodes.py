"""Episodes with a shell, on a slow model, beside the least time that their turns could take."""

import json
import math

from evalq.providers.simulator.roster import roster
from evalq.runner.sandbox.shell import most_at_once
from tests.support.harness import NO_BUDGET, Figure, harness
from tests.support.shells import recipe

EPISODES, TURNS, MODEL_S, TARGET_S = 200, 10, 1, 90
SUITE = """
items = "items.jsonl"
prompt = "Count to nine in the file named {{ id }}."
[agent]
solution = "solution"
[agent.shell]
checks = { counted = "counted.sh" }
"""


def figures():
    with harness() as at:
        model = next(iter(roster()))
        at.simulator.put(model, latency_s=(MODEL_S, MODEL_S))
        at.evalq.env["EVALQ_SIMULATOR_URL"] = at.simulator.url
        commands = [f"echo {turn} >> count" for turn in range(1, TURNS)]
        items = (json.dumps({"id": f"e{n}", "solution": commands}) for n in range(EPISODES))
        at.evalq.write("items.jsonl", "\n".join(items))
        at.evalq.write("suite.toml", SUITE)
        at.evalq.write("counted.sh", f'test "$(wc -l < count)" = {TURNS - 1}')
        run = ("run", "suite.toml", f"--models=sim/{model}", NO_BUDGET, "--fail-under=1")
        at.timed(*run, "--limit=1", "--fresh")  # The first run installs the sandbox's programs.
        first, calls = at.timed(*run, "--fresh"), at.simulator.total("billed_calls") - TURNS
        again = at.timed(*run)
        more = at.simulator.total("billed_calls") - TURNS - calls

    at_once = min(64, most_at_once(recipe()))
    least_s = math.ceil(EPISODES / at_once) * TURNS * MODEL_S
    yield Figure(
        f"{EPISODES} episodes of {TURNS} turns, with a shell",
        f"{first.wall_s:.1f} s for {calls:,} calls, with {first.cpu_s:.1f} s of CPU",
        f"< {TARGET_S} s",
        first.wall_s < TARGET_S and calls == EPISODES * TURNS,
    )
    yield Figure(f"The model's time alone, at {at_once} at once", f"{least_s} s")
    yield Figure(
        "The same episodes again", f"{again.wall_s:.1f} s, {more} calls", "0 calls", not more
    )

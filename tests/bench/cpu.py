"""The main job beside a bare loop, its cached repeat, and the time around the calls."""

import json
import subprocess
import sys
import time
from pathlib import Path
from statistics import median

from evalq.providers.model import DEFAULT_OUTPUT_CAP
from evalq.runner.suites.suite import open_suite
from tests.support.harness import MODELS, Figure, at_most, cost_of, harness

READINGS = 336 * len(MODELS)
ROUNDS = 3


def prepare(at):
    """Serves the models, and describes the work for programs other than evalq."""
    at.serve({name: {} for name in MODELS})
    home = Path(at.evalq.env["EVALQ_HOME"])
    suite = open_suite("dashboard", home=home)
    items = list(suite.items())
    prompt = suite.task(items[0], None, hinted=False).prompt
    [folder] = {path.parent for path in home.glob("generated/*/00335-*.png")}
    [column] = suite.image_columns
    return {
        "url": f"{at.simulator.url}/v1",
        "models": MODELS,
        "images": [str(folder / item.columns[column]) for item in items],
        "prompt": prompt.messages[0].parts[-1].text,
        "schema": prompt.schema,
        "cap": suite.params.max_output_tokens or DEFAULT_OUTPUT_CAP,
    }


def program_cost(at, script, work, python=sys.executable):
    """Checks that the program made each of its calls."""
    command = [python, Path(__file__).with_name(script), at.evalq.write("w.json", json.dumps(work))]
    before = at.simulator.total("billed_calls")
    cost = cost_of(
        lambda output: subprocess.Popen(
            command, stdout=output, stderr=output, cwd=at.evalq.folder, env=at.evalq.env
        )
    )
    assert at.simulator.total("billed_calls") - before == len(work["images"]) * len(work["models"])
    return cost


def figures():
    with harness() as at:
        work = prepare(at)
        rounds = [_round(at, work) for _ in range(ROUNDS)]
        help_s = median(at.timed("--help").wall_s for _ in range(9))
        status_s = median(at.timed("status").wall_s for _ in range(9))
        parsed_s = median(at.timed("status", "--json").wall_s for _ in range(9))
        python_s, redis_py_s = (_start_s(at, code) for code in ("pass", "import redis.asyncio"))
        added = list(_added_to_the_providers_time(at))
    bare_cpu, bare_s, cpu, redis_cpu, repeat_s, calls = map(median, zip(*rounds, strict=True))
    found = f"{cpu / bare_cpu:.2f}× ({cpu:.2f} s against {bare_cpu:.2f} s)"
    measure = "10,080 images: CPU over the bare loop's"
    yield at_most(measure, found, cpu / bare_cpu, 1.5, "×", limit=2.85)
    each_us = redis_cpu / READINGS * 1e6
    found = f"{redis_cpu:.2f} s, {each_us:.0f} µs each"
    yield at_most("Redis's CPU for them", found, each_us, 110, " µs", limit=160)
    found = f"{repeat_s / bare_s:.2f}× ({repeat_s:.2f} s against {bare_s:.2f} s)"
    measure = "cached repeat: time over the bare loop's"
    yield at_most(measure, found, repeat_s / bare_s, 0.25, "×", limit=0.9)
    yield Figure("  calls that it made", f"{calls}", "0", not calls)
    yield from added
    found = f"{help_s:.2f} s; Python alone starts in {python_s:.2f} s"
    yield Figure("evalq --help", found, "≤ 0.15 s", help_s <= 0.15)
    found = f"{status_s:.2f} s; --json {parsed_s:.2f} s; redis-py alone {redis_py_s:.2f} s"
    yield at_most("evalq status", found, status_s, 0.3, " s", limit=0.35)


def _start_s(at, code):
    def start(_):
        return subprocess.Popen([sys.executable, "-c", code], env=at.evalq.env)

    return median(cost_of(start).wall_s for _ in range(9))


def _added_to_the_providers_time(at):
    """That is from its first request to its last reply, under limits that make it 20 s."""
    at.redis.client.flushall()
    at.simulator.reset()
    at.serve({name: {"rpm": 1000, "latency_s": [0.1, 0.3]} for name in MODELS})
    started = time.time()
    cost, books = at.run("dashboard"), at.simulator.books().values()
    first = min(account["first_request_at"] for account in books)
    providers_s = max(account["last_billed_at"] for account in books) - first
    added_s = cost.wall_s - providers_s
    before_s = first - started
    measure = "from the command to its first call"
    yield at_most(measure, f"{before_s:.2f} s", before_s, 0.8, " s", limit=1)
    found = f"{added_s:.2f} s on {providers_s:.1f} s"
    measure = "what the command adds to the provider's time"
    yield at_most(measure, found, added_s, 1, " s", limit=1.6)


def _round(at, work):
    at.redis.client.flushall()
    bare, redis_cpu_s = program_cost(at, "bare_loop.py", work), at.redis_cpu_s()
    first, redis_cpu_s = at.run("dashboard"), at.redis_cpu_s() - redis_cpu_s
    requests = at.simulator.total("requests")
    repeat, calls = at.run("dashboard"), at.simulator.total("requests") - requests
    return bare.cpu_s, bare.wall_s, first.cpu_s, redis_cpu_s, repeat.wall_s, calls

"""For the benchmarks and the chaos test: a Redis, a simulator, the command, and their figures."""

import os
import sys
import time
from contextlib import ExitStack, contextmanager
from importlib import import_module
from pathlib import Path
from tempfile import TemporaryDirectory, TemporaryFile
from typing import NamedTuple

from tests.support.command import Evalq
from tests.support.redis_server import RedisServer
from tests.support.simulator import Simulator

MODELS = [f"m{number:02}" for number in range(30)]
NO_BUDGET = "--budget=1000000"
_KEPT = Path(__file__).parents[2] / ".tools" / "bench"
_MAXRSS_BYTES = 1 if sys.platform == "darwin" else 1024


class Figure(NamedTuple):
    measure: str
    found: str
    target: str = ""
    holds: bool = True
    # A row that has missed its target has a regression limit, which is its figure in the slower
    # runs, rounded up. The row then fails only if it gets worse than that.
    limit: str = ""
    within_limit: bool = False

    @property
    def verdict(self):
        if self.holds:
            return ""
        if self.within_limit:
            return f"missed, but within its limit of {self.limit}"
        return f"WORSE than its limit of {self.limit}" if self.limit else "MISSED"


def at_most(measure, found, value, target, unit, limit=None):
    figure = Figure(measure, found, f"≤ {target:g}{unit}", value <= target)
    if limit is None:
        return figure
    return figure._replace(limit=f"{limit:g}{unit}", within_limit=value <= limit)


def show(figures):
    """Prints each beside its target as it comes, and returns whether all passed."""
    all_passed = True
    for each in figures:
        line = f"  {each.measure:<52} {each.found:<48} {each.target:<16} {each.verdict}"
        print(line.rstrip(), flush=True)
        all_passed &= each.holds or each.within_limit
    return all_passed


def measure(part):
    """Runs one part of the benchmark, and exits with status 1 if a row failed."""
    sys.exit(not show(import_module(f"tests.bench.{part}").figures()))


class Cost(NamedTuple):
    wall_s: float
    cpu_s: float
    peak_mb: float


class Harness(NamedTuple):
    evalq: Evalq
    redis: RedisServer
    simulator: Simulator

    def timed(self, *arguments):
        return cost_of(lambda output: self.evalq.start(*arguments, output=output))

    def run(self, suite, *options):
        return self.timed("run", suite, "--models=lab/*", NO_BUDGET, *options)

    def serve(self, behaviours, provider="", each=""):
        """evalq is told the models' names, and only the settings in `provider` and `each`."""
        for name, behaviour in behaviours.items():
            self.simulator.put(name, **behaviour)
        names = "".join(f'[models."lab/{name}"]\n{each}\n' for name in behaviours)
        self.evalq.configure(self.simulator, provider, more=names)

    def redis_cpu_s(self):
        info = self.redis.client.info("cpu")
        return info["used_cpu_sys"] + info["used_cpu_user"]


@contextmanager
def harness(simulator=Simulator):
    """Redis syncs each write and has a folder, as the private one does. Drawn panels are kept."""
    # A killed Redis's child may still be rewriting its log there.
    with TemporaryDirectory(ignore_cleanup_errors=True) as folder, ExitStack() as cleanup:
        redis, simulator = RedisServer(folder, durable=True), simulator()
        evalq = Evalq(folder, EVALQ_REDIS_URL=redis.url, EVALQ_HOME=str(_KEPT))
        evalq.env["EVALQ_REPLIES_URL"] = Path(folder, "replies").as_uri()
        for close in (simulator.close, redis.kill, evalq.close):
            cleanup.callback(close)
        yield Harness(evalq, redis, simulator)


def cost_of(start):
    """`start` is given a file for the output, and returns a process that must succeed."""
    with TemporaryFile("w+") as output:
        started = time.monotonic()
        process = start(output)
        _, status, usage = os.wait4(process.pid, 0)
        wall_s, process.returncode = time.monotonic() - started, status
        output.seek(0)
        assert status == 0, output.read()[-3000:]
    return Cost(wall_s, usage.ru_utime + usage.ru_stime, usage.ru_maxrss * _MAXRSS_BYTES / 1e6)

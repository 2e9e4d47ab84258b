"""Runs and workers in the test's own process, on a real Redis and the real simulator."""

import asyncio
import time
from contextlib import suppress

import msgspec

from evalq.runner.cli.terminal import Terminal
from evalq.runner.local.simulator import AccessFinder
from evalq.runner.runs.queueing.walk import queue_missing
from evalq.runner.runs.results.readings import graded_pages
from evalq.runner.runs.state.status import read_status
from evalq.runner.settings import Settings
from evalq.runner.suites.suite import open_suite
from evalq.runner.usecases.options import RunOptions, nanousd
from evalq.runner.usecases.start import start_run
from evalq.workers.store import queue
from evalq.workers.store.connection import Store
from evalq.workers.worker import Worker
from tests.support.waiting import eventually


class Rig:
    def __init__(self, evalq, simulator):
        self.evalq, self.simulator = evalq, simulator
        self.env = evalq.env | {"EVALQ_CONFIG": str(evalq.folder / "evalq.toml")}
        self._ahead_ms = 0
        self._tasks = {}
        self.store = Store(evalq.env["EVALQ_REDIS_URL"], self._clock_ms)

    async def __aenter__(self):
        return self

    async def __aexit__(self, *_):
        for worker in list(self._tasks):
            await self.kill(worker)
        await self.store.redis.aclose()

    def skip(self, seconds):
        """Moves the store's clock on, so that a backoff or a pause costs the test nothing."""
        self._ahead_ms += round(seconds * 1000)

    def configure(self, provider="", **options):
        self.evalq.configure(self.simulator, provider, **options)

    async def start(self, suite, models="lab/m", **options):
        """`suite` is a file's name, or how many questions to ask."""
        settings = Settings(self.env)
        opened = open_suite(self._path(suite), items=None, home=settings.home)
        stored, self.plan = await start_run(
            settings, self.store, opened, RunOptions(models=(models,), **options), Terminal()
        )
        if stored:
            await queue_missing(self.store, stored)
        return stored

    def worker(self, store=None, **options):
        worker = Worker(store or self.store, AccessFinder(Settings(self.env)).access, **options)
        self._tasks[worker] = asyncio.create_task(worker.work())
        return worker

    async def stop(self, *workers):
        for worker in workers:
            worker.stop()
        for worker in workers:
            await self._tasks.pop(worker)

    async def kill(self, worker):
        """It settles nothing more, and does not sign off."""
        task = self._tasks.pop(worker)
        task.cancel()
        with suppress(asyncio.CancelledError):
            await task

    async def status(self, stored):
        return await read_status(self.store, stored.run)

    async def until(self, stored, condition, hurry_s=0):
        """With `hurry_s`, the clock jumps that far whenever no call is in flight."""

        async def holds():
            for task in self._tasks.values():
                if task.done():
                    task.result()
            status = await self.status(stored)
            if condition(status):
                return status
            if not any(worker.in_flight for worker in self._tasks):
                self.skip(hurry_s)
            return None

        return await eventually(holds)

    async def work(self, stored, workers=1, hurry_s=0, **options):
        """Until nothing more can be done for the run."""
        started = [self.worker(**options) for _ in range(workers)]
        await self.until(stored, has_stopped, hurry_s)
        await self.stop(*started)
        return await self.status(stored)

    async def run(self, suite, models="lab/m", workers=1, hurry_s=0, **options):
        self.latest = await self.start(suite, models, **options)
        return await self.work(self.latest, workers, hurry_s)

    async def resume(self, stored, budget=None, **options):
        await queue.reopen(self.store, stored.run, budget and nanousd(budget))
        await queue_missing(self.store, stored)
        return await self.work(stored, **options)

    async def readings(self, stored):
        return [each async for page in graded_pages(self.store, stored) for each in page]

    def _path(self, suite):
        name = self.evalq.questions(suite) if isinstance(suite, int) else suite
        return str(self.evalq.folder / name)

    def _clock_ms(self):
        return round(time.time() * 1000) + self._ahead_ms


def has_stopped(status):
    waits = any(lane.cause == "no_worker" or lane.in_flight for _, lane in status.lanes)
    return status.state != "running" and not waits


def leftovers(client):
    """The leases, reservations, slots and jobs that a Redis holds. None outlasts a run."""
    kinds = ("leases", "holders", "*lanes", "jobs:*", "attempts:*", "queue:*")
    found = [name.decode() for kind in kinds for name in client.keys(f"evalq:{kind}")]
    for kind, field in (("ledger", "reserved"), ("lane", "in_flight"), ("limit", "in_flight")):
        for name in client.keys(f"evalq:{kind}:*"):
            if amount := msgspec.msgpack.decode(client.get(name)).get(field):
                found.append(f"{name.decode()} {field}={amount}")
    return found

"""Batched runs with real workers in this process, whose leases are short."""

import asyncio
from contextlib import suppress

import pytest

from evalq.runner.cli.terminal import Terminal
from evalq.runner.runs.queueing.walk import queue_missing
from evalq.runner.runs.state.status import read_status
from evalq.runner.settings import Settings
from evalq.runner.suites.suite import open_suite
from evalq.runner.usecases.options import RunOptions
from evalq.runner.usecases.start import start_run
from evalq.workers.store import queue
from evalq.workers.store.state import read_run_state
from evalq.workers.worker import Worker
from tests.support.batches import BatchControls
from tests.support.waiting import eventually

LEASE_MS = 400


class Lab:
    """Runs of `lab/m`, the latest of which the methods are about."""

    # Each call is 100 tokens in and 25 out, at $1 and $4 a million.
    LIVE_USD, BATCHED_USD = 200e-6, 100e-6

    def __init__(self, evalq, store, simulator):
        self._evalq, self._store, self._simulator = evalq, store, simulator
        self._working = []
        self.behave()

    def behave(self, **behaviour):
        usage = {"input": 100, "visible": 25}
        self._simulator.put("m", replies=["yes"], usage=usage, **behaviour)

    def configure(self, protocol, provider="", server=None):
        self._evalq.configure(server or self._simulator, provider, protocol)

    async def queue(self, suite=6, **options):
        """`suite` is a file, or a number of questions."""
        folder = self._evalq.folder
        settings = Settings({**self._evalq.env, "EVALQ_CONFIG": str(folder / "evalq.toml")})
        self.access = settings.catalog.access
        path = folder / (self._evalq.questions(suite) if isinstance(suite, int) else suite)
        self.stored, _ = await start_run(
            settings,
            self._store,
            open_suite(str(path), items=None, home=settings.home),
            RunOptions(**{"models": ("lab/m",), "batch": True} | options),
            Terminal(),
        )
        await queue_missing(self._store, self.stored)

    async def start(self, suite=6, **options):
        await self.queue(suite, **options)
        self.add_worker()

    def add_worker(self):
        worker = Worker(self._store, self.access, only_run=self.stored.name, lease_ms=LEASE_MS)
        self._working.append(asyncio.create_task(worker.work()))

    async def kill(self):
        """No worker gets to write another word, or to sign off."""
        while self._working:
            task = self._working.pop()
            task.cancel()
            with suppress(asyncio.CancelledError):
                await task

    async def resume(self):
        await self.kill()
        await queue.reopen(self._store, self.stored.run, None)
        await queue_missing(self._store, self.stored)
        self.add_worker()

    async def cancel(self):
        await queue.cancel(self._store, self.stored.run)

    async def until(self, condition):
        """Gives the first status of `lab/m` that meets the condition."""

        async def met():
            for task in filter(asyncio.Task.done, self._working):
                task.result()
            status = (await read_status(self._store, self.stored.run)).models["lab/m"]
            return condition(status) and status

        return await eventually(met)

    async def bought(self):
        return await self.until(
            lambda lane: lane.batches and lane.waiting_for not in (None, "batch_confirmation")
        )

    async def ended(self):
        return await self.until(lambda lane: not lane.pending)

    async def paused(self):
        return await self.until(lambda lane: lane.cause not in (None, "no_worker"))

    async def assert_ledger_equals_books(self):
        ledger = (await read_run_state(self._store, self.stored.run)).ledger
        assert (ledger.committed, ledger.reserved) == (self._simulator.total("cost_nanousd"), 0)
        assert self._simulator.total("billed_again") == 0


@pytest.fixture
def batches(simulator):
    controls = BatchControls(simulator)
    controls.set()
    return controls


@pytest.fixture
async def lab(evalq, store, simulator, batches):
    made = Lab(evalq, store, simulator)
    yield made
    await made.kill()


@pytest.fixture(params=["openai-chat", "anthropic", "gemini"])
def vendor(request, lab):
    lab.configure(request.param)
    return request.param

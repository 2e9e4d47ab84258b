"""Runs the batched lanes of a worker, beside its live calls."""

import asyncio
import contextlib
import secrets
import time
from collections.abc import Callable, Mapping
from functools import partial

from evalq.providers.client import Client
from evalq.providers.model import Access, Model
from evalq.workers.batching.lane import BatchedLane
from evalq.workers.batching.sending import Sender
from evalq.workers.batching.tracking import Tracker
from evalq.workers.calls import Caller
from evalq.workers.job import Run
from evalq.workers.lane import ServedLane
from evalq.workers.logs import log
from evalq.workers.retry import through_outages
from evalq.workers.steps import Router
from evalq.workers.store import batches, runs
from evalq.workers.store.connection import Store
from evalq.workers.store.errors import UnreadableError
from evalq.workers.store.queue import LEASE_MS
from evalq.workers.store.state import Pause

Served = Callable[[], Mapping[str, ServedLane]]

_LOOKS_A_LEASE = 20
_SENT_AT_ONCE = 4  # Each batch is held in memory while it is sent.
_ENDING_S = 3


class Batching:
    def __init__(
        self,
        caller: Caller,
        access: Callable[[Model], Access | None],
        worker: str,
        lease_ms: int = LEASE_MS,
    ) -> None:
        self._store, self._access, self._lease_ms = caller.store, access, lease_ms
        self._batched = partial(BatchedLane, caller, worker=worker)
        self._sending = asyncio.Semaphore(_SENT_AT_ONCE)
        self._stopping = asyncio.Event()

    async def work(self, served: Served, stopping: asyncio.Event) -> None:
        """Also collects other runs' batches that hold calls which the served lanes wait for.

        On stopping it finishes the steps under way, and leaves batches with their providers.
        """
        self._stopping = stopping
        running: dict[str, asyncio.Task[None]] = {}
        async with asyncio.TaskGroup() as tasks:
            while not self._stopping.is_set():
                running = {name: task for name, task in running.items() if not task.done()}
                lanes = served()
                wanted = {name for name, lane in lanes.items() if lane.terms.batched}
                if any(lane.hold in ("backoff", "batch") for lane in lanes.values()):
                    wanted |= await through_outages(partial(batches.awaited_by, self._store, lanes))
                for name in wanted - running.keys():
                    if lane := lanes.get(name) or await self._open(name):
                        running[name] = tasks.create_task(self._serve(lane, served))
                await self._rest()

    async def wind_up(self, run: Run) -> None:
        """Cancels a run's batches at their providers, and collects those that end soon after."""
        busy = [name for name in run.lane_ids if await batches.unsettled(self._store, [name])]
        reachable = [lane for name in busy if (lane := await self._open(name))]
        async with asyncio.TaskGroup() as tasks:
            serving = [tasks.create_task(self._serve(lane, dict)) for lane in reachable]
            # A killed worker's batches cannot be taken over until its lease expires.
            give_up_at = time.monotonic() + self._lease_ms / 1000 + _ENDING_S
            while time.monotonic() < give_up_at and not all(task.done() for task in serving):
                left = await batches.unsettled(self._store, [each.terms.lane for each in reachable])
                if all(batch.cancelled for batch in left):
                    give_up_at = min(give_up_at, time.monotonic() + _ENDING_S)
                await self._rest()
            self._stopping.set()

    async def _serve(self, opened: ServedLane, served: Served) -> None:
        lane = self._batched(opened)
        sender = Sender(lane, self._lease_ms)
        tracker = Tracker(lane, sender, self._lease_ms)
        while not self._stopping.is_set():
            outlook, ours = await lane.look(), lane.id in served()
            if not (ours or outlook.all):
                return
            try:
                await tracker.advance(outlook)
                if ours and sender.is_due(outlook):
                    await self._send_wave(sender)
            except UnreadableError as error:
                await lane.pause(Pause("unreadable", str(error), batch="any"))
                await self._rest(_LOOKS_A_LEASE)
            except Exception as error:
                # A bug in one lane must not stop the other lanes or the live calls.
                log.exception("a batch broke evalq", lane=lane.id)
                await lane.pause(Pause("batch_fault", type(error).__name__, batch="any"))
                await self._rest(_LOOKS_A_LEASE)
            await self._rest()

    async def _send_wave(self, sender: Sender) -> None:
        more = True
        while more:
            async with self._sending:
                more = not self._stopping.is_set() and await sender.send_one()

    async def _open(self, lane_id: str) -> ServedLane | None:
        name, _, index = lane_id.rpartition(":")
        run = next(iter(await through_outages(partial(runs.get_runs, self._store, [name]))), None)
        access = run and self._access(run.lane_models[int(index)])
        return ServedLane.open(Router(run), int(index), access) if run and access else None

    async def _rest(self, looks: int = 1) -> None:
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(looks * self._lease_ms / 1000 / _LOOKS_A_LEASE):
                await self._stopping.wait()


async def cancel_upstream(store: Store, run: Run, access: Callable[[Model], Access | None]) -> None:
    async with Client() as client:
        await Batching(Caller(store, client), access, secrets.token_hex(8)).wind_up(run)

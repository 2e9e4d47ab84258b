"""Follows the runs that are being worked on, and chooses those that get metrics."""

import asyncio
import contextlib
from collections.abc import Callable
from dataclasses import dataclass, field

from cachetools import LRUCache
from redis.exceptions import RedisError

from evalq.providers.errors import InputError
from evalq.runner.runs.state.progress import Pace
from evalq.runner.runs.state.status import read_status, summarise
from evalq.runner.web.history import History
from evalq.workers.job import run_of
from evalq.workers.metrics import Condition, RunView, StoreCollector
from evalq.workers.store import moves, queue, runs
from evalq.workers.store.connection import Store, is_outage
from evalq.workers.store.state import live_workers, read_run_state

_LOOK_EVERY_S = 1
# These limit how many values the metrics' `run` label takes, however many runs are stored.
_LATEST_RUNS, _UNFINISHED_RUNS, _FOLLOWED_RUNS = 5, 25, 20


@dataclass
class Followed:
    history: History = field(default_factory=History)
    pace: Pace = field(default_factory=Pace)


class Watcher:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._followed: LRUCache[str, Followed] = LRUCache(_FOLLOWED_RUNS)
        self._served: set[str] = set()

    def of(self, run: str) -> Followed:
        return self._followed.get(run) or Followed()

    async def watch(self, stopped: asyncio.Event, is_orphaned: Callable[[], bool]) -> None:
        """Samples the active runs until `stopped` is set, or Redis is gone for good."""
        while not stopped.is_set():
            try:
                await self.look()
            except RedisError as error:
                if not is_outage(error):
                    raise
                if is_orphaned():
                    return
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(stopped.wait(), _LOOK_EVERY_S)

    async def look(self) -> None:
        workers = await live_workers(self._store)
        served = {run_of(lane) for worker in workers for lane in worker.lanes}
        # Runs that were active last time are sampled once more, to record how they ended.
        for name in served | self._served:
            with contextlib.suppress(InputError):  # The run was deleted or is unreadable.
                run = await runs.find_run(self._store, name)
                state = await read_run_state(self._store, run)
                followed = self._followed.setdefault(name, Followed())
                followed.history.observe(state)
                followed.pace.observe(summarise(run, state, {}))
        self._served = served

    async def collector(self) -> StoreCollector:
        """Metrics for the latest runs, runs with jobs, and runs that were active lately."""
        names = await runs.names(self._store)
        with_jobs = {run_of(lane) for lane in await queue.active_lanes(self._store)}
        unfinished = [name for name in names if name in with_jobs][:_UNFINISHED_RUNS]
        chosen = {*names[:_LATEST_RUNS], *unfinished, *self._followed}
        views = []
        for name in filter(chosen.__contains__, names):
            with contextlib.suppress(InputError):
                views.append(await self._view(name))
        held = await moves.occupancy(self._store)
        return StoreCollector(views, await live_workers(self._store), held)

    async def _view(self, name: str) -> RunView:
        run = await runs.find_run(self._store, name)
        state = await read_run_state(self._store, run)
        status = await read_status(self._store, run)
        conditions = [
            Condition(lane.state, lane.cause or lane.waiting_for or "none")
            for _, lane in status.of_lanes(run)
        ]
        return RunView(run, state, status.state, conditions)

"""Finds the lanes that a worker can serve, and skips the runs that it cannot read."""

import math
import time
from collections.abc import Callable
from typing import NamedTuple

from evalq.providers.model import Access, Model
from evalq.workers.job import run_of
from evalq.workers.lane import ServedLane
from evalq.workers.logs import log
from evalq.workers.steps import Router
from evalq.workers.store import queue, runs
from evalq.workers.store.connection import Store
from evalq.workers.store.errors import UnreadableError
from evalq.workers.store.state import read_run_state

_FIRST_RETRY_S, _LONGEST_RETRY_S = 2, 600  # The waits before an unreadable run is tried again.


class _LeftAlone(NamedTuple):
    why: str
    wait_s: float
    retry_at: float


class ServedRuns:
    def __init__(
        self, store: Store, access: Callable[[Model], Access | None], only_run: str | None
    ) -> None:
        self._store, self._access, self._only_run = store, access, only_run
        self._runs: dict[str, list[ServedLane]] = {}
        self._routers: dict[str, Router] = {}  # By run, also where it can serve no lane.
        self.lanes: dict[str, ServedLane] = {}
        self._left_alone: dict[str, _LeftAlone] = {}

    def is_new(self, lane_id: str) -> bool:
        router = self._routers.get(run_of(lane_id))
        return router is None or lane_id not in router.lane_ids

    def leave_alone(self, run: str, why: str) -> bool:
        """Skips an unreadable run. It is retried at growing intervals, in case it gets fixed.

        Returns False if it was being skipped already.
        """
        before, now = self._left_alone.get(run), time.monotonic()
        if before and before.retry_at > now:
            return False
        if not before:
            log.warning("leaving alone a run that cannot be read", run=run, reason=why)
        wait_s = min(2 * before.wait_s, _LONGEST_RETRY_S) if before else _FIRST_RETRY_S
        self._left_alone[run] = _LeftAlone(why, wait_s, now + wait_s)
        return True

    async def look(self) -> None:
        """Opens the lanes of runs that have jobs, and forgets the runs that have none."""
        active, now = await queue.active_lanes(self._store), time.monotonic()
        names = {self._only_run} if self._only_run else set(map(run_of, active))
        self._left_alone = {name: left for name, left in self._left_alone.items() if name in names}
        names -= {name for name, left in self._left_alone.items() if left.retry_at > now}
        for lane_id in filter(self.is_new, active):  # A run gains lanes for a judge and callees.
            self._runs.pop(run_of(lane_id), None)
        # `resume` may have corrected the address of a model that this worker could not serve.
        for name in set(map(run_of, active - self.lanes.keys())) & self._runs.keys():
            if await runs.get_runs(self._store, [name]) != [self._routers[name].run]:
                del self._runs[name]
        # All of a run's lanes are opened together, since its judge's lane has no jobs at first.
        for name in names - self._runs.keys():
            try:
                self._runs[name] = await self._open_lanes(name)
            except UnreadableError as error:
                self.leave_alone(name, str(error))
        self._runs = {name: lanes for name, lanes in self._runs.items() if name in names}
        self._routers = {name: it for name, it in self._routers.items() if name in names}
        self.lanes = {lane.terms.lane: lane for lanes in self._runs.values() for lane in lanes}
        for name, lane in self.lanes.items():
            if name not in active:
                lane.ask_at = math.inf
            elif lane.ask_at == math.inf:
                lane.ask_at = 0.0

    async def _open_lanes(self, run_name: str) -> list[ServedLane]:
        run = await runs.get_run(self._store, run_name)
        if run is None:
            return []
        await read_run_state(self._store, run)  # It refuses a run with a part missing.
        router, lanes = Router(run), []
        self._routers[run_name] = router
        for index, model in enumerate(run.lane_models):
            if access := self._access(model):
                lanes.append(ServedLane.open(router, index, access))
            else:
                log.info("no API key or settings for a lane", run=run.name, model=model.name)
        log.info("serving a run", run=run.name, lanes=len(lanes))
        return lanes

    def summary(self) -> tuple[list[str], dict[str, str]]:
        """The lanes that this worker serves, and why it skips each run that it cannot read."""
        left = {run: each.why for run, each in self._left_alone.items() if run not in self._runs}
        return list(self.lanes), left

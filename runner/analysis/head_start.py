"""Grades a run's first pages while its later calls are in flight, so that it ends sooner."""

import asyncio
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from itertools import groupby

from redis.exceptions import RedisError

from evalq.providers.errors import InputError
from evalq.runner.analysis.leaderboard import Leaderboard
from evalq.runner.grading.grade import SuiteGrader
from evalq.runner.runs.results.graded import GradedReading
from evalq.runner.runs.results.readings import graded_page
from evalq.runner.runs.snapshot import StoredRun
from evalq.workers.store import runs
from evalq.workers.store.connection import Store
from evalq.workers.store.labels import any_labels

_LOOK_EVERY_S, _BUSY_SHARE = 0.4, 0.7
_SLICE_S = 0.002


class HeadStart:
    """Keeps the first `pages` pages tallied in `leaderboard`. Only a new label can outdate them."""

    def __init__(self, store: Store, stored: StoredRun) -> None:
        self.leaderboard = Leaderboard(stored)
        self.pages = 0
        self._store, self._stored = store, stored
        self._ended = asyncio.Event()
        self._pause_at = 0.0

    @asynccontextmanager
    async def keeping_up(self) -> AsyncIterator[None]:
        task = asyncio.create_task(self._keep_up())
        try:
            yield
            self._ended.set()
            await task  # Cancelling the task could leave half a page counted.
        finally:
            task.cancel()

    async def still_holds(self) -> bool:
        return bool(self.pages) and not await any_labels(self._store)

    async def _keep_up(self) -> None:
        snapshot = self._stored.snapshot
        rules = snapshot.spec.rules.values()
        # Skip slow graders, which can block for seconds and make calls in flight look slower. Also
        # skip suites that grade latency, since grading meanwhile would add to it.
        is_slow = any(it.is_slow or it.extract or "latency" in it.looks_at for it in rules)
        if is_slow or snapshot.kind.sparse or snapshot.settles:
            return
        grader = SuiteGrader(snapshot.spec)
        with suppress(RedisError, InputError):  # The final grading reports an error that lasts.
            while self.pages < self._stored.page_count - 1:
                if not (page := await self._final_page(grader)):
                    return
                for _, readings in groupby(page, lambda reading: reading.item.id):
                    self.leaderboard.add(readings)
                    await self._pause()
                self.pages += 1

    async def _final_page(self, grader: SuiteGrader) -> list[GradedReading] | None:
        """Wait for the next page and grade it. Return None if its grades could still change."""
        store, stored = self._store, self._stored
        entries = await stored.page(store, self.pages)
        if any(each.regex for entry in entries for each in entry.item.criteria):
            return None
        size = stored.items_a_page * stored.readings_an_item
        numbers = range(self.pages * size, (self.pages + 1) * size)
        for awaited in (numbers[-stored.readings_an_item :], numbers):
            if not await self._all_ended(list(awaited)):
                return None
        page = await graded_page(store, stored, self.pages, entries, grader, pause=self._pause)
        is_open = any(not each.is_graded or each.record.error or each.label for each in page)
        return None if is_open else page

    async def _all_ended(self, numbers: list[int]) -> bool:
        while await self._has_idle_time():
            records = await runs.get_readings(self._store, self._stored.name, numbers)
            pairs = zip(numbers, records, strict=True)
            if not (numbers := [at for at, it in pairs if not it or it.status == "pending"]):
                return True
        return False

    async def _has_idle_time(self) -> bool:
        """Wait until the process is idle, or return False when the run ends.

        Grading in small slices costs more CPU than grading at the end, so it only uses spare time.
        """
        while True:
            cpu_s = time.process_time()
            with suppress(TimeoutError):
                await asyncio.wait_for(self._ended.wait(), _LOOK_EVERY_S)
                return False
            if time.process_time() - cpu_s < _BUSY_SHARE * _LOOK_EVERY_S:
                return True

    async def _pause(self) -> None:
        if time.monotonic() > self._pause_at and not self._ended.is_set():
            await asyncio.sleep(_SLICE_S)
            self._pause_at = time.monotonic() + _SLICE_S

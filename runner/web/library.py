"""Caches each run's scores, search index and report, and rebuilds them when the run changes."""

import asyncio
import shutil
import time
from collections.abc import Callable, Coroutine, Hashable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import TemporaryDirectory, mkdtemp
from typing import Any, NamedTuple, TypeVar

from cachetools import LRUCache

from evalq.runner.analysis.scoring import score_run
from evalq.runner.report.formatting.formatter import Formatter
from evalq.runner.runs.snapshot import StoredRun, load_run
from evalq.runner.runs.state.status import RunStatus
from evalq.runner.settings import Settings
from evalq.runner.web.indexing import Board, create_index, update_index
from evalq.runner.web.off_loop import off_loop, with_run
from evalq.workers.job import Run
from evalq.workers.store import labels, runs
from evalq.workers.store.connection import Store
from evalq.workers.store.state import read_run_state

T = TypeVar("T")

_RUNS_KEPT, _RESULTS_KEPT, _SCORED_KEPT = 8, 3, 1000
_BUILDS_AT_ONCE = 2
_A_MOMENT_S = 0.05
_FORMATTED_WITHIN_S = 1.5
# After a build, wait three times as long as it took, so a live run uses at most a quarter core.
_REST_PER_BUILD = 3


class _Version(NamedTuple):
    progress: Hashable
    scores: bytes | None  # These change when the run is graded again.


@dataclass
class Shelf:
    """What the server has built for one run: its leaderboard and its search index."""

    stored: StoredRun
    index: Path
    board: Board = field(default_factory=Board)
    current: bool = False
    version: _Version | None = None
    building: asyncio.Task[None] | None = None
    error: Exception | None = None
    rests_until: float = 0.0

    @property
    def freshness(self) -> dict[str, bool]:
        return {"whole": self.version is not None, "current": self.current}

    @property
    def is_building(self) -> bool:
        return self.building is not None and not self.building.done()


class Library:
    def __init__(self, store: Store, settings: Settings) -> None:
        self._store, self._settings = store, settings
        self._folder: TemporaryDirectory[str] | None = None
        self._shelves: dict[tuple[str, float], Shelf] = {}  # The most recently used is last.
        self._results: LRUCache[Hashable, asyncio.Task[Any]] = LRUCache(_RESULTS_KEPT)
        self._scored: LRUCache[Hashable, asyncio.Task[None]] = LRUCache(_SCORED_KEPT)
        self._builds, self._scorings = asyncio.Semaphore(_BUILDS_AT_ONCE), asyncio.Lock()
        self.formatter = Formatter(_FORMATTED_WITHIN_S)

    async def shelf(self, run: Run, wait: bool = True) -> Shelf:
        """Brings the run's shelf up to date.

        Without `wait`, returns at once, perhaps out of date.
        """
        shelf, version = await self._shelf(run), await self._version(run)
        if wait and shelf.building and shelf.version != version:
            await asyncio.shield(shelf.building)  # That build may be out of date.
            version = await self._version(run)
        if shelf.version != version:
            if not shelf.is_building and (wait or time.monotonic() > shelf.rests_until):
                shelf.building = asyncio.create_task(self._build(shelf, version))
            if shelf.building:
                await asyncio.wait([shelf.building], timeout=None if wait else _A_MOMENT_S)
            if shelf.error:
                raise shelf.error
        shelf.current = wait or shelf.version == version
        return shelf

    def hurry(self, run: Run) -> None:
        if shelf := self._shelves.get((run.name, run.created)):
            shelf.rests_until = 0

    async def result(
        self, of: Sequence[Run], function: Callable[..., Coroutine[Any, Any, T]], *arguments: object
    ) -> T:
        """Runs `function` in a child process, and caches the result until a run changes."""
        key = (function, arguments, *[await self._version(run) for run in of])
        if key not in self._results:
            self._results[key] = asyncio.create_task(off_loop(function, self._settings, *arguments))
        try:
            result: T = await asyncio.shield(self._results[key])
        except Exception:
            self._results.pop(key, None)
            raise
        return result

    def score_soon(self, status: RunStatus) -> None:
        """Grades a run in the background. A detached run has no scores until something does."""
        key = (status.run, status.created, status.answered)
        if status.run and key not in self._scored:
            self._scored[key] = asyncio.create_task(self._score(status.run))

    async def close(self) -> None:
        self.formatter.close()
        builds = [shelf.building for shelf in self._shelves.values() if shelf.building]
        tasks = [*builds, *self._results.values(), *self._scored.values()]
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
        if self._folder:
            self._folder.cleanup()

    async def _score(self, name: str) -> None:
        async with self._scorings:
            with suppress(Exception):  # The run's own page says what is wrong with it.
                await off_loop(with_run, score_run, self._settings, name)

    async def _shelf(self, run: Run) -> Shelf:
        key = run.name, run.created
        known = self._shelves.get(key)
        stored = known.stored if known else await load_run(self._store, run.name)
        shelf = self._shelves.pop(key, None)
        if shelf is None or not shelf.index.exists():  # A system may clear its temporary files.
            self._make_room()
            if not (self._folder and Path(self._folder.name).exists()):  # noqa: ASYNC240
                self._folder = TemporaryDirectory(prefix="evalq-", ignore_cleanup_errors=True)
            shelf = Shelf(stored, Path(mkdtemp(dir=self._folder.name)) / "index")
            create_index(shelf.index)
        self._shelves[key] = shelf
        return shelf

    def _make_room(self) -> None:
        for key, shelf in list(self._shelves.items())[: 1 - _RUNS_KEPT]:
            if not shelf.is_building:
                shutil.rmtree(self._shelves.pop(key).index.parent, ignore_errors=True)

    async def _build(self, shelf: Shelf, version: _Version) -> None:
        name = shelf.stored.name
        async with self._builds:
            started = time.monotonic()
            try:
                board = await off_loop(with_run, update_index, self._settings, name, shelf.index)
                scores = await runs.get_part(self._store, name, "scores")  # The build stored them.
                shelf.board, shelf.version = board, version._replace(scores=scores)
                shelf.error = None
            except Exception as error:  # The next request for this run raises it.
                shelf.error = error
            ended = time.monotonic()
            shelf.rests_until = ended + _REST_PER_BUILD * (ended - started)

    async def _version(self, run: Run) -> _Version:
        store, name = self._store, run.name
        lanes = (await read_run_state(store, run)).lanes
        progress = (
            run.created,
            tuple((lane.readings, lane.answered, lane.failed, lane.unjudged) for lane in lanes),
            await labels.changes(store),
            *[await runs.get_part(store, name, part) for part in ("draw", "pick")],
        )
        return _Version(progress, await runs.get_part(store, name, "scores"))

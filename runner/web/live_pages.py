"""The pages that show progress: the list of runs, one run, and the metrics.

A browser keeps a page up to date by asking for it again, in `static/live.js`.
"""

import re
import time
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from aiohttp import web
from msgspec import UNSET

from evalq.runner.report import measures
from evalq.runner.runs.state.lanes import ModelStatus
from evalq.runner.runs.state.progress import app_spend_note, reasons
from evalq.runner.runs.state.resuming import STARTS_WITHIN_S
from evalq.runner.runs.state.shortfall import budget_option
from evalq.runner.runs.state.status import RunStatus, read_status
from evalq.runner.web.history import RateChart, draw
from evalq.runner.web.responses import render
from evalq.runner.web.site import Site
from evalq.runner.web.watcher import Followed, Watcher
from evalq.runner.words import row_label
from evalq.workers.health import exposition
from evalq.workers.store.state import RecentFailure, live_workers, recent_failures

_FAILURES_SHOWN = 8
_URGENCY = {"paused": 0, "running": 1, "cancelled": 2, "done": 3}
# Words with digits, such as request ids, are ignored when similar failures are grouped.
_FIGURES = re.compile(r"\b\w*\d\w*")


class LaneRow(NamedTuple):
    name: str
    lane: ModelStatus
    chart: RateChart | None
    rpm: float | None
    left_s: float | None


class _FailureGroup(NamedTuple):
    latest: RecentFailure
    lanes: list[str]
    times: int


class LivePages:
    def __init__(self, site: Site, watcher: Watcher) -> None:
        self._site, self._store, self._watcher = site, site.store, watcher

    def routes(self) -> list[web.RouteDef]:
        return [
            web.get("/", self.runs),
            web.get("/runs/{run}", self.run),
            web.get("/metrics", self.metrics),
        ]

    async def runs(self, request: web.Request) -> web.Response:
        return render(
            "runs.html",
            found=await self._site.list_runs(request),
            search=request.query.get("q", ""),
            workers=len(await live_workers(self._store)),
            shown_state=_shown_state,
            best_of=_best_of,
        )

    async def run(self, request: web.Request) -> web.Response:
        store, run = self._store, await self._site.run_of(request)
        try:
            shelf, problem = await self._site.library.shelf(run, wait=False), ""
        except Exception as error:  # Show the run's progress even if grading failed.
            shelf, problem = None, str(error)
        status, followed = await read_status(store, run), self._watcher.of(run.name)
        if len(status.lanes) > len(run.lane_ids):  # It has just gained a lane.
            return await self.run(request)
        shown = status.of_lanes(run)
        # An agent has two lanes and one row, whose chart is that of the later lane: its calls.
        by_name = {name: _row(followed, at, name, lane) for at, (name, lane) in enumerate(shown)}
        rows = by_name.values()
        names = {lane_id: name for lane_id, (name, _) in zip(run.lane_ids, shown, strict=True)}
        state = _shown_state(status)
        return render(
            "run.html",
            run=status,
            state=state,
            rows=sorted(rows, key=lambda row: _URGENCY[row.lane.state]),
            left_s=max((row.left_s for row in rows if row.left_s), default=None),
            span_s=followed.history.span_s,
            reasons=[] if state == "starting" else reasons(status),
            app_spend_note=app_spend_note(status),
            command=None if state == "starting" else _resume_command(status),
            failures=_grouped(await recent_failures(store, run.name), names)[:_FAILURES_SHOWN],
            now_ms=await store.now_ms(),
            workers=len(await live_workers(store)),
            shelf=shelf,
            problem=problem,
            measures=measures,
        )

    async def metrics(self, _: web.Request) -> web.Response:
        return exposition(await self._watcher.collector())


def _shown_state(status: RunStatus) -> str:
    """The run's state, but "starting" instead of "paused" while its worker is on its way."""
    is_new = not status.calls and time.time() - status.created < STARTS_WITHIN_S
    is_starting = status.starting or (is_new and status.lacks_only_a_worker)
    return "starting" if is_starting else status.state


def _best_of(status: RunStatus) -> tuple[str, str] | None:
    """The run's best score and the name of its row on the leaderboard, for the list of runs."""
    if status.model is not UNSET:
        return ("picked", status.model) if status.model else None
    scored = {name: each for name, each in status.models.items() if each.score is not None}
    scores = {
        row_label(name, variant): score
        for name, each in scored.items()
        for variant, score in (each.variant_scores or {"": each.score or 0}).items()
    }
    if not scores:
        return None
    best = max(scores, key=scores.__getitem__)
    return f"{scores[best]:.3f}", best if len(scored) == len(status.models) else f"{best}, so far"


def _grouped(failures: Iterable[RecentFailure], names: Mapping[str, str]) -> list[_FailureGroup]:
    alike: dict[tuple[str, str], list[RecentFailure]] = {}
    for failure in failures:
        alike.setdefault((failure.cause, _FIGURES.sub("", failure.message)), []).append(failure)
    return [
        _FailureGroup(each[0], list(dict.fromkeys(names[one.lane] for one in each)), len(each))
        for each in alike.values()
    ]


def _row(followed: Followed, index: int, name: str, lane: ModelStatus) -> LaneRow:
    points = followed.history.points(index)
    rpm = points[-1].rpm if points and lane.state == "running" else None
    return LaneRow(name, lane, draw(points), rpm, followed.pace.left_s(name, lane))


def _resume_command(status: RunStatus) -> str | None:
    """The command that resumes a stopped run, or None if none is needed or none would help."""
    lanes = [lane for _, lane in status.lanes if lane.state in ("paused", "cancelled")]
    # A lane that waits for its judge goes on when the judge does.
    timed = all(lane.resumes_at or lane.cause == "judge" for lane in lanes)
    causes = {lane.cause for lane in lanes} - {"judge"}
    is_stopped = lanes or (status.is_undecided and status.state != "running")
    is_futile = status.relayed or (causes and causes <= {"moved", "imported"})
    if not is_stopped or is_futile or (timed and status.goes_on_later):
        return None
    needed_usd = status.finishing_budget_usd
    more = f" {budget_option(needed_usd)}" if needed_usd else ""
    # A fleet's workers do not decide a pick's rounds, so a pick is resumed in the foreground.
    return f"evalq resume {status.run}{more}{'' if status.is_undecided else ' --detach'}"

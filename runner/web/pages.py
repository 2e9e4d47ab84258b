"""The live pages, as HTML. The browser asks for the same page again to bring it up to date."""

from datetime import datetime
from typing import NamedTuple

from evalq.runner.report.environment import templates_of
from evalq.runner.runs.listing import read_statuses
from evalq.runner.runs.progress import reasons, state_words
from evalq.runner.runs.shortfall import budget_option
from evalq.runner.runs.status import ModelStatus, RunStatus, read_status
from evalq.runner.web.history import RateChart, draw
from evalq.runner.web.watcher import Followed
from evalq.workers.job import Run
from evalq.workers.store import runs
from evalq.workers.store.connection import Store
from evalq.workers.store.state import live_workers, recent_failures

_RUNS_A_PAGE = 25
_FAILURES_SHOWN = 8
_URGENCY = {"paused": 0, "running": 1, "cancelled": 2, "done": 3}

_templates = templates_of("evalq.runner.web")
_templates.filters |= {
    "state_words": state_words,
    "number": "{:,.0f}".format,
    "moment": lambda seconds: f"{datetime.fromtimestamp(seconds).astimezone():%b %d, %H:%M %Z}",
}


class LaneRow(NamedTuple):
    name: str
    lane: ModelStatus
    chart: RateChart | None
    rpm: float | None
    left_s: float | None


async def runs_page(store: Store, page: int) -> str:
    names = await runs.names(store)
    shown = names[(page - 1) * _RUNS_A_PAGE : page * _RUNS_A_PAGE]
    statuses, problems = await read_statuses(store, shown)
    return _templates.get_template("runs.html").render(
        runs=statuses,
        problems=problems,
        workers=len(await live_workers(store)),
        page=page,
        has_older=len(names) > page * _RUNS_A_PAGE,
    )


async def run_page(store: Store, run: Run, followed: Followed) -> str:
    status = await read_status(store, run)
    rows = [_row(followed, index, name, lane) for index, (name, lane) in enumerate(status.lanes)]
    return _templates.get_template("run.html").render(
        run=status,
        rows=sorted(rows, key=lambda row: _URGENCY[row.lane.state]),
        left_s=max((row.left_s for row in rows if row.left_s), default=None),
        span_s=followed.history.span_s,
        reasons=reasons(status),
        command=_resume_command(status),
        failures=(await recent_failures(store, run.name))[:_FAILURES_SHOWN],
        lane_names=dict(zip(run.lane_ids, (row.name for row in rows), strict=True)),
        now_ms=await store.now_ms(),
        workers=len(await live_workers(store)),
    )


def problem_page(title: str, message: str) -> str:
    return _templates.get_template("problem.html").render(title=title, message=message)


def _row(followed: Followed, index: int, name: str, lane: ModelStatus) -> LaneRow:
    points = followed.history.points(index)
    rpm = points[-1].rpm if points and lane.state == "running" else None
    return LaneRow(name, lane, draw(points), rpm, followed.pace.left_s(name, lane))


def _resume_command(status: RunStatus) -> str | None:
    """None when nobody need do anything."""
    lanes = [lane for _, lane in status.lanes if lane.state in ("paused", "cancelled")]
    # A lane that waits for its judge shares the judge's fate.
    timed = all(lane.resumes_at or lane.cause == "judge" for lane in lanes)
    if not lanes or (timed and status.goes_on_later):
        return None
    needed_usd = status.finishing_budget_usd
    more = f" {budget_option(needed_usd)}" if needed_usd else ""
    return f"evalq resume {status.run}{more} --detach"

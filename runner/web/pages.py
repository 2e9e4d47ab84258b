"""The server's pages, which change nothing. A browser updates a live one by asking for it again."""

import re
import time
from collections.abc import Iterable, Mapping
from datetime import datetime
from typing import NamedTuple

from aiohttp import web
from msgspec import UNSET

from evalq.providers.errors import InputError
from evalq.runner.analysis.pairing import PairingError
from evalq.runner.report import measures
from evalq.runner.report.differences import MOVES_A_PAGE, ComparisonPage, Pairing, pairing_of
from evalq.runner.report.environment import templates_of
from evalq.runner.runs.snapshot import load_run
from evalq.runner.runs.state.lanes import ModelStatus
from evalq.runner.runs.state.progress import app_spend_note, reasons, state_words
from evalq.runner.runs.state.resuming import STARTS_WITHIN_S
from evalq.runner.runs.state.shortfall import budget_option
from evalq.runner.runs.state.status import RunStatus, read_status
from evalq.runner.runs.tags import tags_text
from evalq.runner.settings import Settings
from evalq.runner.web.history import RateChart, draw
from evalq.runner.web.off_loop import off_loop
from evalq.runner.web.site import Site, page_number, pairs_of
from evalq.runner.web.watcher import Followed, Watcher
from evalq.runner.words import row_label
from evalq.workers.health import exposition
from evalq.workers.store import runs
from evalq.workers.store.state import RecentFailure, live_workers, recent_failures

_PAGE_POLICY = "default-src 'self'; img-src 'self' data:; frame-ancestors 'none'"
# A report has its styles and scripts inline. When served, it also fetches readings from us.
_REPORT_POLICY = (
    "default-src 'none'; style-src 'unsafe-inline'; script-src 'unsafe-inline'; "
    "img-src 'self' data:; connect-src 'self'; frame-ancestors 'none'"
)
_COMPARISON_POLICY = f"{_PAGE_POLICY}; style-src 'unsafe-inline'"
_RUNS_OFFERED = 200
_FAILURES_SHOWN = 8
_URGENCY = {"paused": 0, "running": 1, "cancelled": 2, "done": 3}
# Words with digits, such as request ids, are ignored when alike failures are grouped.
_FIGURES = re.compile(r"\b\w*\d\w*")

_templates = templates_of("evalq.runner.web")
_templates.filters |= {
    "state_words": state_words,
    "tags_text": tags_text,
    "number": "{:,.0f}".format,
    "moment": lambda seconds: f"{datetime.fromtimestamp(seconds).astimezone():%b %d, %H:%M %Z}",
}


class LaneRow(NamedTuple):
    name: str
    lane: ModelStatus
    chart: RateChart | None
    rpm: float | None
    left_s: float | None


class _Alike(NamedTuple):
    latest: RecentFailure
    lanes: list[str]
    times: int


class Pages:
    def __init__(self, site: Site, watcher: Watcher) -> None:
        self._site, self._store, self._watcher = site, site.store, watcher

    def routes(self) -> list[web.RouteDef]:
        return [
            web.get("/", self.runs),
            web.get("/compare", self.compare),
            web.get("/runs/{run}", self.run),
            web.get("/runs/{run}/{tab:readings|label}", self.tab),
            web.get("/runs/{run}/report", self.report),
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
        rows, names = (
            by_name.values(),
            {at: it[0] for at, it in zip(run.lane_ids, shown, strict=True)},
        )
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
            failures=_once_each(await recent_failures(store, run.name), names)[:_FAILURES_SHOWN],
            now_ms=await store.now_ms(),
            workers=len(await live_workers(store)),
            shelf=shelf,
            problem=problem,
            measures=measures,
        )

    async def tab(self, request: web.Request) -> web.Response:
        run, can_label = await self._site.run_of(request), self._site.doorkeeper.has_token(request)
        return render(f"{request.match_info['tab']}_tab.html", run=run, can_label=can_label)

    async def report(self, request: web.Request) -> web.Response:
        run = await self._site.run_of(request)
        return _html(await self._site.library.result([run], _report, run.name), _REPORT_POLICY)

    async def compare(self, request: web.Request) -> web.Response:
        names, pairing = (await runs.names(self._store))[:_RUNS_OFFERED], Pairing()
        chosen = {name: request.query.get(name) for name in ("before", "after")}
        try:
            both = await self._site.runs_to_compare(request)
            before, after = [await load_run(self._store, run.name) for run in both]
            chosen = {"before": before.name, "after": after.name}
            pairing = pairing_of(before, after, pairs_of(request))
            shown = await self._site.comparison(request, both)
        except InputError as error:
            message = str(error)
            if isinstance(error, PairingError):
                message = f"{error.problem} Choose below which models to compare."
            return render(
                "choice.html", 409, runs=names, pairing=pairing, message=message, **chosen
            )
        pages = {
            name: min(page_number(request, name), max(1, -(-len(moves) // MOVES_A_PAGE)))
            for name, moves in (("worse", shown.worse), ("better", shown.better))
        }
        page = shown.page(pages["worse"], of_better=pages["better"])
        return _html(await off_loop(_comparison, page, names, pairing, pages), _COMPARISON_POLICY)

    async def metrics(self, _: web.Request) -> web.Response:
        return exposition(await self._watcher.collector())


def render(template: str, status: int = 200, /, **values: object) -> web.Response:
    html = _templates.get_template(template).render(values, status=status)
    return _html(html, _PAGE_POLICY, status)


def _html(text: str, policy: str, status: int = 200) -> web.Response:
    headers = {"Content-Security-Policy": policy}
    return web.Response(text=text, status=status, content_type="text/html", headers=headers)


async def _report(settings: Settings, name: str) -> str:
    from evalq.runner.usecases.findings import report

    return (await report(settings, name, html=True, served=True)).html


async def _comparison(
    page: ComparisonPage, names: list[str], pairing: Pairing, pages: dict[str, int]
) -> str:
    from evalq.runner.report.comparing import Served, comparison_html

    return comparison_html(page, Served(names, pairing, pages))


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


def _once_each(failures: Iterable[RecentFailure], names: Mapping[str, str]) -> list[_Alike]:
    alike: dict[tuple[str, str], list[RecentFailure]] = {}
    for failure in failures:
        alike.setdefault((failure.cause, _FIGURES.sub("", failure.message)), []).append(failure)
    return [
        _Alike(each[0], list(dict.fromkeys(names[one.lane] for one in each)), len(each))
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

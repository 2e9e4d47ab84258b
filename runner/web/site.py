"""What the pages and the JSON routes share."""

from dataclasses import dataclass

from aiohttp import web
from msgspec import UNSET, Struct
from msgspec.structs import replace

from evalq.runner.report.differences import ComparisonPage, ShownComparison
from evalq.runner.runs.state.listing import last_two, read_statuses, unfinished_among
from evalq.runner.runs.state.status import RunStatus
from evalq.runner.runs.tags import tags_text
from evalq.runner.settings import Settings
from evalq.runner.web.access import Doorkeeper
from evalq.runner.web.library import Library
from evalq.runner.words import counted
from evalq.workers.job import Run
from evalq.workers.store import runs
from evalq.workers.store.connection import Store

_RUNS_A_PAGE = 25


class RunList(Struct):
    total: int
    page: int
    pages: int
    runs: list[RunStatus]
    problems: list[str]


@dataclass(frozen=True)
class Site:
    store: Store
    settings: Settings
    doorkeeper: Doorkeeper
    library: Library

    async def run_of(self, request: web.Request) -> Run:
        return await self._find(request.match_info["run"])

    async def list_runs(self, request: web.Request) -> RunList:
        page, names = page_number(request), await runs.names(self.store)
        if words := request.query.get("q", "").lower().split():
            known = await runs.get_runs(self.store, names)
            names = [run.name for run in known if all(word in _text(run) for word in words)]
        pages = max(1, -(-len(names) // _RUNS_A_PAGE))
        if page > pages:
            fit = f"{counted(len(names), 'run')} on {counted(pages, 'page')}"
            raise web.HTTPNotFound(text=f"There is no page {page}: the list has {fit}.")
        shown = names[(page - 1) * _RUNS_A_PAGE : page * _RUNS_A_PAGE]
        statuses, problems = await read_statuses(self.store, shown)
        for status in statuses:
            due = (m.state == "done" and m.score is None for m in status.models.values())
            if status.model is UNSET and status.state != "running" and any(due):
                self.library.score_soon(status)
        return RunList(len(names), page, pages, statuses, problems)

    async def compared(self, request: web.Request) -> ComparisonPage:
        shown = await self.comparison(request, await self.runs_to_compare(request))
        return shown.page(page_number(request))

    async def runs_to_compare(self, request: web.Request) -> list[Run]:
        before, after = request.query.get("before"), request.query.get("after")
        if before and not after:
            raise web.HTTPBadRequest(text="Name the run to compare it with, as `after`.")
        if not (before and after):
            before, after = await last_two(self.store, after and (await self._find(after)).name)
        return [await self._find(name) for name in (before, after)]

    async def comparison(self, request: web.Request, both: list[Run]) -> ShownComparison:
        # A run can stop or go on with no new reading, so its state is not cached with the rest.
        unfinished = await unfinished_among(self.store, both)
        names = (run.name for run in both)
        shown = await self.library.result(both, _compare, *names, pairs_of(request))
        return replace(shown, head=replace(shown.head, unfinished=unfinished))

    async def _find(self, name: str) -> Run:
        if run := await runs.get_run(self.store, name):
            return run
        raise web.HTTPNotFound(text=f"There is no run named {name}.")


def pairs_of(request: web.Request) -> tuple[str, ...]:
    return tuple(filter(None, request.query.getall("pair", ())))


def page_number(request: web.Request, name: str = "page") -> int:
    page = request.query.get(name) or request.query.get("page", "1")
    if not (page.isdecimal() and len(page) < 10 and int(page)):
        raise web.HTTPNotFound(text="Pages are numbered from 1.")
    return int(page)


def _text(run: Run) -> str:
    models = (model.name for model in run.lane_models)
    return "\n".join([run.name, run.suite, tags_text(run.tags), *models]).lower()


async def _compare(
    settings: Settings, before: str, after: str, pairs: tuple[str, ...]
) -> ShownComparison:
    from evalq.runner.usecases.findings import compare, parse_pairs, show_comparison

    return await show_comparison(
        settings, await compare(settings, before, after, pairs=parse_pairs(pairs))
    )

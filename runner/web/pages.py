"""The pages that show results: a run's readings, its labelling and report, and a comparison."""

from aiohttp import web

from evalq.providers.errors import InputError
from evalq.runner.analysis.pairing import PairingError
from evalq.runner.report.differences import MOVES_A_PAGE, ComparisonPage, Pairing, pairing_of
from evalq.runner.runs.snapshot import load_run
from evalq.runner.settings import Settings
from evalq.runner.web.off_loop import off_loop
from evalq.runner.web.responses import PAGE_POLICY, as_html, render
from evalq.runner.web.site import Site, page_number, pairs_of
from evalq.workers.store import runs

# A report has its styles and scripts inline. When served, it also fetches readings from us.
_REPORT_POLICY = (
    "default-src 'none'; style-src 'unsafe-inline'; script-src 'unsafe-inline'; "
    "img-src 'self' data:; connect-src 'self'; frame-ancestors 'none'"
)
_COMPARISON_POLICY = f"{PAGE_POLICY}; style-src 'unsafe-inline'"
_RUNS_OFFERED = 200


class ResultPages:
    def __init__(self, site: Site) -> None:
        self._site, self._store = site, site.store

    def routes(self) -> list[web.RouteDef]:
        return [
            web.get("/compare", self.compare),
            web.get("/runs/{run}/{tab:readings|label}", self.tab),
            web.get("/runs/{run}/report", self.report),
        ]

    async def tab(self, request: web.Request) -> web.Response:
        run, can_label = await self._site.run_of(request), self._site.doorkeeper.has_token(request)
        return render(f"{request.match_info['tab']}_tab.html", run=run, can_label=can_label)

    async def report(self, request: web.Request) -> web.Response:
        run = await self._site.run_of(request)
        return as_html(await self._site.library.result([run], _report, run.name), _REPORT_POLICY)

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
        return as_html(await off_loop(_comparison, page, names, pairing, pages), _COMPARISON_POLICY)


async def _report(settings: Settings, name: str) -> str:
    from evalq.runner.usecases.findings import report

    return (await report(settings, name, html=True, served=True)).html


async def _comparison(
    page: ComparisonPage, names: list[str], pairing: Pairing, pages: dict[str, int]
) -> str:
    from evalq.runner.report.comparing import Served, comparison_html

    return comparison_html(page, Served(names, pairing, pages))

"""A suite's scores over its runs, as a page and as JSON."""

from base64 import b64encode
from typing import TYPE_CHECKING

from aiohttp import web

from evalq.providers.errors import InputError
from evalq.runner.local.connect import open_store
from evalq.runner.settings import Settings
from evalq.runner.web.off_loop import off_loop
from evalq.runner.web.responses import as_json, render
from evalq.runner.web.site import Site
from evalq.workers.store import runs

if TYPE_CHECKING:
    from evalq.runner.analysis.trend import Trend

_POINTS_LISTED = 500


class TrendPage:
    def __init__(self, site: Site) -> None:
        self._site = site

    def routes(self) -> list[web.RouteDef]:
        return [web.get("/trend", self.page), web.get("/api/trend", self.json)]

    async def page(self, request: web.Request) -> web.Response:
        store, query = self._site.store, request.query
        known = await runs.get_runs(store, await runs.names(store))
        # `of` names the run whose tabs led here. With no suite named, it is the latest run's.
        of = next((run for run in known if run.name == query.get("of")), None)
        suite = query.get("suite") or next((run.suite for run in ([of] if of else known)), None)
        by = query.get("by") or None
        try:
            trend, chart = await off_loop(_read, self._site.settings, suite, by, True)
            problem = ""
        except InputError as error:
            trend, chart, problem = None, "", str(error)
        return render(
            "trend.html",
            409 if problem else 200,
            of=of and of.name,
            suite=suite,
            by=by,
            suites=list(dict.fromkeys(run.suite for run in known)),
            tags=sorted({name for run in known if run.suite == suite for name in run.tags}),
            trend=trend,
            chart=chart,
            problem=problem,
            POINTS_LISTED=_POINTS_LISTED,
        )

    async def json(self, request: web.Request) -> web.Response:
        suite, by = (request.query.get(name) or None for name in ("suite", "by"))
        trend, _ = await off_loop(_read, self._site.settings, suite, by, False)
        return as_json(trend.as_json())


async def _read(
    settings: Settings, suite: str | None, by: str | None, with_chart: bool
) -> tuple["Trend", str]:
    """Runs in a child process, since it may grade runs. The chart is an SVG file, in base64."""
    from evalq.runner.analysis.trend import read_trend

    async with open_store(settings) as store:
        trend = await read_trend(store, suite, by)
    if not (with_chart and trend.points):
        return trend, ""
    from evalq.runner.report.trend_chart import trend_chart

    return trend, b64encode(trend_chart(trend, "svg")).decode()

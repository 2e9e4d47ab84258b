"""The routes. All of them only read; the commands are the way to change a run."""

from collections.abc import Sequence
from ipaddress import ip_address
from pathlib import Path

import msgspec
from aiohttp import web
from aiohttp.typedefs import Handler, Middleware
from redis.exceptions import RedisError

from evalq.providers.errors import InputError
from evalq.runner.runs.status import read_status
from evalq.runner.settings import Settings
from evalq.runner.web import pages
from evalq.runner.web.off_loop import off_loop
from evalq.runner.web.watcher import Watcher
from evalq.workers.health import alive, exposition
from evalq.workers.job import Run
from evalq.workers.store import runs
from evalq.workers.store.connection import Store, is_outage

_PAGE_POLICY = "default-src 'self'; img-src data:; frame-ancestors 'none'"
# A report is one file with everything inline, and needs nothing from this server.
_REPORT_POLICY = (
    "default-src 'none'; style-src 'unsafe-inline'; script-src 'unsafe-inline'; img-src data:"
)
_FOR_MACHINES = ("/metrics", "/healthz")


def build_app(
    store: Store, settings: Settings, watcher: Watcher, allowed_hosts: Sequence[str] = ()
) -> web.Application:
    routes = _Routes(store, settings, watcher)
    app = web.Application(middlewares=[_only_for(allowed_hosts), _explain_problems])
    app.router.add_get("/", routes.runs)
    app.router.add_get("/runs/{run}", routes.run)
    app.router.add_get("/runs/{run}/status", routes.status)
    app.router.add_get("/runs/{run}/report", routes.report)
    app.router.add_get("/metrics", routes.metrics)
    app.router.add_get("/healthz", alive)
    app.router.add_static("/static", Path(__file__).with_name("static"))
    return app


class _Routes:
    def __init__(self, store: Store, settings: Settings, watcher: Watcher) -> None:
        self._store = store
        self._settings = settings
        self._watcher = watcher

    async def runs(self, request: web.Request) -> web.Response:
        page = request.query.get("page", "1")
        if not (page.isdecimal() and len(page) < 10 and int(page)):
            raise web.HTTPNotFound(text="Pages are numbered from 1.")
        return _html(await pages.runs_page(self._store, int(page)))

    async def run(self, request: web.Request) -> web.Response:
        run = await self._find(request)
        return _html(await pages.run_page(self._store, run, self._watcher.of(run.name)))

    async def status(self, request: web.Request) -> web.Response:
        status = await read_status(self._store, await self._find(request))
        return web.Response(body=msgspec.json.encode(status), content_type="application/json")

    async def report(self, request: web.Request) -> web.Response:
        name = (await self._find(request)).name
        html = await off_loop(_report, self._settings, name)
        return _html(html, policy=_REPORT_POLICY)

    async def metrics(self, _: web.Request) -> web.Response:
        return exposition(await self._watcher.collector())

    async def _find(self, request: web.Request) -> Run:
        name = request.match_info["run"]
        if run := await runs.get_run(self._store, name):
            return run
        raise web.HTTPNotFound(text=f"There is no run named {name}.")


async def _report(settings: Settings, name: str) -> str:
    from evalq.runner.usecases.findings import report

    return (await report(settings, name, html=True)).html


def _html(text: str, status: int = 200, policy: str = _PAGE_POLICY) -> web.Response:
    headers = {"Content-Security-Policy": policy, "Cache-Control": "no-store"}
    return web.Response(text=text, status=status, content_type="text/html", headers=headers)


@web.middleware
async def _explain_problems(request: web.Request, handler: Handler) -> web.StreamResponse:
    try:
        return await handler(request)
    except web.HTTPNotFound as error:
        return _html(pages.problem_page("Not found", error.text or ""), 404)
    except InputError as error:
        return _html(pages.problem_page("This cannot be shown", str(error)), 409)
    except RedisError as error:
        if not is_outage(error):
            raise
        message = "What it has stored is safe. This page comes back when Redis does."
        return _html(pages.problem_page("Redis is away", message), 503)


def _only_for(allowed_hosts: Sequence[str]) -> Middleware:
    """Any web site can point its own name at loopback, and could then read the replies."""
    allowed = {"localhost", *(name.lower() for name in allowed_hosts)}

    @web.middleware
    async def check_host(request: web.Request, handler: Handler) -> web.StreamResponse:
        host = request.url.host or ""
        if host in allowed or _is_address(host) or request.path in _FOR_MACHINES:
            return await handler(request)
        raise web.HTTPForbidden(text=f"To use this name, start `evalq serve --allow-host {host}`.")

    return check_host


def _is_address(host: str) -> bool:
    try:
        ip_address(host)
    except ValueError:
        return False
    return True

"""Puts the server together: its routes, its headers, and how it explains a problem."""

import asyncio
from collections.abc import Sequence
from pathlib import Path

from aiohttp import web
from aiohttp.typedefs import Handler, Middleware
from redis.exceptions import RedisError
from redis.exceptions import TimeoutError as RedisTimeoutError

from evalq.providers.errors import InputError
from evalq.runner import report
from evalq.runner.analysis.pairing import PairingError
from evalq.runner.local.connect import StoreLostError
from evalq.runner.settings import Settings
from evalq.runner.web.access import Doorkeeper, Readers, new_token
from evalq.runner.web.json_api import JsonApi
from evalq.runner.web.library import Library
from evalq.runner.web.live_pages import LivePages
from evalq.runner.web.pages import ResultPages
from evalq.runner.web.responses import as_json, render
from evalq.runner.web.site import Site
from evalq.runner.web.trend_page import TrendPage
from evalq.runner.web.watcher import Watcher
from evalq.workers.health import alive
from evalq.workers.store.connection import Store, is_outage

_PARTS = Path(report.__file__).with_name("templates")
_TITLES = {400: "This cannot be shown", 401: "Token needed", 403: "Refused", 404: "Not found"}
# When a request is slow, Redis is pinged to see whether it has frozen. These two times add up to
# less than the 10 s after which a live page checks whether the server is still there.
_SLOW_REQUEST_S, _PING_WITHIN_S = 2, 5


def build_app(
    store: Store,
    settings: Settings,
    watcher: Watcher,
    allowed_hosts: Sequence[str] = (),
    token: str | None = None,
    readers: Readers = "this_user",
) -> web.Application:
    doorkeeper = Doorkeeper(allowed_hosts, token or new_token(), readers)
    site = Site(store, settings, doorkeeper, Library(store, settings))
    app = web.Application(middlewares=[_explain_problems, doorkeeper.check, _checking_redis(store)])
    for part in (LivePages(site, watcher), ResultPages(site), TrendPage(site), JsonApi(site)):
        app.router.add_routes(part.routes())
    app.router.add_get("/healthz", alive)
    app.router.add_static("/static", Path(__file__).with_name("static"))
    app.router.add_static("/parts", _PARTS)
    app.on_response_prepare.append(_add_headers)
    app.on_cleanup.append(lambda _: site.library.close())
    return app


async def _add_headers(_: web.Request, response: web.StreamResponse) -> None:
    response.headers.setdefault("Cache-Control", "no-store")
    response.headers["X-Content-Type-Options"] = "nosniff"
    response.headers["Referrer-Policy"] = "same-origin"


def _checking_redis(store: Store) -> Middleware:
    @web.middleware
    async def unless_redis_is_frozen(request: web.Request, handler: Handler) -> web.StreamResponse:
        """A frozen Redis keeps its connections open, so only a ping tells it from slow work."""
        answering = asyncio.ensure_future(handler(request))
        try:
            while not (await asyncio.wait([answering], timeout=_SLOW_REQUEST_S))[0]:
                try:
                    await asyncio.wait_for(store.redis.ping(), _PING_WITHIN_S)
                except TimeoutError:
                    raise RedisTimeoutError from None
            return answering.result()
        finally:
            answering.cancel()

    return unless_redis_is_frozen


@web.middleware
async def _explain_problems(request: web.Request, handler: Handler) -> web.StreamResponse:
    try:
        return await handler(request)
    except web.HTTPClientError as error:
        if error.status not in _TITLES:
            raise
        status, title, message = error.status, _TITLES[error.status], error.text or ""
    except PairingError as error:
        status, title = 409, "This cannot be shown"
        message = f"{error.problem} Say which models to compare with pair=OLD=NEW."
    except InputError as error:
        status, title, message = 409, "This cannot be shown", str(error)
    except StoreLostError as error:
        status, title, message = 503, "Redis is not answering", str(error)
    except RedisError as error:
        if not is_outage(error):
            raise
        status, title = 503, "Redis is not answering"
        message = (
            "evalq cannot reach Redis. Your runs are safe, and this page will come back when Redis "
            "does. If it is evalq's private Redis, any command starts it, such as `evalq runs`."
        )
    if request.path.startswith("/api/"):
        return as_json({"error": message}, status)
    return render("problem.html", status, title=title, message=message)

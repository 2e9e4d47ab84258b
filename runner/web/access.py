"""Decides who may read the server's pages and who may label."""

import secrets
from collections.abc import Sequence
from dataclasses import dataclass, field
from ipaddress import ip_address
from typing import Literal

from aiohttp import web
from aiohttp.typedefs import Handler

from evalq.providers.keys import digest
from evalq.runner.local.page_links import run_pass
from evalq.runner.web.peers import is_another_users

_FOR_MACHINES = ("/metrics", "/healthz")
_OPEN_TO_ALL = ("/healthz", "/static/", "/parts/")
_NEEDS_TOKEN = "needs the token that `evalq serve` printed when it started."


# Who may read without the token. The metrics hold no prompt or reply, so they stay open to
# Prometheus unless this is "nobody".
Readers = Literal["anyone", "this_user", "only_prometheus", "nobody"]


def new_token() -> str:
    return secrets.token_urlsafe(24)


@dataclass(frozen=True)
class Doorkeeper:
    allowed_hosts: Sequence[str]
    token: str = field(repr=False)
    readers: Readers

    def has_token(self, request: web.Request) -> bool:
        scheme, _, bearer = request.headers.get("Authorization", "").partition(" ")
        offered = [request.cookies.get(self._cookie, "")]
        offered += [bearer] if scheme.lower() == "bearer" else []
        return any(map(self._is_token, offered))

    @web.middleware
    async def check(self, request: web.Request, handler: Handler) -> web.StreamResponse:
        self._check_host(request)
        if request.method not in ("GET", "HEAD"):
            if not request.match_info.http_exception:
                self._check_change(request)
        elif "token" in request.query:
            raise self._signed_in(request)
        elif not self._may_read(request):
            return await self._with_a_pass(request, handler)
        return await handler(request)

    def _may_read(self, request: web.Request) -> bool:
        if self.readers == "anyone" or request.path.startswith(_OPEN_TO_ALL):
            return True
        if self.has_token(request) or (request.path == "/metrics" and self.readers != "nobody"):
            return True
        connection = request.transport
        return self.readers == "this_user" and bool(connection and not is_another_users(connection))

    async def _with_a_pass(self, request: web.Request, handler: Handler) -> web.StreamResponse:
        """Serves a request that has a run's pass, as the link that `enqueue` prints does."""
        run = request.match_info.get("run", "")
        right = run_pass(self.token, run)
        offered = request.query.get("pass") or request.cookies.get(f"{self._cookie}-pass", "")
        offered = offered or request.cookies.get(f"{self._cookie}-api-pass", "")
        if not (run and offered.isascii() and secrets.compare_digest(offered, right)):
            raise web.HTTPUnauthorized(text=f"This server {_NEEDS_TOKEN}")
        response = await handler(request)
        if "pass" in request.query:  # Keep it in cookies, for the page's tabs and scripts.
            for name, path in (("pass", f"/runs/{run}"), ("api-pass", f"/api/runs/{run}")):
                cookie = f"{self._cookie}-{name}"
                response.set_cookie(cookie, right, path=path, httponly=True, samesite="Lax")
        return response

    def _check_host(self, request: web.Request) -> None:
        """Refuses unknown host names, or a web site could read replies through DNS rebinding."""
        host = request.url.host or ""
        allowed = {"localhost", *(name.lower() for name in self.allowed_hosts)}
        if not (host in allowed or _is_address(host) or request.path in _FOR_MACHINES):
            advice = f"To use this name, start `evalq serve --allow-host {host}`."
            raise web.HTTPForbidden(text=advice)

    def _check_change(self, request: web.Request) -> None:
        # The cookie is not enough: a browser also sends it from pages on this host's other ports.
        origin = request.headers.get("Origin")
        is_own = origin is None or origin.partition("://")[2].lower() == request.host.lower()
        if not is_own or request.headers.get("Sec-Fetch-Site", "same-origin") != "same-origin":
            raise web.HTTPForbidden(
                text="This server accepts labels only from its own pages. "
                "A proxy in front of it must pass the Host header on."
            )
        if not self.has_token(request):
            raise web.HTTPUnauthorized(text=f"Labelling {_NEEDS_TOKEN}")

    def _signed_in(self, request: web.Request) -> web.HTTPException:
        """Moves the token from the address to a cookie, so a copied link does not reveal it."""
        if not self._is_token(request.query["token"].strip()):
            return web.HTTPUnauthorized(
                text="That is not this server's token. `evalq serve` prints one at each start."
            )
        rest = [(name, value) for name, value in request.query.items() if name != "token"]
        onward = web.HTTPSeeOther(request.rel_url.with_query(rest))
        onward.set_cookie(self._cookie, self.token, httponly=True, samesite="Lax")
        return onward

    @property
    def _cookie(self) -> str:
        """Servers on one host share a browser's cookies, so each needs a name of its own."""
        return f"evalq-{digest(self.token.encode())[:8]}"

    def _is_token(self, offered: str) -> bool:
        return offered.isascii() and secrets.compare_digest(offered, self.token)


def is_loopback(host: str) -> bool:
    """Whether only this machine can reach a server that listens there."""
    return ip_address(host).is_loopback if _is_address(host) else host.lower() == "localhost"


def _is_address(host: str) -> bool:
    try:
        ip_address(host)
    except ValueError:
        return False
    return True

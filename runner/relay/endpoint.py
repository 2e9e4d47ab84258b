"""The relay's HTTP server. Every request needs a token, which says whose calls they are."""

import asyncio
import secrets
import socket
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from typing import Self

import msgspec
from aiohttp import web

from evalq.providers import known_secrets
from evalq.providers.errors import InputError
from evalq.providers.model import Protocol
from evalq.providers.protocols.wire import ODD_SHAPE, Json, parsed
from evalq.runner.relay import streams
from evalq.runner.relay.callers import RelayCaller, RelayResponse
from evalq.runner.relay.environment import pointing_at
from evalq.runner.relay.errors import RequestError, SetupError, error_body
from evalq.runner.relay.models import Models
from evalq.runner.relay.routes import SERVED, RelayRoute, listed_model, route_of
from evalq.runner.runs.planning.models import ModelChooser
from evalq.workers.asking import Asker
from evalq.workers.job import Role
from evalq.workers.store.state import Activity
from evalq.workers.waiting import RunStoppedError

LOOPBACK = "127.0.0.1"
MAX_BODY_BYTES = 50 * 2**20  # As OpenAI's limit, which is the highest of the vendors'.

# A stream's status goes out with its first bytes. Until then, a refusal can still be a real 400.
_FIRST_KEEP_ALIVE_S, _KEEP_ALIVE_EVERY_S = 2, 1
_TOKEN_HEADERS = ("Authorization", "x-api-key", "x-goog-api-key", "api-key")
_JSON, _EVENTS = "application/json", "text/event-stream"
_BACKLOG = 2048
_MOST_WARNINGS = 20
_CLOSE_WITHIN_S = 0.1
# A caller may be inside a container, and cannot reach these. On this machine, loopback does.
_EVERY_INTERFACE = {"0.0.0.0": LOOPBACK, "::": "::1", "": LOOPBACK}


@dataclass(frozen=True)
class RelayGrant:
    """What a program needs in order to call the relay."""

    origin: str
    api_key: str = field(repr=False)

    @property
    def base_url(self) -> str:
        return f"{self.origin}/v1"

    @property
    def variables(self) -> dict[str, str]:
        return pointing_at(self.origin, self.api_key)


@dataclass(frozen=True)
class _Holder:
    caller: RelayCaller
    waits_at_a_stop: bool


class RelayEndpoint:
    def __init__(
        self,
        chooser: ModelChooser,
        activity: Activity,
        host: str = LOOPBACK,
        warn: Callable[[str], None] = lambda _: None,
    ) -> None:
        self.turned_away = 0  # Requests with a valid token that evalq itself refused.
        self._host, self._warn = host, warn
        self._refusals = activity.relay_refusals
        self._warned: set[str] = set()
        self._models = Models(chooser, self._warn_once)
        self._holders: dict[str, _Holder] = {}

    async def __aenter__(self) -> Self:
        listening = _listening_socket(self._host)
        shown = _EVERY_INTERFACE.get(self._host, self._host)
        self._origin = (
            f"http://{f'[{shown}]' if ':' in shown else shown}:{listening.getsockname()[1]}"
        )
        app = web.Application(client_max_size=MAX_BODY_BYTES)
        app.router.add_route("*", "/{path:.*}", self._handle)
        # A handler is cancelled when its caller hangs up, and so leaves its reply to the next one.
        self._runner = web.AppRunner(
            app, handler_cancellation=True, access_log=None, shutdown_timeout=_CLOSE_WITHIN_S
        )
        await self._runner.setup()
        await web.SockSite(self._runner, listening, backlog=_BACKLOG).start()
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._runner.cleanup()

    @contextmanager
    def grant(
        self, asker: Asker, role: Role = "app", *, waits_at_a_stop: bool = False
    ) -> Iterator[RelayGrant]:
        """Hands out a token that lasts for the block.

        When the run stops, a request gets a 403. With `waits_at_a_stop` it gets nothing, so that a
        command which is about to be stopped cannot score that error as a wrong answer.
        """
        token = f"evalq-{secrets.token_urlsafe(24)}"
        self._holders[token] = _Holder(RelayCaller(asker, self._models, role), waits_at_a_stop)
        try:
            yield RelayGrant(self._origin, token)
        finally:
            del self._holders[token]

    async def _handle(self, request: web.Request) -> web.StreamResponse:
        route = route_of(request.path) if request.method == "POST" else None
        protocol = route.protocol if route else _likely_protocol(request)
        if not (holder := self._holder(request)):
            said = "evalq's relay needs this run's token, which is in OPENAI_API_KEY and the like."
            return _response(self._refusal(protocol, 401, said))
        try:
            if route:
                return await self._call(request, route, holder)
            if request.method == "GET" and (name := listed_model(request.path)) is not None:
                listing = self._models.listing(name, protocol)
                return _response(RelayResponse(200, msgspec.json.encode(listing)))
            asked = f"{request.method} {request.path[:200]}"
            raise RequestError(f"evalq's relay has no route {asked}. It serves {SERVED}.", 404)
        except RequestError as error:
            return _response(self._turned_away(protocol, error))

    def _holder(self, request: web.Request) -> _Holder | None:
        for name in _TOKEN_HEADERS:
            if holder := self._holders.get(request.headers.get(name, "").rpartition(" ")[2]):
                return holder
        return self._holders.get(request.query.get("key", ""))

    async def _call(
        self, request: web.Request, route: RelayRoute, holder: _Holder
    ) -> web.StreamResponse:
        body = await _read(request)
        if route.action != "generate" or not (route.streams or body.get("stream")):
            return _response(await self._answer(request, route, holder, body))
        as_events = route.protocol != "gemini" or request.query.get("alt") == "sse"
        response = web.StreamResponse(headers={"Content-Type": _EVENTS if as_events else _JSON})
        keeping = asyncio.create_task(_keep_alive(request, response, route.protocol))
        try:
            answer = await self._answer(request, route, holder, body)
        finally:
            keeping.cancel()
        if answer.status != 200 and not response.prepared:
            return _response(answer)
        data = _as_events(route.protocol, answer, body) if as_events else b"[%b]" % answer.body
        with suppress(ConnectionError):
            await response.prepare(request)
            await response.write_eof(data)
        return response

    async def _answer(
        self, request: web.Request, route: RelayRoute, holder: _Holder, body: Json
    ) -> RelayResponse:
        try:
            return await holder.caller.answer(route, body, request.headers)
        except RequestError as error:
            refusal = self._turned_away(route.protocol, error)
            if isinstance(error, SetupError) and holder.waits_at_a_stop:
                # Every call to this model would fail, and a harness would score each as wrong.
                holder.caller.asker.note_stop(RunStoppedError(error.cause, str(error)))
                await asyncio.Event().wait()
            return refusal
        except RecursionError:
            return self._turned_away(route.protocol, RequestError("The body is nested too deeply."))
        except RunStoppedError as stop:
            if holder.waits_at_a_stop:
                await asyncio.Event().wait()
            why = f"{stop.cause.replace('_', ' ')}: {stop.message}".removesuffix(": ")
            return self._refusal(route.protocol, 403, f"evalq has stopped this run ({why}).")

    def _turned_away(self, protocol: Protocol, error: RequestError) -> RelayResponse:
        self.turned_away += 1
        self._warn_once(f"The relay refused a request. {error}")
        return self._refusal(protocol, error.status, known_secrets.hidden(f"evalq: {error}"))

    def _refusal(self, protocol: Protocol, status: int, message: str) -> RelayResponse:
        self._refusals[status] = self._refusals.get(status, 0) + 1
        return RelayResponse(status, msgspec.json.encode(error_body(protocol, status, message)))

    def _warn_once(self, text: str) -> None:
        if text not in self._warned and len(self._warned) < _MOST_WARNINGS:
            self._warned.add(text)
            self._warn(text)


def _listening_socket(host: str) -> socket.socket:
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        return socket.create_server((host, 0), family=family, backlog=_BACKLOG)
    except (OSError, TypeError, UnicodeError) as error:
        raise InputError(
            f"The relay cannot listen on {host} ({error}). Give --host an address of this machine."
        ) from None


async def _read(request: web.Request) -> Json:
    too_large = f"A request may have {MAX_BODY_BYTES // 2**20} MB at most. Send less."
    if (request.content_length or 0) > MAX_BODY_BYTES:
        raise RequestError(too_large, 413)
    try:
        body = parsed(data := await request.read())
    except web.HTTPRequestEntityTooLarge:
        raise RequestError(too_large, 413) from None
    except (*ODD_SHAPE, web.RequestPayloadError):
        body = None
    if not isinstance(body, dict):
        raise RequestError("The body must be a JSON object.")
    if known_secrets.holds_a_secret(data):
        secret = known_secrets.name_of_secret_in(data.decode(errors="replace"))
        raise RequestError(
            f"It holds a secret ({secret}). A request is sent and stored, so take the secret out."
        )
    return body


async def _keep_alive(
    request: web.Request, response: web.StreamResponse, protocol: Protocol
) -> None:
    await asyncio.sleep(_FIRST_KEEP_ALIVE_S)
    with suppress(ConnectionError):
        await response.prepare(request)
        while True:
            await response.write(streams.KEEP_ALIVES[protocol])
            await asyncio.sleep(_KEEP_ALIVE_EVERY_S)


def _as_events(protocol: Protocol, answer: RelayResponse, request: Json) -> bytes:
    body = parsed(answer.body)
    if answer.status == 200:
        return streams.as_stream(protocol, body, request)
    if not (isinstance(body, dict) and isinstance(body.get("error"), dict)):
        body = error_body(protocol, answer.status, answer.body.decode())
    return streams.error_event(protocol, body)


def _likely_protocol(request: web.Request) -> Protocol:
    if "x-goog-api-key" in request.headers or request.path.startswith(("/v1beta", "/genai")):
        return "gemini"
    return "anthropic" if "anthropic-version" in request.headers else "openai-chat"


def _response(answer: RelayResponse) -> web.Response:
    return web.Response(status=answer.status, body=answer.body, content_type=_JSON)

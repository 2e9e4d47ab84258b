"""The simulator's routes, and how each fault looks on the wire."""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import cast, get_args

import msgspec
from aiohttp import web

from evalq.providers.simulator import streams
from evalq.providers.simulator.batches.routes import add_batch_routes
from evalq.providers.simulator.batches.service import BatchService
from evalq.providers.simulator.counting import add_counting_routes
from evalq.providers.simulator.dialects import Dialect, chat, generate_content, messages, responses
from evalq.providers.simulator.exchange import Json, RejectedError
from evalq.providers.simulator.provider import Provider, Ruling, SimulatedModel
from evalq.providers.simulator.requests import json_response, read_call, rejection
from evalq.providers.simulator.roster import Behaviour, Fault, Refusal

_MAX_REQUEST_BYTES = 128 * 2**20
_HUGE_BYTES = 20 * 2**20
_HANG_S = 900
_EVENT_STREAM = "text/event-stream"
_ROUTES: dict[str, Dialect] = {
    "/v1/chat/completions": chat,
    "/v1/responses": responses,
    "/v1/messages": messages,
    "/{version}/models/{model}:generateContent": generate_content,
    "/{version}/models/{model}:streamGenerateContent": generate_content,
}
_STREAMS: dict[Dialect, Callable[[Json, Json], streams.Events]] = {
    chat: streams.chat,
    responses: streams.responses,
    messages: streams.messages,
    generate_content: streams.generate_content,
}
_FAULTS_IN_A_STREAM = ("none", "cut", "truncate", "refuse", "no_usage")
_KEEP_ALIVE_EVERY_S = 0.25
_REFUSALS = frozenset(get_args(Refusal))


def make_app() -> web.Application:
    provider, app = Provider(), web.Application(client_max_size=_MAX_REQUEST_BYTES)
    for path, dialect in _ROUTES.items():
        app.router.add_post(path, partial(_serve, provider, dialect))
    add_counting_routes(app, provider)
    batches = BatchService(provider)
    add_batch_routes(app, batches)
    app.router.add_put("/control/models/{model}", partial(_put_model, provider))
    app.router.add_get("/books", partial(_books, provider))
    app.router.add_delete("/books", partial(_reset, provider, batches))
    return app


async def _put_model(provider: Provider, request: web.Request) -> web.Response:
    try:
        behaviour = msgspec.json.decode(await request.read(), type=Behaviour)
    except msgspec.DecodeError as error:
        return json_response({"error": str(error)}, 400)
    provider.put(request.match_info["model"], behaviour)
    return json_response(behaviour)


async def _reset(provider: Provider, batches: BatchService, request: web.Request) -> web.Response:
    provider.reset()
    batches.reset()
    return json_response({})


async def _books(provider: Provider, request: web.Request) -> web.Response:
    return json_response({name: page for name, page in provider.books.items() if page.requests})


async def _serve(provider: Provider, dialect: Dialect, request: web.Request) -> web.StreamResponse:
    try:
        body = msgspec.json.decode(await request.read(), type=Json) | dict(request.match_info)
        model, question = read_call(provider, dialect, body, request)
    except (RejectedError, msgspec.DecodeError) as error:
        status, refusal = rejection(dialect, error)
        return json_response(refusal, status)
    ruling = model.rule(question, _api_key(request))
    fault, behaviour = ruling.fault, model.behaviour
    if fault in _REFUSALS:
        return _refusal(dialect, model, ruling)
    account, headers = model.account, dialect.limit_headers(model.levels(), None)
    account.in_flight += 1
    account.most_in_flight = max(account.most_in_flight, account.in_flight)
    try:
        async with model.slots:
            latency_s, gateway = model.latency_s(), behaviour.gateway
            streamed = body.get("stream") or request.path.endswith(":streamGenerateContent")
            if streamed and fault in _FAULTS_IN_A_STREAM:
                response = web.StreamResponse(headers=headers | {"Content-Type": _EVENT_STREAM})
                with suppress(ConnectionError):
                    await response.prepare(request)
                    whole = _spoilt(dialect.write(model.answer(question, fault)), fault)
                    events = list(_STREAMS[dialect](whole, body))
                    sent = events[: len(events) // 2] if fault == "cut" else events
                    await _stream(response, sent, latency_s, behaviour.event_gap_s)
                if fault == "cut" and request.transport:
                    request.transport.close()
                return response
            if gateway and (fault == "hang" or latency_s > gateway.after_s):
                model.answer(question, fault)
                await asyncio.sleep(gateway.after_s)
                return _given_up(request, gateway.status)
            if latency_s:
                await asyncio.sleep(latency_s)
            if fault in ("hang", "drip"):
                if behaviour.bills_hangs:
                    model.answer(question, fault)
                return await _hang(request, drips=fault == "drip")
            if fault == "error_in_200":
                return json_response(dialect.refuse("server_error", None, None)[1])
            return _billed(dialect.write(model.answer(question, fault)), fault, request, headers)
    finally:
        account.in_flight -= 1


def _api_key(request: web.Request) -> str | None:
    headers = request.headers
    bearer = headers.get("Authorization", "").removeprefix("Bearer ")
    return headers.get("x-api-key") or headers.get("x-goog-api-key") or bearer or None


async def _stream(
    response: web.StreamResponse, events: list[bytes], latency_s: float, gap_s: float
) -> None:
    """Sends keep-alives for the model's latency, and then the events."""
    while latency_s > 0:
        await response.write(streams.KEEP_ALIVE)
        await asyncio.sleep(min(latency_s, _KEEP_ALIVE_EVERY_S))
        latency_s -= _KEEP_ALIVE_EVERY_S
    for event in events:
        await response.write(event)
        if gap_s:
            await asyncio.sleep(gap_s)


def _refusal(dialect: Dialect, model: SimulatedModel, ruling: Ruling) -> web.Response:
    behaviour = model.behaviour
    wait_s = (ruling.wait_s or behaviour.errors_wait_s) if behaviour.retry_after else None
    meter = ruling.meter if behaviour.headers else None
    status, body = dialect.refuse(cast(Refusal, ruling.fault), wait_s, meter)
    return json_response(body, status, dialect.limit_headers(model.levels(), wait_s))


async def _hang(request: web.Request, *, drips: bool) -> web.StreamResponse:
    """Sends nothing, or only spaces, until the client gives up."""
    response = web.StreamResponse()
    for _ in range(_HANG_S * 10):
        await asyncio.sleep(0.1)
        if request.transport is None or request.transport.is_closing():
            break
        if drips:
            await response.prepare(request)
            await response.write(b" ")
    return response


def _given_up(request: web.Request, status: int | None) -> web.Response:
    """A gateway's answer for a model that is still at work: an error page, or none."""
    if status is None and request.transport:
        request.transport.abort()
    page = "<html><h1>Gateway Time-out</h1></html>"
    return web.Response(status=status or 504, text=page, content_type="text/html")


def _billed(
    body: Json, fault: Fault, request: web.Request, headers: dict[str, str]
) -> web.Response:
    match fault:
        case "cut":
            return _given_up(request, None)
        case "gateway_timeout":
            return _given_up(request, 504)
        case "garbled":
            return web.Response(text="<html>Bad gateway</html>", content_type="text/html")
    return json_response(_spoilt(body, fault), headers=headers)


def _spoilt(body: Json, fault: Fault) -> Json:
    if fault == "huge":
        return body | {"padding": "x" * _HUGE_BYTES}
    if fault == "no_usage":
        return {name: value for name, value in body.items() if not name.startswith("usage")}
    return body

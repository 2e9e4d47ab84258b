"""Prepares a request for a model that speaks its protocol. The body goes on as it is."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import NamedTuple

import msgspec
from msgspec.structs import replace

from evalq.providers.keys import digest
from evalq.providers.messages import Prompt
from evalq.providers.model import Model, Params, Protocol
from evalq.providers.name_settings import split_name
from evalq.providers.protocols.record import protocol_named
from evalq.providers.protocols.wire import Json
from evalq.providers.toml_files import merged
from evalq.providers.whole_request import WholeRequest
from evalq.runner.relay import worst_case
from evalq.runner.relay.provider_state import Reference, standalone
from evalq.runner.relay.readable import readable
from evalq.runner.relay.routes import RelayRoute
from evalq.workers.job import Bounds, Task
from evalq.workers.second_ask import HIGHER_CAP

_OPENAIS = ("openai-chat", "openai-responses")
_STREAM_FIELDS = ("stream", "stream_options")
_PASSED_HEADERS = ("anthropic-version", "anthropic-beta", "openai-beta")
_VERTEX_VERSION = "vertex-2023-10-16"


class ReadyRequest(NamedTuple):
    """A request as `Asker.ask` takes it."""

    task: Task
    bounds: Bounds
    identity: str
    second_ask: Callable[[], tuple[Task, Bounds]] | None = None
    images: Mapping[str, bytes] = {}


def speaks(model: Model, protocol: Protocol) -> bool:
    both_openais = model.protocol in _OPENAIS and protocol in _OPENAIS
    return model.protocol == protocol or both_openais or model.simulated


def prepare(
    route: RelayRoute, model: Model, body: Json, headers: Mapping[str, str], reference: Reference
) -> ReadyRequest:
    body = _addressed(route, model, body)
    passed = {name: headers[name] for name in _PASSED_HEADERS if name in headers}
    as_call = partial(_as_call, route, passed, readable(body), reference)
    second_ask = None
    if route.action == "generate":
        body = _with_settings_in_name(route.protocol, model, body)
        if not worst_case.own_cap(route.protocol, body):
            capped = partial(worst_case.with_cap, route.protocol, body, model)
            body = capped(worst_case.default_cap(model))
            second_ask = (lambda: as_call(capped(HIGHER_CAP))) if model.default_cap else None
    task, bounds = as_call(body)
    return ReadyRequest(task, bounds, _identity(task, body | reference.keyed_as), second_ask)


def _as_call(
    route: RelayRoute, headers: dict[str, str], prompt: Prompt, reference: Reference, body: Json
) -> tuple[Task, Bounds]:
    spelled_out = standalone(body, reference)
    request = WholeRequest(
        route.protocol,
        route.action,
        msgspec.json.encode(body).decode(),
        headers,
        msgspec.json.encode(spelled_out).decode() if spelled_out else None,
        route.action == "generate" and worst_case.is_streamable(route.protocol, body),
    )
    task = Task(prompt, request=request)
    return task, worst_case.bounds_of(task, body, reference.tokens)


def _identity(task: Task, body: Json) -> str:
    """The order of fields means nothing, except that a model follows that of a schema's."""
    request = task.request
    assert request
    about = [request.protocol, request.action, request.headers]
    if '"properties"' in request.body:
        return digest(msgspec.json.encode([about, sorted(body.items())]))
    return digest(msgspec.json.encode([about, body], order="sorted"))


def _addressed(route: RelayRoute, model: Model, body: Json) -> Json:
    """The body with the provider's id for the model, and without the stream fields."""
    body = {name: value for name, value in body.items() if name not in _STREAM_FIELDS}
    if route.protocol == "gemini":
        return _with_gemini_name(body, f"models/{model.id.removeprefix('models/')}")
    if route.protocol == "anthropic" and model.quirks.vertex:  # There the path names the model.
        del body["model"]
        return {"anthropic_version": _VERTEX_VERSION} | body
    return body | {"model": model.id}


def _with_gemini_name(body: Json, name: str) -> Json:
    """Requests for embeddings and token counts repeat the name that is in the path."""
    changed: Json = {"model": name} if "model" in body else {}
    if isinstance(inner := body.get("generateContentRequest"), dict):
        changed["generateContentRequest"] = _with_gemini_name(inner, name)
    if isinstance(many := body.get("requests"), list):
        changed["requests"] = [it | {"model": name} if isinstance(it, dict) else it for it in many]
    return body | changed


def _with_settings_in_name(protocol: Protocol, model: Model, body: Json) -> Json:
    """Applies the settings of a name such as `gpt-5.5@low`, which the caller asked for too."""
    if model.name == model.plain_name:
        return body
    _, effort, settings = split_name(model.name)
    cap = settings.pop("max_output_tokens", None)
    body = worst_case.with_cap(protocol, body, model, cap) if cap else body
    usual = Params(worst_case.own_cap(protocol, body) or worst_case.default_cap(model))
    encode, nothing = protocol_named(protocol).encode, Prompt(())
    plain, named = (
        encode(replace(model, params=params), nothing, {})
        for params in (usual, replace(usual, effort=effort, **settings))
    )
    return merged(body, _differences(plain, named))


def _differences(before: Json, after: Json) -> Json:
    return {
        name: _differences(before[name], value) if isinstance(before.get(name), dict) else value
        for name, value in after.items()
        if before.get(name) != value
    }

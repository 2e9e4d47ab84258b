"""Gives a whole request an output cap, and works out the most that it can cost."""

import re
from typing import Any

from evalq.providers.model import DEFAULT_OUTPUT_CAP, Model, Protocol
from evalq.providers.protocols.wire import Json
from evalq.runner.relay.errors import RequestError
from evalq.runner.relay.readable import FILE, IMAGE
from evalq.workers.job import Bounds, Task
from evalq.workers.lane import UNSEEN_INPUT_TOKENS

_CAP_FIELDS = {
    "openai-chat": ("max_completion_tokens", "max_tokens"),
    "openai-responses": ("max_output_tokens",),
    "anthropic": ("max_tokens",),
    "gemini": ("maxOutputTokens", "max_output_tokens"),
}
_COUNT_FIELDS = ("n", "best_of", "candidateCount", "candidate_count")
_BYTES_A_TOKEN = 4
_USUAL_IMAGE_TOKENS, _MOST_IMAGE_TOKENS = 1000, 50_000  # The most is gpt-4o-mini's.
_MOST_TOKENS = 10**9
_BASE64 = re.compile(r"[A-Za-z0-9+/_-]{500,}")
_OWN_TOOL_TYPES = (None, "function", "custom")
_DEARER_TIER = 2.0  # A priority tier costs up to twice as much.
_ONE_HOUR_CACHE = re.compile(r'"ttl":"1h"')


def own_cap(protocol: Protocol, body: Json) -> int | None:
    """The request's output cap. Servers take 0 and -1 to mean that there is none."""
    settings = _settings(protocol, body)
    return _largest(settings, _CAP_FIELDS[protocol]) or None


def with_cap(protocol: Protocol, body: Json, model: Model, cap: int) -> Json:
    settings, names = _settings(protocol, body), _CAP_FIELDS[protocol]
    name = model.quirks.cap_field if protocol == "openai-chat" else names[0]
    capped = {each: it for each, it in settings.items() if each not in names} | {name: cap}
    return body | {_config(body): capped} if protocol == "gemini" else capped


def default_cap(model: Model) -> int:
    return model.params.max_output_tokens or DEFAULT_OUTPUT_CAP


def bounds_of(task: Task, body: Json, earlier_tokens: int | None) -> Bounds:
    """`earlier_tokens` is the size of what the provider has stored and will add, if it is known."""
    request = task.request
    assert request
    texts = [getattr(part, "text", "") for each in task.prompt.messages for part in each.parts]
    images, files = texts.count(IMAGE), texts.count(FILE)
    text = _BASE64.sub("", request.body) if images or files else request.body
    tokens = len(text.encode()) // _BYTES_A_TOKEN + images * _USUAL_IMAGE_TOKENS
    tokens += earlier_tokens or 0
    if request.action != "generate":
        return Bounds(tokens, 0, price_factor=0 if request.action == "count_tokens" else None)
    additions = files + (earlier_tokens is None) + _has_providers_tools(body)
    settings = _settings(request.protocol, body)
    replies = _largest(settings, _COUNT_FIELDS) or 1
    is_dearer = body.get("service_tier") == "priority" or _ONE_HOUR_CACHE.search(request.body)
    return Bounds(
        input_tokens=tokens,
        output_tokens=min(_MOST_TOKENS, (own_cap(request.protocol, body) or 0) * replies),
        unseen_tokens=additions * UNSEEN_INPUT_TOKENS + min(images, 2) * _MOST_IMAGE_TOKENS,
        price_factor=_DEARER_TIER if is_dearer else None,
    )


def is_streamable(protocol: Protocol, body: Json) -> bool:
    """Whether evalq can put a stream of its reply back together with nothing missing."""
    if protocol == "openai-responses":
        return True
    settings = _settings(protocol, body)
    wants_more = ("logprobs", "responseLogprobs", "response_logprobs", "audio", "functions")
    several = _largest(settings, _COUNT_FIELDS) > 1
    return not (several or any(map(settings.get, wants_more)) or _has_providers_tools(body))


def _has_providers_tools(body: Json) -> bool:
    """Tools that the provider runs, such as a web search, add their results to the input."""
    tools = body.get("tools")
    return bool(body.get("web_search_options") is not None or body.get("mcp_servers")) or any(
        isinstance(tool, dict) and not _is_callers_own(tool)
        for tool in (tools if isinstance(tools, list) else ())
    )


def _is_callers_own(tool: Json) -> bool:
    if "type" in tool or "name" in tool:
        return tool.get("type") in _OWN_TOOL_TYPES
    return tool.keys() <= {"functionDeclarations", "function_declarations"}


def _config(body: Json) -> str:
    return "generation_config" if "generation_config" in body else "generationConfig"


def _settings(protocol: Protocol, body: Json) -> Json:
    settings: Any = body.get(_config(body)) or {} if protocol == "gemini" else body
    if not isinstance(settings, dict):
        raise RequestError("`generationConfig` must be an object.")
    return settings


def _largest(settings: Json, names: tuple[str, ...]) -> int:
    """The largest number that any of these fields holds, or 0."""
    largest = 0
    for name in settings.keys() & names:
        if type(value := settings[name] or 0) not in (int, float):
            raise RequestError(f"`{name}` must be a number, since the budget depends on it.")
        largest = max(largest, int(min(_MOST_TOKENS, max(0, value))))
    return largest

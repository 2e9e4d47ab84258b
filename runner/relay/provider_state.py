"""Keeps replays right for requests that refer to something that the provider stores.

A stored response never changes, so a request that continues one can be cached. But when that
response came from the cache, the provider may have forgotten it, so the request also carries the
whole conversation. A conversation, a container or a store of files does change, so a request that
names one is never answered from an earlier run.
"""

import secrets
from typing import Any, NamedTuple

from cachetools import LRUCache

from evalq.providers.protocols.wire import Json, parsed
from evalq.workers.waiting import Settled

_REMEMBERED_BYTES = 256 * 2**20
_CHANGING_FIELDS = ("conversation", "container", "mcp_servers")
_CHANGING_TOOLS = ("file_search", "mcp")
_FIXED_FIELDS = ("previous_response_id", "cachedContent", "cached_content", "prompt")


class _Earlier(NamedTuple):
    """A response that this caller was given, and the request that it answered."""

    key: str
    request: str
    response: str
    tokens: int | None
    previous: "_Earlier | None"
    may_be_forgotten: bool


class Reference(NamedTuple):
    """What a request's references to the provider's state mean for its call."""

    keyed_as: Json = {}  # Fields that replace the request's own in its cache key.
    tokens: int | None = 0  # How much input they add, or None if that is unknown.
    previous: _Earlier | None = None


class ProviderState:
    def __init__(self) -> None:
        self._salt = secrets.token_hex(8)
        self._responses: LRUCache[str, _Earlier] = LRUCache(
            _REMEMBERED_BYTES, lambda each: len(each.request) + len(each.response)
        )

    def reference(self, body: Json) -> Reference:
        if _names_what_changes(body):
            return Reference({"evalq_only_this_run": self._salt}, None)
        named = body.get("previous_response_id")
        if previous := self._responses.get(named) if isinstance(named, str) else None:
            # Some servers number their responses from 1 at each start, so an id is no identity.
            return Reference({"previous_response_id": previous.key}, previous.tokens, previous)
        return Reference(tokens=None if any(map(body.get, _FIXED_FIELDS)) else 0)

    def remember(self, call: Settled, reference: Reference) -> None:
        request, reply = call.task.request, call.stored.reply if call.stored else None
        if not (request and reply and reply.response and request.protocol == "openai-responses"):
            return
        if isinstance(name := parsed(reply.response.encode()).get("id"), str):
            tokens = reply.usage.input_tokens + reply.usage.output_tokens if reply.usage else None
            earlier = (call.key, request.body, reply.response, tokens, reference.previous)
            self._responses[name] = _Earlier(*earlier, may_be_forgotten=call.cached)


def standalone(body: Json, reference: Reference) -> Json | None:
    """The request with its whole conversation spelled out, if the provider may need that."""
    if not (reference.previous and reference.previous.may_be_forgotten):
        return None
    items = _items(body)
    earlier: _Earlier | None = reference.previous
    while earlier:
        asked = parsed(earlier.request.encode())
        output = parsed(earlier.response.encode()).get("output") or ()
        items = [*_items(asked), *filter(None, map(_without_id, output)), *items]
        if asked.get("previous_response_id") and not earlier.previous:
            return None  # The conversation began before this run.
        earlier = earlier.previous
    return {name: it for name, it in body.items() if name != "previous_response_id"} | {
        "input": items
    }


def _items(body: Json) -> list[Any]:
    given = body.get("input") or []
    return given if isinstance(given, list) else [{"role": "user", "content": given}]


def _without_id(item: Json) -> Json | None:
    """An id would make the provider look the item up. Reasoning is kept only if it is all here."""
    if item.get("type") == "reasoning":
        return item if item.get("encrypted_content") else None
    if item.get("type") in ("message", "function_call"):
        return {name: value for name, value in item.items() if name != "id"}
    return item


def _names_what_changes(body: Json) -> bool:
    template, tools = body.get("prompt"), body.get("tools")
    if isinstance(template, dict) and not template.get("version"):
        return True
    return any(map(body.get, _CHANGING_FIELDS)) or any(
        isinstance(tool, dict)
        and (
            tool.get("type") in _CHANGING_TOOLS
            or isinstance(tool.get("container"), str)
            or tool.keys() & {"fileSearch", "file_search"}
        )
        for tool in (tools if isinstance(tools, list) else ())
    )

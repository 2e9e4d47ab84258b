"""Anthropic's Messages API."""

import hashlib
import math
from collections.abc import Mapping, Sequence
from datetime import UTC, datetime, timedelta

import msgspec

from evalq.providers.simulator import exchange
from evalq.providers.simulator.exchange import Json, Question, RejectedError, SimulatedAnswer
from evalq.providers.simulator.meters import Meter
from evalq.providers.simulator.roster import Refusal

_BAD = "invalid_request_error"
_ERRORS: dict[Refusal, tuple[int, str, str]] = {
    "rate_limit": (429, "rate_limit_error", "This request would exceed the rate limit."),
    "server_error": (500, "api_error", "Internal server error."),
    "overloaded": (529, "overloaded_error", "Overloaded."),
    "no_credit": (400, _BAD, "Your credit balance is too low."),
    "daily_quota": (429, "rate_limit_error", "The limit of requests per day is reached."),
    "bad_key": (401, "authentication_error", "invalid x-api-key"),
    "unknown_model": (404, "not_found_error", "No such model."),
    "no_vision": (400, _BAD, "This model does not support image input."),
    "too_long": (400, _BAD, "prompt is too long"),
    "too_large": (413, "request_too_large", "The request is over the largest size."),
    "bad_request": (400, _BAD, "The request is not valid."),
}


def read(body: Json, headers: Mapping[str, str]) -> Question:
    version = headers.get("anthropic-version")
    if not version:
        raise RejectedError("the anthropic-version header is required")
    if version >= "2026" and body.keys() & {"temperature", "top_p", "top_k"}:
        raise RejectedError("this version takes no sampling parameters")
    budget = body.get("thinking", {}).get("budget_tokens")
    if budget is not None and not 1024 <= budget < max(body["max_tokens"], 1025):
        raise RejectedError("budget_tokens must be from 1024 to below max_tokens")
    config, system = body.get("output_config", {}), body.get("system") or []
    question = Question(
        model=body["model"],
        cap=body["max_tokens"],
        effort=config.get("effort"),
        schema=config.get("format", {}).get("schema"),
        has_tools=bool(body.get("tools")),
        texts=[system] if isinstance(system, str) else [block["text"] for block in system],
    )
    if question.schema and question.schema.get("additionalProperties") is not False:
        raise RejectedError("a schema's objects need additionalProperties: false")
    asked: set[str] = set()
    # A thinking block is valid only after the very system text, tools and messages that led to it.
    prefix = [_digest([question.texts, body.get("tools")])]
    question.signature = exchange.SIGNATURE + _digest(prefix)
    for message in body["messages"]:
        question.turn += message["role"] == "assistant"
        content = message["content"]
        blocks = [{"type": "text", "text": content}] if isinstance(content, str) else content
        if asked != {block["tool_use_id"] for block in blocks if block["type"] == "tool_result"}:
            raise RejectedError("every tool_use needs its tool_result in the next message")
        asked = {block["id"] for block in blocks if block["type"] == "tool_use"}
        _read_blocks(blocks, question)
        unmarked = [block | {"cache_control": None} for block in blocks]
        prefix.append(_digest([message["role"], unmarked]))
        question.signature = exchange.SIGNATURE + _digest(prefix)
    return question


def write(said: SimulatedAnswer) -> Json:
    content: list[Json] = []
    if said.reasoning_tokens or said.calls:
        content.append({"type": "thinking", "thinking": "", "signature": said.signature})
    reason = "max_tokens" if said.truncated else "refusal" if said.refused else "end_turn"
    if said.calls:
        content += [
            {"type": "tool_use", "id": call_id, "name": name, "input": arguments}
            for call_id, name, arguments in said.numbered_calls("toolu")
        ]
        reason = "tool_use"
    elif said.text:
        content.append({"type": "text", "text": said.text})
    return {
        "id": "msg_simulated",
        "type": "message",
        "role": "assistant",
        "model": said.model,
        "content": content,
        "stop_reason": reason,
        "stop_sequence": None,
        "usage": {
            "input_tokens": said.input_tokens - said.cached_tokens,
            "cache_read_input_tokens": said.cached_tokens,
            "cache_creation_input_tokens": 0,
            "output_tokens": said.output_tokens,
            "output_tokens_details": {"thinking_tokens": said.reasoning_tokens},
        },
    }


def refuse(refusal: Refusal, wait_s: float | None, meter: Meter | None) -> tuple[int, Json]:
    status, kind, message = _ERRORS[refusal]
    return status, {"type": "error", "error": {"type": kind, "message": message}}


def limit_headers(levels: Sequence[exchange.Level], wait_s: float | None) -> dict[str, str]:
    headers = {} if wait_s is None else {"retry-after": str(math.ceil(wait_s))}
    for level in levels:
        name = "input-tokens" if level.name == "tokens" else level.name
        remaining = int(level.remaining) if name == "requests" else round(level.remaining, -3)
        full_at = datetime.now(UTC) + timedelta(seconds=level.reset_s)
        headers[f"anthropic-ratelimit-{name}-limit"] = f"{level.limit:.0f}"
        headers[f"anthropic-ratelimit-{name}-remaining"] = f"{remaining:.0f}"
        headers[f"anthropic-ratelimit-{name}-reset"] = f"{full_at:%Y-%m-%dT%H:%M:%SZ}"
    return headers


def _digest(value: object) -> str:
    return hashlib.sha256(msgspec.json.encode(value, order="sorted")).hexdigest()[:16]


def _read_blocks(blocks: list[Json], question: Question) -> None:
    signed = any(block["type"] == "thinking" for block in blocks)
    for block in blocks:
        match block["type"]:
            case "text" if not block["text"]:
                raise RejectedError("a text block cannot be empty")
            case "text":
                question.texts.append(block["text"])
            case "image" | "document":
                question.images.append(block["source"]["data"])
            case "tool_result":
                question.texts.append(block["content"])
            case "thinking" if block["signature"] != question.signature:
                raise RejectedError(
                    "Invalid `signature` in `thinking` block. "
                    "The block is bound to a different conversation."
                )
            case "tool_use" if not signed:
                raise RejectedError("a tool_use block must come back with its thinking block")

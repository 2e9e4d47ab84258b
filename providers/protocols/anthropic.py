"""Anthropic's Messages API."""

from urllib.parse import quote

import msgspec

from evalq.providers.messages import Image, Part, Prompt, Reply, Text, ToolCall, Usage
from evalq.providers.model import DEFAULT_OUTPUT_CAP, Access, Model
from evalq.providers.protocols import wire
from evalq.providers.protocols.batches import anthropic as batches
from evalq.providers.protocols.cache_marks import CacheMarks
from evalq.providers.protocols.images import IMAGE_RULES
from evalq.providers.protocols.record import WireProtocol
from evalq.providers.protocols.schemas import for_anthropic
from evalq.providers.protocols.stops import ending_of
from evalq.providers.protocols.streams.anthropic import MessagesStream
from evalq.providers.protocols.wire import Decoded, Endpoint, Images, Json, Reported, Stopped, given

_LEAST_THINKING_TOKENS = 1024
_VERSION = "2026-10-21"
_VERSION_WITH_SAMPLING = "2023-06-01"  # The current version refuses temperature and top_p.
_VERTEX_VERSION_WITH_SAMPLING = "vertex-2023-10-16"
_BEARER_VARIABLE = "ANTHROPIC_AUTH_TOKEN"
_THINKING_TOKENS = {"low": _LEAST_THINKING_TOKENS, "medium": 4096, "high": 12_288, "max": 32_768}
_REFUSALS_ALWAYS_BILLED = ("bio", "frontier_llm", "reasoning_extraction")


def endpoint(model: Model, access: Access) -> Endpoint:
    if model.quirks.vertex:
        path = f"/publishers/anthropic/models/{quote(model.id, safe='@')}:rawPredict"
        return Endpoint(path, wire.key_header(model, access))
    version = _VERSION_WITH_SAMPLING if _samples(model) else _VERSION
    header = None if access.api_key_env == _BEARER_VARIABLE else "x-api-key"
    path = "/messages" if access.url.endswith("/v1") else "/v1/messages"
    return Endpoint(path, {"anthropic-version": version, **wire.key_header(model, access, header)})


def encode(model: Model, prompt: Prompt, images: Images) -> Json:
    params = model.params
    cap = params.max_output_tokens or DEFAULT_OUTPUT_CAP
    thinks = thinking(model, cap)
    output_config = given(
        effort=params.effort if thinks == {"type": "adaptive"} else None,
        format=prompt.schema and {"type": "json_schema", "schema": for_anthropic(prompt.schema)},
    )
    tools = [
        {"name": tool.name, "description": tool.description, "input_schema": tool.parameters}
        for tool in prompt.tools
    ]
    # A cache mark needs a block. In a tool loop the form of the system text must never change, so
    # there it is a block whether or not it gets a mark.
    is_a_block = prompt.system and prompt.tools and model.quirks.marks_cache
    return given(
        **_naming(model),
        max_tokens=cap,
        system=[{"type": "text", "text": prompt.system}] if is_a_block else prompt.system,
        messages=[wire.turn_of_blocks(message, images, _block) for message in prompt.messages],
        temperature=params.temperature,
        top_p=params.top_p,
        stop_sequences=params.stop,
        thinking=thinks,
        output_config=output_config or None,
        tools=tools or None,
    )


def decode(model: Model, body: Json) -> Decoded:
    usage = _read_usage(body)
    if body.get("error"):
        return Reported(body["error"], usage)
    reason = body.get("stop_reason") or ""
    blocks = body["content"] if ending_of(reason) == "done" else body.get("content") or ()
    details = body.get("stop_details") or {}
    if reason == "refusal" and usage and not usage.output_tokens and not blocks:
        usage = usage if details.get("category") in _REFUSALS_ALWAYS_BILLED else Usage(0, 0)
    calls = tuple(
        ToolCall(str(block["id"]), str(block["name"]), wire.arguments_text(block.get("input")))
        for block in blocks
        if block["type"] == "tool_use"
    )
    text = "".join(block["text"] for block in blocks if block["type"] == "text")
    reply = Reply(
        text=text or wire.optional_text(details.get("explanation")) or "",
        usage=usage,
        answered_by=wire.optional_text(body.get("model")),
        tool_calls=calls,
        native=msgspec.json.encode(blocks).decode() if calls else None,
        reasoning=wire.paragraphs(block.get("thinking") for block in blocks),
    )
    return Stopped(reply, reason)


def _samples(model: Model) -> bool:
    params = model.params
    extra = (params.extra_body or {}).keys() & {"temperature", "top_p", "top_k"}
    return bool(extra) or params.temperature is not None or params.top_p is not None


def _naming(model: Model) -> Json:
    """Vertex AI has the model in the path, and the version in the body."""
    if not model.quirks.vertex:
        return {"model": model.id}
    return {"anthropic_version": _VERTEX_VERSION_WITH_SAMPLING if _samples(model) else _VERSION}


def thinking(model: Model, cap: int) -> Json | None:
    effort = model.params.effort
    if effort is None:
        return None
    if effort == "none":
        return {"type": "disabled"}
    if model.quirks.effort_form != "budget":
        return {"type": "adaptive"}
    # Thinking counts towards the output cap, so a quarter of the cap is left for the answer.
    budget = min(_THINKING_TOKENS.get(effort, cap), cap * 3 // 4)
    return {"type": "enabled", "budget_tokens": max(_LEAST_THINKING_TOKENS, budget)}


def _block(part: Part, images: Images) -> Json:
    match part:
        case Text():
            return {"type": "text", "text": part.text}
        case Image():
            data = wire.base64_text(part, images)
            source = {"type": "base64", "media_type": part.media_type, "data": data}
            return {"type": "document" if part.is_pdf else "image", "source": source}
        case ToolCall():
            arguments = msgspec.Raw(part.arguments)
            return {"type": "tool_use", "id": part.id, "name": part.name, "input": arguments}
    return {
        "type": "tool_result",
        "tool_use_id": part.call_id,
        "content": part.text,
        "is_error": part.is_error,
    }


def _read_usage(body: Json) -> Usage | None:
    usage = body.get("usage")
    if not usage or not wire.has_counts(usage, "input_tokens", "output_tokens"):
        return None
    read = wire.count(usage, "cache_read_input_tokens")
    written = wire.count(usage, "cache_creation_input_tokens")
    return Usage(
        input_tokens=wire.count(usage, "input_tokens") + read + written,
        output_tokens=wire.count(usage, "output_tokens"),
        cache_read_tokens=read,
        cache_write_tokens=written,
        reasoning_tokens=wire.count(usage.get("output_tokens_details"), "thinking_tokens"),
    )


PROTOCOL = WireProtocol(
    endpoint=endpoint,
    encode=encode,
    decode=decode,
    stream=MessagesStream,
    batch=batches,
    image_rule=IMAGE_RULES["anthropic"],
    params=("temperature", "top_p", "stop"),
    request_quirks=("effort_form",),
    cache_marks=CacheMarks(
        needed_by=lambda _: True,
        marked=lambda block: [block | {"cache_control": {"type": "ephemeral"}}],
    ),
    models_path=lambda path: batches.root(path) + "/models?limit=1000",
)

"""Amazon Bedrock's Converse API."""

import re
from collections.abc import Iterator
from functools import partial
from itertools import count
from urllib.parse import quote

import msgspec

from evalq.providers.messages import Image, Part, Prompt, Reply, Text, ToolCall, Usage
from evalq.providers.model import DEFAULT_OUTPUT_CAP, Access, Model
from evalq.providers.protocols import anthropic, wire
from evalq.providers.protocols.cache_marks import CacheMarks
from evalq.providers.protocols.images import IMAGE_RULES
from evalq.providers.protocols.record import WireProtocol
from evalq.providers.protocols.schemas import for_anthropic
from evalq.providers.protocols.stops import ending_of
from evalq.providers.protocols.streams.bedrock import ConverseStream
from evalq.providers.protocols.wire import Decoded, Endpoint, Images, Json, Reported, Stopped, given

_STANDARD_TIERS = (None, "default")


def endpoint(model: Model, access: Access) -> Endpoint:
    return Endpoint(f"/model/{quote(model.id, safe='')}/converse", wire.key_header(model, access))


def encode(model: Model, prompt: Prompt, images: Images) -> Json:
    params = model.params
    config = given(
        maxTokens=params.max_output_tokens,
        temperature=params.temperature,
        topP=params.top_p,
        stopSequences=params.stop,
    )
    tools = [
        {
            "toolSpec": given(
                name=tool.name,
                description=tool.description or None,  # Bedrock refuses an empty one.
                inputSchema={"json": tool.parameters},
            )
        }
        for tool in prompt.tools
    ]
    block = partial(_block, numbers=count(1), cites=_is_claude(model))
    return given(
        system=[{"text": prompt.system}] if prompt.system else None,
        messages=[wire.turn_of_blocks(message, images, block) for message in prompt.messages],
        inferenceConfig=config,
        toolConfig={"tools": tools} if tools else None,
        outputConfig={"textFormat": _text_format(prompt.schema)} if prompt.schema else None,
        additionalModelRequestFields=_effort_fields(model),
    )


def decode(model: Model, body: Json) -> Decoded:
    usage = _read_usage(body)
    if body.get("error"):
        return Reported(body["error"], usage)
    reason = body.get("stopReason")
    if ending_of(reason) == "done":
        blocks = body["output"]["message"]["content"]
    else:
        blocks = ((body.get("output") or {}).get("message") or {}).get("content") or ()
    calls = tuple(
        ToolCall(str(use["toolUseId"]), str(use["name"]), wire.arguments_text(use.get("input")))
        for block in blocks
        if (use := block.get("toolUse")) and use.get("type") != "server_tool_use"
    )
    thoughts = (block["reasoningContent"] for block in blocks if "reasoningContent" in block)
    # Some models write blank text beside their tool calls. Bedrock refuses it in the next request.
    sent_back = [block for block in blocks if block.get("text", "other").strip()]
    reply = Reply(
        text="".join(map(_read_text, blocks)),
        usage=usage,
        tool_calls=calls,
        native=msgspec.json.encode(sent_back).decode() if calls else None,
        reasoning=wire.paragraphs(each.get("reasoningText", {}).get("text") for each in thoughts),
    )
    return Stopped(reply, reason)


def _read_text(block: Json) -> str:
    """A passage that cites a PDF comes in a block of its own."""
    parts = block["citationsContent"].get("content", ()) if "citationsContent" in block else [block]
    return "".join(part.get("text", "") for part in parts)


def _is_claude(model: Model) -> bool:
    return "claude" in f"{model.id} {model.name}"  # The id may be an ARN, which hides the model.


def _cites(model: Model, prompt: Prompt) -> bool:
    """Claude refuses to enforce a schema while citations are on."""
    return _is_claude(model) and any(each.is_pdf for each in prompt.images)


def _effort_fields(model: Model) -> Json | None:
    """Converse passes these fields straight to the model, so their form depends on its maker."""
    effort = model.params.effort
    if not effort:
        return None
    if model.quirks.effort_form == "nested":
        return {"reasoning": {"effort": effort}}
    if not _is_claude(model):
        return {"reasoning_effort": effort}
    thinking = anthropic.thinking(model, model.params.max_output_tokens or DEFAULT_OUTPUT_CAP)
    adaptive = thinking == {"type": "adaptive"}
    return given(thinking=thinking, output_config={"effort": effort} if adaptive else None)


def _text_format(schema: Json) -> Json:
    """Bedrock takes the same subset of JSON Schema as Anthropic, written as text."""
    written = msgspec.json.encode(for_anthropic(schema)).decode()
    structure = {"jsonSchema": {"name": "answer", "schema": written}}
    return {"type": "json_schema", "structure": structure}


def _block(part: Part, images: Images, numbers: Iterator[int], cites: bool) -> Json:
    match part:
        case Text():
            return {"text": part.text}
        case Image(is_pdf=True):
            document = given(
                format="pdf",
                name=f"Document {next(numbers)}",  # No two in a request may have the same name.
                source={"bytes": wire.base64_text(part, images)},
                # Without citations Claude gets only the text, so a scan would look empty to it.
                citations={"enabled": True} if cites else None,
            )
            return {"document": document}
        case Image():
            form = part.media_type.removeprefix("image/")
            return {"image": {"format": form, "source": {"bytes": wire.base64_text(part, images)}}}
        case ToolCall():
            arguments = msgspec.Raw(part.arguments)
            return {"toolUse": {"toolUseId": part.id, "name": part.name, "input": arguments}}
    status = "error" if part.is_error else None  # Sent only if needed, as some models refuse it.
    result = given(toolUseId=part.call_id, content=[{"text": part.text}], status=status)
    return {"toolResult": result}


def _read_usage(body: Json) -> Usage | None:
    usage = body.get("usage")
    if not usage or not wire.has_counts(usage, "inputTokens", "outputTokens"):
        return None
    read = wire.count(usage, "cacheReadInputTokens")
    written = wire.count(usage, "cacheWriteInputTokens")
    tier = wire.optional_text((body.get("serviceTier") or {}).get("type"))
    return Usage(
        input_tokens=wire.count(usage, "inputTokens") + read + written,
        output_tokens=wire.count(usage, "outputTokens"),
        cache_read_tokens=read,
        cache_write_tokens=written,
        service_tier=None if tier in _STANDARD_TIERS else tier,
    )


# Bedrock's batches and its list of models are at other addresses, and need other permissions.
PROTOCOL = WireProtocol(
    endpoint=endpoint,
    encode=encode,
    decode=decode,
    stream=ConverseStream,
    image_rule=IMAGE_RULES["bedrock"],
    params=("temperature", "top_p", "stop"),
    request_quirks=("effort_form",),
    cannot_enforce_schema=_cites,
    cache_marks=CacheMarks(
        needed_by=lambda model: re.search(r"claude-[a-z]+-[4-9]", model.id),
        marked=lambda block: [block, {"cachePoint": {"type": "default"}}],
    ),
)

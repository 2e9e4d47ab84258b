"""Chat Completions: OpenAI, xAI, OpenRouter, Azure, vLLM, Ollama and llama.cpp."""

from collections.abc import Iterator

import msgspec

from evalq.providers.messages import Image, Message, Prompt, Reply, Text, ToolCall, ToolResult
from evalq.providers.model import Access, Model
from evalq.providers.protocols import openai_common, wire
from evalq.providers.protocols.batches import openai as batches
from evalq.providers.protocols.record import WireProtocol
from evalq.providers.protocols.signs import setting_refused
from evalq.providers.protocols.stops import ending_of
from evalq.providers.protocols.streams.openai_chat import ChatStream
from evalq.providers.protocols.wire import Decoded, Endpoint, Images, Json, Reported, Stopped, given


def endpoint(model: Model, access: Access) -> Endpoint:
    return Endpoint("/chat/completions", wire.key_header(model, access))


def encode(model: Model, prompt: Prompt, images: Images) -> Json:
    params, quirks = model.params, model.quirks
    messages: list[object] = [{"role": "system", "content": prompt.system}] if prompt.system else []
    messages += [turn for message in prompt.messages for turn in _turns(message, images)]
    body = given(
        model=model.id,
        messages=messages,
        temperature=params.temperature,
        top_p=params.top_p,
        seed=params.seed,
        stop=params.stop,
        **{quirks.cap_field: params.max_output_tokens},
    )
    if params.effort and quirks.effort_form == "nested":
        body["reasoning"] = {"effort": params.effort}
    elif params.effort:
        body["reasoning_effort"] = params.effort
    if prompt.schema:
        answer_format = openai_common.answer_format(prompt.schema)
        body["response_format"] = {"type": "json_schema", "json_schema": answer_format}
    if prompt.tools:
        body["tools"] = [
            {"type": "function", "function": openai_common.function(tool)} for tool in prompt.tools
        ]
    if quirks.routes and (prompt.schema or prompt.tools):
        body["provider"] = {"require_parameters": True}
    return body


def decode(model: Model, body: Json) -> Decoded:
    usage = openai_common.read_usage(body, "prompt_tokens", "completion_tokens")
    billed = openai_common.billed_nanousd(body)
    if body.get("error"):
        return Reported(body["error"], usage, billed)
    choice = body["choices"][0]
    reason = choice.get("finish_reason")
    # OpenRouter maps stop reasons onto five of its own. The original one is more precise.
    if ending_of(choice.get("native_finish_reason")) not in ("done", None):
        reason = choice["native_finish_reason"]
    if choice.get("error") and ending_of(reason) != "bad_call":
        return Reported(choice["error"], usage, billed)
    message = choice["message"] if ending_of(reason) == "done" else choice.get("message") or {}
    calls = tuple(_read_call(call) for call in message.get("tool_calls") or ())
    refusal = wire.optional_text(message.get("refusal"))
    reply = Reply(
        text=refusal or _read_text(message.get("content")),
        stop="refused" if refusal else "done",
        usage=usage,
        answered_by=wire.optional_text(body.get("model")),
        billed_nanousd=billed,
        tool_calls=calls,
        native=msgspec.json.encode(message).decode() if calls else None,
        reasoning=_read_reasoning(message),
    )
    return Stopped(reply, reason)


def _turns(message: Message, images: Images) -> Iterator[object]:
    if message.native:
        yield msgspec.Raw(message.native)
        return
    content: list[Json] = []
    calls: list[Json] = []
    for part in message.parts:
        match part:
            case Text():
                content.append({"type": "text", "text": part.text})
            case Image(is_pdf=True):
                content.append({"type": "file", "file": openai_common.file(part, images)})
            case Image():
                url = wire.data_url(part, images)
                content.append({"type": "image_url", "image_url": {"url": url}})
            case ToolCall():
                function = {"name": part.name, "arguments": part.arguments}
                calls.append({"id": part.id, "type": "function", "function": function})
            case ToolResult():
                yield {"role": "tool", "tool_call_id": part.call_id, "content": part.text}
    if content or calls:
        # Some servers refuse a list of parts, so text without images is sent as one string.
        plain = all(part["type"] == "text" for part in content)
        turn = {"role": message.role, "content": wire.text_of(message) if plain else content}
        yield turn | {"tool_calls": calls} if calls else turn


def _read_text(content: str | list[Json] | None) -> str:
    if isinstance(content, str):
        return content
    return "".join(part["text"] for part in content or () if part.get("type") == "text")


def _read_reasoning(message: Json) -> str:
    """Takes the first field that has reasoning. Servers that fill several repeat the same text."""
    for name in ("reasoning", "reasoning_content"):
        if said := wire.optional_text(message.get(name)):
            return said
    if isinstance(details := message.get("reasoning_details"), list) and details:
        return wire.paragraphs(detail.get("text") or detail.get("summary") for detail in details)
    parts = message["content"] if isinstance(message.get("content"), list) else ()
    return "".join(_read_text(part.get("thinking")) for part in parts)


def _read_call(call: Json) -> ToolCall:
    arguments = wire.arguments_text(call["function"].get("arguments"))
    return ToolCall(str(call.get("id") or ""), str(call["function"]["name"]), arguments)


PROTOCOL = WireProtocol(
    endpoint=endpoint,
    encode=encode,
    decode=decode,
    stream=ChatStream,
    batch=batches,
    request_quirks=("cap_field", "routes", "effort_form"),
    json_mode={"response_format": {"type": "json_object"}},
    cache_marks=openai_common.CACHE_MARKS,
    models_path=lambda _: "/models",
    error_signs=(
        setting_refused(
            "function tools.{0,40} not supported.{0,80}chat/completions",
            'set protocol = "openai-responses" on the model',
            "tools_in_chat",
        ),
        setting_refused(
            "use .max_completion_tokens. instead",
            'set quirks = { cap_field = "max_completion_tokens" } on the model',
        ),
    ),
)

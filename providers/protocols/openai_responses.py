"""OpenAI's Responses API."""

from collections.abc import Iterator

import msgspec

from evalq.providers.messages import Image, Message, Prompt, Reply, Stop, Text, ToolCall, ToolResult
from evalq.providers.model import Access, Model
from evalq.providers.protocols import openai_common, wire
from evalq.providers.protocols.batches import openai as batches
from evalq.providers.protocols.cache_marks import SHORTEST_CACHED
from evalq.providers.protocols.record import WireProtocol
from evalq.providers.protocols.stops import ending_of
from evalq.providers.protocols.streams.openai_responses import ResponsesStream
from evalq.providers.protocols.wire import Decoded, Endpoint, Images, Json, Reported, Stopped, given

_NOT_ANSWERED = ("failed", "cancelled", "queued", "in_progress")


def endpoint(model: Model, access: Access) -> Endpoint:
    return Endpoint("/responses", wire.key_header(model, access))


def encode(model: Model, prompt: Prompt, images: Images) -> Json:
    params = model.params
    instructions = prompt.system
    items = [item for message in prompt.messages for item in _items(message, images)]
    is_long = len(f"{prompt.tools}{instructions}") >= SHORTEST_CACHED
    if instructions and is_long and model.quirks.bills_cache_writes:
        # `instructions` cannot hold a cache mark, and from GPT-6.2 on it is never cached.
        content = [{"type": "input_text", "text": instructions}]
        instructions, items = None, [{"role": "developer", "content": content}, *items]
    body = given(
        model=model.id,
        instructions=instructions,
        input=items,
        store=False,
        max_output_tokens=params.max_output_tokens,
        temperature=params.temperature,
        top_p=params.top_p,
        reasoning={"effort": params.effort} if params.effort else None,
    )
    if prompt.schema:
        answer_format = openai_common.answer_format(prompt.schema)
        body["text"] = {"format": {"type": "json_schema", **answer_format}}
    if prompt.tools:
        body["tools"] = [
            {"type": "function", **openai_common.function(tool)} for tool in prompt.tools
        ]
        # OpenAI stores nothing for us, so the next turn must send the model's reasoning back.
        body["include"] = ["reasoning.encrypted_content"]
    return body


def decode(model: Model, body: Json) -> Decoded:
    usage = openai_common.read_usage(body, "input_tokens", "output_tokens")
    billed = openai_common.billed_nanousd(body)
    status = body.get("status") or "completed"
    if body.get("error") or status in _NOT_ANSWERED:
        return Reported(body.get("error") or f"the response is {status}", usage, billed)
    output = body.get("output") or () if status == "incomplete" else body["output"]
    messages = [item for item in output if item["type"] == "message"]
    answers = [item for item in messages if item.get("phase") != "commentary"] or messages
    parts = [part for item in answers for part in item.get("content") or ()]
    refusal = "".join(part["refusal"] for part in parts if part["type"] == "refusal")
    calls = tuple(
        ToolCall(str(it["call_id"]), str(it["name"]), wire.arguments_text(it.get("arguments")))
        for it in output
        if it["type"] == "function_call"
    )
    stop: Stop = "done"
    reason = (body.get("incomplete_details") or {}).get("reason")
    if refusal or ending_of(reason) == "refused":
        stop = "refused"
    elif status == "incomplete":
        stop = "truncated"
    reply = Reply(
        text=refusal or "".join(part["text"] for part in parts if part["type"] == "output_text"),
        stop=stop,
        usage=usage,
        answered_by=wire.optional_text(body.get("model")),
        billed_nanousd=billed,
        tool_calls=calls,
        native=msgspec.json.encode(output).decode() if calls else None,
        reasoning=wire.paragraphs(
            part.get("text")
            for item in output
            if item["type"] == "reasoning"
            for part in item.get("content") or item.get("summary") or ()
        ),
    )
    return Stopped(reply, reason if status == "incomplete" else status)


def _items(message: Message, images: Images) -> Iterator[Json]:
    if message.native:
        yield from msgspec.json.decode(message.native)
        return
    if message.role == "assistant" and (said := wire.text_of(message)):
        yield {"role": "assistant", "content": said}
    content: list[Json] = []
    for part in message.parts:
        match part:
            case Text() if message.role == "user":
                content.append({"type": "input_text", "text": part.text})
            case Image(is_pdf=True):
                content.append({"type": "input_file", **openai_common.file(part, images)})
            case Image():
                url = wire.data_url(part, images)
                content.append({"type": "input_image", "image_url": url, "detail": "auto"})
            case ToolCall():
                call = {"call_id": part.id, "name": part.name, "arguments": part.arguments}
                yield {"type": "function_call", **call}
            case ToolResult():
                yield {"type": "function_call_output", "call_id": part.call_id, "output": part.text}
    if content:
        yield {"role": "user", "content": content}


PROTOCOL = WireProtocol(
    endpoint=endpoint,
    encode=encode,
    decode=decode,
    stream=ResponsesStream,
    batch=batches,
    params=("temperature", "top_p"),
    json_mode={"text": {"format": {"type": "json_object"}}},
    cache_marks=openai_common.CACHE_MARKS._replace(turns_field="input"),
    models_path=lambda _: "/models",
)

"""Writes a stored response as the stream of events that its protocol would have sent."""

from collections.abc import Iterator

import msgspec

from evalq.providers.model import Protocol
from evalq.providers.protocols.wire import Json

_COMMENT = b": keep-alive\n\n"
# Google's SDKs take a comment for an error, and pass over an empty line.
KEEP_ALIVES = {
    "openai-chat": _COMMENT,
    "openai-responses": _COMMENT,
    "anthropic": _COMMENT,
    "gemini": b"\n",
}


def as_stream(protocol: Protocol, response: Json, request: Json) -> bytes:
    if protocol == "openai-chat":
        options = request.get("stream_options")
        with_usage = isinstance(options, dict) and bool(options.get("include_usage"))
        return b"".join(map(_data, _chunks(response, with_usage))) + b"data: [DONE]\n\n"
    if protocol == "openai-responses":
        events = enumerate(_response_events(response))
        return b"".join(_named(event | {"sequence_number": number}) for number, event in events)
    if protocol == "anthropic":
        return b"".join(map(_named, _message_events(response)))
    return _data(response)


def error_event(protocol: Protocol, body: Json) -> bytes:
    """For an error that comes after the stream has begun."""
    if protocol in ("anthropic", "openai-responses"):
        error = body["error"] if protocol == "openai-responses" else {}
        return _named(error | body | {"type": "error"})
    return _data({"error": body["error"]})


def _data(event: Json) -> bytes:
    return b"data: %b\n\n" % msgspec.json.encode(event)


def _named(event: Json) -> bytes:
    return b"event: %b\n%b" % (event["type"].encode(), _data(event))


def _chunks(response: Json, with_usage: bool) -> Iterator[Json]:
    envelope = {name: it for name, it in response.items() if name != "usage"}
    envelope["object"] = "chat.completion.chunk"
    for number, choice in enumerate(response["choices"]):
        delta: Json = {"role": "assistant"} | (choice.get("message") or {})
        if calls := delta.get("tool_calls"):
            delta["tool_calls"] = [call | {"index": at} for at, call in enumerate(calls)]
        opening = {"index": choice.get("index", number), "finish_reason": None}
        rest = {name: it for name, it in choice.items() if name not in ("message", "logprobs")}
        yield envelope | {
            "choices": [opening | {"delta": delta, "logprobs": choice.get("logprobs")}]
        }
        yield envelope | {"choices": [opening | rest | {"delta": {}}]}
    if with_usage:
        yield envelope | {"choices": [], "usage": response.get("usage")}


def _response_events(response: Json) -> Iterator[Json]:
    begun: Json = response | {"status": "in_progress", "output": [], "usage": None}
    yield {"type": "response.created", "response": begun}
    yield {"type": "response.in_progress", "response": begun}
    for index, item in enumerate(response.get("output") or ()):
        at = {"output_index": index}
        empty, events = _item_events(item)
        yield {"type": "response.output_item.added", **at, "item": item | empty}
        for kind, fields in events:
            yield {"type": f"response.{kind}", **at, "item_id": item.get("id"), **fields}
        yield {"type": "response.output_item.done", **at, "item": item}
    yield {"type": f"response.{response.get('status') or 'completed'}", "response": response}


def _item_events(item: Json) -> tuple[Json, list[tuple[str, Json]]]:
    """The fields that are empty when the item is added, and the events that then fill them."""
    if item["type"] == "function_call":
        arguments = item.get("arguments") or ""
        return {"arguments": ""}, [
            ("function_call_arguments.delta", {"delta": arguments}),
            ("function_call_arguments.done", {"arguments": arguments, "name": item.get("name")}),
        ]
    if item["type"] == "message":
        field, place, frame = "content", "content_index", "content_part"
    elif item["type"] == "reasoning":
        field, place, frame = "summary", "summary_index", "reasoning_summary_part"
    else:
        return {}, []
    events: list[tuple[str, Json]] = []
    for index, part in enumerate(item.get(field) or ()):
        kind = part["type"] if field == "content" else "reasoning_summary_text"
        name, at = "refusal" if kind == "refusal" else "text", {place: index}
        more = at | {"logprobs": part.get("logprobs") or []} if kind == "output_text" else at
        events += [
            (f"{frame}.added", at | {"part": part | {name: ""}}),
            (f"{kind}.delta", more | {"delta": part.get(name, "")}),
            (f"{kind}.done", more | {name: part.get(name, "")}),
            (f"{frame}.done", at | {"part": part}),
        ]
    return {field: []}, events


def _message_events(message: Json) -> Iterator[Json]:
    ending = {name: it for name, it in message.items() if name.startswith("stop_")}
    usage = message.get("usage") or {"input_tokens": 0, "output_tokens": 0}
    opening: Json = dict.fromkeys(ending) | {"content": [], "usage": usage | {"output_tokens": 0}}
    yield {"type": "message_start", "message": message | opening}
    for index, block in enumerate(message.get("content") or ()):
        empty, deltas = _block_deltas(block)
        yield {"type": "content_block_start", "index": index, "content_block": block | empty}
        for delta in deltas:
            yield {"type": "content_block_delta", "index": index, "delta": delta}
        yield {"type": "content_block_stop", "index": index}
    yield {"type": "message_delta", "delta": {"stop_sequence": None} | ending, "usage": usage}
    yield {"type": "message_stop"}


def _block_deltas(block: Json) -> tuple[Json, list[Json]]:
    if block["type"] == "text":
        return {"text": ""}, [{"type": "text_delta", "text": block["text"]}]
    if block["type"] == "thinking":
        names = [name for name in ("thinking", "signature") if name in block]
        return dict.fromkeys(names, ""), [{"type": f"{it}_delta", it: block[it]} for it in names]
    if "input" in block:
        written = msgspec.json.encode(block["input"]).decode()
        return {"input": {}}, [{"type": "input_json_delta", "partial_json": written}]
    return {}, []

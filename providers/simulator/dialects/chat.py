"""Chat Completions."""

import time
from collections.abc import Mapping

import msgspec

from evalq.providers.simulator.dialects import openai_shared
from evalq.providers.simulator.exchange import Json, Question, RejectedError, SimulatedAnswer

refuse, limit_headers = openai_shared.refuse, openai_shared.limit_headers


def read(body: Json, headers: Mapping[str, str]) -> Question:
    question = Question(
        model=body["model"],
        cap=body.get("max_completion_tokens") or body.get("max_tokens"),
        effort=body.get("reasoning_effort"),
        schema=openai_shared.read_format(body.get("response_format", {}).get("json_schema")),
        has_tools=bool(body.get("tools")),
        temperature=body.get("temperature"),
        in_chat=True,
        caches_all=body.get("prompt_cache_options", {}).get("mode") != "explicit",
    )
    unanswered: set[str] = set()
    for message in body["messages"]:
        if message["role"] == "tool":
            unanswered.discard(message["tool_call_id"])
        elif unanswered:
            break
        question.turn += message["role"] == "assistant"
        unanswered |= {call["id"] for call in message.get("tool_calls") or ()}
        content = message.get("content") or ""
        parts: list[Json] = (
            [{"type": "text", "text": content}] if isinstance(content, str) else content
        )
        for part in parts:
            if part["type"] == "image_url":
                question.images.append(openai_shared.read_data_url(part["image_url"]["url"]))
            elif part["type"] == "file":
                question.images.append(openai_shared.read_file(part["file"]))
            else:
                openai_shared.read_text(part, question)
    if unanswered:
        raise RejectedError("every tool call needs a tool message right after it")
    return question


def write(said: SimulatedAnswer) -> Json:
    message: Json = {"role": "assistant", "content": said.text, "refusal": None}
    finish = "length" if said.truncated else "stop"
    if said.refused:
        message |= {"content": None, "refusal": said.text}
    elif said.calls:
        message |= {"content": None, "tool_calls": []}
        for call_id, name, arguments in said.numbered_calls("call"):
            function = {"name": name, "arguments": msgspec.json.encode(arguments).decode()}
            message["tool_calls"].append({"id": call_id, "type": "function", "function": function})
        finish = "tool_calls"
    return {
        "id": "chatcmpl-simulated",
        "object": "chat.completion",
        "created": int(time.time()),
        "model": said.model,
        "choices": [{"index": 0, "message": message, "finish_reason": finish}],
        "usage": {
            "prompt_tokens": said.input_tokens,
            "completion_tokens": said.output_tokens,
            "total_tokens": said.input_tokens + said.output_tokens,
            "prompt_tokens_details": {
                "cached_tokens": said.cached_tokens,
                "cache_write_tokens": said.cache_write_tokens,
            },
            "completion_tokens_details": {"reasoning_tokens": said.reasoning_tokens},
        },
    }

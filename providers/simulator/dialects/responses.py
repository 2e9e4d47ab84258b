"""OpenAI's Responses API."""

import secrets
import time
from collections.abc import Mapping

import msgspec

from evalq.providers.simulator import exchange
from evalq.providers.simulator.dialects import openai_shared
from evalq.providers.simulator.exchange import Json, Question, RejectedError, SimulatedAnswer

refuse, limit_headers = openai_shared.refuse, openai_shared.limit_headers


def read(body: Json, headers: Mapping[str, str]) -> Question:
    question = Question(
        model=body["model"],
        cap=body.get("max_output_tokens"),
        effort=body.get("reasoning", {}).get("effort"),
        schema=openai_shared.read_format(body.get("text", {}).get("format")),
        has_tools=bool(body.get("tools")),
        caches_all=body.get("prompt_cache_options", {}).get("mode") != "explicit",
        texts=[body["instructions"]] if body.get("instructions") else [],
    )
    items = body["input"]
    calls, results, reasoned = set(), set(), False
    for item in [{"role": "user", "content": items}] if isinstance(items, str) else items:
        match item.get("type", "message"):
            case "reasoning":
                reasoned = item.get("encrypted_content") == exchange.SIGNATURE
                question.turn += 1
            case "function_call" if not reasoned:
                raise RejectedError("a function call must come back with its reasoning item")
            case "function_call":
                calls.add(item["call_id"])
            case "function_call_output":
                reasoned = False
                results.add(item["call_id"])
                question.texts.append(item["output"])
            case _:
                _read_message(item, question)
    if calls != results:
        raise RejectedError("every function call needs its output")
    return question


def write(said: SimulatedAnswer) -> Json:
    output: list[Json] = []
    if said.reasoning_tokens or said.calls:
        thought = {"type": "reasoning", "id": "rs_1", "summary": []}
        output.append(thought | {"encrypted_content": exchange.SIGNATURE})
    if said.calls:
        for call_id, name, arguments in said.numbered_calls("call"):
            call = {"type": "function_call", "id": f"fc_{call_id}", "call_id": call_id}
            output.append(
                call | {"name": name, "arguments": msgspec.json.encode(arguments).decode()}
            )
    elif said.text or not said.truncated:
        part: Json = {"type": "output_text", "text": said.text, "annotations": []}
        if said.refused:
            part = {"type": "refusal", "refusal": said.text}
        message = {"type": "message", "id": "msg_1", "role": "assistant", "status": "completed"}
        output.append({**message, "content": [part]})
    return {
        "id": f"resp_{secrets.token_hex(12)}",
        "object": "response",
        "created_at": int(time.time()),
        "model": said.model,
        "status": "incomplete" if said.truncated else "completed",
        "incomplete_details": {"reason": "max_output_tokens"} if said.truncated else None,
        "error": None,
        "output": output,
        "parallel_tool_calls": True,
        "tool_choice": "auto",
        "tools": [],
        "usage": {
            "input_tokens": said.input_tokens,
            "input_tokens_details": {
                "cached_tokens": said.cached_tokens,
                "cache_write_tokens": said.cache_write_tokens,
            },
            "output_tokens": said.output_tokens,
            "output_tokens_details": {"reasoning_tokens": said.reasoning_tokens},
            "total_tokens": said.input_tokens + said.output_tokens,
        },
    }


def _read_message(message: Json, question: Question) -> None:
    content = message["content"]
    question.turn += message["role"] == "assistant"
    if isinstance(content, str):
        question.texts.append(content)
        return
    for part in content:
        if part["type"] == "input_image":
            question.images.append(openai_shared.read_data_url(part["image_url"]))
        elif part["type"] == "input_file":
            question.images.append(openai_shared.read_file(part))
        elif part["type"] == ("output_text" if message["role"] == "assistant" else "input_text"):
            openai_shared.read_text(part, question)
        else:
            raise RejectedError(f"a {message['role']} message cannot hold {part['type']}")

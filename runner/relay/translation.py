"""Carries a Chat Completions request to a model of another protocol, and its reply back."""

import base64
import time
from collections.abc import Callable
from typing import Any

import msgspec
from cachetools import LRUCache
from msgspec.structs import replace

from evalq.providers.errors import InputError
from evalq.providers.keys import digest
from evalq.providers.messages import (
    Image,
    Message,
    Part,
    Prompt,
    Reply,
    Text,
    Tool,
    ToolCall,
    ToolResult,
)
from evalq.providers.model import Model, Params
from evalq.providers.name_settings import split_name
from evalq.providers.protocols.record import protocol_named
from evalq.providers.protocols.wire import ODD_SHAPE, Json, arguments_text, given
from evalq.providers.tokens import image_problem
from evalq.providers.toml_files import merged
from evalq.runner.relay.errors import RequestError
from evalq.runner.relay.whole import ReadyRequest
from evalq.runner.relay.worst_case import own_cap
from evalq.runner.suites.items.images import inspect_image
from evalq.workers.job import Bounds, Task
from evalq.workers.second_ask import HIGHER_CAP
from evalq.workers.waiting import Settled

_CARRIED = {
    *("model", "messages", "stream", "stream_options", "max_tokens", "max_completion_tokens"),
    *("temperature", "top_p", "seed", "stop", "reasoning_effort", "response_format"),
    *("tools", "tool_choice", "parallel_tool_calls"),
}
# These do not change a reply.
_IGNORED = {"user", "metadata", "store", "safety_identifier", "prompt_cache_key"}
# These ask for nothing more than every model does, when they have such a value.
_USUAL_VALUES: dict[str, tuple[object, ...]] = {
    "n": (1,),
    "service_tier": ("auto", "default"),
    "modalities": (["text"],),
}
_TURNS_REMEMBERED = 20_000
_FINISH_REASONS = {"done": "stop", "truncated": "length", "refused": "content_filter"}


class Translator:
    """One caller's translations. `fitted` drops the parameters that a model does not take."""

    def __init__(self, fitted: Callable[[Model], Model]) -> None:
        self._fitted = fitted
        # A vendor signs the reasoning behind a tool call, and wants it back in the next request.
        # Chat Completions has no place for it, so it is kept here under the call's id.
        self._native_turns: LRUCache[tuple[str, str], Reply] = LRUCache(_TURNS_REMEMBERED)

    def prepare(self, model: Model, body: Json) -> ReadyRequest:
        for name, value in body.items():
            is_usual = not value or value in _USUAL_VALUES.get(name, ())
            if not (is_usual or name in _CARRIED or name in _IGNORED):
                raise _not_carried(f"`{name}`", model)
        images: dict[str, bytes] = {}
        try:
            prompt, params = self._prompt(model, body, images), self._params(model, body)
        except InputError as error:
            raise RequestError(str(error)) from None
        except ODD_SHAPE as error:
            said = f"This is no valid Chat Completions request ({type(error).__name__}: {error})."
            raise RequestError(said) from None

        def call(params: Params) -> tuple[Task, Bounds]:
            return Task(prompt, params=params), Bounds(output_tokens=params.max_output_tokens)

        task, bounds = call(params)
        has_own_cap = own_cap("openai-chat", body) or not model.default_cap
        higher = replace(params, max_output_tokens=HIGHER_CAP)
        again = None if has_own_cap else lambda: call(higher)
        return ReadyRequest(task, bounds, digest(msgspec.json.encode(task)), again, images)

    def response(self, call: Settled) -> Json:
        assert call.stored
        reply, usage = call.stored.reply, call.stored.reply.usage
        # The ids come from the cache key, so that a replay's later requests are the same too.
        ids = [it.id or f"call_{call.key[:20]}_{at}" for at, it in enumerate(reply.tool_calls)]
        calls = [
            {
                "id": name,
                "type": "function",
                "function": {"name": it.name, "arguments": it.arguments},
            }
            for name, it in zip(ids, reply.tool_calls, strict=True)
        ]
        if ids:
            self._native_turns[call.model.name, ids[0]] = reply
        message: Json = {"role": "assistant", "content": reply.text or (None if calls else "")}
        message |= given(tool_calls=calls or None, reasoning_content=reply.reasoning or None)
        finish = "tool_calls" if calls and reply.stop == "done" else _FINISH_REASONS[reply.stop]
        return given(
            id=f"chatcmpl-{call.key}",
            object="chat.completion",
            created=int(time.time()),
            model=reply.answered_by or call.model.id,
            choices=[{"index": 0, "message": message, "finish_reason": finish, "logprobs": None}],
            usage=usage
            and {
                "prompt_tokens": usage.input_tokens,
                "completion_tokens": usage.output_tokens,
                "total_tokens": usage.input_tokens + usage.output_tokens,
                "prompt_tokens_details": {"cached_tokens": usage.cache_read_tokens},
                "completion_tokens_details": {"reasoning_tokens": usage.reasoning_tokens},
            },
        )

    def _prompt(self, model: Model, body: Json, images: dict[str, bytes]) -> Prompt:
        system: list[str] = []
        messages: list[Message] = []
        calls: dict[str, ToolCall] = {}  # By the id that the caller knows.
        for turn in body["messages"]:
            role, parts = turn["role"], _parts(model, turn.get("content"), images)
            if role in ("system", "developer"):
                system.append(_only_text(model, parts))
            elif role == "assistant":
                messages.append(self._assistants_turn(model, turn, parts, calls))
            elif role == "tool":
                call = calls[turn["tool_call_id"]]
                result = ToolResult(call.id, call.name, _only_text(model, parts))
                # The results of one turn's calls must come in one message.
                earlier = messages.pop().parts if messages[-1].role == "user" else ()
                messages.append(Message("user", (*earlier, result)))
            elif role == "user":
                messages.append(Message("user", tuple(parts)))
            else:
                raise _not_carried(f"A message with the role `{role}`", model)
        tools = tuple(_tool(model, tool) for tool in body.get("tools") or ())
        schema = None
        if (wanted := body.get("response_format") or {}).get("type") == "json_schema":
            schema = wanted["json_schema"]["schema"]
        prompt = Prompt(tuple(messages), "\n\n".join(system) or None, schema, tools)
        for image in prompt.images:
            if problem := image_problem(model, image, len(prompt.images)):
                raise RequestError(f"{model.name} cannot take an image of this request: {problem}.")
        # A worker could not read a prompt with a value of the wrong type, so find that out here.
        return msgspec.json.decode(msgspec.json.encode(prompt), type=Prompt)

    def _assistants_turn(
        self, model: Model, turn: Json, parts: list[Part], calls: dict[str, ToolCall]
    ) -> Message:
        listed = turn.get("tool_calls") or ()
        made = [
            ToolCall(it["id"], it["function"]["name"], arguments_text(it["function"]["arguments"]))
            for it in listed
        ]
        for call in made:
            msgspec.json.decode(call.arguments, type=dict)  # It is copied into a body as it is.
        known = self._native_turns.get((model.name, made[0].id)) if made else None
        if known and list(map(_meaning, known.tool_calls)) == list(map(_meaning, made)):
            calls |= zip((it.id for it in made), known.tool_calls, strict=True)
            return Message("assistant", (*parts, *known.tool_calls), known.native)
        calls |= {call.id: call for call in made}
        return Message("assistant", (*parts, *made))

    def _params(self, model: Model, body: Json) -> Params:
        stop, (_, effort, settings) = body.get("stop"), split_name(model.name)
        asked = given(
            max_output_tokens=own_cap("openai-chat", body),
            temperature=body.get("temperature"),
            top_p=body.get("top_p"),
            seed=body.get("seed"),
            stop=[stop] if isinstance(stop, str) else stop or None,
            effort=effort or body.get("reasoning_effort"),
        )
        asked["extra_body"] = merged(_tool_choice(model, body), _json_mode(model, body)) or None
        fields = merged(msgspec.to_builtins(model.params), given(**asked) | settings)
        params = self._fitted(replace(model, params=msgspec.convert(fields, Params))).params
        if stop and not params.stop:
            raise _not_carried("`stop`", model)
        return params


def _not_carried(feature: str, model: Model) -> RequestError:
    return RequestError(
        f"{feature} cannot be carried from Chat Completions to {model.name}, which speaks the "
        f"{model.protocol} protocol. Leave it out, or call the model in its own protocol."
    )


def _meaning(call: ToolCall) -> tuple[str, object]:
    try:
        return call.name, msgspec.json.decode(call.arguments)
    except msgspec.DecodeError:
        return call.name, call.arguments


def _parts(model: Model, content: Any, images: dict[str, bytes]) -> list[Part]:
    parts: list[Part] = []
    listed: Any = [{"type": "text", "text": content}] if isinstance(content, str) else content
    for part in listed or ():
        kind = part["type"]
        if kind in ("text", "refusal"):
            parts += [Text(part[kind])] if part[kind] else []
        elif kind == "image_url":
            parts.append(_attachment(model, "image_url", part["image_url"]["url"], images))
        elif kind == "file":
            parts.append(_attachment(model, "file", part["file"].get("file_data") or "", images))
        else:
            raise _not_carried(f"Content of the type `{kind}`", model)
    return parts


def _attachment(model: Model, kind: str, url: str, images: dict[str, bytes]) -> Image:
    if not url.startswith("data:"):  # The relay fetches nothing.
        raise _not_carried(f"`{kind}` content that is not a data: URL", model)
    data = base64.b64decode(url.partition(";base64,")[2])
    image = inspect_image(data, f"its `{kind}`", "This request")
    images[image.digest] = data
    return image


def _only_text(model: Model, parts: list[Part]) -> str:
    texts = [part.text for part in parts if isinstance(part, Text)]
    if len(texts) < len(parts):
        raise _not_carried("An image in a system or tool message", model)
    return "\n\n".join(texts)


def _tool(model: Model, tool: Json) -> Tool:
    if tool["type"] != "function":
        raise _not_carried(f"A tool of the type `{tool['type']}`", model)
    function = tool["function"]
    parameters = function.get("parameters") or {"type": "object", "properties": {}}
    return Tool(function["name"], function.get("description") or "", parameters)


def _json_mode(model: Model, body: Json) -> Json:
    kind = (body.get("response_format") or {}).get("type", "text")
    if kind in ("text", "json_schema"):
        return {}
    if kind == "json_object" and (fields := protocol_named(model.protocol).json_mode):
        return fields
    raise _not_carried(f"`response_format` of the type `{kind}`", model)


def _tool_choice(model: Model, body: Json) -> Json:
    """The fields of the model's protocol for `tool_choice` and `parallel_tool_calls`."""
    choice, one_at_a_time = (
        body.get("tool_choice") or "auto",
        body.get("parallel_tool_calls") is False,
    )
    if not body.get("tools") or (choice == "auto" and not one_at_a_time):
        return {}
    name = choice["function"]["name"] if isinstance(choice, dict) else None
    mode = "any" if name else {"auto": "auto", "none": "none", "required": "any"}[choice]
    if model.protocol == "openai-responses":
        chosen = {"type": "function", "name": name} if name else choice
        return {"tool_choice": chosen, "parallel_tool_calls": not one_at_a_time}
    if model.protocol == "anthropic":
        serial = (one_at_a_time and mode != "none") or None
        chosen = given(type="tool" if name else mode, name=name, disable_parallel_tool_use=serial)
        return {"tool_choice": chosen}
    if one_at_a_time:
        raise _not_carried("`parallel_tool_calls`", model)
    if model.protocol == "gemini":
        config = given(mode=mode.upper(), allowedFunctionNames=name and [name])
        return {"toolConfig": {"functionCallingConfig": config}}
    if model.protocol == "bedrock-converse" and mode == "any":
        return {"toolConfig": {"toolChoice": {"tool": {"name": name}} if name else {"any": {}}}}
    raise _not_carried("`tool_choice`", model)

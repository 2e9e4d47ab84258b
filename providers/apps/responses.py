"""Takes the reply out of an app's response.

The whole response is cached, so that a run with another `reply` setting can reuse it.
"""

import json
from collections.abc import Iterator
from functools import partial
from typing import Any

import msgspec
from msgspec.structs import replace

from evalq.providers.errors import Failure
from evalq.providers.messages import Reply, ToolCall, Usage
from evalq.providers.model import App, Model

_OWN_KEYS = ("reply", "tool_calls", "cost_usd")
_KEYS_OF_AN_ERROR = {"error", "errors", "code", "status", "message", "detail", "ok", "success"}
_SHOWN = 120
_FIELDS_SHOWN = 20

# The value of `App.reply` when the user set none, so the response must be plain text. Runs stored
# by 0.2 have None instead, which grades any response whole.
PLAIN_TEXT = ""


class NoReplyError(ValueError):
    """The response holds no reply. The reading gets no score, rather than a score of 0."""


class UnnamedReplyError(NoReplyError):
    """No setting says where the reply is, and the response does not make it plain."""


def as_stored(
    model: Model, body: str, took_ms: int | None, cost: str | None, *, is_first: bool
) -> Reply | Failure:
    """If an app's first response has no reply that evalq can find, the app's calls are stopped."""
    assert model.app
    whole = parsed(body)
    billed, usage = _billed_nanousd(cost or "cost_usd", whole), _usage(whole)
    reply = Reply("", response=body, took_ms=took_ms, billed_nanousd=billed, usage=usage)
    failure = partial(Failure, "invalid", "app_error", billed_nanousd=billed, usage=usage)
    keys = whole if isinstance(whole, dict) else {}
    error = keys.get("error") or keys.get("errors")
    try:
        read = as_read(model.app, reply)
        only_an_error = read.text == body and keys.keys() <= _KEYS_OF_AN_ERROR
        answers = bool(read.text.strip() or read.tool_calls) and not only_an_error
    except NoReplyError as lack:
        answers = False
        if isinstance(lack, UnnamedReplyError) and is_first and not error:
            return replace(failure(str(lack)), kind="blocked", cause="bad_request")
        # A versioned app's response is cached anyway, so that correcting `reply` costs no new call.
        if not (error or model.version):
            return failure(str(lack))
    if error and not answers:
        return failure(f"the app reports an error: {_text(error)}")
    return reply


def as_read(app: App, stored: Reply) -> Reply:
    if stored.response is None:
        return stored
    whole = parsed(stored.response)
    keys = whole if isinstance(whole, dict) else {}
    # A function uses evalq's field names (`reply`, `tool_calls`). A command may, a URL does not.
    has_own_keys = app.kind != "url" and not {"reply", "tool_calls"}.isdisjoint(keys)
    if app.reply:
        said = _found(app.reply, whole)
    elif has_own_keys or (app.kind == "python" and isinstance(whole, dict)):
        said = keys.get("reply")
    elif app.reply == PLAIN_TEXT and isinstance(whole, dict | list):
        said = _streamed_text(whole)
        if said is None:
            raise UnnamedReplyError(_name_the_reply(whole))
    else:
        said = whole if isinstance(whole, str) else stored.response
    calls = read_calls(_found(app.tool_calls, whole) if app.tool_calls else keys.get("tool_calls"))
    if said is None and not calls and (app.reply or keys.get("tool_calls") is None):
        is_named = app.reply or has_own_keys
        raise (NoReplyError if is_named else UnnamedReplyError)(
            f"the app's response has nothing at `{app.reply or 'reply'}`: "
            + (f"its keys are {', '.join(keys)}" if keys else f"it is {stored.response!r}")[:_SHOWN]
            + ". Correct the app, or `reply` in its settings"
        )
    extra = {name: keys[name] for name in keys if has_own_keys and name not in _OWN_KEYS}
    extra |= {name: _found(path, whole) for name, path in app.keep.items()}
    return replace(stored, text=_text(said), tool_calls=calls, extra=extra, response=None)


def _streamed_text(whole: dict[str, Any] | list[Any]) -> str | None:
    """Joins a stream's pieces of text, and ignores a few objects among them, such as sources."""
    events = whole if isinstance(whole, list) else []
    pieces = [each for each in events if isinstance(each, str)]
    objects = sum(isinstance(each, dict) for each in events)
    return "".join(pieces) if 0 < objects <= len(pieces) == len(events) - objects else None


def _name_the_reply(whole: dict[str, Any] | list[Any]) -> str:
    """Asks for a `reply` setting: a whole response could pass only because of its sources."""
    fields = list(dict.fromkeys(_paths(whole, "")))
    listed = ", ".join(fields[:_FIELDS_SHOWN]) + (", …" if len(fields) > _FIELDS_SHOWN else "")
    example = "\"join('', [].FIELD)\"" if isinstance(whole, list) else '"FIELD"'
    return (
        f"the app has no `reply` setting, and its response is JSON with the fields "
        f"{listed or '(none)'}. Name the answer in evalq.toml, as reply = {example}, and start a "
        'new run. To grade the whole response, write reply = "@"'
    )


def _paths(value: object, above: str, depth: int = 4) -> Iterator[str]:
    """The JMESPath of each field in the value."""
    if depth and value and isinstance(value, dict):
        for name, inner in value.items():
            step = name if name.isidentifier() else json.dumps(name)
            yield from _paths(inner, f"{above}.{step}" if above else step, depth - 1)
    elif depth and value and isinstance(value, list):
        for inner in value:
            yield from _paths(inner, f"{above}[]", depth - 1)
    elif above:
        yield above


def without_logs(printed: str) -> str:
    """If a command's last line is JSON with `reply`, the lines before it are dropped as logs."""
    last = printed.rpartition("\n")[2]
    found = parsed(last)
    return last if isinstance(found, dict) and found.keys() & {"reply", "tool_calls"} else printed


def read_calls(listed: object) -> tuple[ToolCall, ...]:
    """Reads tool calls, as `{"name": …, "arguments": …}` or in OpenAI's or Anthropic's form."""
    calls, listed = [], parsed(listed) if isinstance(listed, str) else listed
    for number, each in enumerate(listed if isinstance(listed, list) else filter(None, [listed])):
        call = each.get("function", each) if isinstance(each, dict) else None
        if not isinstance(call, dict) or not isinstance(call.get("name"), str):
            raise NoReplyError(
                f"a tool call is {_text(each)[:_SHOWN]}. Write each with `name` and `arguments`"
            )
        arguments = call.get("arguments") or call.get("input") or call.get("args") or {}
        calls.append(ToolCall(f"call_{number}", call["name"], _text(arguments)))
    return tuple(calls)


def parsed(body: str) -> Any:
    try:
        value = json.loads(body, parse_constant=lambda _: None)  # Python servers write NaN.
        msgspec.json.encode(value)  # Raises for a lone surrogate, which cannot be stored.
    except (ValueError, RecursionError):
        return body
    return value


def _found(path: str, whole: Any) -> Any:
    if path.isidentifier():
        return whole.get(path) if isinstance(whole, dict) else None
    import jmespath

    try:
        return jmespath.search(path, whole)
    except (jmespath.exceptions.JMESPathError, TypeError):
        return None


def _billed_nanousd(path: str, whole: Any) -> int | None:
    try:
        usd = msgspec.convert(_found(path, whole), float | None, strict=False)
        return None if usd is None else round(usd * 1e9)
    except (ValueError, OverflowError):
        return None


def _usage(whole: Any) -> Usage | None:
    usage = whole.get("usage") if isinstance(whole, dict) else None
    for names in (("input_tokens", "output_tokens"), ("prompt_tokens", "completion_tokens")):
        if isinstance(usage, dict) and all(type(usage.get(name)) is int for name in names):
            return Usage(usage[names[0]], usage[names[1]])
    return None


def _text(value: object) -> str:
    if isinstance(value, str):
        return value
    return "" if value is None else msgspec.json.encode(value).decode()

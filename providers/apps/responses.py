"""An app's response is stored whole. Its reply is taken from it by each run's own settings."""

import json
import re
from functools import partial
from typing import Any

import msgspec
from msgspec.structs import replace

from evalq.providers.errors import Failure
from evalq.providers.messages import Reply, ToolCall, Usage
from evalq.providers.model import App, Model

_OWN_KEYS = ("reply", "tool_calls", "cost_usd")
_KEYS_OF_AN_ERROR = {"error", "errors", "code", "status", "message", "detail", "ok", "success"}
_DATA = re.compile(r"^data: ?(.*)", re.MULTILINE)
_ERROR_EVENT = re.compile(r'^event: ?error\s*$|^data: ?\{"error": ?["{]', re.MULTILINE)
_SHOWN = 120


class NoReplyError(ValueError):
    """The response holds no reply. That says nothing of the answer, so it gets no score."""


def as_stored(model: Model, body: str, took_ms: int | None, cost: str | None) -> Reply | Failure:
    assert model.app
    whole = _parsed(body)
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
        # With a version it is kept: it may be `reply` that is wrong, and mending that is free.
        if not (error or model.version):
            return failure(str(lack))
    if error and not answers:
        return failure(f"the app reports an error: {_text(error)}")
    return reply


def as_read(app: App, stored: Reply) -> Reply:
    if stored.response is None:
        return stored
    whole = _parsed(stored.response)
    keys = whole if isinstance(whole, dict) else {}
    # A function always speaks in evalq's keys, a command may, and a URL has a form of its own.
    has_own_keys = app.kind != "url" and not {"reply", "tool_calls"}.isdisjoint(keys)
    if app.reply:
        said = _found(app.reply, whole)
    elif has_own_keys or (app.kind == "python" and isinstance(whole, dict)):
        said = keys.get("reply")
    else:
        said = whole if isinstance(whole, str) else stored.response
    calls = read_calls(_found(app.tool_calls, whole) if app.tool_calls else keys.get("tool_calls"))
    if said is None and not calls and (app.reply or keys.get("tool_calls") is None):
        raise NoReplyError(
            f"the app's response has nothing at `{app.reply or 'reply'}`: "
            + (f"its keys are {', '.join(keys)}" if keys else f"it is {stored.response!r}")[:_SHOWN]
            + ". Correct the app, or `reply` in its settings"
        )
    extra = {name: keys[name] for name in keys if has_own_keys and name not in _OWN_KEYS}
    extra |= {name: _found(path, whole) for name, path in app.keep.items()}
    return replace(stored, text=_text(said), tool_calls=calls, extra=extra, response=None)


def without_logs(printed: str) -> str:
    """A command may print what it likes before a last line of JSON with `reply`."""
    last = printed.rpartition("\n")[2]
    found = _parsed(last)
    return last if isinstance(found, dict) and found.keys() & {"reply", "tool_calls"} else printed


def events_in(stream: str) -> str:
    """Server-sent events, as JSON: a list of their data, or one text if all are text."""
    blocks = stream.replace("\r\n", "\n").split("\n\n")
    datas = ["\n".join(lines) for block in blocks if (lines := _DATA.findall(block))]
    datas = [data for data in datas if data not in ("", "[DONE]")]
    if failed := _ERROR_EVENT.search(stream):  # What came before it is no whole answer.
        return msgspec.json.encode({"error": stream[failed.start() :].strip()}).decode()
    events = [_parsed(data) if data[0] in '{"' else data for data in datas]
    pairs = list(zip(events, datas, strict=True))
    # Where most are bare text, a piece such as "," or {} only looks like JSON.
    if len([event for event, data in pairs if event == data]) > len(pairs) / 2:
        events = [event if event and isinstance(event, dict) else data for event, data in pairs]
    is_text = all(isinstance(event, str) for event in events)
    return msgspec.json.encode("".join(events) if is_text else events).decode()


def read_calls(listed: object) -> tuple[ToolCall, ...]:
    """Each is `{"name": …, "arguments": …}`, or as OpenAI, Anthropic or LangChain write one."""
    calls, listed = [], _parsed(listed) if isinstance(listed, str) else listed
    for number, each in enumerate(listed if isinstance(listed, list) else filter(None, [listed])):
        call = each.get("function", each) if isinstance(each, dict) else None
        if not isinstance(call, dict) or not isinstance(call.get("name"), str):
            raise NoReplyError(
                f"a tool call is {_text(each)[:_SHOWN]}. Write each with `name` and `arguments`"
            )
        arguments = call.get("arguments") or call.get("input") or call.get("args") or {}
        calls.append(ToolCall(f"call_{number}", call["name"], _text(arguments)))
    return tuple(calls)


def _parsed(body: str) -> Any:
    try:
        value = json.loads(body, parse_constant=lambda _: None)  # Python servers write NaN.
        msgspec.json.encode(value)  # A lone surrogate could be stored nowhere.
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

"""What of a reply is its answer, and the JSON in it. Workers and graders read it the same way."""

import json
import re
from collections.abc import Collection, Iterator
from contextlib import suppress
from typing import Any, NamedTuple

import msgspec
from msgspec.structs import replace

from evalq.providers.messages import Reply
from evalq.workers.values import decode_json, folded

_OPEN, _CLOSE = "<think>", "</think>"
_OPENS = re.compile(rf"\s*{_OPEN}")
_OBJECT_START = re.compile(r'\{\s*(?:"|\})')
_MOST_FALSE_STARTS = 200  # Each can cost a pass over the reply.


class FoundObject(NamedTuple):
    start: int
    end: int
    value: dict[str, Any]


def without_reasoning(reply: Reply) -> Reply:
    """Moves a leading <think> block from `text` to `reasoning`.

    The cache keeps a reply as it was written, so this serves those of any age.
    """
    if "think>" not in reply.text:
        return reply
    text, thoughts, at = reply.text, [reply.reasoning], 0
    while opening := _OPENS.match(text, at):
        if (end := text.find(_CLOSE, opening.end())) < 0:
            thoughts.append(text[opening.end() :])
            stop = "truncated" if reply.stop == "done" else reply.stop
            return replace(reply, text="", reasoning=_joined(thoughts), stop=stop)
        thoughts.append(text[opening.end() : end])
        at = end + len(_CLOSE)
    if not at:
        if (end := text.find(_CLOSE)) < 0 or not _ends_reasoning(text, end):
            return reply
        thoughts.append(text[:end])
        at = end + len(_CLOSE)
    # Not the spaces that begin its first line: they may be a program's indentation.
    answer = re.sub(r"\A(?:\s*\n| (?! ))", "", text[at:])
    return replace(reply, text=answer, reasoning=_joined(thoughts))


def _ends_reasoning(text: str, tag: int) -> bool:
    """Some chat templates open the block themselves. A reply may also just speak of the tag."""
    quoted = text[tag - 1 : tag] in ("`", '"', "'") and text.startswith(
        text[tag - 1], tag + len(_CLOSE)
    )
    in_json = any(each.start < tag < each.end for each in objects(text))
    return not (quoted or in_json or _OPEN in text[:tag])


def _joined(thoughts: list[str]) -> str:
    return "\n\n".join(filter(None, map(str.strip, thoughts)))


def is_only_reasoning(reply: Reply) -> bool:
    return bool(reply.reasoning) and not reply.text.strip() and not reply.tool_calls


def find_object(text: str, fields: Collection[str]) -> dict[str, Any] | None:
    """The JSON object in a reply: bare, fenced or among prose. Of several, the last that fits."""
    with suppress(msgspec.DecodeError, RecursionError):
        if isinstance(whole := decode_json(text), dict):
            return whole
    wanted, last = set(map(folded, fields)), None
    for each in objects(text):
        if not wanted or not wanted.isdisjoint(map(folded, each.value)):
            last = each.value
    return last


def objects(text: str) -> Iterator[FoundObject]:
    position, false_starts, decoder = 0, 0, json.JSONDecoder()
    while false_starts < _MOST_FALSE_STARTS and (opening := _OBJECT_START.search(text, position)):
        start = opening.start()
        try:
            _, position = decoder.raw_decode(text, start)
            yield FoundObject(start, position, decode_json(text[start:position]))
        except (ValueError, RecursionError, msgspec.DecodeError):
            position, false_starts = start + 1, false_starts + 1

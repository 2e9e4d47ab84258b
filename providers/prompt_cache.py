"""Marks what Claude should cache. Other vendors find a shared prefix by themselves.

A read costs a tenth and a write a quarter more, so only what is seen to be shared is marked. The
model is sent the same words either way, and no key depends on the marks.
"""

import re
from collections import defaultdict, deque
from itertools import takewhile
from operator import eq
from typing import Any, NamedTuple

from evalq.providers.messages import Prompt, ToolResult
from evalq.providers.model import Model
from evalq.providers.protocols.wire import Json

_TAKES_MARKS_AT_BEDROCK = re.compile(r"claude-[a-z]+-[4-9]")
_SHORTEST_CHARACTERS = 3500  # Somewhat under the 1,024 tokens that most models cache at least.
_REMEMBERED = 4
_BEFORE_THE_BLOCKS = ("tools", "output_config", "toolConfig", "outputConfig")
_OWN_LAYOUT = ("cache_control", "system", "messages", "tools")


class _Point(NamedTuple):
    """The end of a prefix: so many whole blocks, and so much text of the next."""

    blocks: int
    characters: int = 0


class _Request(NamedTuple):
    preamble: object  # What the cache covers before any block.
    blocks: list[Any]


class PromptCache:
    def __init__(self) -> None:
        self._recent: defaultdict[str, deque[_Request]] = defaultdict(
            lambda: deque(maxlen=_REMEMBERED)
        )

    def marked(self, model: Model, prompt: Prompt, body: Json) -> Json:
        converse = model.protocol == "bedrock-converse"
        claude = (
            _TAKES_MARKS_AT_BEDROCK.search(model.id) if converse else model.protocol == "anthropic"
        )
        if not claude or model.simulated or not model.quirks.marks_cache:
            return body
        if any(name in (model.params.extra_body or ()) for name in _OWN_LAYOUT):
            return body
        system = body.get("system") or []
        if isinstance(system, str):
            system = [{"type": "text", "text": system}]
        groups = [system, *(_blocks(turn["content"]) for turn in body["messages"])]
        preamble = [body.get(name) for name in _BEFORE_THE_BLOCKS]
        request = _Request(preamble, [block for group in groups for block in group])
        recent = self._recent[model.name]
        shared = [_shared(request, other) for other in recent if other != request]
        # With nothing to go by, a system text is taken to be the suite's and not the item's.
        shared = shared or [_Point(len(system))]
        if request not in recent:
            recent.append(request)
        # The shortest is the one that all the items have.
        points = sorted(point for point in shared if _is_worth_it(request, point))[:1]
        everything = _Point(len(request.blocks))
        in_a_loop = any(isinstance(part, ToolResult) for part in prompt.messages[-1].parts)
        if in_a_loop and _is_worth_it(request, everything):
            points.append(everything)
        return _with_marks(body, groups, points, converse) if points else body


def _blocks(content: object) -> list[Any]:
    """A turn that goes back as it came is one block, which takes no mark."""
    return content if isinstance(content, list) else [content]


def _text(block: object) -> str:
    return str(block.get("text", "")) if isinstance(block, dict) else ""


def _shared(request: _Request, other: _Request) -> _Point:
    if request.preamble != other.preamble:
        return _Point(0)
    count = 0
    for ours, theirs in zip(request.blocks, other.blocks, strict=False):
        if ours != theirs:
            text = _text(ours)
            lines = zip(text.split("\n")[:-1], _text(theirs).split("\n")[:-1], strict=False)
            end = sum(len(line) + 1 for line, _ in takewhile(lambda both: eq(*both), lines))
            # A block is divided only for a large gain, and none may be blank.
            if len(text[:end].strip()) >= _SHORTEST_CHARACTERS and text[end:].strip():
                return _Point(count, end)
            break
        count += 1
    while count and not isinstance(request.blocks[count - 1], dict):
        count -= 1
    return _Point(count)


def _is_worth_it(request: _Request, point: _Point) -> bool:
    if point == _Point(0):
        return False
    size = len(str(request.preamble)) + point.characters
    for block in request.blocks[: point.blocks]:
        is_image = isinstance(block, dict) and "image" in (block.get("type"), *block)
        size += _SHORTEST_CHARACTERS if is_image else len(str(block))
    return size >= _SHORTEST_CHARACTERS


def _with_marks(body: Json, groups: list[list[Any]], points: list[_Point], converse: bool) -> Json:
    ends = {point.blocks - 1 for point in points if not point.characters}
    divisions = {point.blocks: point.characters for point in points if point.characters}
    number, marked_groups = 0, []
    for group in groups:
        marked: list[Any] = []
        for block in group:
            rest = block
            if at := divisions.get(number):
                marked += _marked(block | {"text": block["text"][:at]}, converse)
                rest = block | {"text": block["text"][at:]}
            marked += _marked(rest, converse) if number in ends else [rest]
            number += 1
        marked_groups.append(marked)
    system, *contents = marked_groups
    turns = [
        turn | {"content": content} if isinstance(turn["content"], list) else turn
        for turn, content in zip(body["messages"], contents, strict=True)
    ]
    return body | {"messages": turns} | ({"system": system} if system else {})


def _marked(block: Json, converse: bool) -> list[Json]:
    if converse:
        return [block, {"cachePoint": {"type": "default"}}]
    return [block | {"cache_control": {"type": "ephemeral"}}]

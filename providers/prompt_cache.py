"""Marks the prefixes that a provider should cache, for models that do not find them unaided.

Those are Claude, and GPT-5.6 and later. Reading from their cache costs a tenth of the input price
or less, but writing to it costs a quarter more. So a prefix is marked only when it is likely to be
read again. Marks change neither the words that the model reads nor evalq's cache keys.
"""

from collections import defaultdict, deque
from itertools import takewhile
from operator import eq
from typing import Any, NamedTuple

from evalq.providers.messages import Prompt
from evalq.providers.model import Model
from evalq.providers.protocols.cache_marks import SHORTEST_CACHED, CacheMarks
from evalq.providers.protocols.record import protocol_named
from evalq.providers.protocols.wire import Json

_RECENT_REQUESTS = 4
# If the user sets one of these through `extra_body`, evalq leaves the request alone.
_USERS_OWN = ("cache_control", "prompt_cache_options", "system", "messages", "input", "tools")


class _Point(NamedTuple):
    """Where a prefix ends: after this many whole blocks, and this many characters of the next."""

    blocks: int
    characters: int = 0


class _Request(NamedTuple):
    preamble: object  # The tools and the schema, which a provider puts before the first block.
    # The content blocks of all turns. A turn that cannot hold a mark is one block, in a tuple.
    blocks: list[Any]


class PromptCache:
    """Finds shared prefixes by comparing each request with the model's last few."""

    def __init__(self) -> None:
        self._recent: defaultdict[str, deque[_Request]] = defaultdict(
            lambda: deque(maxlen=_RECENT_REQUESTS)
        )

    def marked(
        self, model: Model, prompt: Prompt, body: Json, in_conversation: bool = False
    ) -> Json:
        """The request's body with marks. A call `in_conversation` is one of a reading's turns."""
        marks = protocol_named(model.protocol).cache_marks
        if not (marks and model.quirks.marks_cache and marks.needed_by(model)) or model.simulated:
            return body
        if any(name in (model.params.extra_body or ()) for name in _USERS_OWN):
            return body
        system = {"role": "system", "content": body.get("system") or []}
        turns = [system, *body[marks.turns_field]]
        groups = [_blocks(turn, marks) for turn in turns]
        request = _Request((prompt.tools, prompt.schema), [it for group in groups for it in group])
        recent = self._recent[model.name]
        # Claude refuses its own earlier reasoning if a block before it has since been divided in
        # another place. Recent requests vary, so a conversation's blocks are never divided.
        may_divide = not (in_conversation or prompt.tools)
        shared = [_shared(request, other, may_divide) for other in recent if other != request]
        if not shared:  # With nothing to compare, assume that all items have the same system text.
            systems = takewhile(lambda turn: _role(turn) in ("system", "developer"), turns)
            shared = [_Point(sum(len(_blocks(turn, marks)) for turn in systems))]
        if request not in recent:
            recent.append(request)
        # The shortest shared prefix is the one that every item has.
        points = sorted(point for point in shared if _is_long_enough(request, point))[:1]
        everything = _Point(len(request.blocks))
        if not _is_long_enough(request, everything):
            return body
        # The next turn of a conversation sends all of this one again, so all of it is cached.
        goes_on = len(prompt.messages) > 1 and (in_conversation or prompt.messages[-2].native)
        if marks.marks_only:
            body = body if goes_on else body | marks.marks_only
        elif goes_on:
            points.append(everything)
        system, *turns = _with_marks(turns, groups, points, marks)
        if system["content"]:
            body = body | {"system": system["content"]}
        return body | {marks.turns_field: turns}


def _role(turn: Any) -> str | None:
    return turn.get("role") if isinstance(turn, dict) else None


def _blocks(turn: Any, marks: CacheMarks) -> list[Any]:
    content = turn["content"] if _role(turn) in marks.roles else None
    if isinstance(content, str):
        return [{"type": "text", "text": content}]
    return content if isinstance(content, list) else [(turn,)]


def _text(block: object) -> str:
    return str(block.get("text", "")) if isinstance(block, dict) else ""


def _shared(request: _Request, other: _Request, may_divide: bool) -> _Point:
    """The end of the longest prefix that the two requests share and that can hold a mark."""
    if request.preamble != other.preamble:
        return _Point(0)
    count = 0
    for ours, theirs in zip(request.blocks, other.blocks, strict=False):
        if ours != theirs:
            text = _text(ours)
            lines = zip(text.split("\n")[:-1], _text(theirs).split("\n")[:-1], strict=False)
            end = sum(len(line) + 1 for line, _ in takewhile(lambda both: eq(*both), lines))
            # A block is divided only for a large gain. Providers refuse a blank block.
            if may_divide and len(text[:end].strip()) >= SHORTEST_CACHED and text[end:].strip():
                return _Point(count, end)
            break
        count += 1
    while count and not isinstance(request.blocks[count - 1], dict):
        count -= 1
    return _Point(count)


def _is_long_enough(request: _Request, point: _Point) -> bool:
    if point == _Point(0):
        return False
    size = len(str(request.preamble)) + point.characters
    for block in request.blocks[: point.blocks]:
        kind = block.get("type", block) if isinstance(block, dict) else ""
        is_a_file = any(word in kind for word in ("image", "document", "file"))
        size += SHORTEST_CACHED if is_a_file else len(str(block))
    return size >= SHORTEST_CACHED


def _with_marks(
    turns: list[Any], groups: list[list[Any]], points: list[_Point], marks: CacheMarks
) -> list[Any]:
    ends = {point.blocks - 1 for point in points if not point.characters}
    divisions = {point.blocks: point.characters for point in points if point.characters}
    number, marked_turns = 0, []
    for turn, group in zip(turns, groups, strict=True):
        marked: list[Any] = []
        for block in group:
            rest = block
            if at := divisions.get(number):
                marked += marks.marked(block | {"text": block["text"][:at]})
                rest = block | {"text": block["text"][at:]}
            marked += marks.marked(rest) if number in ends else [rest]
            number += 1
        marked_turns.append(turn if marked == group else turn | {"content": marked})
    return marked_turns

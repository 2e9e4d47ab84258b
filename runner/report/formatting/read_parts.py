"""Finds where in a reply the values stand that its graders read.

A grade records a value and no position, so the value is looked for again, in the places that the
readers in `grading/readers/` try, and in their order. A value that is not found is not marked.
"""

import re
from collections import deque
from collections.abc import Iterator, Mapping
from itertools import islice
from typing import Any

from evalq.runner.grading.readers.stated import statements
from evalq.workers.replies import objects
from evalq.workers.values import as_text

Span = tuple[int, int]

_NUMBER = re.compile(r"(?<![\d.])[-−]?(?:\d{1,30}(?:(?:,|\{,\})\d{3}){0,9}(?:\.\d{1,30})?|\.\d+)")
_JSON_VALUE = r'"(?:[^"\\]|\\.)*+"|[\w.+-]++|\[[^\[\]]*+\]|\{[^{}]*+\}'
_LONGEST_WORD = 200  # A longer value, such as a program, is looked for exactly as it is.
_SEARCHED = 20_000  # Characters at the end of a reply in which an unannounced value is sought.
_SHORT_LINE = 40
_MOST_BLOCKS = 100


def read_parts(
    reply: str, given: Mapping[str, Any], sought: Mapping[str, str | None]
) -> list[Span]:
    """Return the parts in order, with none overlapping.

    `given` is what each check read. `sought` has the checks that read the reply's text: None for a
    field of its JSON, or else the check's `extract` pattern, which may be empty.
    """
    spans: list[Span] = []
    for name, pattern in sought.items():
        if pattern is None:
            spans += _field(reply, name)
        elif pattern:
            spans += _extracted(reply, pattern)
        else:
            spans += _value(reply, given[name])
    merged: list[Span] = []
    for start, end in sorted(each for each in spans if each[0] < each[1]):
        if merged and start <= merged[-1][1]:
            start, end = merged[-1][0], max(end, merged.pop()[1])
        merged.append((start, end))
    is_all = len(merged) == 1 and reply[slice(*merged[0])].strip() == reply.strip()
    return [] if is_all else merged  # To mark all of a reply would say nothing.


def _field(reply: str, name: str) -> list[Span]:
    pattern = rf'"{re.escape(name.rpartition(".")[2])}"\s*:\s*({_JSON_VALUE})'
    return [each.span(1) for each in deque(re.finditer(pattern, reply, re.I), 1)]


def _extracted(reply: str, pattern: str) -> list[Span]:
    for last in deque(re.finditer(pattern, reply, re.MULTILINE), 1):
        groups = (place for place, group in enumerate(last.groups(), 1) if group is not None)
        return [last.span(next(groups, 0))]
    return []


def _value(reply: str, value: Any) -> list[Span]:
    if isinstance(value, dict | list):
        same = [each for each in objects(reply, lists_too=True) if each.value == value]
        if same or isinstance(value, dict):
            return [(each.start, each.end) for each in same[-1:]]
        return [span for each in value[:_MOST_BLOCKS] for span in _value(reply, as_text(each))]
    if isinstance(value, str):
        text = value.strip()
        if "\n" in text or len(text) > _LONGEST_WORD or text == reply.strip():
            return _passages(reply, text)
    said = list(_statements(reply))
    for place in (*said, *_other_places(reply)):
        if found := _mentions(reply, value, *place):
            return found[:1] if place in said else found[-1:]
    return said[:1]  # The value is written in another form there, such as "eighteen".


def _passages(reply: str, text: str) -> list[Span]:
    """A program may have been joined from several blocks of code."""
    if (start := reply.rfind(text)) >= 0:
        return [(start, start + len(text))]
    blocks = islice(re.finditer(r"```\w*\n([^`]+)```", reply), _MOST_BLOCKS)
    return [each.span(1) for each in blocks if each[1].strip() in text]


def _statements(reply: str) -> Iterator[Span]:
    for each in statements(reply):
        line = each.text.partition("\n")[0].strip(" \t\r*_.")
        if line and (start := reply.find(line, each.start + 1)) >= 0:
            yield start, start + len(line)


def _other_places(reply: str) -> Iterator[Span]:
    """The last line, a short first line, what is in bold, and then anywhere."""
    end, tail = len(reply.rstrip()), max(0, len(reply) - _SEARCHED)
    yield max(tail, reply.rfind("\n", 0, end) + 1), end
    if 0 < (first := reply.find("\n")) <= _SHORT_LINE:
        yield 0, first
    bold = re.compile(r"\*\*([^*\n]{1,200})\*\*").finditer(reply, tail)
    yield from reversed([each.span(1) for each in bold])
    yield tail, end


def _mentions(reply: str, value: Any, start: int, end: int) -> list[Span]:
    if type(value) in (int, float):
        numbers = _NUMBER.finditer(reply, start, end)
        return [each.span() for each in numbers if _as_number(each[0]) == float(value)]
    text = as_text(value).strip()
    # The option "A" is not the word "a".
    flags = re.I if len(text) > 1 else re.NOFLAG
    found = re.compile(re.escape(text), flags).finditer(reply, start, end) if text else ()
    return [each.span() for each in found if _is_whole_word(reply, *each.span())]


def _is_whole_word(text: str, start: int, end: int) -> bool:
    before, after = text[max(0, start - 1) : start + 1], text[end - 1 : end + 1]
    return not any(len(pair) == 2 and pair.isascii() and pair.isalnum() for pair in (before, after))


def _as_number(text: str) -> float:
    return float(re.sub(r"[,{}]", "", text).replace("−", "-"))

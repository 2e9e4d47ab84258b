"""Reads an expected value as its grader will, so that a mistake in a key shows in the plan."""

import re
from contextlib import suppress
from typing import Any

import msgspec

from evalq.runner.grading.graders import NO_TIME, RANGE, alternatives
from evalq.runner.grading.values import find_boolean, find_choice, find_list, find_minutes
from evalq.runner.suites.columns import as_text
from evalq.runner.suites.numbers import read_number
from evalq.runner.suites.spec import Rule
from evalq.runner.suites.tables import DecimalMark

_TIME = re.compile(r"([\d/.-]{8,10}[T ])?([01]?\d|2[0-4]):[0-5]\d(:\d\d)?\s*([ap]\.?m\.?)?", re.I)
_LISTS_ANY_VALUE = ("number", "boolean", "order")


def read_expected(rule: Rule, value: Any, mark: DecimalMark) -> Any:
    """Returns it in a plain form. Raises ValueError, with the reason, if it cannot be read."""
    listed = _list_in_cell(rule, value)
    if rule.grade == "judge" and isinstance(listed, list):
        raise ValueError("a judge takes one statement; use `criteria` for several")
    read = [_read_one(rule, each, mark) for each in alternatives(rule, listed)]
    if rule.grade == "exact" and listed is not value:
        read.append(value)  # The cell may have meant the list as the answer.
    return read[0] if len(read) == 1 else read


def check_pattern(pattern: str) -> str:
    try:
        re.compile(pattern)
    except re.error as error:
        raise ValueError(f"it is not a regular expression ({error})") from None
    return pattern


def _list_in_cell(rule: Rule, value: Any) -> Any:
    if isinstance(value, str) and value.lstrip().startswith("["):
        shape = list[Any] if rule.grade in _LISTS_ANY_VALUE else list[str]
        with suppress(msgspec.DecodeError):
            return msgspec.json.decode(value, type=shape) or value
    return list(value) if isinstance(value, tuple) else value


def _read_one(rule: Rule, value: Any, mark: DecimalMark) -> Any:
    match rule.grade:
        case "number":
            ends = [read_number(end, mark) for end in _ends(value)]
            if ends != sorted(ends):
                raise ValueError("a range starts with its lower end")
            return ends[0] if len(ends) == 1 else RANGE.join(map(str, ends))
        case "clock":
            return RANGE.join(_time(as_text(end).strip()) for end in _ends(value))
        case "boolean":
            if (truth := find_boolean(value)) is None or len(as_text(value).split()) > 1:
                raise ValueError("it is not true, false, yes, no, 1 or 0")
            return truth
        case "choice":
            return _choice(rule, value)
        case "order":
            return [_choice(rule, each) for each in find_list(value)]
        case "regex":
            return check_pattern(as_text(value))
    return as_text(value).strip()


def _ends(value: Any) -> list[Any]:
    if isinstance(value, dict) and value.keys() == {"min", "max"}:
        return [value["min"], value["max"]]
    return value.split(RANGE, 1) if isinstance(value, str) else [value]


def _time(text: str) -> str:
    if text.casefold() == NO_TIME:
        return NO_TIME
    minutes = find_minutes(text)
    if minutes is None or not _TIME.fullmatch(text):
        raise ValueError("it is neither a time such as 09:05 nor `none`")
    return f"{minutes // 60:02}:{minutes % 60:02}"


def _choice(rule: Rule, value: Any) -> str:
    if choice := find_choice(rule, value):
        return choice
    if rule.choices and rule.type != "string":  # With that type the list is not closed.
        raise ValueError(f"it is none of the choices {', '.join(rule.choices)}")
    return as_text(value).strip()

"""Reads an expected value as its grader will, so that a mistake in a key shows in the plan."""

import re
from contextlib import suppress
from fractions import Fraction
from typing import Any

import msgspec

from evalq.runner.grading.choices import TRUTHS, Sets, choices_of
from evalq.runner.grading.graders import RANGE, alternatives, find_list
from evalq.runner.grading.maths.equality import LONGEST_EXPRESSION
from evalq.runner.grading.maths.finding import stated_expression
from evalq.runner.grading.maths.notation import plain_latex
from evalq.runner.grading.programs import check_tests
from evalq.runner.grading.spec import LIMITS, Rule
from evalq.runner.grading.stated import tidy
from evalq.runner.grading.texts import plain_words
from evalq.runner.grading.times import NO_TIME, TIMES, Dates
from evalq.runner.suites.numbers import read_number
from evalq.runner.suites.tables import DecimalMark
from evalq.workers.values import as_text

_TIME = re.compile(r"([\d/.-]{8,10}[T ])?([01]?\d|2[0-4]):[0-5]\d(:\d\d)?\s*([ap]\.?m\.?)?", re.I)
_LISTS_ANY_VALUE = ("number", "boolean", "order", "set")


def read_expected(rule: Rule, value: Any, mark: DecimalMark) -> Any:
    """Returns it in a plain form. Raises ValueError, with the reason, if it cannot be read."""
    listed = _list_in_cell(rule, value)
    if rule.grade == "judge" and isinstance(listed, list):
        raise ValueError("a judge takes one statement; use `criteria` for several")
    if rule.grade in LIMITS:
        if (limit := float(read_number(value, mark))) < 0:
            raise ValueError("a limit is 0 or more")
        return limit
    if rule.grade == "code":
        lines = listed if isinstance(listed, list) else [listed]
        return check_tests("\n".join(map(as_text, lines)))
    if rule.grade == "f1":
        answers = listed.get("text") if isinstance(listed, dict) else listed  # As SQuAD has them.
        if isinstance(listed, dict) and answers is None:
            raise ValueError("it has no `text`")
        return [as_text(each) for each in alternatives(rule, answers)] or [""]
    rights = alternatives(rule, listed)
    if rule.grade in ("contains", "regex") and not all(as_text(each).strip() for each in rights):
        raise ValueError("one of the answers is empty, and every reply would match it")
    read = [_read_one(rule, each, mark) for each in rights]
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
            listed = msgspec.json.decode(value, type=shape)
            return listed if listed or rule.grade == "set" else value
    return list(value) if isinstance(value, tuple) else value


def _read_one(rule: Rule, value: Any, mark: DecimalMark) -> Any:
    match rule.grade:
        case "number":
            ends = [read_number(end, mark) for end in _ends(value)]
            if ends != sorted(ends, key=Fraction):
                raise ValueError("a range starts with its lower end")
            return ends[0] if len(ends) == 1 else RANGE.join(map(str, ends))
        case "clock":
            return RANGE.join(_time(as_text(end).strip()) for end in _ends(value))
        case "boolean":
            truth = TRUTHS.whole(tidy(as_text(value)))
            if truth is None or len(as_text(value).split()) > 1:
                raise ValueError("it is not true, false, yes, no, 1 or 0")
            return truth
        case "choice":
            return _choice(rule, value)
        case "order":
            return [_choice(rule, each) for each in find_list(value)]
        case "set":
            return _set(rule, value)
        case "date":
            return _date(rule, as_text(value))
        case "text" if not plain_words(as_text(value)):
            raise ValueError("it has no words; `exact` compares punctuation")
        case "math":
            return _expression(as_text(value).strip())
        case "regex":
            return check_pattern(as_text(value))
    return as_text(value).strip()


def _expression(text: str) -> str:
    """A key may be a worked solution with its result in a box."""
    if any(mark in text for mark in ("\\boxed", "\\fbox", "####")):
        text = stated_expression(text, located=True) or ""
    if len(text) > LONGEST_EXPRESSION or not plain_latex(text):
        raise ValueError(f"it is not an expression of up to {LONGEST_EXPRESSION:,} characters")
    return text


def _ends(value: Any) -> list[Any]:
    if isinstance(value, dict) and value.keys() == {"min", "max"}:
        return [value["min"], value["max"]]
    return value.split(RANGE, 1) if isinstance(value, str) else [value]


def _time(text: str) -> str:
    if text.casefold() == NO_TIME:
        return NO_TIME
    time = TIMES.read(text, located=True)
    if time is None or not _TIME.fullmatch(text):
        raise ValueError("it is neither a time such as 09:05 nor `none`")
    return time


def _date(rule: Rule, text: str) -> str:
    if day := Dates(rule.order).read(text, located=True):
        return day.isoformat()
    if Dates("dmy").read(text, located=True):
        raise ValueError(
            'the day or the month may come first; say which with order = "dmy" or "mdy"'
        )
    raise ValueError("it is not a date such as 2026-03-04")


def _set(rule: Rule, value: Any) -> list[str]:
    named = None if isinstance(value, list) else Sets(choices_of(rule)).whole(tidy(as_text(value)))
    if named is None:
        named = frozenset(_choice(rule, each, "whole") for each in find_list(value))
    return [choice for choice in rule.choices if choice in named]


def _choice(rule: Rule, value: Any, match: str = "word") -> str:
    if choice := choices_of(rule).matched(as_text(value), rule.match or match):
        return choice
    if rule.choices and rule.type != "string":  # With that type the list is not closed.
        raise ValueError(f"it is none of the choices {', '.join(rule.choices)}")
    return as_text(value).strip()

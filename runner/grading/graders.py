"""The graders that compare an answer with what was expected."""

import re
from collections.abc import Hashable
from typing import Any

from msgspec.structs import replace

from evalq.runner.grading.values import (
    DAY_MINUTES,
    cleaned,
    find_boolean,
    find_choice,
    find_list,
    find_minutes,
    find_number,
)
from evalq.runner.suites.columns import as_text, caseless
from evalq.runner.suites.spec import Rule

NO_TIME = "none"
RANGE = ".."
PATTERN_FLAGS = re.IGNORECASE | re.MULTILINE

_ROUNDING = 1e-15


def normalise(rule: Rule, raw: Any) -> Hashable | None:
    """What the answer amounts to, or None if nothing can be read from it."""
    if raw is None:
        return None
    match rule.grade:
        case "choice":
            return _choice(rule, raw)
        case "order":
            return tuple(_choice(rule, each) for each in find_list(raw))
        case "number":
            return find_number(raw)
        case "boolean":
            return find_boolean(raw)
        case "clock":
            minutes = find_minutes(raw)
            return NO_TIME if minutes is None else minutes
    text = caseless(as_text(raw).strip())
    if rule.aliases:
        return caseless(find_choice(replace(rule, match="whole"), text) or text)
    return text


def alternatives(rule: Rule, expected: Any) -> list[Any]:
    """The right answers that an expected value lists."""
    if not isinstance(expected, list):
        return [expected]
    one_order = rule.grade == "order" and not any(isinstance(each, list) for each in expected)
    return [expected] if one_order else expected


def is_right(rule: Rule, raw: Any, expected: Any) -> bool:
    if raw is None:
        # A null is how JSON says "no time" or "none of them".
        raw = NO_TIME if rule.grade == "clock" else rule.otherwise
    return raw is not None and any(
        _fits(rule, raw, right) for right in alternatives(rule, expected)
    )


def miss(rule: Rule, raw: Any, expected: Any) -> float | None:
    """How far the answer is from the nearest right one: in minutes, or as a share of it."""
    gaps = []
    for right in alternatives(rule, expected):
        gap, nearest = _gap(rule, raw, right)
        if gap is not None and (rule.grade == "clock" or nearest):
            gaps.append(gap if rule.grade == "clock" else gap / abs(nearest))
    return min(gaps, key=abs, default=None)


def agree(rule: Rule, first: Any, second: Any) -> bool:
    """Whether two answers are the same, within the rule's tolerance."""
    one, other = normalise(rule, first), normalise(rule, second)
    if one is None or other is None or rule.grade not in ("number", "clock"):
        return one is not None and one == other
    return _fits(rule, first, other if rule.grade == "number" else as_text(second))


def _choice(rule: Rule, raw: Any) -> str | None:
    """An answer that is off the list stands for itself, so that it can be counted as given."""
    return find_choice(rule, raw) or rule.otherwise or cleaned(as_text(raw)) or None


def _fits(rule: Rule, raw: Any, right: Any) -> bool:
    match rule.grade:
        case "contains":
            names = (right, *rule.aliases.get(right, ()))
            return any(caseless(name) in caseless(as_text(raw)) for name in names)
        case "regex":
            return re.search(right, as_text(raw), PATTERN_FLAGS) is not None
        case "clock" if find_minutes(right) is None:
            return find_minutes(raw) is None
        case "clock" | "number":
            gap, nearest = _gap(rule, raw, right)
            slack = rule.within if rule.grade == "clock" else rule.relative * abs(nearest)
            slack = max(slack, rule.absolute) + _ROUNDING * abs(nearest)
            return gap is not None and abs(gap) <= slack
    given = normalise(rule, raw)
    return given is not None and given == normalise(rule, right)


def _gap(rule: Rule, raw: Any, right: Any) -> tuple[float | None, float]:
    """The signed distance from the answer to a value or range, and the end that is nearest."""
    low, _, high = right.partition(RANGE) if isinstance(right, str) else (right, "", "")
    if rule.grade == "number":
        number = find_number(raw)
        if number is None:
            return None, 0
        nearest = min(max(number, float(low)), float(high or low))
        return number - nearest, nearest
    given, start, end = find_minutes(raw), find_minutes(low), find_minutes(high or low)
    if rule.grade != "clock" or given is None or start is None or end is None:
        return None, 0
    if (given - start) % DAY_MINUTES <= (end - start) % DAY_MINUTES:
        return 0, 0
    early, late = (start - given) % DAY_MINUTES, (given - end) % DAY_MINUTES
    return -early if early < late else late, 0

"""The graders that read a value from an answer, and compare it with what was expected."""

import math
import re
from collections.abc import Hashable
from contextlib import suppress
from fractions import Fraction
from functools import lru_cache
from typing import Any

import msgspec

from evalq.runner.grading.choices import MOST_NAMES, TRUTHS, Sets, choices_of, cleaned
from evalq.runner.grading.maths.equality import LONGEST_EXPRESSION, is_equal
from evalq.runner.grading.maths.finding import stated_expression
from evalq.runner.grading.maths.notation import plain_latex
from evalq.runner.grading.numbers import NUMBERS
from evalq.runner.grading.spec import Rule
from evalq.runner.grading.stated import statements, tidy
from evalq.runner.grading.texts import plain_words, stated_words
from evalq.runner.grading.times import DAY_MINUTES, NO_TIME, TIMES, Dates, minutes
from evalq.workers.deadline import first_match
from evalq.workers.values import as_text, caseless

RANGE = ".."
PATTERN_FLAGS = re.IGNORECASE | re.MULTILINE

_ROUNDING = Fraction(1, 10**15)  # Of a float. Whole numbers are compared exactly.
_LIST_SEPARATOR = re.compile(r"->|→|[,;>\n]")
_LONGEST_NEAR_MISS = 300
_SHORTEST_MENTION = 3  # A wrong answer may well hold "no", "B" or "2".

_fraction = lru_cache(maxsize=256)(Fraction)  # Of keys and tolerances, which every reply meets.


def read_value(rule: Rule, raw: Any, *, located: bool) -> Any:
    """The value that an answer states, as JSON can hold it, or None if it states none.

    `raw` is a whole reply, unless it is `located`: a field, or what `extract` found.
    """
    text = as_text(raw)
    match rule.grade:
        case "choice":
            return _choice(rule, text, located)
        case "set":
            named = Sets(choices_of(rule)).read(text, located=located)
            return None if named is None else [each for each in rule.choices if each in named]
        case "order":
            listed = find_list(raw if located else _stated_line(text))
            if len(listed) > MOST_NAMES:
                return None
            return [_choice_or_itself(rule, each) for each in listed] or None
        case "number":
            return _number(raw, located)
        case "boolean":
            return TRUTHS.read(text, located=located)
        case "clock":
            return TIMES.read(text, located=located) or rule.otherwise
        case "date":
            day = Dates(rule.order).read(text, located=located)
            return day and day.isoformat()
        case "text":
            return stated_words(text)
        case "math":
            return stated_expression(text, located=located)
        case "exact" | "contains":
            return raw if text.strip() else None
    return raw


def value_of_null(rule: Rule) -> str | None:
    """A null is how JSON says "no time" or "none of them"."""
    return NO_TIME if rule.grade == "clock" else rule.otherwise


def normalise(rule: Rule, raw: Any) -> Hashable | None:
    """What a field, a key or a value that was read amounts to, so that equal ones are equal."""
    if raw is None:
        return None
    match rule.grade:
        case "choice":
            return _choice_or_itself(rule, raw)
        case "set" | "order":
            listed = read_value(rule, raw, located=True)
            return None if listed is None else tuple(listed)
        case "number" | "boolean" | "clock" | "date":
            value: Hashable = read_value(rule, raw, located=True)
            return value
    text = as_text(raw).strip()
    if rule.grade == "math":
        return plain_latex(text[:LONGEST_EXPRESSION]).replace(" ", "")
    text = (rule.aliases and choices_of(rule).whole(tidy(text))) or text
    return plain_words(text) if rule.grade == "text" else caseless(text)


def alternatives(rule: Rule, expected: Any) -> list[Any]:
    """The right answers that an expected value lists."""
    if not isinstance(expected, list):
        return [expected]
    is_one = rule.grade in ("order", "set") and not any(isinstance(one, list) for one in expected)
    return [expected] if is_one else expected


def is_right(rule: Rule, value: Any, expected: Any) -> bool:
    rights = alternatives(rule, expected)
    return value is not None and any(_fits(rule, value, right) for right in rights)


def is_near_miss(rule: Rule, raw: Any, expected: Any) -> bool:
    """Whether an answer that `exact` does not take states the key, or has it among its words."""
    if rule.grade != "exact" or not isinstance(raw, str) or len(raw) > _LONGEST_NEAR_MISS:
        return False
    said = plain_words(stated_words(raw) or "")
    words = f" {plain_words(raw)} "
    keys = filter(None, map(plain_words, alternatives(rule, expected)))
    return any(
        key == said or (len(key) >= _SHORTEST_MENTION and f" {key} " in words) for key in keys
    )


def miss(rule: Rule, raw: Any, expected: Any) -> float | None:
    """How far the answer is from the nearest right one: in minutes, or as a share of it."""
    gaps = []
    for right in alternatives(rule, expected):
        gap, nearest = _gap(rule, raw, right)
        if gap is not None and (rule.grade == "clock" or nearest):
            gaps.append(float(gap) / (1 if rule.grade == "clock" else abs(float(nearest))))
    return min(gaps, key=abs, default=None)


def agree(rule: Rule, first: Any, second: Any) -> bool:
    """Whether two answers are the same, within the rule's tolerance."""
    one, other = normalise(rule, first), normalise(rule, second)
    if one is None or other is None or rule.grade not in ("number", "clock"):
        return one is not None and one == other
    return _fits(rule, one, other)


def find_list(raw: object) -> list[object]:
    if isinstance(raw, str) and raw.lstrip().startswith("["):
        with suppress(msgspec.DecodeError, RecursionError):
            raw = msgspec.json.decode(raw)
    if isinstance(raw, list | tuple):
        return list(raw)
    return [part for part in _LIST_SEPARATOR.split(as_text(raw)) if part.strip()]


def storable(number: Fraction) -> int | float | str:
    """A whole number too long for 64 bits is kept as its digits."""
    if number.denominator > 1:
        return float(number)
    return int(number) if abs(number) < 2**63 else str(number)


def _stated_line(text: str) -> str:
    statement = next(statements(tidy(text)), None)
    return statement.text.partition("\n\n")[0] if statement else text


def _number(raw: Any, located: bool) -> int | float | str | None:
    if isinstance(raw, str):
        number = NUMBERS.read(raw, located=located)
        return None if number is None else storable(number)
    return raw if type(raw) in (int, float) and math.isfinite(raw) else None


def _choice(rule: Rule, text: str, located: bool) -> str | None:
    choices = choices_of(rule)
    named = choices.matched(text, rule.match) if rule.match else choices.read(text, located=located)
    if named or rule.otherwise or (rule.choices and rule.type != "string"):
        return named or rule.otherwise
    # The list is open, or there is none.
    return cleaned(text if located else stated_words(text) or "") or None


def _choice_or_itself(rule: Rule, raw: Any) -> str | None:
    """An answer that is off the list stands for itself, so that it can be counted as given."""
    return _choice(rule, as_text(raw), located=True) or cleaned(as_text(raw)) or None


def _fits(rule: Rule, value: Any, right: Any) -> bool:
    match rule.grade:
        case "contains":
            names = filter(None, (right, *rule.aliases.get(right, ())))
            return any(caseless(name) in caseless(as_text(value)) for name in names)
        case "regex":
            return bool(right) and first_match(right, as_text(value), PATTERN_FLAGS) is not None
        case "math":
            return is_equal(right, as_text(value), rule.timeout_s)
        case "clock" if right == NO_TIME:
            return normalise(rule, value) == NO_TIME
        case "clock" | "number":
            gap, nearest = _gap(rule, value, right)
            slack = _fraction(str(rule.within if rule.grade == "clock" else rule.relative))
            slack *= 1 if rule.grade == "clock" else abs(nearest)
            slack = max(slack, _fraction(str(rule.absolute)))
            if gap and (gap.denominator > 1 or nearest.denominator > 1):
                slack += _ROUNDING * abs(nearest)
            return gap is not None and abs(gap) <= slack
    given = normalise(rule, value)
    return given is not None and given == normalise(rule, right)


def _gap(rule: Rule, raw: Any, right: Any) -> tuple[Fraction | None, Fraction]:
    """The signed distance from the answer to a value or range, and the end that is nearest."""
    low, _, high = str(right).partition(RANGE)
    value, zero = normalise(rule, raw), Fraction(0)
    if value is None or NO_TIME in (value, low, high):
        return None, zero
    if rule.grade == "number":
        number = Fraction(str(value))
        nearest = min(max(number, _fraction(low)), _fraction(high or low))
        return number - nearest, nearest
    given, start, end = minutes(str(value)), minutes(low), minutes(high or low)
    if (given - start) % DAY_MINUTES <= (end - start) % DAY_MINUTES:
        return zero, zero
    early, late = (start - given) % DAY_MINUTES, (given - end) % DAY_MINUTES
    return Fraction(-early if early < late else late), zero

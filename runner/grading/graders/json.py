"""`json`: the share of an object's or a list's leaves that are right."""

from collections.abc import Hashable
from contextlib import suppress
from typing import Any

import msgspec

from evalq.providers.messages import Guess
from evalq.runner.grading.grader import Amount, Answer, Cell, Grader, Mark
from evalq.runner.grading.graders.auto import grader_of_value
from evalq.runner.grading.graders.number import Number
from evalq.runner.grading.leaves import Leaf, LeafComparer, count_leaves
from evalq.runner.grading.readers.numbers import NUMBERS, storable
from evalq.runner.grading.readers.stated import tidy
from evalq.runner.grading.readers.times import Dates
from evalq.runner.grading.tool_calls import decoded
from evalq.workers.replies import objects
from evalq.workers.values import as_text, caseless

_FAULTS_SHOWN = 5
_MOST_LEAVES_LISTED = 300


class JsonLeaves(Grader, frozen=True, kw_only=True):
    ordered: bool = False  # Whether the order of a list's items counts.
    absolute: Amount = 0.0  # This tolerance and the next apply to every number.
    relative: Amount = 0.0

    json_type = None
    form = "JSON"
    empty_values = ([],)

    def read_expected(self, cell: Cell) -> Any:
        return msgspec.to_builtins(decoded(cell.value))

    def alternatives(self, expected: Any) -> list[Any]:
        return [expected]

    def mark(self, answer: Answer) -> Mark:
        given = answer.given
        if isinstance(given, str) and (given := _json_in(given, answer.expected)) is None:
            return Mark(0.0, answer.given if answer.located else None, "it is not JSON")
        try:
            tally = LeafComparer(self.ordered, self._same_leaf).compare(answer.expected, given)
        except RecursionError:  # A model that is stuck in a loop may write hundreds of brackets.
            return Mark(0.0, None, "it is nested too deeply")
        wrong = [leaf for leaf in tally.leaves if not leaf.is_right]
        faults = [leaf.fault for leaf in wrong[:_FAULTS_SHOWN]]
        faults += [f"and {len(wrong) - _FAULTS_SHOWN:,} more"] * (len(wrong) > _FAULTS_SHOWN)
        reason = f"{tally.right} of {tally.total} leaves are right: {'; '.join(faults)}"
        return Mark(tally.right / tally.total, given, reason if faults else "")

    def leaves(self, value: Any, expected: Any) -> list[Leaf]:
        """Compare what was read once more, for a person to see. Large values are not listed."""
        with suppress(RecursionError):
            is_small = max(count_leaves(value), count_leaves(expected)) <= _MOST_LEAVES_LISTED
            if isinstance(value, dict | list) and is_small:
                return LeafComparer(self.ordered, self._same_leaf).compare(expected, value).leaves
        return []

    def normalise(self, value: Any) -> Hashable | None:
        return None if value is None else msgspec.json.encode(value, order="sorted")

    @property
    def tolerance(self) -> str:
        return self._numbers.tolerance

    def guess(self, expected: Any) -> Guess:
        return Guess(expected, (_with_a_fault(expected),))

    @property
    def _numbers(self) -> Number:
        return Number(absolute=self.absolute, relative=self.relative)

    def _same_leaf(self, expected: Any, given: Any) -> bool:
        """Compare two leaves. A number, date or boolean may be written as text, as in CSV."""
        if isinstance(expected, str) and _plain(expected) == _plain(as_text(given)):
            return given is not None
        if expected is None or given is None:
            return expected is given
        match grader_of_value(expected):
            case "number" if not isinstance(given, bool) and _in_one_currency(expected, given):
                right, number = (_number(each) for each in (expected, given))
                return right is not None and self._numbers.is_right(number, right)
            case "date":
                day = Dates(None).whole(tidy(expected))
                return day is not None and day == Dates(None).whole(tidy(as_text(given)))
            case "boolean":
                return _plain(as_text(expected)) == _plain(as_text(given))
        return False


def _plain(text: str) -> str:
    return " ".join(caseless(text).split())


def _in_one_currency(*values: Any) -> bool:
    return len({sign for value in values for sign in "$€£¥" if sign in str(value)}) < 2


def _number(value: Any) -> Any:
    if not isinstance(value, str):
        return value
    number = NUMBERS.whole(tidy(value))
    return None if number is None else storable(number)


def _json_in(text: str, expected: Any) -> Any:
    """Find the JSON in a reply, bare, fenced or among prose. Take the last that fits."""
    with suppress(ValueError):
        return decoded(text)
    found = [each.value for each in objects(text, lists_too=True)]
    alike = [each for each in found if type(each) is type(expected)]
    # Prefer JSON that resembles the expected answer, since prose has lists such as the citation
    # [1].
    fitting = [each for each in alike if _kinds_in(each) & _kinds_in(expected)]
    return next(reversed(fitting or alike or found), None)


def _kinds_in(value: Any) -> set[object]:
    if isinstance(value, dict):
        return set(map(caseless, value))
    return set(map(type, value)) if isinstance(value, list) else set()


def _with_a_fault(value: Any) -> Any:
    """Return a copy of the value with its first leaf made wrong."""
    if isinstance(value, dict) and value:
        first = next(iter(value))
        return value | {first: _with_a_fault(value[first])}
    if isinstance(value, list):
        return [_with_a_fault(value[0]), *value[1:]] if value else ["unsure"]
    if isinstance(value, bool):
        return not value
    return value * 2 + 1 if isinstance(value, int | float) else "unsure"

"""`number`: the answer is the expected number, or within a tolerance or a range."""

import math
import re
from collections.abc import Hashable, Iterator, Sequence
from fractions import Fraction
from functools import lru_cache
from typing import Any

import msgspec

from evalq.runner.grading.grader import RANGE, Amount, Answer, Cell, Grader, Mark, range_ends
from evalq.runner.grading.readers.numbers import NUMBERS, storable
from evalq.runner.grading.readers.reader import FoundValue
from evalq.workers.values import as_text

_ROUNDING = Fraction(1, 10**15)  # Allows for float error. Integers are compared exactly.
_FACTORS = (0.5, 0.8, 1.25, 2)

_CURRENCIES = "$€£¥"
_SAYS_MORE = re.compile(rf"[%{_CURRENCIES}]|^\d+\.\d+0$")  # More than the number's value does.
_OF_VERSIONS = re.compile(r"\b(version|release)", re.IGNORECASE)

_fraction = lru_cache(maxsize=256)(Fraction)  # Cached, as the same expected answers recur.


class Number(Grader, frozen=True, kw_only=True):
    absolute: Amount = 0.0
    relative: Amount = 0.0
    written: str = ""  # The expected answer as its cell has it, if that says more than its value.

    json_type = "number"
    form = "a number"
    may_doubt = is_comparable = True
    miss_unit = "share"

    def read_one(self, value: Any, cell: Cell) -> Any:
        ends = [cell.read_number(end) for end in range_ends(value)]
        if ends != sorted(ends, key=Fraction):
            raise ValueError("a range starts with its lower end")
        return ends[0] if len(ends) == 1 else RANGE.join(map(str, ends))

    def options_from(self, cell: Cell) -> dict[str, Any]:
        text = cell.value.strip() if isinstance(cell.value, str) else ""
        return {"written": text} if _SAYS_MORE.search(text) else {}

    def mark(self, answer: Answer) -> Mark:
        mark = super().mark(answer)
        if mark.score and self.written and self._is_another_thing(mark.read, answer):
            return Mark(0.0, mark.read)
        if not mark.score and self._is_on_another_scale(mark.read, answer):
            return Mark(0.0, mark.read, doubt="unclear")
        return mark

    def _is_another_thing(self, value: Any, answer: Answer) -> bool:
        """Whether an equal number is still wrong, as €5 is for $5, and version 3.1 for 3.10."""
        text = as_text(answer.given)
        if not (signs := set(self.written).intersection(_CURRENCIES)):
            is_version = "%" not in self.written and _OF_VERSIONS.search(answer.question)
            return bool(is_version) and self.written not in text and str(value) in text
        # Between two dollar signs is a formula, not a price.
        prices = (around for around in _around(value, text) if around != ("$", "$"))
        return signs.isdisjoint(text) and any(set(it) & set(_CURRENCIES) for it in prices)

    def _is_on_another_scale(self, value: Any, answer: Answer) -> bool:
        """Whether the reply has 0.25 for 25%, or the reverse. The question may rule that out."""
        if not isinstance(value, int | float):
            return False
        wants_percent, text = "%" in self.written, as_text(answer.given)
        if not (wants_percent or "%" in text):
            return False
        rescaled = float(_fraction(str(value)) * (100 if wants_percent else Fraction(1, 100)))
        return self.is_right(rescaled, answer.expected) and wants_percent != any(
            after == "%" for _, after in _around(value, text)
        )

    def find(self, answer: Answer) -> FoundValue[Any]:
        given = answer.given
        if not isinstance(given, str):
            return FoundValue(self.normalise(given))
        found = NUMBERS.find(given, located=answer.located, question=answer.question)
        return found.converted(storable)

    def normalise(self, value: Any) -> Hashable | None:
        if isinstance(value, str):
            return NUMBERS.find(value, located=True).converted(storable).value
        return value if type(value) in (int, float) and math.isfinite(value) else None

    def fits(self, value: Any, right: Any) -> bool:
        gap, nearest = self._gap(value, right)
        slack = max(_fraction(str(self.relative)) * abs(nearest), _fraction(str(self.absolute)))
        if gap and (gap.denominator > 1 or nearest.denominator > 1):
            slack += _ROUNDING * abs(nearest)
        return gap is not None and abs(gap) <= slack

    def miss(self, value: Any, expected: Any) -> float | None:
        gaps = (self._gap(value, right) for right in self.alternatives(expected))
        shares = (float(gap) / abs(float(end)) for gap, end in gaps if gap is not None and end)
        return min(shares, key=abs, default=None)

    @property
    def tolerance(self) -> str:
        margins = ((self.absolute, ""), (100 * self.relative, "%"))
        return " or ".join(f"{amount:g}{unit}" for amount, unit in margins if amount)

    def right_answer(self, right: Any) -> Any:
        return msgspec.json.decode(right.rpartition(RANGE)[2]) if isinstance(right, str) else right

    def wrong_answers(self, right: Any) -> Sequence[Any]:
        if isinstance(right, int):
            return [right + 1, right + 2, right * 2, abs(right - 1)]
        return [float(f"{right * factor or factor:.4g}") for factor in _FACTORS]

    def _gap(self, value: Any, right: Any) -> tuple[Fraction | None, Fraction]:
        """Return the signed distance from the right number or range, and its nearest end."""
        if (given := self.normalise(value)) is None:
            return None, Fraction(0)
        low, _, high = str(right).partition(RANGE)
        number = Fraction(str(given))
        nearest = min(max(number, _fraction(low)), _fraction(high or low))
        return number - nearest, nearest


def _around(value: Any, text: str) -> Iterator[tuple[str, str]]:
    """The characters on either side of each place where the text has this number."""
    for found in NUMBERS.mentions(text):
        if found.value is not None and storable(found.value) == value:
            before, after = text[: found.start][-2:], text[found.end : found.end + 3]
            yield before.rstrip()[-1:], after.lstrip(" \\")[:1]

"""Notices an expected date that a spreadsheet saved as its serial number, such as 46085.

That happens when a cell loses its date format. `auto` would then grade the date as a number.
"""

import re
from collections import Counter
from datetime import date, timedelta
from typing import Any

from evalq.providers.errors import InputError
from evalq.runner.grading.spec import Item
from evalq.workers.values import as_text, folded

_DAY_ZERO = date(1899, 12, 30)
_SERIAL = re.compile(r"[2-5]\d{4}")  # The days from 1954 to 2064.
_ASKS_FOR_A_DATE = re.compile(
    r"^\W*when(\?| (is|are|was|were|did|does|do|will)\b)|\b(what|which) day\b"
    r"|\b(what|which)( is| was)?( the)?( \w+)? date\b",
    re.IGNORECASE,
)


class SerialDates:
    """Watches the expected answers of one column for which `auto` chooses the grader."""

    def __init__(self, column: str) -> None:
        self._column = column
        self._kinds: Counter[str] = Counter()
        self._first: tuple[str, Any] | None = None

    def add(self, place: str, item: Item, value: Any, grader: str) -> None:
        """Refuses such a number at once if the item's question asks for a date."""
        is_serial = grader == "number" and _SERIAL.fullmatch(as_text(value).strip())
        self._kinds["serial" if is_serial else grader] += 1
        if is_serial and _ASKS_FOR_A_DATE.search(item.question):
            raise self._refusal(place, value)
        if is_serial and not self._first:
            self._first = place, value

    def check(self) -> None:
        """Refuses such numbers in a column whose name, or all of whose other cells, say "date"."""
        kinds = self._kinds
        if not self._first or kinds.keys() - {"serial", "date"}:
            return
        if kinds["date"] > kinds["serial"] or "date" in folded(self._column).split("_"):
            raise self._refusal(*self._first)

    def _refusal(self, place: str, value: Any) -> InputError:
        return InputError(
            f"{place}: `{self._column}` is {value}, which is how a spreadsheet saves the date "
            f"{_DAY_ZERO + timedelta(int(value))} once its cell has lost its format. Format the "
            f'cell as a date. If you mean the number, write ["{value}"].'
        )

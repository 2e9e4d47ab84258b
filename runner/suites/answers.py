"""The answers file of `evalq grade`."""

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from evalq.providers.errors import InputError
from evalq.runner.suites.numbers import read_number
from evalq.runner.suites.tables import GivenRows, Row, read_rows
from evalq.workers.values import as_text

MAX_REPEAT = 999

_NEEDED = ("model", "item", "reply")


class GivenAnswer(NamedTuple):
    model: str
    item: str
    reply: str | None  # None for an exported reading that was never answered.
    repeat: int
    cost_usd: float | None
    place: str
    reasoning: str


def read_answers(path: Path | GivenRows) -> Iterator[GivenAnswer]:
    for row in read_rows(path, (*_NEEDED, "repeat", "cost_usd")):
        columns = row.columns
        if missing := [name for name in _NEEDED if not columns.has(name)]:
            raise InputError(
                f"{row.place}: there is no column {missing[0]}, only {', '.join(columns)}. "
                "Answers need model, item and reply."
            )
        model, item = as_text(columns["model"]).strip(), as_text(columns["item"]).strip()
        if not (model and item):
            raise InputError(f"{row.place}: the model or the item is empty. Fill it in.")
        if variant := as_text(columns.get("variant")).strip():
            model += f" [{variant}]"
        repeat = _amount(row, "repeat") or 0
        if repeat > MAX_REPEAT or repeat % 1:
            raise InputError(f"{row.place}: `repeat` must be a whole number up to {MAX_REPEAT}.")
        reply = (
            None if columns.get("status") in ("failed", "pending") else as_text(columns["reply"])
        )
        reasoning, cost_usd = as_text(columns.get("reasoning")), _amount(row, "cost_usd")
        yield GivenAnswer(model, item, reply, int(repeat), cost_usd, row.place, reasoning)


def _amount(row: Row, column: str) -> float | None:
    value = row.columns.get(column)
    if not as_text(value).strip():
        return None
    try:
        amount = float(read_number(value, row.decimal_mark))
    except ValueError as error:
        raise InputError(f"{row.place}: {column} is {value!r}, but {error}. Correct it.") from None
    if not 0 <= amount <= 10**6:
        raise InputError(f"{row.place}: {column} is {value!r}, which is out of range. Correct it.")
    return amount

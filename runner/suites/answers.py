"""The answers file of `evalq grade`."""

from collections.abc import Callable, Collection, Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import msgspec

from evalq.providers.apps.responses import read_calls
from evalq.providers.errors import InputError
from evalq.providers.messages import ToolCall
from evalq.runner.suites.numbers import read_number
from evalq.runner.suites.tables import GivenRows, Row, read_rows
from evalq.workers.values import as_text, decode_json, folded

T = TypeVar("T")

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
    latency_s: float | None
    tool_calls: tuple[ToolCall, ...]
    extra: dict[str, Any]


def read_answers(
    path: Path | GivenRows, exported: Collection[str] = (), graders: Collection[str] = ()
) -> Iterator[GivenAnswer]:
    """A column that an export would have is never `extra`: it could hold the expected value."""
    not_extra = {*_NEEDED, *exported}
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
        yield GivenAnswer(
            model,
            item,
            reply,
            int(repeat),
            cost_usd,
            row.place,
            reasoning,
            _if_readable(partial(_amount, row, "latency_s"), "latency" in graders),
            _if_readable(partial(_tool_calls, row), "tool_call" in graders) or (),
            _extra(row, not_extra),
        )


def _if_readable(read: Callable[[], T], is_graded: bool) -> T | None:
    """A file may use these columns' names for something else, unless the suite grades them."""
    try:
        return read()
    except InputError:
        if is_graded:
            raise
        return None


def _tool_calls(row: Row) -> tuple[ToolCall, ...]:
    try:
        return read_calls(_nested(row.columns.get("tool_calls")))
    except ValueError as error:
        raise InputError(f"{row.place}: {error}.") from None


def _extra(row: Row, exported: Collection[str]) -> dict[str, Any]:
    own = _nested(row.columns.get("extra"))
    extra = own if isinstance(own, dict) else {"extra": own} if own else {}
    others = {name: _nested(it) for name, it in row.columns.items() if folded(name) not in exported}
    return extra | others


def _nested(cell: Any) -> Any:
    """A spreadsheet holds a list or an object as JSON."""
    if isinstance(cell, str) and cell.lstrip().startswith(("[", "{")):
        with suppress(msgspec.DecodeError, RecursionError):
            return decode_json(cell)
    return cell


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

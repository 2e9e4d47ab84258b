"""The answers file of `evalq grade`."""

import re
from collections.abc import Callable, Collection, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from evalq.providers.apps.responses import read_calls
from evalq.providers.errors import InputError
from evalq.providers.messages import Stop, ToolCall
from evalq.providers.toml_files import suggest
from evalq.runner.columns import STARTS_A_FORMULA, Columns, column_pairs, structured
from evalq.runner.suites.tabular.numbers import read_number
from evalq.runner.suites.tabular.tables import GivenRows, Row, read_rows
from evalq.runner.words import row_label
from evalq.workers.values import as_text, folded

T = TypeVar("T")

MAX_REPEAT = 999
OF_THE_ITEM = "item."  # In an export, it starts the title of each of the item's own columns.

_NEEDED = ("model", "item", "reply")
_READ = (*_NEEDED, "repeat", "variant", "cost_usd", "latency_s", "reasoning", "tool_calls")
_OFTEN_THE_USERS = {"prompt", "system", "version"}  # So they are `extra`, except in an export.
_STOPS: dict[str, Stop] = {"truncated": "truncated", "refused": "refused"}
_GUARD = re.compile(f"^'(?={STARTS_A_FORMULA})")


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
    stop: Stop


class AnswerColumns:
    """The user's names for the columns, as `--columns` and `--model` give them."""

    def __init__(
        self, pairs: Sequence[str] = (), model: str | None = None, item: str = "id"
    ) -> None:
        self._model, self._item = model, item
        self._theirs = column_pairs(pairs)
        for ours, theirs in self._theirs.items():
            if ours not in _READ or not theirs:
                raise InputError(
                    f"--columns {ours}={theirs}: write evalq's name, then yours, as in "
                    "reply=completion. " + ("" if ours in _READ else suggest(ours, _READ))
                )

    @property
    def wanted(self) -> list[str]:
        return [*_NEEDED, "repeat", "cost_usd", *self._theirs.values()]

    def renamed(self, row: Row) -> Row:
        found: dict[str, Any] = {"model": self._model} if self._model else {}
        if not row.columns.has("item") and row.columns.has(self._item):
            found["item"] = row.columns[self._item]
        found |= {ours: row.cell(theirs, "--columns") for ours, theirs in self._theirs.items()}
        gone = {*found, *map(folded, self._theirs.values())}
        rest = {name: cell for name, cell in row.columns.items() if folded(name) not in gone}
        return row._replace(columns=Columns(rest | found))


def read_answers(
    path: Path | GivenRows,
    exported: Collection[str] = (),
    graded: Collection[str] = (),
    names: AnswerColumns | None = None,
) -> Iterator[GivenAnswer]:
    """Read the answers. Export columns never go into `extra`, as they may hold expected answers."""
    not_extra = {*_NEEDED, *exported} - _OFTEN_THE_USERS
    names = names or AnswerColumns()
    for row in map(names.renamed, map(_unguarded, read_rows(path, names.wanted))):
        columns = row.columns
        if missing := [name for name in _NEEDED if not columns.has(name)]:
            raise InputError(
                f"{row.place}: there is no column {missing[0]}, only {', '.join(columns)}. "
                f"Answers need model, item and reply. Say which is which with --columns "
                f"{missing[0]}=YOURS{', or give --model LABEL' if missing[0] == 'model' else ''}."
            )
        model, item = as_text(columns["model"]).strip(), as_text(columns["item"]).strip()
        if not (model and item):
            raise InputError(f"{row.place}: the model or the item is empty. Fill it in.")
        repeat = _amount(row, "repeat") or 0
        if repeat > MAX_REPEAT or repeat % 1:
            raise InputError(f"{row.place}: `repeat` must be a whole number up to {MAX_REPEAT}.")
        reply = None if _is_unanswered(row) else as_text(columns["reply"])
        reasoning, cost_usd = as_text(columns.get("reasoning")), _amount(row, "cost_usd")
        yield GivenAnswer(
            row_label(model, as_text(columns.get("variant")).strip()),
            item,
            reply,
            int(repeat),
            cost_usd,
            row.place,
            reasoning,
            _if_readable(partial(_amount, row, "latency_s"), "latency" in graded),
            _if_readable(partial(_tool_calls, row), "calls" in graded) or (),
            _extra(row, not_extra),
            _STOPS.get(as_text(columns.get("outcome")), "done") if _is_exported(row) else "done",
        )


def _is_unanswered(row: Row) -> bool:
    """Whether a row has no answer. A user's own `status` column alone does not decide that."""
    says_so = row.columns.get("status") in ("failed", "pending")
    return says_so and (
        _is_exported(row) or not (as_text(row.columns["reply"]) or row.columns.get("tool_calls"))
    )


def _is_exported(row: Row) -> bool:
    return "judge_reply" in row.columns


def _unguarded(row: Row) -> Row:
    """Remove the apostrophe that a CSV export puts before text that looks like a formula."""
    if not (_is_exported(row) and isinstance(row.columns.get("repeat"), str)):
        return row
    cells = {name: _GUARD.sub("", as_text(cell)) for name, cell in row.columns.items()}
    return row._replace(columns=Columns(cells))


def _if_readable(read: Callable[[], T], is_graded: bool) -> T | None:
    """Read an optional column. A bad value is an error only if the suite grades that column."""
    try:
        return read()
    except InputError:
        if is_graded:
            raise
        return None


def _tool_calls(row: Row) -> tuple[ToolCall, ...]:
    try:
        return read_calls(structured(row.columns.get("tool_calls")))
    except ValueError as error:
        raise InputError(f"{row.place}: {error}.") from None


def _extra(row: Row, exported: Collection[str]) -> dict[str, Any]:
    own = structured(row.columns.get("extra"))
    extra = own if isinstance(own, dict) else {"extra": own} if own else {}
    others = {
        name: structured(it)
        for name, it in row.columns.items()
        if not (folded(name) in exported or name.startswith(OF_THE_ITEM))
        if not (name in _OFTEN_THE_USERS and _is_exported(row))
    }
    return extra | others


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

"""An item's columns, found whatever their letter case or spacing, and `--where` over them."""

import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any
from unicodedata import normalize

import msgspec

from evalq.providers.errors import InputError
from evalq.workers.values import as_text, caseless, decode_json, folded

STARTS_A_FORMULA = r"[\t\r]|\s*[=+\-@]"  # Matches text that a spreadsheet would run as a formula.
_ABSENT = object()


class Columns(dict[str, Any]):
    """An item's columns, with forgiving lookup: `total_eur` finds `Total EUR`, and `a.b` reaches
    inside the column `a`. A column with the exact name always wins."""

    def __missing__(self, name: str) -> Any:
        if (value := self.get(name, _ABSENT)) is _ABSENT:
            raise KeyError(name)
        return value

    def has(self, name: str) -> bool:
        return self.get(name, _ABSENT) is not _ABSENT

    def get(self, name: str, default: Any = None, /) -> Any:
        if (own := self._own_name(name)) is not None:
            return self[own]
        own, inner, rest = self._step_into(name) or ("", None, "")
        return default if inner is None else inner.get(rest, default)

    def replaced(self, name: str, value: Any) -> "Columns":
        """Return a copy in which the named column has this value."""
        own = self._own_name(name)
        if own is None and (step := self._step_into(name)):
            own, inner, rest = step
            value = dict(inner.replaced(rest, value))
            value = list(value.values()) if isinstance(structured(self[own]), list) else value
        return Columns(self | {own or name: value})

    def _own_name(self, name: str) -> str | None:
        if name in self:
            return name
        wanted = folded(name)
        for own in self:
            if folded(own) == wanted:
                return own
        return None

    def _step_into(self, path: str) -> tuple[str, "Columns", str] | None:
        """Split a dotted path into its first column's name, its contents, and the rest."""
        head = path
        while head := head.rpartition(".")[0]:
            if (own := self._own_name(head)) is not None:
                inner, rest = structured(self[own]), path[len(head) + 1 :]
                if isinstance(inner, list):
                    inner = {str(index): each for index, each in enumerate(inner)}
                if isinstance(inner, dict):
                    return own, Columns(inner), rest
        return None


def structured(cell: Any) -> Any:
    """Parse a cell that holds a list or object as JSON text. Other cells are unchanged."""
    if isinstance(cell, str) and cell.lstrip().startswith(("[", "{")):
        with suppress(msgspec.DecodeError, RecursionError):
            return decode_json(cell)
    return cell


def as_label(value: object) -> str:
    """Return a cell as a slice's label, with TRUE and True both written as true."""
    text = as_text(value).strip()
    return text.lower() if text.lower() in ("true", "false") else text


def label_key(label: str) -> str:
    """Normalise a label, so that `Math.`, `math` and full-width `math` are the same slice."""
    return caseless(normalize("NFKC", label)).strip().rstrip(".。 ") or label


def column_pairs(given: Sequence[str]) -> dict[str, str]:
    """Parse `--columns`: each of evalq's names with the user's, as in `reply=completion`."""
    pairs = {}
    for pair in (each for text in given for each in re.split(r",(?=[^,]*=)", text)):
        ours, equals, theirs = map(str.strip, pair.partition("="))
        if not (ours and equals):
            raise InputError(f"--columns {pair}: write evalq's name, then yours, as in NAME=YOURS.")
        pairs[folded(ours)] = theirs
    return pairs


def conditions(where: Sequence[str]) -> dict[str, set[str]]:
    """Parse `--where`. An item must match every column, with any of that column's values."""
    wanted: dict[str, set[str]] = {}
    for condition in where:
        column, equals, values = condition.partition("=")
        if not (equals and column.strip()):
            raise InputError(f"--where {condition}: write it as COLUMN=VALUE.")
        alternatives = (values, *values.split(","))
        wanted.setdefault(folded(column), set()).update(
            label_key(value.strip()) for value in alternatives
        )
    return wanted


def fits(item_id: str, columns: Mapping[str, Any], wanted: Mapping[str, set[str]]) -> bool:
    found = Columns({"id": item_id, **columns})
    return all(label_key(as_label(found.get(name))) in values for name, values in wanted.items())

"""An item's columns, found whatever their letter case or spacing, and `--where` over them."""

from collections.abc import Mapping, Sequence
from typing import Any
from unicodedata import normalize

from evalq.providers.errors import InputError
from evalq.workers.values import as_text, caseless, folded


class Columns(dict[str, Any]):
    """`Total EUR` answers to `total_eur`, unless a column has exactly that name."""

    def __missing__(self, name: str) -> Any:
        wanted = folded(name)
        for own, value in self.items():
            if folded(own) == wanted:
                return value
        raise KeyError(name)

    def has(self, name: str) -> bool:
        return name in self or folded(name) in map(folded, self)

    def get(self, name: str, default: Any = None, /) -> Any:
        try:
            return self[name]
        except KeyError:
            return default


def as_label(value: object) -> str:
    """Spreadsheets write TRUE, and Python writes True."""
    text = as_text(value).strip()
    return text.lower() if text.lower() in ("true", "false") else text


def label_key(label: str) -> str:
    """`Math.`, `math` and full-width `math` are one slice."""
    return caseless(normalize("NFKC", label)).strip().rstrip(".。 ") or label


def conditions(where: Sequence[str]) -> dict[str, set[str]]:
    """Values for one column are alternatives; different columns must all fit."""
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

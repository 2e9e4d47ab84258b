"""An item's columns, found whatever their letter case or spacing, and `--where` over them."""

import re
from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import Any
from unicodedata import normalize

import msgspec

from evalq.providers.errors import InputError

_LONG_INTEGER = re.compile(r"\d{19}")
_GAPS = re.compile(r"[\s_-]+")


def caseless(text: str) -> str:
    """For comparing. macOS stores an accent apart from its letter; web pages use hard spaces."""
    return normalize("NFC", text.casefold()).replace("\xa0", " ").replace("\u202f", " ")


@lru_cache(maxsize=4096)
def folded(name: str) -> str:
    return _GAPS.sub("_", caseless(name.strip()))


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


def decode_json(text: str) -> Any:
    """An integer too long to store becomes text, which keeps its digits."""
    value = msgspec.json.decode(text)
    return _with_short_integers(value) if _LONG_INTEGER.search(text) else value


def _with_short_integers(value: object) -> object:
    if isinstance(value, dict):
        return {name: _with_short_integers(inner) for name, inner in value.items()}
    if isinstance(value, list):
        return list(map(_with_short_integers, value))
    return str(value) if isinstance(value, int) and abs(value) >= 2**63 else value


def as_text(value: object) -> str:
    if isinstance(value, str):
        return value
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    return "" if value is None else msgspec.json.encode(value).decode()


def as_label(value: object) -> str:
    """Spreadsheets write TRUE, and Python writes True."""
    text = as_text(value).strip()
    return text.lower() if text.lower() in ("true", "false") else text


def conditions(where: Sequence[str]) -> dict[str, set[str]]:
    """Values for one column are alternatives; different columns must all fit."""
    wanted: dict[str, set[str]] = {}
    for condition in where:
        column, equals, values = condition.partition("=")
        if not (equals and column.strip()):
            raise InputError(f"--where {condition}: write it as COLUMN=VALUE.")
        alternatives = (values, *values.split(","))
        wanted.setdefault(folded(column), set()).update(
            caseless(value.strip()) for value in alternatives
        )
    return wanted


def fits(item_id: str, columns: Mapping[str, Any], wanted: Mapping[str, set[str]]) -> bool:
    found = Columns({"id": item_id, **columns})
    return all(caseless(as_label(found.get(name))) in values for name, values in wanted.items())

"""A run's tags, such as `step=300`: reads them from `--tag`, and orders their values."""

import math
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress

from evalq.providers.errors import InputError
from evalq.providers.known_secrets import hidden

_MOST_TAGS, _LONGEST_VALUE = 50, 200
_NAME = re.compile(r"\w[\w./-]{0,63}")
_SEVERAL = re.compile(r"[^=,]+=[^=,]+(,[^=,]+=[^=,]+)+")
_DIGITS = re.compile(r"[0-9]+")


def parse_tags(texts: Sequence[str]) -> dict[str, str]:
    """Each text is NAME=VALUE, or several of those with commas between them."""
    tags: dict[str, str] = {}
    for text in texts:
        for pair in text.split(",") if _SEVERAL.fullmatch(text) else [text]:
            name, _, value = (part.strip() for part in pair.partition("="))
            if not (_NAME.fullmatch(name) and value):
                raise InputError(
                    f"--tag {pair}: write NAME=VALUE, such as step=300. A name has up to 64 "
                    "letters, digits, dots, dashes, slashes and underscores."
                )
            if len(value) > _LONGEST_VALUE or not value.isprintable():
                raise InputError(
                    f"--tag {name}: write its value on one line, in up to {_LONGEST_VALUE} "
                    "characters."
                )
            if tags.setdefault(name, value := hidden(value)) != value:
                raise InputError(f"--tag {name} is both {tags[name]} and {value}. Give one value.")
    if len(tags) > _MOST_TAGS:
        raise InputError(f"There are {len(tags):,} tags. Give at most {_MOST_TAGS}.")
    return tags


def has_tags(tags: Mapping[str, str], wanted: Mapping[str, str]) -> bool:
    return wanted.items() <= tags.items()


def tags_text(tags: Mapping[str, str]) -> str:
    return " ".join(f"{name}={value}" for name, value in tags.items())


def as_number(value: str) -> float | None:
    with suppress(ValueError):
        return number if math.isfinite(number := float(value)) else None
    return None


def in_order(values: Sequence[str]) -> list[str]:
    """Sorts a tag's different values, which are given in the order in which they were first used.

    Numbers are sorted by size, with words such as `final` or `base` before or after them, by when
    they were used. Values that differ only in their digits, such as `ckpt-9` and `ckpt-10` or
    dates, are sorted by those. Other values, such as commit hashes, stay as they are.
    """
    numbers = {value: number for value in values if (number := as_number(value)) is not None}
    words = [value for value in values if value not in numbers]
    # A commit hash may look like a number, so the numbers must be at least half of the values.
    if numbers and len(numbers) >= len(words):
        before = values[: values.index(next(iter(numbers)))]
        return [*before, *sorted(numbers, key=numbers.__getitem__), *words[len(before) :]]
    if len({_DIGITS.sub("0", value) for value in values}) == 1:
        return sorted(values, key=lambda value: list(map(int, _DIGITS.findall(value))))
    return list(values)

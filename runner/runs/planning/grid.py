"""`--set temperature=0,0.7`: names each model once for every combination of the values."""

from collections.abc import Callable, Sequence
from itertools import product
from math import prod

from evalq.providers.errors import InputError
from evalq.providers.name_settings import split_name

_MOST_COMBINATIONS = 200
_OWN_OPTIONS = ("system", "prompt")


def with_grid(
    patterns: Sequence[str], settings: Sequence[str], is_fixed: Callable[[str], bool]
) -> list[str]:
    """Returns names such as `lab/m@temperature=0.7`. `is_fixed` tells those that take none."""
    values = _values(settings)
    if (count := prod(map(len, values.values()))) > _MOST_COMBINATIONS:
        raise InputError(
            f"--set makes {count:,} combinations, and the most is {_MOST_COMBINATIONS}. "
            "Give fewer values."
        )
    if values and (fixed := next(filter(is_fixed, patterns), None)):
        raise InputError(
            f"--set cannot change the settings of {fixed}. Leave it out, or drop --set and name "
            "each model with its setting, as in MODEL@temperature=0.7."
        )
    suffixes = ["".join(each) for each in product(*values.values())]
    return [pattern + suffix for pattern in patterns for suffix in suffixes]


def _values(settings: Sequence[str]) -> dict[str, dict[str, None]]:
    """For each setting, its values as they are written in a model's name, with no repeats."""
    values: dict[str, dict[str, None]] = {}
    for given in settings:
        name = ""
        for part in given.split(","):
            before, equals, value = (each.strip() for each in part.rpartition("="))
            name = before.lower() if equals else name
            if name in _OWN_OPTIONS:
                raise InputError(
                    f"--set changes a model's settings. Give one text with --{name}, or compare "
                    "several as a suite's [variants]."
                )
            if not (name and value) or "@" in part:
                raise InputError(f"--set {given}: write a setting and its values, as in seed=1,2.")
            split_name(f"@{name}={value}", f"--set {given}")
            values.setdefault(name, {})[f"@{name}={value}"] = None
    return values

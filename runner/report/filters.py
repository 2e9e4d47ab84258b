"""The viewer's filters, and the values that each takes.

A report file carries this table, so that it refuses a value in the same words as the server.
"""

import re
from collections.abc import Mapping

from msgspec import Struct


class Rule(Struct):
    pattern: str  # It must mean the same in Python and in JavaScript.
    takes: str
    most: float | None = None


def _one_of(*words: str) -> Rule:
    return Rule("|".join(words), f"{', '.join(words[:-1])} or {words[-1]}")


_OUTCOMES = "ok", "unclear", "truncated", "refused", "unparsable", "ungraded", "failed", "pending"
_SCORE = Rule(r"(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?", "a score from 0 to 1", most=1)
_SWITCH = Rule("[01]|[Tt]rue|[Ff]alse|TRUE|FALSE", "1 or 0")

# A filter with no rule takes any text.
RULES: dict[str, Rule | None] = {
    **dict.fromkeys(("model", "variant", "item", "slice", "field", "area", "rate")),
    **dict.fromkeys(("expected", "answer", "q")),
    "repeat": Rule("[0-9]{1,9}", "a whole number"),
    "show": _one_of("missed", "right", "unscored", "labelled", *_OUTCOMES),
    "min": _SCORE,
    "max": _SCORE,
    "disagree": _SWITCH,
    "sighted": _SWITCH,
    "in": _one_of("replies", "prompts", "reasons"),
}


def checked(asked: Mapping[str, str]) -> dict[str, str]:
    """Return the filters that are turned on. Raises ValueError, in words for the user."""
    for name, value in asked.items():
        if name not in RULES:
            raise ValueError(f"There is no filter named {name}. Clear it.")
        if (rule := RULES[name]) and not _allows(rule, value):
            raise ValueError(
                f"The filter “{name}” takes {rule.takes}, not “{value}”. Correct it, or clear it."
            )
    off = {name for name in asked if RULES[name] is _SWITCH and asked[name][0] in "0fF"}
    off |= set() if "q" in asked else {"in"}
    return {name: value for name, value in asked.items() if name not in off}


def _allows(rule: Rule, value: str) -> bool:
    return bool(re.fullmatch(rule.pattern, value)) and (not rule.most or float(value) <= rule.most)

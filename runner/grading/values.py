"""Finds values in what a model said: JSON, numbers, times, booleans and choices."""

import json
import math
import re
from collections.abc import Collection, Iterator
from contextlib import suppress
from functools import lru_cache
from typing import Any, NamedTuple
from unicodedata import normalize

import msgspec

from evalq.runner.suites.columns import as_text, caseless, decode_json, folded
from evalq.runner.suites.spec import Rule

DAY_MINUTES = 24 * 60

_MOST_BRACES_TRIED = 200
_OBJECT_START = re.compile(r'\{\s*["}]')
_NUMBER = re.compile(
    r"(?:(?<![\w)])(?P<minus>[-−])[$€£]?)?"
    r"(?:(?P<grouped>[1-9]\d{0,2}(?:,\d{3})+(?!\d)(?:\.\d+)?)|(?P<plain>\d*\.\d+|\d+(?:,\d+)?))"
    r"(?P<power>[eE][-+]?\d+)?(?:/(?P<below>[1-9]\d*))?"
)
_TIME = re.compile(r"(?<![\d:])(\d{1,2}):(\d\d)")
_HALF_OF_DAY = re.compile(r"(?<![a-z])([ap])\.?m(?![a-z])", re.IGNORECASE)
_TRUTHS = {"true": True, "yes": True, "false": False, "no": False}
_SHORT_TRUTHS = {"1": True, "y": True, "t": True, "0": False, "n": False, "f": False}
_WORD = re.compile(r"\w+")
_NOT_KEPT = re.compile(r"[^\w/%]|_")
_LIST_SEPARATOR = re.compile(r"->|→|[,;>\n]")


def find_object(text: str, fields: Collection[str]) -> dict[str, Any] | None:
    """The JSON object in a reply: bare, fenced or among prose. Of several, the last that fits."""
    with suppress(msgspec.DecodeError, RecursionError):
        if isinstance(whole := decode_json(text), dict):
            return whole
    found = list(_objects(text))
    wanted = set(map(folded, fields))
    fitting = [each for each in found if wanted & set(map(folded, each))]
    return fitting[-1] if fitting else found[-1] if found and not wanted else None


def _objects(text: str) -> Iterator[dict[str, Any]]:
    position = 0
    for _ in range(_MOST_BRACES_TRIED):
        if not (opening := _OBJECT_START.search(text, position)):
            return
        position = opening.start() + 1
        with suppress(ValueError, RecursionError, msgspec.DecodeError):
            _, end = json.JSONDecoder().raw_decode(text, opening.start())
            yield decode_json(text[opening.start() : end])
            position = end


def find_number(raw: object) -> float | None:
    """In text, the last number: an answer comes after its working."""
    if isinstance(raw, bool) or not isinstance(raw, int | float | str):
        return None
    if isinstance(raw, float):
        return raw
    if not (matches := list(_NUMBER.finditer(str(raw)))):
        return None
    last = matches[-1]
    digits = last["plain"].replace(",", ".") if last["plain"] else last["grouped"].replace(",", "")
    number = float(digits + (last["power"] or "")) / float(last["below"] or 1)
    return (-number if last["minus"] else number) if math.isfinite(number) else None


def find_minutes(raw: object) -> int | None:
    """The first time of day in the text, in minutes after midnight."""
    text = as_text(raw)
    if not (time := _TIME.search(text)):
        return None
    hour = int(time[1])
    if hour <= 12 and (half := _HALF_OF_DAY.search(text)):
        hour = hour % 12 + 12 * (half[1].lower() == "p")
    return (hour * 60 + int(time[2])) % DAY_MINUTES


def find_boolean(raw: object) -> bool | None:
    """In text: its first word if that says yes or no, else the only such word."""
    words = _WORD.findall(as_text(raw).casefold())
    if len(words) == 1:
        return (_TRUTHS | _SHORT_TRUTHS).get(words[0])
    said = [_TRUTHS[word] for word in words if word in _TRUTHS]
    return said[0] if said and (words[0] in _TRUTHS or len(set(said)) == 1) else None


def find_list(raw: object) -> list[object]:
    if isinstance(raw, str) and raw.lstrip().startswith("["):
        with suppress(msgspec.DecodeError, RecursionError):
            raw = msgspec.json.decode(raw)
    if isinstance(raw, list | tuple):
        return list(raw)
    return [part for part in _LIST_SEPARATOR.split(as_text(raw)) if part.strip()]


def cleaned(text: str) -> str:
    return _NOT_KEPT.sub("", caseless(text))


class _Names(NamedTuple):
    exact: dict[str, str]
    loose: dict[str, str]
    words: re.Pattern[str]


@lru_cache(maxsize=512)
def _names(choices: tuple[str, ...], aliases: tuple[tuple[str, tuple[str, ...]], ...]) -> _Names:
    others = dict(aliases)
    exact = {
        caseless(name.strip()): choice
        for choice in (*choices, *others)
        for name in (choice, *others.get(choice, ()))
    }
    spellings = [(cleaned(name), choice) for name, choice in exact.items()]
    loose = {
        spelling: choice
        for spelling, choice in spellings
        # C, C# and C++ differ only in what cleaning removes.
        if spelling and all(other == choice for same, other in spellings if same == spelling)
    }
    longest_first = "|".join(map(re.escape, sorted(filter(None, exact), key=len, reverse=True)))
    return _Names(exact, loose, re.compile(rf"(?<!\w)(?:{longest_first or '(?!)'})(?!\w)", re.I))


def find_choice(rule: Rule, raw: object) -> str | None:
    names = _names(rule.choices, tuple(rule.aliases.items()))
    text = as_text(raw).strip()
    if choice := names.exact.get(caseless(text)) or names.loose.get(cleaned(text)):
        return choice
    if rule.match == "whole":
        return None
    if rule.match == "part":
        return next((each for name, each in names.exact.items() if name in caseless(text)), None)
    words = names.words.findall(normalize("NFC", text))
    if rule.match == "word" and any(word != "a" for word in words):
        words = [word for word in words if word != "a"]  # The article, not the option A.
    named = [names.exact[word] for word in map(caseless, words) if word in names.exact]
    return named[0] if named and (rule.match == "first" or len(set(named)) == 1) else None

"""Reads the TOML files that users write, with errors that name the file, setting and fix."""

import re
import tomllib
from collections.abc import Callable, Iterable
from difflib import get_close_matches
from pathlib import Path
from typing import Any, TypeVar

import msgspec

from evalq.providers.errors import InputError

T = TypeVar("T")

_FENCED = re.compile(r"(\s*)```\w*+(.*\n)```\s*", re.DOTALL)
_HARD_SPACE = re.compile(r"^[\w -]*[=:]? ?\xa0", re.MULTILINE)
_WORD = re.compile(r"[^\W_]+")
_LEAST_LIKENESS = 0.75  # One wrong letter in four.
_UNKNOWN_KEY = re.compile(r"Object contains unknown field `(.*?)`")


def read_text(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        raise InputError(f"{path} is not UTF-8 text. Save it as UTF-8.") from error
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}. Check the path.") from error


def read_unfenced(path: Path) -> str:
    """Removes a Markdown code fence around a pasted file, without changing its line numbers."""
    text = read_text(path)
    fenced = _FENCED.fullmatch(text)
    return fenced[1] + fenced[2] if fenced else text


def read_toml(path: Path, parse_float: Callable[[str], object] = float) -> dict[str, Any]:
    text = read_unfenced(path)
    try:
        return tomllib.loads(text, parse_float=parse_float)
    except tomllib.TOMLDecodeError as error:
        raise InputError(f"{path} is not valid TOML: {error}. {syntax_advice(text)}") from error


def syntax_advice(text: str) -> str:
    """Points out no-break spaces, since they are invisible in an editor."""
    if _HARD_SPACE.search(text):
        return "Correct that line, and retype the no-break spaces that pasting left in the file."
    return "Correct that line."


def merged(base: dict[str, Any], extra: dict[str, Any] | None) -> dict[str, Any]:
    """Tables are merged key by key; anything else in `extra` replaces what `base` has."""
    if not extra:
        return base
    return base | {
        name: merged(base[name], value)
        if isinstance(value, dict) and isinstance(base.get(name), dict)
        else value
        for name, value in extra.items()
    }


def checked(table: object, shape: type[T], place: str) -> T:
    """Converts a table to `shape`, or raises InputError. Numbers and booleans may be text."""
    try:
        return msgspec.convert(table, shape, strict=False)
    except msgspec.ValidationError as error:
        problem, _, path = str(error).partition(" - at `$")
        where = f"{place}, {path.strip('.`')}" if path.strip(".`") else place
        if unknown := _UNKNOWN_KEY.match(problem):
            advice = suggest(unknown[1], _keys_at(msgspec.inspect.type_info(shape), path))
            raise InputError(f"{where}: unknown setting `{unknown[1]}`. {advice}") from None
        if problem.startswith("Invalid enum value"):
            wrong = problem.removeprefix("Invalid enum value ")
            advice = suggest(wrong.strip("'"), _keys_at(msgspec.inspect.type_info(shape), path))
            raise InputError(f"{where}: {wrong} is not known. {advice}") from None
        problem = problem.replace("Object missing required field", "it needs the setting")
        raise InputError(f"{where}: {problem[0].lower()}{problem[1:]}. Correct it.") from None


def suggest(wrong: str, known: Iterable[str]) -> str:
    names = list(known)
    if meant := nearest(wrong, names):
        return f"Did you mean `{meant}`?"
    return f"Use one of: {', '.join(names)}."


def nearest(wrong: str, known: Iterable[str]) -> str | None:
    """The name that `wrong` misspells or shortens. One that only shares letters is no help."""
    names, typed = {name.lower().lstrip("-"): name for name in known}, wrong.lower().lstrip("-")
    words = set(_WORD.findall(typed))
    alike = get_close_matches(typed, names, n=1, cutoff=_LEAST_LIKENESS)
    swapped = [name for name in names if name[:1] == typed[:1] and sorted(name) == sorted(typed)]
    longer = [name for name in names if len(typed) > 2 and name.startswith(typed)]
    wordier = [name for name in names if words and words <= set(_WORD.findall(name))]
    return next((names[name] for name in (*swapped, *alike, *longer, *wordier)), None)


def _keys_at(shape: msgspec.inspect.Type, path: str) -> list[str]:
    """The keys, or the literal values, that are allowed at a path such as `.params` or `[0]`."""
    step, rest = re.match(r"(\.\w+|\[.*?\])?(.*)", path).groups()  # type: ignore[union-attr]
    match shape:
        case msgspec.inspect.UnionType(types=types):
            return [key for each in types for key in _keys_at(each, path)]
        case msgspec.inspect.LiteralType(values=values):
            return list(map(str, values))
        case msgspec.inspect.StructType(fields=fields) if step:
            inner = [field.type for field in fields if f".{field.encode_name}" == step]
            return _keys_at(inner[0], rest) if inner else []
        case msgspec.inspect.StructType(fields=fields):
            return [field.encode_name for field in fields]
        case msgspec.inspect.CollectionType(item_type=inner_type):
            return _keys_at(inner_type, rest)
        case msgspec.inspect.DictType(value_type=inner_type):
            return _keys_at(inner_type, rest)
    return []

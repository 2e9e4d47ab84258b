"""Turns what a Python program passes into what the use cases take."""

import dataclasses
import math
import os
from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime, time
from numbers import Real
from pathlib import Path
from typing import Any, Protocol, TypeAlias, TypedDict, TypeVar, get_origin

import msgspec

from evalq.providers.errors import InputError
from evalq.providers.toml_files import suggest
from evalq.runner.suites.tabular.tables import GivenRows
from evalq.runner.usecases.options import Options
from evalq.workers.values import as_text

T = TypeVar("T", bound=Options)


class _Frame(Protocol):
    @property
    def columns(self) -> Any: ...


FilePath: TypeAlias = str | os.PathLike[str]
Names: TypeAlias = str | Sequence[str]
Rows: TypeAlias = FilePath | Iterable[Mapping[str, Any]] | _Frame
SuiteGiven: TypeAlias = FilePath | Mapping[str, Any]
Where: TypeAlias = Names | Mapping[str, object]
Gates: TypeAlias = float | Names | Mapping[str, float]

_OTHER_NAMES = {"except": "without", "except_": "without", "tags": "tag"}


# These mirror the classes of usecases/options.py, with the looser types that a program may pass.
# A type checker can only check `**options` against a TypedDict that is written out.
class _Keywords(TypedDict, total=False):
    name: str | None
    limit: int | None
    where: Where
    budget: float
    judge: str | None
    simulate: bool


class GradeKeywords(_Keywords, total=False):
    items: Rows | None
    fail_under: Gates
    grade: str | None
    tag: Names | Mapping[str, object]


class RunKeywords(GradeKeywords, total=False):
    without: Names
    set: Names | Mapping[str, object]
    system: str | None
    prompt: str | None
    columns: Names | Mapping[str, str]
    user: str | None
    repeats: int
    batch: bool
    fresh: bool
    wait: bool
    margin: float
    dry_run: bool


class DuelKeywords(_Keywords, total=False):
    criterion: str
    models: Names
    batch: bool
    wait: bool
    dry_run: bool


def options_from(keywords: Mapping[str, Any], shape: type[T]) -> T:
    """Checks keywords and converts them to options. None means the default."""
    types, given = {field.name: field.type for field in dataclasses.fields(shape)}, {}
    for keyword, value in keywords.items():
        name = _OTHER_NAMES.get(keyword, keyword)
        if value is None or name in ("items", "yes"):  # A program is never asked to confirm.
            continue
        if name not in types:
            raise InputError(f"There is no option `{name}`. {suggest(name, types)}")
        if isinstance(value, Real) and math.isnan(value):  # `_plain` would make it None.
            raise InputError(f"`{name}` is NaN. Give a number, or leave it out.")
        given[name] = as_texts(value) if get_origin(types[name]) is tuple else _plain(value)
    try:
        return msgspec.convert(given, shape)
    except msgspec.ValidationError as error:
        raise InputError(f"An option is wrong: {str(error).replace('$.', '')}.") from None


def check_numbers(**given: object) -> None:
    for name, value in given.items():
        if not isinstance(value, Real | None):
            raise InputError(f"`{name}` is {value!r}. Give a number.")


def as_texts(value: object) -> tuple[str, ...]:
    """Converts to a repeated command-line option: `{"a": [1, 2]}` gives `a=1` and `a=2`."""
    if isinstance(value, Mapping):
        return tuple(f"{name}={text}" for name, each in value.items() for text in as_texts(each))
    if isinstance(value, Iterable) and not isinstance(value, str):
        return tuple(text for each in value for text in as_texts(each))
    return () if value is None else (as_text(_plain(value)),)


def file_or_rows(given: Any, name: str) -> Path | GivenRows:
    if isinstance(given, str | os.PathLike):
        return Path(given)
    if hasattr(given, "iloc") and hasattr(given, "columns"):
        given = _records_of_pandas(given, name)
    elif method := getattr(given, "to_dicts", None) or getattr(given, "to_pylist", None):
        given = method()  # Polars and Arrow.
    if isinstance(given, Mapping) or not isinstance(given, Iterable):
        raise InputError(
            f"{name} is a {type(given).__name__}. Give a file, a DataFrame or a list of dicts."
        )
    return GivenRows(name, [_plain(row, f"{name}, item {n}") for n, row in enumerate(given, 1)])


def suite_table(given: Mapping[str, Any]) -> dict[str, Any]:
    return {
        key: _plain(value, f"suite, {key}") for key, value in given.items() if value is not None
    }


def _records_of_pandas(frame: Any, name: str) -> Any:
    if any(level and level not in frame.columns for level in frame.index.names):
        frame = frame.reset_index()
    if twice := list(frame.columns[frame.columns.duplicated()]):
        raise InputError(f"{name}: two columns are named {twice[0]}. Rename one.")
    # Go through text, since 0.1 as a float32 would become 0.100000001 as a float.
    narrow = frame.select_dtypes(["float16", "float32"]).columns
    frame = frame.astype(dict.fromkeys(narrow, str)).astype(dict.fromkeys(narrow, float))
    return frame.astype(object).where(frame.notna(), None).to_dict("records")


def _plain(value: Any, place: str = "An option") -> Any:
    """Converts a value to what it would be after being saved as JSON and read again."""
    match value:
        case Mapping():
            return {str(name): _plain(inner, place) for name, inner in value.items()}
        case list() | tuple():
            return [_plain(inner, place) for inner in value]
        case float():
            return None if math.isnan(value) else float(value)
        case datetime():
            is_day = value.tzinfo is None and value.time() == time()
            return (value.date() if is_day else value).isoformat()
        case os.PathLike():
            return os.fspath(value)
    if hasattr(value, "dtype") and hasattr(value, "tolist"):  # NumPy's arrays and scalars.
        is_float = value.dtype.kind == "f" and not value.shape
        return _plain(float(str(value)) if is_float else value.tolist(), place)
    if not isinstance(value, bytes):
        try:
            return msgspec.to_builtins(value)
        except TypeError:
            pass
    raise InputError(
        f"{place}: a {type(value).__name__} cannot be stored. Give text, numbers, lists and dicts; "
        "for an image or a function, the path of its file."
    )

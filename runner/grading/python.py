"""Python graders. One runs only from the file that this user last opened with that content."""

import asyncio
import math
import os
import sys
from collections.abc import Callable, Mapping
from inspect import iscoroutine, signature
from itertools import takewhile
from pathlib import Path
from typing import Any, NamedTuple

from evalq.providers.errors import InputError
from evalq.providers.installing import how_to_install
from evalq.providers.keys import digest
from evalq.runner.columns import Columns
from evalq.runner.grading.spec import Item
from evalq.runner.settings import Settings
from evalq.runner.user_code import described, load_function, read_code
from evalq.workers.deadline import StoppedError, within

_LEAST_TIME_TO_LOAD_S = 20
_LONGEST_REASON = 10_000


class UngradedError(Exception):
    """The judge or a Python grader failed. That says nothing of the answer."""


class PythonGrade(NamedTuple):
    score: float
    reason: str
    parts: dict[str, float]


def trust(path: Path, function: str, home: Path, timeout_s: float) -> str:
    """Notes on this machine, never in Redis, where the grader is. Returns its digest."""
    code = read_code(path)
    try:
        _load(path, code, function, timeout_s)
    except StoppedError as error:
        raise InputError(f"Loading {path} {error}. Mend it, or raise `timeout_s`.") from None
    note = home / "graders" / digest(code)
    note.parent.mkdir(parents=True, exist_ok=True)
    note.write_text(str(path.resolve()))
    return note.name


class PythonGrader:
    def __init__(self, code_digest: str, function: str, timeout_s: float) -> None:
        self._function, self._timeout_s, self._loaded = function, timeout_s, False
        self._takes_reading = False
        note = Settings.load().home / "graders" / Path(code_digest).name
        try:
            self._path = Path(note.read_text())
            self._code = self._path.read_bytes()
        except OSError:
            self._code = b""
        if digest(self._code) != code_digest:
            raise UngradedError(
                "this run's Python grader has changed, or is not on this machine; "
                "run the suite again, which buys nothing that is cached"
            )

    def __call__(self, answer: Any, item: Item, row: Callable[[], dict[str, Any]]) -> PythonGrade:
        where = self._path, self._code, self._function
        try:
            if not self._loaded:
                self._takes_reading = _load(*where, self._timeout_s)
            self._loaded = True
            columns, reading = item.columns_with_id, row() if self._takes_reading else None
            return within(self._timeout_s, _grade, *where, answer, columns, reading)
        except InputError as error:
            raise UngradedError(str(error)) from None
        except StoppedError:
            self._loaded = False
            raise


def _load(path: Path, code: bytes, function: str, timeout_s: float) -> bool:
    """Returns whether it has a parameter named `reading`."""
    surroundings = Path.cwd(), dict(os.environ), sys.path
    time_s = max(timeout_s, _LEAST_TIME_TO_LOAD_S)
    return within(time_s, _load_among, *surroundings, path, code, function)


def _load_among(
    folder: Path, env: Mapping[str, str], imports: list[str], path: Path, code: bytes, function: str
) -> bool:
    """The child may be older than the caller's folder and settings."""
    os.chdir(folder)
    os.environ.update(env)
    sys.path += [each for each in imports if each not in sys.path]
    return "reading" in signature(load_function(path, code, function)).parameters


def _grade(
    path: Path,
    code: bytes,
    function: str,
    answer: Any,
    columns: dict[str, Any],
    reading: dict[str, Any] | None,
) -> PythonGrade:
    grade = load_function(path, code, function)
    try:
        named: dict[str, Any] = {} if reading is None else {"reading": Columns(reading)}
        # It may leave out `item`, or both.
        before = takewhile(lambda name: name != "reading", signature(grade).parameters)
        given = (answer, Columns(columns))[: len(list(before)) if named else 2]
        returned = grade(*given, **named)
        returned = asyncio.run(returned) if iscoroutine(returned) else returned
    except (Exception, SystemExit) as error:
        failure = f"{path.name} failed: {described(error, path)}. {how_to_install(error)}"
        raise UngradedError(failure.rstrip(". ")) from None
    try:
        found = _read(returned)
    except (AttributeError, KeyError, TypeError, ValueError, OverflowError):
        raise UngradedError(
            f"{path.name} returned {returned!r:.80}. Return a number, a boolean, or a dict of "
            "`score` and, if you like, `reason` and `parts` (names and numbers)"
        ) from None
    if not 0 <= found.score <= 1:
        raise UngradedError(f"{path.name} returned {found.score}, which is not from 0 to 1")
    return found


def _read(returned: Any) -> PythonGrade:
    if not isinstance(returned, Mapping):
        return PythonGrade(float(returned), "", {})
    parts = {str(name): float(each) for name, each in (returned.get("parts") or {}).items()}
    if returned.keys() - PythonGrade._fields or not all(map(math.isfinite, parts.values())):
        raise ValueError
    reason = str(returned.get("reason") or "").encode(errors="replace").decode()
    return PythonGrade(float(returned["score"]), reason[:_LONGEST_REASON], parts)

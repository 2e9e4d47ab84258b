"""Runs the graders that users write in Python.

Code is never taken from a run. Opening a suite leaves a note in the data folder with its grader's
path, and the grader runs from that path only while the file has the same content.
"""

import asyncio
import math
import threading
from collections.abc import Callable, Mapping
from contextlib import suppress
from inspect import iscoroutine, signature
from itertools import takewhile
from pathlib import Path
from typing import Any

from cachetools import LRUCache

from evalq.providers.child import Child, StoppedError
from evalq.providers.errors import InputError
from evalq.providers.installing import how_to_install
from evalq.providers.keys import digest
from evalq.providers.known_secrets import hidden
from evalq.providers.loading import described, load_function
from evalq.runner.columns import Columns
from evalq.runner.grading.grader import Mark, UngradedError
from evalq.runner.settings import Settings
from evalq.runner.user_code import (
    code_digest,
    process_for,
    read_code,
    write_whole,
)

_LEAST_TIME_TO_LOAD_S = 20
_LONGEST_REASON = 10_000
_PROCESSES_KEPT = 4
_RETURNED_KEYS = ("score", "reason", "parts")
# This grader comes with evalq, so it may also run where its suite was never opened.
_BUILT_IN = Path(__file__).parents[1] / "benchmarks/ifeval/checks.py"


class _Started(threading.local):
    """Keeps the processes of recent graders, so that a slow grader is loaded only once."""

    def __init__(self) -> None:
        self.by_note: LRUCache[tuple[Path, int], Child] = LRUCache(_PROCESSES_KEPT)


_started = _Started()


def _process_of(note: Path, path: Path) -> Child:
    """Opening the suite again gives a new process, as the grader's imports may have changed."""
    key = note, note.stat().st_mtime_ns
    if key not in _started.by_note:
        _started.by_note[key] = process_for(path)
    return _started.by_note[key]


def trust(path: Path, function: str, home: Path, timeout_s: float) -> str:
    """Checks that the grader loads, and writes its note. Returns the note's name.

    The name has hashes of both the code and the path, because the same code may import different
    files in another folder.
    """
    code, process = read_code(path), process_for(path)
    try:
        _load(process, path, code, function, timeout_s)
    except StoppedError as error:
        raise InputError(f"Loading {path} {error}. Mend it, or raise `timeout_s`.") from None
    note = home / "graders" / f"{digest(code)}-{digest(bytes(path.resolve()))}"
    _write_note(note, path)
    for earlier in [key for key in _started.by_note if key[0] == note]:
        del _started.by_note[earlier]
    _started.by_note[note, note.stat().st_mtime_ns] = process
    return note.name


def _write_note(note: Path, path: Path) -> None:
    note.parent.mkdir(parents=True, exist_ok=True)
    write_whole(note, bytes(path.resolve()))


class PythonGrader:
    def __init__(self, note_name: str, function: str, timeout_s: float) -> None:
        self._function, self._timeout_s = function, timeout_s
        self._takes_reading: bool | None = None
        settings = Settings.load()
        with suppress(InputError):  # A mistake in the settings must not stop a report.
            settings.catalog  # noqa: B018 - Loading it learns which secrets to hide.
        note = settings.home / "graders" / Path(note_name).name
        try:
            if not note.exists() and digest(_BUILT_IN.read_bytes()) == code_digest(note_name):
                _write_note(note, _BUILT_IN)
            self._path = Path(note.read_text())
            self._code = self._path.read_bytes()
        except OSError:
            self._code = b""
        if digest(self._code) != code_digest(note_name):
            raise UngradedError(
                "this run's Python grader has changed, or is not on this machine; "
                "run the suite again, which buys nothing that is cached"
            )
        self._process = _process_of(note, self._path)

    def __call__(
        self, answer: Any, columns: dict[str, Any], row: Callable[[], dict[str, Any]]
    ) -> Mark:
        where = self._path, self._code, self._function
        try:
            if self._takes_reading is None or not self._process.is_running:
                self._takes_reading = _load(self._process, *where, self._timeout_s)
            reading = row() if self._takes_reading else None
            grade = self._process.call(self._timeout_s, _grade, *where, answer, columns, reading)
        except (InputError, UngradedError) as error:
            raise UngradedError(hidden(str(error))) from None
        parts = {hidden(name): score for name, score in grade.parts.items()}
        return Mark(grade.score, answer, hidden(grade.reason), parts=parts)


def _load(process: Child, path: Path, code: bytes, function: str, timeout_s: float) -> bool:
    """Returns whether the function has a parameter named `reading`."""
    time_s = max(timeout_s, _LEAST_TIME_TO_LOAD_S)
    return process.call(time_s, _takes_reading, path, code, function)


def _takes_reading(path: Path, code: bytes, function: str) -> bool:
    return "reading" in signature(load_function(path, code, function)).parameters


def _grade(
    path: Path,
    code: bytes,
    function: str,
    answer: Any,
    columns: dict[str, Any],
    reading: dict[str, Any] | None,
) -> Mark:
    grade = load_function(path, code, function)
    try:
        named: dict[str, Any] = {} if reading is None else {"reading": Columns(reading)}
        # A grader that takes `reading` may leave out `item`, or both `answer` and `item`.
        before = takewhile(lambda name: name != "reading", signature(grade).parameters)
        given = (answer, Columns(columns))[: len(list(before)) if named else 2]
        returned = grade(*given, **named)
        returned = asyncio.run(returned) if iscoroutine(returned) else returned
    except (Exception, SystemExit) as error:
        failure = f"{path.name} failed: {described(error)}. {how_to_install(error)}"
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


def _read(returned: Any) -> Mark:
    if not isinstance(returned, Mapping):
        return Mark(_score(returned))
    parts = {str(name): float(each) for name, each in (returned.get("parts") or {}).items()}
    if returned.keys() - _RETURNED_KEYS or not all(map(math.isfinite, parts.values())):
        raise ValueError
    reason = str(returned.get("reason") or "").encode(errors="replace").decode()
    return Mark(_score(returned["score"]), reason=reason[:_LONGEST_REASON], parts=parts)


def _score(returned: Any) -> float:
    """Weights that add up to 1 on paper can miss it by a rounding error, on either side."""
    return 1.0 if math.isclose(score := float(returned), 1, rel_tol=1e-12) else score

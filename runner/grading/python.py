"""Python graders. One runs only from the file that this user last opened with that content."""

import os
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from evalq.providers.errors import InputError
from evalq.providers.keys import digest
from evalq.runner.columns import Columns
from evalq.runner.grading.spec import Item
from evalq.runner.settings import Settings
from evalq.runner.user_code import described, load_function, read_code
from evalq.workers.deadline import StoppedError, within

_LEAST_TIME_TO_LOAD_S = 20


class UngradedError(Exception):
    """The judge or a Python grader failed. That says nothing of the answer."""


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

    def __call__(self, answer: Any, item: Item) -> float:
        where = self._path, self._code, self._function
        try:
            if not self._loaded:
                _load(*where, self._timeout_s)
            self._loaded = True
            return within(self._timeout_s, _grade, *where, answer, {"id": item.id, **item.columns})
        except InputError as error:
            raise UngradedError(str(error)) from None
        except StoppedError:
            self._loaded = False
            raise


def _load(path: Path, code: bytes, function: str, timeout_s: float) -> None:
    surroundings = Path.cwd(), dict(os.environ), sys.path
    time_s = max(timeout_s, _LEAST_TIME_TO_LOAD_S)
    within(time_s, _load_among, *surroundings, path, code, function)


def _load_among(
    folder: Path, env: Mapping[str, str], imports: list[str], path: Path, code: bytes, function: str
) -> None:
    """The child may be older than the caller's folder and settings."""
    os.chdir(folder)
    os.environ.update(env)
    sys.path += [each for each in imports if each not in sys.path]
    load_function(path, code, function)


def _grade(path: Path, code: bytes, function: str, answer: Any, columns: dict[str, Any]) -> float:
    grade = load_function(path, code, function)
    try:
        result = float(grade(answer, Columns(columns)))
    except (Exception, SystemExit) as error:
        raise UngradedError(f"{path.name} failed: {described(error, path)}") from None
    if not 0 <= result <= 1:
        raise UngradedError(f"{path.name} returned {result}, which is not from 0 to 1")
    return result

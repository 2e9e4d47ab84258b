"""Python graders. One runs only from the file that this user last opened with that content."""

import sys
from collections.abc import Callable
from contextlib import redirect_stdout
from functools import cache
from pathlib import Path
from typing import Any

from evalq.providers.errors import InputError
from evalq.providers.keys import digest
from evalq.runner.settings import Settings
from evalq.runner.suites.code import described, load_function, read_code
from evalq.runner.suites.columns import Columns
from evalq.runner.suites.spec import Item


class UngradedError(Exception):
    """The judge or a Python grader failed. That says nothing of the answer."""


def trust(path: Path, function: str, home: Path) -> str:
    """Notes on this machine, never in Redis, where the grader is. Returns its digest."""
    code = read_code(path)
    load_function(path, code, function)
    note = home / "graders" / digest(code)
    note.parent.mkdir(parents=True, exist_ok=True)
    note.write_text(str(path.resolve()))
    return note.name


def python_grade(code_digest: str, function: str, answer: Any, item: Item) -> float:
    path, grade = _load(code_digest, function)
    try:
        with redirect_stdout(sys.stderr):
            result = float(grade(answer, Columns({"id": item.id, **item.columns})))
    except (Exception, SystemExit) as error:
        raise UngradedError(f"{path.name} failed: {described(error, path)}") from None
    if not 0 <= result <= 1:
        raise UngradedError(f"{path.name} returned {result}, which is not from 0 to 1")
    return result


@cache
def _load(code_digest: str, function: str) -> tuple[Path, Callable[..., Any]]:
    note = Settings.load().home / "graders" / Path(code_digest).name
    try:
        path = Path(note.read_text())
        if digest(code := path.read_bytes()) == code_digest:
            return path, load_function(path, code, function)
    except (OSError, InputError):
        pass
    raise UngradedError(
        "this run's Python grader has changed, or is not on this machine; "
        "run the suite again, which buys nothing that is cached"
    )

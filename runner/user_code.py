"""Finds and hashes the Python files that a suite names: generators and graders.

Python keeps one module of each name in a process, and two suites may each have a `helpers.py`. So
each of a user's files runs in a process of its own.
"""

import sys
from pathlib import Path
from tempfile import NamedTemporaryFile

from evalq.providers.child import Child
from evalq.providers.errors import InputError
from evalq.runner.settings import Settings


def process_for(path: Path) -> Child:
    """A child process that can import the file's neighbours, and all that this process can."""
    return Child(variables_for(path), paths=[str(path.resolve().parent), *sys.path])


def variables_for(path: Path) -> dict[str, str]:
    """The variables of an untrusted folder's `.env` that only its own code may have."""
    untrusted = Settings.load().untrusted
    return untrusted.variables_for(path) if untrusted else {}


def split_reference(reference: str, default_function: str) -> tuple[str, str]:
    file, _, function = reference.partition(":")
    return file, function or default_function


def read_code(path: Path) -> bytes:
    try:
        return path.read_bytes()
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}. Check the suite.") from error


def code_digest(note_name: str) -> str:
    """Return the hash of a Python grader's code, which is the first part of its note's name."""
    return note_name.partition("-")[0]


def write_whole(path: Path, data: bytes) -> None:
    """Writes the file in one step, so that a concurrent run never reads half of it."""
    with NamedTemporaryFile(dir=path.parent, delete=False) as unfinished:
        unfinished.write(data)
    Path(unfinished.name).replace(path)

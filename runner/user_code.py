"""Loads the Python files that a suite names: generators and graders."""

import re
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, redirect_stdout
from pathlib import Path
from threading import RLock
from types import ModuleType
from typing import Any

from evalq.providers.errors import InputError
from evalq.providers.installing import how_to_install
from evalq.providers.keys import digest

# Copies of the built-in suites of 0.1 import these modules without `evalq.` in front.
_OWN_IMPORT = re.compile(
    rb"^([ \t]*from )(?:evalq\.)?(?=runner\.(?:benchmarks|suites)\.|workers\.judging )",
    re.MULTILINE,
)
_one_thread = RLock()


@contextmanager
def running_user_code() -> Iterator[None]:
    """What it prints goes to stderr. Two threads that swapped stdout would leave it swapped."""
    with _one_thread, redirect_stdout(sys.stderr):
        yield


def split_reference(reference: str, default_function: str) -> tuple[str, str]:
    file, _, function = reference.partition(":")
    return file, function or default_function


def read_code(path: Path) -> bytes:
    try:
        return path.read_bytes()
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}. Check the suite.") from error


def as_first_released(code: bytes) -> bytes:
    """For naming what it generates: images drawn anew could differ, and be bought again."""
    return _OWN_IMPORT.sub(rb"\1", code)


def load_function(path: Path, code: bytes, name: str) -> Callable[..., Any]:
    """Runs `code`, not the file as it is by now, so that what runs is what was hashed."""
    module_name = f"evalq_suite_{digest(code)}"
    with running_user_code():
        if module_name not in sys.modules:
            module = sys.modules[module_name] = ModuleType(module_name)
            module.__file__ = str(path.resolve())
            sys.path.append(str(path.resolve().parent))  # It may import its neighbours.
            try:
                exec(compile(_OWN_IMPORT.sub(rb"\1evalq.", code), path, "exec"), vars(module))
            except (Exception, SystemExit) as error:
                del sys.modules[module_name]
                problem, advice = described(error, path), how_to_install(error) or "Mend it."
                raise InputError(f"{path} fails to load: {problem}. {advice}") from None
    function: Callable[..., Any] | None = getattr(sys.modules[module_name], name, None)
    if not callable(function):
        raise InputError(f"{path} has no function `{name}`. Define it.")
    return function


def described(error: BaseException, path: Path) -> str:
    line, trace = "", error.__traceback__
    while trace:
        if trace.tb_frame.f_code.co_filename == str(path):
            line = f" on line {trace.tb_lineno}"
        trace = trace.tb_next
    return f"{type(error).__name__}{line}: {error}"

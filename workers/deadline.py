"""Runs what a suite's author wrote, a pattern or a grader, where it can be stopped.

Python cannot interrupt a thread, so that is a child process. It starts at the first call, and
again after one that had to be killed.
"""

import math
import os
import re
import signal
import subprocess
import sys
import threading
import weakref
from collections.abc import Callable
from contextlib import suppress
from multiprocessing.connection import Connection, Pipe
from typing import Any, TypeVar

T = TypeVar("T")

PATTERN_TIMEOUT_S = 3.0


class StoppedError(Exception):
    """The call ran out of time, or took its process down."""


class _Child:
    def __init__(self) -> None:
        self.connection, theirs = Pipe()
        with theirs:
            process = subprocess.Popen(
                [sys.executable, "-P", "-c", f"import {__name__} as d; d.serve({theirs.fileno()})"],
                stdin=subprocess.DEVNULL,
                stdout=2,  # What a grader prints must not mix with a command's JSON.
                pass_fds=[theirs.fileno()],
                start_new_session=True,
            )
        # Also when its thread has ended, and at exit.
        self.kill = weakref.finalize(self, _kill, process, self.connection)


def _kill(process: subprocess.Popen[bytes], connection: Connection) -> None:
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(process.pid, signal.SIGKILL)
    process.wait()
    connection.close()


_own = threading.local()  # A child for each thread, so that one's slow call holds up no other.


def within(timeout_s: float, function: Callable[..., T], *arguments: object) -> T:
    """Returns or raises what the function does. It must be one that a new process can import."""
    child: _Child = getattr(_own, "child", None) or _Child()
    _own.child = None
    try:
        child.connection.send((timeout_s, function, arguments))
        child.connection.recv()  # The clock starts once the function's module is loaded.
        if not child.connection.poll(timeout_s):
            raise StoppedError(f"took over {timeout_s:g} s")
        failed, result = child.connection.recv()
        _own.child = child
    except (EOFError, ConnectionError):
        raise StoppedError("ended its process") from None
    finally:
        if _own.child is None:
            child.kill()
    if failed:
        raise result
    return result  # type: ignore[no-any-return]


def last_match(pattern: str, text: str, flags: int = re.MULTILINE) -> str | None:
    """The pattern's last match, or that match's group."""
    return within(PATTERN_TIMEOUT_S, _last_match, pattern, text, flags)


def first_match(pattern: str, text: str, flags: int) -> str | None:
    return within(PATTERN_TIMEOUT_S, _first_match, pattern, text, flags)


def _last_match(pattern: str, text: str, flags: int) -> str | None:
    if not (matches := list(re.finditer(pattern, text, flags))):
        return None
    return next((group for group in matches[-1].groups() if group is not None), matches[-1][0])


def _first_match(pattern: str, text: str, flags: int) -> str | None:
    return found[0] if (found := re.search(pattern, text, flags)) else None


def serve(descriptor: int) -> None:
    connection = Connection(descriptor)
    with suppress(EOFError, ConnectionError):
        while True:
            timeout_s, function, arguments = connection.recv()
            connection.send(None)
            signal.alarm(math.ceil(timeout_s) + 2)  # Ends it if the parent was killed meanwhile.
            outcome: tuple[bool, Any]
            try:
                outcome = False, function(*arguments)
            except Exception as error:
                outcome = True, error
            signal.alarm(0)
            sys.stdout.flush()
            connection.send(outcome)

"""Kills this process's children when it dies, even by `kill -9`.

A child cannot see to that itself: a stuck regular expression blocks all of its threads. So one
small process is told of each child, and kills those that are left when its pipe from us closes.
"""

import os
import signal
import sys
import threading
from contextlib import suppress
from functools import cache

_PROGRAM = """
import os, sys
groups = set()
for line in sys.stdin:
    (groups.add if line[0] == "+" else groups.discard)(int(line[1:]))
for group in groups:
    for kill in os.killpg, os.kill:
        try:
            kill(group, 9)
            break
        except OSError:
            pass
"""
_lock = threading.RLock()


def watch_group(group: int) -> None:
    """`group` is a child's process id. If it leads a process group, the whole group is killed."""
    _tell(f"+{group}\n")


def forget_group(group: int) -> None:
    _tell(f"-{group}\n")


def kill_group(group: int) -> None:
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(group, signal.SIGKILL)
    forget_group(group)


def _tell(line: str) -> None:
    with _lock, suppress(BrokenPipeError):
        os.write(_pipe_to_watchdog(), line.encode())


@cache
def _pipe_to_watchdog() -> int:
    theirs, ours = os.pipe()
    command = [sys.executable, "-I", "-S", "-c", _PROGRAM]
    # In a process group of its own, it survives a signal that is sent to all of ours.
    as_stdin = [(os.POSIX_SPAWN_DUP2, theirs, 0)]
    os.posix_spawn(sys.executable, command, os.environ, file_actions=as_stdin, setpgroup=0)
    os.close(theirs)
    return ours

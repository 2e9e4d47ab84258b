"""Runs Python functions in a child process, which can be killed when they hang or crash.

Python cannot stop a thread, so patterns, graders, generators, apps and the server's slow work all
run here. The two processes exchange pickled messages over a socket. Whatever the child prints goes
to our stderr with its secrets hidden, so that it cannot mix with a command's JSON.

Every child imports this module as it starts, so keep slow imports such as asyncio out of it.
"""

import os
import pickle
import signal
import socket
import subprocess
import sys
import threading
import traceback
import weakref
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import partial
from typing import IO, Any, TypeVar

from evalq.providers.known_secrets import hidden
from evalq.providers.watchdog import kill_group, watch_group

T = TypeVar("T")

SIZE_BYTES = 8  # Each message starts with its size.
_LONGEST_LINE = 2**20
_WAIT_FOR_OUTPUT_S = 1


class StoppedError(Exception):
    """The call ran out of time, or its process ended."""


class Child:
    """Makes one call at a time. Its process starts at the first call, and again after a kill."""

    def __init__(
        self, variables: Mapping[str, str] = {}, cwd: str | None = None, paths: Sequence[str] = ()
    ) -> None:
        """`variables` are added to the child's environment, and `paths` to its `sys.path`."""
        self._start = partial(ChildProcess, __name__, variables, cwd, paths)
        self._lock = threading.Lock()
        self._process: ChildProcess | None = None

    @property
    def is_running(self) -> bool:
        return self._process is not None and self._process.popen.poll() is None

    def call(self, timeout_s: float | None, function: Callable[..., T], *arguments: object) -> T:
        """Returns or raises what the function does. The child must be able to import it."""
        request = packed((0, function, arguments))
        with self._lock:
            if not (self._process and self.is_running):
                self._process = self._start()
            try:
                _, failed, result = self._process.ask(request, timeout_s)
            except BaseException:  # Also Ctrl-C: the answer must not be taken for the next call's.
                self.stop()
                raise
        if failed:
            raise result
        return result  # type: ignore[no-any-return]

    def stop(self) -> None:
        """Kills the process. A call that another thread waits for raises StoppedError."""
        if self._process:
            self._process.kill()


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def ending(status: int) -> str:
    if status < 0:
        return f"was ended by a signal ({signal.strsignal(-status)})"
    return f"exited with status {status}"


class ChildProcess:
    """Starts Python, and in it the function `serve` of the module `main`."""

    def __init__(
        self, main: str, variables: Mapping[str, str], cwd: str | None, paths: Sequence[str]
    ) -> None:
        self.link, theirs = socket.socketpair()
        # -P keeps an `evalq.py` in the user's folder from being taken for ours.
        python = [sys.executable, "-P", "-u", "-c", f"from {main} import serve; serve()"]
        with theirs:
            self.popen = subprocess.Popen(
                [*python, str(theirs.fileno()), *paths],
                cwd=cwd,
                env={**os.environ, **variables},
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                pass_fds=[theirs.fileno()],
                start_new_session=True,  # So that what it starts can be killed with it.
            )
        watch_group(self.popen.pid)
        echo = threading.Thread(target=_echo, args=[self.popen.stdout], daemon=True)
        echo.start()
        self._answers = messages(self.link.makefile("rb"))
        # A finalizer also runs when this object is dropped, and when evalq exits.
        self.kill = weakref.finalize(self, _kill, self.popen, self.link, echo)

    def ask(self, request: bytes, timeout_s: float | None) -> Any:
        try:
            self.link.settimeout(None)
            self.link.sendall(request)
            next(self._answers)  # The clock starts once the child has imported the function.
            self.link.settimeout(timeout_s)
            return next(self._answers)
        except TimeoutError:
            raise StoppedError(f"took over {timeout_s:g} s") from None
        except (StopIteration, OSError):
            raise StoppedError("ended its process") from None


def _kill(popen: subprocess.Popen[bytes], link: socket.socket, echo: threading.Thread) -> None:
    kill_group(popen.pid)
    popen.wait()
    link.close()
    echo.join(_WAIT_FOR_OUTPUT_S)  # So that its last lines are shown before evalq exits.


def _echo(output: IO[bytes]) -> None:
    with output:
        while line := output.readline(_LONGEST_LINE):
            with suppress(OSError):  # The child must go on even if nobody reads our stderr.
                os.write(2, hidden(line.decode(errors="replace")).encode())


def packed(message: object) -> bytes:
    data = pickle.dumps(message)
    return len(data).to_bytes(SIZE_BYTES) + data


def messages(stream: IO[bytes]) -> Iterator[Any]:
    while size := int.from_bytes(stream.read(SIZE_BYTES)):
        if len(data := stream.read(size)) == size:
            yield pickle.loads(data)


def serve() -> None:
    """The child's main function."""
    link, requests = connect_to_parent()
    with suppress(ConnectionError):
        for request in requests:
            link.sendall(packed(None))
            link.sendall(answer_to(*request))


def connect_to_parent() -> tuple[socket.socket, Iterator[Any]]:
    """Returns the socket, and the requests that arrive on it: (number, function, arguments)."""
    descriptor, *paths = sys.argv[1:]
    del sys.argv[1:]
    sys.path += [each for each in paths if each not in sys.path]
    # The original stays open to the very end, so the parent sees the socket close only at the exit.
    os.set_inheritable(int(descriptor), False)
    link = socket.socket(fileno=os.dup(int(descriptor)))
    link.setblocking(True)
    return link, messages(link.makefile("rb"))


def answer_to(number: int, function: Callable[..., object], arguments: Sequence[object]) -> bytes:
    """An answer is the request's number, whether it failed, and the result or the error."""
    try:
        return packed((number, False, function(*arguments)))
    except Exception as error:
        from evalq.providers.errors import InputError

        if not isinstance(error, InputError):  # Pickling keeps notes, but drops the traceback.
            error.add_note(traceback.format_exc())
        return packed((number, True, error))

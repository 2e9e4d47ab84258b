"""The first process inside a sandbox. It starts the program, watches it, and says how it ended.

It is run as source, with no evalq to import. When it exits, the kernel ends all that it started.
"""

# Importing pathlib would double the time that a short program takes.
# ruff: noqa: PTH123, PTH208
import builtins
import marshal
import os
import resource
import select
import sys
import time

MOST_TASKS = 32  # Processes and threads.
MOST_OUTPUT_MB = 8
MOST_FILES_MB = 64

_MOST_OPEN_FILES = 256
_LONGEST_REASON = 300
_LOOK_EVERY_S = 0.02
_MOST_STRETCH = 4  # Of the time limit, by waiting for a core.
_SPARE_USERS, _NOBODY = 2**30, 65534
_SET_DUMPABLE = 4
_PROGRAM, _TESTS = "<program>", "<tests>"


def main() -> None:
    forms, tests, timeout_s, memory_mb = marshal.load(sys.stdin.buffer)
    if os.getuid():  # The program will be this same user, and could write here through /proc.
        import ctypes

        ctypes.CDLL(None).prctl(_SET_DUMPABLE, 0, 0, 0, 0)
    token = os.urandom(16).hex().encode()  # Printing it, or any exit status, proves nothing.
    (output, their_output), (verdict, their_verdict) = os.pipe(), os.pipe()
    if not (child := os.fork()):
        try:
            _confine(memory_mb)
            for descriptor in (1, 2):
                os.dup2(their_output, descriptor)
            os.write(their_verdict, b"+")
            first, write = os.getpid(), os.write
            failure = _run(forms, tests)
            if os.getpid() == first:
                write(their_verdict, failure.encode(errors="replace") or token)
        except OSError as error:
            print(error, file=sys.stderr, flush=True)
        finally:
            os._exit(0)
    os.close(their_output)
    os.close(their_verdict)
    if not os.read(verdict, 1):
        os._exit(1)
    failure = _watch(child, output, timeout_s, memory_mb)
    if not failure:
        said = os.read(verdict, 4096) if select.select([verdict], [], [], 0)[0] else b""
        if said != token:
            failure = said.decode(errors="replace") or "it exited before the end of the tests"
    os.write(1, b"failed " + failure.encode() if failure else b"passed")
    os._exit(0)


def _confine(memory_mb: int) -> None:
    if os.getuid() == 0:
        # No cap on processes binds root. A user of its own shares that cap with no other program.
        try:
            _become(_SPARE_USERS + int.from_bytes(os.urandom(3)))
        except OSError:  # A container may have only 65,536 users.
            _become(_NOBODY)
    for kind, most in (
        (resource.RLIMIT_NPROC, MOST_TASKS),
        (resource.RLIMIT_AS, memory_mb << 20),
        (resource.RLIMIT_FSIZE, MOST_FILES_MB << 20),
        (resource.RLIMIT_NOFILE, _MOST_OPEN_FILES),
        (resource.RLIMIT_CORE, 0),
    ):
        resource.setrlimit(kind, (most, most))


def _become(user: int) -> None:
    os.setgroups([])
    os.setgid(user)
    os.setuid(user)


def _run(forms: list[list[str]], tests: str) -> str:
    """Why it failed, or nothing. Each form is a way to read the program, as pieces of source."""
    module = sys.modules["__main__"] = sys.modules["solution"] = type(sys)("solution")
    sys.argv = ["solution"]
    vars(builtins).update(exit=sys.exit, quit=sys.exit)  # `site` would add them, but is slow.
    sys.path.append("/packages")
    try:
        _run_first_form(forms, vars(module))
        # Tests may stand under `if __name__ == "__main__"`. A program's own demo is not run.
        module.__name__ = "__main__"
        exec(compile(tests, _TESTS, "exec"), vars(module))
    except BaseException as error:
        return _failure(error, tests)
    return ""


def _run_first_form(forms: list[list[str]], names: dict[str, object]) -> None:
    errors = []
    for pieces in forms:
        try:
            compiled = [compile(piece, _PROGRAM, "exec") for piece in pieces]
        except SyntaxError as error:
            errors.append(error)
            continue
        for code in compiled:
            exec(code, names)
        return
    raise errors[0]


def _failure(error: BaseException, tests: str) -> str:
    files, line, trace = [], "", error.__traceback__
    while trace:
        files.append(trace.tb_frame.f_code.co_filename)
        if files[-1] == _TESTS:
            line = "".join(tests.split("\n")[trace.tb_lineno - 1 : trace.tb_lineno]).strip()
        trace = trace.tb_next
    if isinstance(error, SystemExit):
        if _PROGRAM not in files and files[-1].endswith("/unittest/main.py"):
            return "the unit tests failed" if error.code else ""
        return "it exited before the end of the tests"
    words = f"{type(error).__name__}: {error}".removesuffix(": ")
    return (f"{words}, at `{line}`" if line else words)[:_LONGEST_REASON]


def _watch(child: int, output: int, timeout_s: float, memory_mb: int) -> str:
    """Until the program ends, or breaks a cap, which is then named."""
    sources, printed = [output], 0
    started = looked = time.monotonic()
    while not os.waitpid(child, os.WNOHANG)[0]:
        if select.select(sources, [], [], _LOOK_EVERY_S if sources else 0.001)[0]:
            chunk = os.read(output, 1 << 16)
            printed += len(chunk)
            sources = sources if chunk else []
        if printed > MOST_OUTPUT_MB << 20:
            return f"it printed over {MOST_OUTPUT_MB} MB"
        if (now := time.monotonic()) - looked < _LOOK_EVERY_S:
            continue
        looked = now
        # Time spent waiting for a core is not the program's, or a busy machine would fail it.
        waited_s = _figure(f"/proc/{child}/schedstat") / 1e9
        if now - started > min(timeout_s + waited_s, timeout_s * _MOST_STRETCH):
            return f"it took over {timeout_s:g} s"
        pages = sum(
            _figure(f"/proc/{each}/statm") for each in os.listdir("/proc") if each.isdigit()
        )
        if (pages - _figure("/proc/1/statm")) * resource.getpagesize() > memory_mb << 20:
            return f"its processes took over {memory_mb} MB"
    return ""


def _figure(path: str) -> int:
    """The second figure of such a file, which is gone once its process is."""
    try:
        with open(path, "rb") as file:
            return int(file.read().split()[1])
    except (OSError, IndexError):
        return 0


if __name__ == "__main__":
    main()

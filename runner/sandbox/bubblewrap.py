"""Builds the sandbox with bubblewrap: its own namespaces, and no files but Python and libraries."""

import inspect
import marshal
import os
import re
import shutil
import subprocess
import sys
import sysconfig
from collections.abc import Iterator
from contextlib import ExitStack
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from types import CodeType, ModuleType
from typing import Any

from evalq.providers.errors import InputError
from evalq.runner.local.conda import install
from evalq.runner.sandbox import examiner, honesty, warden
from evalq.runner.sandbox.instrument import instrument, outline
from evalq.runner.sandbox.loading import load
from evalq.runner.sandbox.system_calls import call_filter
from evalq.runner.settings import programs_folder

_OLDEST_VERSION = (0, 8)
_LIBRARIES = ("/usr/lib", "/usr/lib64", "/lib", "/lib64", "/etc/ld.so.cache")
_SETTINGS = {
    "HOME": "/tmp",
    "LC_ALL": "C.UTF-8",
    "PYTHONHASHSEED": "0",  # The order of a set must not decide a grade.
    "OPENBLAS_NUM_THREADS": "1",
    "MALLOC_ARENA_MAX": "1",  # Or each thread would reserve 64 MB of the memory limit.
}
_LOCKS = ("--remount-ro", "/dev", "--remount-ro", "/", "--chdir", "/tmp")
_PYTEST_PACKAGES = ("pytest", "_pytest", "py", "pluggy", "iniconfig", "packaging", "pygments")
# Our code in the sandbox runs in a plain dict, not a module, so the program cannot import it. It
# has its own copy of the built-in functions, so replacing `builtins.exec` does not affect it.
_START = """
import builtins, marshal, sys
inside, program, tests, *caps = marshal.loads(sys.stdin.buffer.read())
names = {"__builtins__": dict(vars(builtins)), "__name__": "sandbox"}
for code in inside:
    exec(code, names)
names["main"](lambda: names["Examiner"](program, tests), *caps)
"""
_SPARE_TIME_S = 60
_REFUSAL = "The `code` grader runs programs only in a sandbox, and"


class SandboxError(Exception):
    """The sandbox itself failed, so the program is neither right nor wrong."""


class Handover(ExitStack):
    """Files to pass to bubblewrap. They have no names, so nothing is left on any disk."""

    def __init__(self) -> None:
        super().__init__()
        self.descriptors: list[int] = []

    def add(self, content: bytes) -> int:
        file = self.enter_context(os.fdopen(os.memfd_create("evalq"), "w+b"))
        file.write(content)
        file.seek(0)
        self.descriptors.append(file.fileno())
        return file.fileno()


class Sandbox:
    def __init__(self, bwrap: str) -> None:
        python = str(Path(sys.executable).resolve())
        self._bwrap, self._files = bwrap, [*_files(python), *_packages("numpy")]
        self._start = [*_LOCKS, python, "-sSPB", "-c", _START]
        self._inside = [_compiled(module) for module in (honesty, examiner, warden)]

    def run(self, program: str, tests: str, before: str, timeout_s: float, memory_mb: int) -> str:
        """Runs `before`, the program and then the tests. Returns why it failed, or nothing."""
        try:
            outlined = outline(tests, before)
            pieces, defined = load(program, before, outlined.free)
            ready = instrument(outlined, before, defined)
        except (SyntaxError, RecursionError) as error:
            return f"{type(error).__name__}: {error}"
        uses_pytest = ready["needs_pytest"] or "pytest" in before + program
        files = [*self._files, *(_pytest() if uses_pytest else ())]
        sent = marshal.dumps((self._inside, pieces, dict[str, Any](ready), timeout_s, memory_mb))
        try:
            with Handover() as handover:
                ended = subprocess.run(
                    [self._bwrap, *walls(handover), *files, *self._start],
                    input=sent,
                    capture_output=True,
                    env=_SETTINGS,
                    pass_fds=handover.descriptors,
                    timeout=5 * timeout_s + _SPARE_TIME_S,
                    start_new_session=True,  # Ctrl-C must not look like a program's failure.
                )
        except (OSError, subprocess.TimeoutExpired) as error:
            raise SandboxError(getattr(error, "strerror", "it did not end")) from None
        verdict, _, reason = ended.stdout.decode(errors="replace").partition(" ")
        if verdict not in ("passed", "failed"):
            said = ended.stderr.decode(errors="replace").strip().rpartition("\n")[2]
            raise SandboxError(said or f"it ended with status {ended.returncode}")
        return reason


@cache
def find_sandbox(home: Path) -> Sandbox:
    """Returns a sandbox that has passed a trial. If there is none, no code is run at all."""
    sandbox = Sandbox(find_bwrap(home, _REFUSAL))
    try:
        if failure := sandbox.run("import math", "assert math.pi", "", 10, 256):
            raise SandboxError(failure)
    except SandboxError as error:
        raise trial_failed(_REFUSAL, error) from None
    return sandbox


def trial_failed(refusal: str, error: SandboxError) -> InputError:
    return InputError(
        f"{refusal} bubblewrap cannot make one here ({error}). It needs user namespaces: "
        "install your system's own `bubblewrap` package and allow it them, or leave the "
        "container that forbids them."
    )


def find_bwrap(home: Path, refusal: str) -> str:
    """Returns the path of bubblewrap. If there is none, the error starts with `refusal`."""
    if sys.platform != "linux":
        raise InputError(f"{refusal} that needs Linux. Run this suite there, or in a Linux VM.")
    if (found := shutil.which("bwrap")) and _version(found) >= _OLDEST_VERSION:
        return found
    prefix = programs_folder(home) / "bubblewrap"
    if not (prefix / "bin" / "bwrap").exists():
        print(f"No bubblewrap on PATH; installing conda-forge's into {prefix}", file=sys.stderr)
        if problem := install("bubblewrap>=0.8", prefix):
            raise InputError(
                f"{refusal} bubblewrap could not be installed ({problem}). Install version 0.8 "
                "or later with your package manager."
            )
    return str(prefix / "bin" / "bwrap")


def _version(program: str) -> tuple[int, ...]:
    """A version that cannot be read counts as new enough, so that bwrap's own error is shown."""
    said = subprocess.run([program, "--version"], capture_output=True, text=True).stdout
    return tuple(map(int, re.findall(r"\d+", said))) or _OLDEST_VERSION


def walls(handover: Handover) -> Iterator[str]:
    """The namespaces and rights that every sandbox has, whether for a program or for a shell."""
    yield from ("--unshare-net", "--unshare-pid", "--unshare-ipc", "--unshare-uts")
    yield from ("--hostname", "sandbox", "--as-pid-1", "--die-with-parent", "--new-session")
    if refusals := call_filter():
        yield from ("--seccomp", str(handover.add(refusals)))
    if os.getuid() == 0:  # The first process needs these two to become another user.
        yield from ("--cap-drop", "ALL", "--cap-add", "CAP_SETUID", "--cap-add", "CAP_SETGID")
    else:
        yield from ("--unshare-user", "--disable-userns")


def _files(python: str) -> Iterator[str]:
    yield from ("--proc", "/proc", "--dev", "/dev")
    for scratch in ("/tmp", "/dev/shm"):
        yield from ("--perms", "1777", "--size", str(warden.MOST_FILES_MB << 20))
        yield from ("--tmpfs", scratch)
    standard = Path(sysconfig.get_path("stdlib"))
    shown = {path: path for path in (*_LIBRARIES, str(standard.parent), python)}
    shown[str(standard.parent.resolve())] = str(standard.parent)
    for inside, outside in shown.items():
        yield from ("--dir", str(Path(inside).parent), "--ro-bind-try", outside, inside)
    if (installed := standard / "site-packages").is_dir():  # Hide it: it may hold user code.
        for path in {installed, installed.resolve()}:
            yield from ("--tmpfs", str(path), "--remount-ro", str(path))


def _packages(*names: str) -> Iterator[str]:
    yield from ("--dir", "/packages")
    for name in names:
        if (spec := find_spec(name)) and spec.origin:
            path = (
                Path(spec.origin).parent if spec.submodule_search_locations else Path(spec.origin)
            )
            for each in filter(Path.exists, (path, path.with_suffix(".libs"))):
                yield from ("--ro-bind", str(each), f"/packages/{each.name}")


@cache
def _pytest() -> list[str]:
    """Mounts pytest. It is first run outside, to write the bytecode that the sandbox cannot."""
    command = [sys.executable, "-Pm", "pytest", "--noconftest", "-c", os.devnull, "--help"]
    settings = _SETTINGS | {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    subprocess.run(command, capture_output=True, env=settings, cwd="/")
    return list(_packages(*_PYTEST_PACKAGES))


def _compiled(module: ModuleType) -> CodeType:
    return compile(inspect.getsource(module), f"<{module.__name__}>", "exec", dont_inherit=True)

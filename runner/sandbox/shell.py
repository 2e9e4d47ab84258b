"""A shell that lasts for an episode, in a sandbox. This is the side of it that runs in evalq."""

import asyncio
import inspect
import os
import secrets
from collections.abc import AsyncIterator, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager, suppress
from functools import cache
from pathlib import Path
from subprocess import PIPE
from typing import Any, NamedTuple

import msgspec
from msgspec import Struct

from evalq.providers.errors import InputError
from evalq.runner.sandbox import check_imports, confinement, keeper, processes, programs
from evalq.runner.sandbox.bubblewrap import Handover, SandboxError, find_bwrap, trial_failed, walls
from evalq.runner.sandbox.places import a_place, count_places
from evalq.runner.sandbox.shell_settings import WORK, Recipe, ShellSettings

_REFUSAL = "The tool `shell` runs commands only in a sandbox, and"
_USER = "agent"
_VARIABLES = {
    "PATH": f"{programs.PREFIX}/sbin:{programs.PREFIX}/bin",
    "HOME": "/tmp",
    "USER": _USER,
    "LC_ALL": "C.UTF-8",
    "TERM": "dumb",
    "PAGER": "cat",
    "PYTHONHASHSEED": "0",
    # A file that is edited twice in one second could otherwise run from its stale bytecode.
    "PYTHONDONTWRITEBYTECODE": "1",
}
_START = "import sys; exec(sys.stdin.buffer.read(int(sys.stdin.buffer.readline())))"
_LEAST_SCRIPT_TIMEOUT_S = 60
_SPARE_TIME_S = 60
_LONGEST_VARIABLE = 120_000  # Linux refuses one of over 128 KiB.

_source_of = cache(inspect.getsource)


class Checked(NamedTuple):
    passed: bool
    output: str


class _Result(Struct):
    """The keeper's answer to a request."""

    output: str = ""
    status: int | None = 0  # None if the deadline passed.
    killed: list[str] = []  # The processes that were killed to free memory.
    shell_ended: bool = False


class Shell:
    def __init__(
        self, process: asyncio.subprocess.Process, recipe: Recipe, columns: dict[str, str]
    ) -> None:
        self._process, self._recipe, self._columns = process, recipe, columns
        self._settings = recipe.settings
        self._script_timeout_s = max(recipe.settings.timeout_s, _LEAST_SCRIPT_TIMEOUT_S)
        self._one_at_a_time = asyncio.Lock()

    async def run(self, command: str) -> str:
        """Runs a command, and returns what the model is told."""
        result = await self._ask(["run", command])
        notices = self._notices(result, self._settings.timeout_s)
        if result.status:
            notices.append(f"Exit status {result.status}.")
        if result.shell_ended:
            notices.append("The next command starts a new shell.")
        return _with_notices(result.output, notices) or "[No output.]"

    async def check(self) -> dict[str, Checked]:
        """Runs the checks in order. This is the first time that they enter the sandbox."""
        checked = {}
        for name, script in self._recipe.checks.items():
            result = await self._ask(["check", script, self._columns])
            notices = self._notices(result, self._script_timeout_s)
            checked[name] = Checked(result.status == 0, _with_notices(result.output, notices))
        return checked

    async def _start(self, user: int, archive: int) -> None:
        plan = {
            "user": user,
            "work": WORK,
            "variables": _VARIABLES,
            "disks": self._settings.all_disks,
            "memory_mb": self._settings.memory_mb,
            "timeout_s": self._settings.timeout_s,
            "script_timeout_s": self._script_timeout_s,
            "checks": len(self._recipe.checks),
            "sitecustomize": _source_of(check_imports),
        }
        await self._ask(plan, before=_keepers_source())
        if self._recipe.files:
            await self._prepare("copying `files`", ["unpack", archive])
        if self._recipe.setup:
            await self._prepare("the setup", ["setup", self._recipe.setup, self._columns])

    async def _prepare(self, step: str, request: list[Any]) -> None:
        if (result := await self._ask(request)).status != 0:
            said = _with_notices(result.output, self._notices(result, self._script_timeout_s))
            status = f" with exit status {result.status}" if result.status else ""
            raise SandboxError(f"{step} failed{status}: {said.strip()[-500:]}".removesuffix(": "))

    def _notices(self, result: _Result, timeout_s: float) -> list[str]:
        notices = []
        if result.killed:
            notices.append(
                f"Memory ran out at {self._settings.memory_mb} MB, so these processes were "
                f"killed: {', '.join(result.killed)}."
            )
        if result.status is None:
            notices.append(f"It timed out after {timeout_s:g} s, and all it started was killed.")
        return notices

    async def _ask(self, request: object, before: bytes = b"") -> _Result:
        orders, answers, errors = self._process.stdin, self._process.stdout, self._process.stderr
        assert orders
        assert answers
        assert errors
        try:
            async with self._one_at_a_time, asyncio.timeout(self._script_timeout_s + _SPARE_TIME_S):
                orders.write(before + msgspec.json.encode(request) + b"\n")
                if line := await answers.readline():
                    return msgspec.json.decode(line, type=_Result)
                said = (await errors.read()).decode(errors="replace").strip().rpartition("\n")[2]
        except TimeoutError:
            said = "the sandbox stopped answering"
        raise SandboxError(said or "the sandbox was killed")


@asynccontextmanager
async def open_shell(
    recipe: Recipe, columns: Mapping[str, Any], home: Path
) -> AsyncIterator[Shell]:
    """Waits for a place, makes a sandbox and runs its setup. Leaving the block ends all in it."""
    bwrap, prefix = await asyncio.to_thread(_installed, recipe.settings.programs, home)
    variables = dict(_as_variables(columns))
    async with a_place(prefix.parent / "places", most_at_once(recipe)):
        with Handover() as handover:
            user, archive = _choose_user(), handover.add(recipe.files)
            try:
                process = await asyncio.create_subprocess_exec(
                    bwrap,
                    *_arguments(recipe.settings, prefix, user, handover),
                    stdin=PIPE,
                    stdout=PIPE,
                    stderr=PIPE,
                    env={},
                    pass_fds=handover.descriptors,
                    start_new_session=True,  # Ctrl-C must not look like the sandbox's failure.
                    limit=1 << 20,
                )
            except OSError as error:
                raise SandboxError(error.strerror) from None
        try:
            await (shell := Shell(process, recipe, variables))._start(user, archive)
            yield shell
        finally:
            await _close(process)


def require_shell(recipe: Recipe, home: Path) -> None:
    """Installs what a sandbox needs and tries one out. Raises InputError if none can be made."""
    _require(recipe.settings.programs, home)
    most_at_once(recipe)


def most_at_once(recipe: Recipe) -> int:
    if not (count := count_places(recipe.settings.memory_mb)):
        raise InputError(
            f"[agent.shell]: one sandbox of {recipe.settings.memory_mb} MB would take most of this "
            "machine's memory. Lower `memory_mb`, or use a larger machine."
        )
    return count


def tool_description(recipe: Recipe) -> str:
    return (
        "Runs a command in bash on a Linux machine, and returns what it prints. The working "
        "folder, variables and background processes last from one command to the next. A command "
        f"cannot ask for input, and is killed after {recipe.settings.timeout_s:g} seconds. Long "
        "output is cut. You are not root, and there is no network beyond this machine."
    )


@cache
def _require(extra_programs: tuple[str, ...], home: Path) -> None:
    async def trial() -> None:
        recipe = Recipe(
            ShellSettings(memory_mb=64, programs=extra_programs), b"", "sleep 0", {}, ""
        )
        async with open_shell(recipe, {}, home):
            pass

    try:
        with ThreadPoolExecutor(1) as pool:  # This thread may already be running an event loop.
            pool.submit(asyncio.run, trial()).result()
    except SandboxError as error:
        raise trial_failed(_REFUSAL, error) from None


@cache
def _installed(extra_programs: tuple[str, ...], home: Path) -> tuple[str, Path]:
    return find_bwrap(home, _REFUSAL), programs.find_programs(extra_programs, home, _REFUSAL)


def _arguments(
    settings: ShellSettings, prefix: Path, user: int, handover: Handover
) -> Iterator[str]:
    yield from walls(handover)
    # The keeper makes the disks and the inner namespace, and gives this up before anything runs.
    yield from ("--cap-add", "CAP_SYS_ADMIN")
    if os.getuid():
        yield from ("--uid", str(user), "--gid", str(user))
    yield from ("--proc", "/proc", "--dev", "/dev", *programs.mounts(prefix))
    for folder in ("/etc", keeper.PRIVATE, *settings.all_disks):
        yield from ("--dir", folder)
    for path, text in _etc(user).items():
        yield from ("--perms", "644", "--file", str(handover.add(text.encode())), path)
    yield from ("--remount-ro", "/dev", "--remount-ro", "/", "/bin/python3", "-ISB", "-c", _START)


def _choose_user() -> int:
    """Root gives each sandbox a user of its own, since Linux counts processes for each user."""
    if os.getuid():
        return 1000
    has_every_user = Path("/proc/self/uid_map").read_text().split()[2] == str(2**32 - 1)
    spare = range(2**30, 2**30 + 2**24) if has_every_user else range(61184, 65520)
    return secrets.choice(spare)


def _etc(user: int) -> dict[str, str]:
    return {
        "/etc/passwd": f"root:x:0:0::/:/bin/false\n{_USER}:x:{user}:{user}::/tmp:/bin/bash\n",
        "/etc/group": f"root:x:0:\n{_USER}:x:{user}:\n",
        "/etc/hosts": "127.0.0.1 localhost sandbox\n",
    }


def _as_variables(columns: Mapping[str, Any]) -> Iterator[tuple[str, str]]:
    for name, value in columns.items():
        is_text = isinstance(value, str | None)
        text = (value or "") if is_text else msgspec.json.encode(value).decode()
        if len(text.encode()) > _LONGEST_VARIABLE or "\0" in text:
            raise SandboxError(
                f"the column {name!r} cannot be an environment variable, since it is over "
                f"{_LONGEST_VARIABLE:,} bytes or holds a NUL; put its content in `files`"
            )
        if name and "=" not in name:
            yield name, text


def _keepers_source() -> bytes:
    sources = [_source_of(module) for module in (confinement, processes, keeper)]
    program = f"for source in {sources!r}: exec(source)\nmain()".encode()
    return b"%d\n%s" % (len(program), program)


def _with_notices(output: str, notices: list[str]) -> str:
    if not notices:
        return output
    printed, notice = output.removesuffix("\n"), f"[{' '.join(notices)}]"
    return f"{printed}\n{notice}" if printed else notice


async def _close(process: asyncio.subprocess.Process) -> None:
    """The keeper exits at once, and bubblewrap when the sandbox is empty."""
    assert process.stdin
    process.stdin.write(b"\n")  # Closing is not enough while a fork of evalq holds the pipe too.
    process.stdin.close()
    try:
        await asyncio.wait_for(process.wait(), _SPARE_TIME_S)
    except TimeoutError:
        with suppress(ProcessLookupError):
            process.kill()
        await process.wait()

"""The first process in a shell's sandbox. It runs the setup, the commands and the checks.

It is sent in as text, after `confinement` and `processes`, with no evalq to import. It answers each
line of JSON on its input with one on its output. At an empty line or the input's end it exits, and
the kernel then ends every process in the sandbox.

The setup and the commands run in an inner process namespace. The keeper and the checks are outside
it, so they see the model's processes, and the model's processes cannot see or signal them.
"""

# Importing pathlib would add a fifth to the time that a sandbox takes to start.
# ruff: noqa: PTH101, PTH102, PTH108, PTH123, RET503
from __future__ import annotations

import json
import os
import select
import signal
import sys
import time
from contextlib import suppress

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any, NoReturn

    from evalq.runner.sandbox.confinement import (
        MOST_TASKS,
        be_killed_first,
        give_up_rights,
        hide_from_children,
        limit_terminals,
        mount_disks,
        own_mounts,
        set_limits,
    )
    from evalq.runner.sandbox.processes import Processes, send_signal

KEPT_BYTES = 8000  # Of the start of a command's output, and again of its end.
PRIVATE = "/checks"  # Each check has a disk here that nothing else can see.

_PRIVATE_MB = 32
_ENFORCE_EVERY_S = 0.1
_OUTPUT, _REPORTS = 252, 253  # Descriptors in the shell, too high for a command to use by chance.
_SETUP_FILE = "/tmp/.setup"
# Runs a command, and then reports its status and how to restore the shell's folder and variables.
_COMMAND = f"""\
builtin eval %s </dev/null >&{_OUTPUT} 2>&1 {_OUTPUT}>&- {_REPORTS}>&-
{{ builtin printf '\\0%%s\\0' $?; builtin set +eux; builtin export -p
builtin printf 'cd %%q\\n\\0%%s' "$PWD" %s; }} >&{_REPORTS}
"""


class Output:
    """A pipe that processes print to. Only the start and the end of what they print is kept."""

    def __init__(self, kept: int = KEPT_BYTES) -> None:
        self.source, self.sink = os.pipe()
        os.set_blocking(self.source, False)
        self._kept, self.data, self._cut = kept, bytearray(), 0

    def read(self) -> None:
        with suppress(BlockingIOError):
            self.data += os.read(self.source, 1 << 20)
        if (excess := len(self.data) - 2 * self._kept) > 0:
            del self.data[self._kept : -self._kept]
            self._cut += excess

    def take(self) -> str:
        self.read()
        if self._cut:
            notice = f"\n[{self._cut:,} bytes of output were cut here.]\n"
            self.data[self._kept : self._kept] = notice.encode()
        text = self.data.decode(errors="replace").replace("\0", "\ufffd")
        self.data, self._cut = bytearray(), 0
        return text


class Keeper:
    def __init__(self, plan: dict[str, Any]) -> None:
        self._plan, self._processes = plan, Processes()
        self._ended: dict[int, int] = {}  # The exit status of each child that has ended.
        self._killed: list[str] = []
        self._enforced_at = 0.0
        self._shell, self._shell_input = 0, -1  # Its process id, and the pipe that it reads.
        self._unsent = b""  # What is still to be written to that pipe.
        self._restore = b""  # Commands that give a new shell the last one's folder and variables.
        self._setup_output = ""
        be_killed_first()
        own_mounts()
        mount_disks(plan["disks"], plan["user"])
        limit_terminals()
        os.chdir(plan["work"])
        self._checks = [self._fork_check() for _ in range(plan["checks"])]
        self._adopter = hide_from_children(plan["user"])
        give_up_rights(plan["user"])
        for disk in plan["disks"]:
            os.chmod(disk, 0o1777 if disk in ("/tmp", "/dev/shm") else 0o755)
        self._output, self._reports = Output(), Output(kept=1 << 20)
        self._background = [self._output]
        self._woken, wake = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)
        signal.signal(signal.SIGCHLD, lambda *_: None)
        signal.set_wakeup_fd(wake, warn_on_full_buffer=False)

    def serve(self) -> NoReturn:
        """Each request names one of the four methods below, and gives its arguments."""
        while True:
            self._wait(lambda: False, float("inf"), [], is_idle=True)
            name, *arguments = json.loads(sys.stdin.buffer.readline().strip() or os._exit(0))
            print(json.dumps(getattr(self, name)(*arguments)), flush=True)

    def unpack(self, archive: int) -> dict[str, Any]:
        self._background.append(output := Output())
        streams = {0: archive, 1: output.sink, 2: output.sink}
        process = self._start(["tar", "-xmf", "-"], {}, streams)
        os.close(archive)
        return self._finish(process, output, self._plan["script_timeout_s"])

    def setup(self, script: str, columns: dict[str, str]) -> dict[str, Any]:
        output, errors = Output(), Output()
        self._background += [output, errors]
        command = _script_command(script, _SETUP_FILE)
        process = self._start(command, columns, {1: output.sink, 2: errors.sink})
        result = self._finish(process, errors, self._plan["script_timeout_s"])
        with suppress(FileNotFoundError):
            os.unlink(_SETUP_FILE)
        self._setup_output = output.take().strip()
        return result | {"output": result["output"] or self._setup_output}

    def run(self, command: str) -> dict[str, Any]:
        if (not self._shell or self._shell in self._ended) and not self._start_shell():
            return {"output": "No process can be started any more.", "status": 1}
        shell, old, end = self._shell, self._processes.ids(), os.urandom(8).hex()
        quoted = "'" + command.replace("\0", "").replace("'", "'\\''") + "'"
        self._unsent += (_COMMAND % (quoted, end)).encode(errors="replace")
        reports = self._reports.data
        reports.clear()
        self._wait(
            lambda: reports.endswith(end.encode()) or shell in self._ended,
            self._plan["timeout_s"],
            [self._output, self._reports],
        )
        status = self._ended.get(shell)
        report = bytes(reports).split(b"\0")[-3:]
        if is_whole := len(report) == 3 and report[0].isdigit() and report[2] == end.encode():
            status, self._restore = int(report[0][:3]), report[1]
        elif status is None:
            # The shell stops first, or it would go on with the command once its child is dead.
            send_signal([shell], signal.SIGSTOP)
            self._processes.end_new(old, parents=(shell, self._adopter))
            send_signal([shell], signal.SIGKILL)
            self._shell = 0
        return self._result(self._output, status) | {"shell_ended": not is_whole}

    def check(self, script: str, columns: dict[str, str]) -> dict[str, Any]:
        process, orders, output = self._checks.pop()
        old = self._processes.ids()
        with suppress(BrokenPipeError), open(orders, "w") as pipe:
            pipe.write(json.dumps([script, columns | {"SETUP_OUTPUT": self._setup_output}]) + "\n")
        result = self._finish(process, output, self._plan["script_timeout_s"])
        # A check may have run the model's code, which must not be left to wait for the next one.
        self._processes.end_new(old - {process}, parents=[1])
        return result

    def _fork_check(self) -> tuple[int, int, Output]:
        """Makes the process for a check now, since later children go to the inner namespace."""
        output, (their_orders, orders) = Output(), os.pipe()
        if process := os.fork():
            os.close(their_orders)
            return process, orders, output
        own_mounts()
        mount_disks({PRIVATE: _PRIVATE_MB}, self._plan["user"])
        give_up_rights(self._plan["user"])
        _keep_descriptors({0: their_orders, 1: output.sink, 2: output.sink})
        with open(0, closefd=False) as pipe:
            script, variables = json.loads(pipe.readline())
        for folder in ("python", "tmp"):
            os.mkdir(f"{PRIVATE}/{folder}")
        with open(f"{PRIVATE}/python/sitecustomize.py", "w") as file:
            file.write(self._plan["sitecustomize"])
        variables |= self._plan["variables"] | dict.fromkeys(("HOME", "TMPDIR"), f"{PRIVATE}/tmp")
        variables |= dict.fromkeys(("PYTHONSAFEPATH", "PYTHONNOUSERSITE"), "1")
        variables["PYTHONPATH"] = f"{PRIVATE}/python"
        # The higher limit leaves room for a check when the model has used up its own.
        self._exec(_script_command(script, f"{PRIVATE}/check"), variables, 2 * MOST_TASKS)

    def _start_shell(self) -> bool:
        their_input, ours = os.pipe()
        streams = {0: their_input, _OUTPUT: self._output.sink, _REPORTS: self._reports.sink}
        try:
            self._shell = self._start(["bash"], {}, streams)
        except OSError:  # The model has ended the namespace's first process.
            os.close(ours)
            return False
        finally:
            os.close(their_input)
        if self._shell_input >= 0:
            os.close(self._shell_input)
        os.set_blocking(ours, False)
        self._shell_input, self._unsent = ours, self._restore
        return True

    def _start(self, command: list[str], columns: dict[str, str], streams: dict[int, int]) -> int:
        if process := os.fork():
            self._ended.pop(process, None)
            return process
        signal.set_wakeup_fd(-1)
        _keep_descriptors(streams)
        self._exec(command, columns | self._plan["variables"], MOST_TASKS)

    def _exec(self, command: list[str], variables: dict[str, str], most_tasks: int) -> NoReturn:
        try:
            os.setsid()
            for number in (signal.SIGPIPE, signal.SIGXFSZ):  # Python ignores these.
                signal.signal(number, signal.SIG_DFL)
            set_limits(most_tasks, self._plan["memory_mb"])
            os.execve(os.path.join("/bin", command[0]), command, variables)  # noqa: PTH118
        except (OSError, ValueError) as error:
            os.write(2, f"It could not be started: {error}".encode())
        finally:
            os._exit(126)

    def _finish(self, process: int, output: Output, timeout_s: float) -> dict[str, Any]:
        self._wait(lambda: process in self._ended, timeout_s, [output])
        return self._result(output, self._ended.get(process))

    def _result(self, output: Output, status: int | None) -> dict[str, Any]:
        """A status of None means that the deadline passed."""
        killed, self._killed = self._killed, []
        return {"output": output.take(), "status": status, "killed": killed}

    def _wait(
        self, is_over: Callable[[], bool], most_s: float, read: list[Output], is_idle: bool = False
    ) -> None:
        """Keeps watch until `is_over` or the deadline, or if idle until the next request."""
        deadline = time.monotonic() + most_s
        sources = [0, self._woken, *(it.source for it in read)]
        while not is_over() and (left := deadline - time.monotonic()) > 0:
            sinks = [self._shell_input] if self._unsent and not is_idle else []
            ready, writable, _ = select.select(sources, sinks, [], min(left, _ENFORCE_EVERY_S))
            if 0 in ready:
                return None if is_idle else os._exit(0)  # During a request, this means "closed".
            if self._woken in ready:
                self._reap()
            if writable:
                self._send()
            for output in read:
                output.read()
            if time.monotonic() - self._enforced_at >= _ENFORCE_EVERY_S:
                self._enforce_limits()
        return None

    def _send(self) -> None:
        try:
            self._unsent = self._unsent[os.write(self._shell_input, self._unsent) :]
        except BlockingIOError:
            pass
        except BrokenPipeError:
            self._unsent = b""

    def _reap(self) -> None:
        os.read(self._woken, 4096)
        with suppress(ChildProcessError):
            while (ended := os.waitpid(-1, os.WNOHANG))[0]:
                status = os.waitstatus_to_exitcode(ended[1])
                self._ended[ended[0]] = status if status >= 0 else 128 - status

    def _enforce_limits(self) -> None:
        self._enforced_at = time.monotonic()
        for output in self._background:  # A service would block if nothing read what it prints.
            output.read()
        free = self._plan["memory_mb"] << 20
        for disk in self._plan["disks"]:
            with suppress(OSError):  # The model may have moved or locked the folder above it.
                usage = os.statvfs(disk)
                free -= (usage.f_blocks - usage.f_bfree) * usage.f_frsize
        self._killed = [*self._killed, *self._processes.keep_within(free)][-10:]
        self._processes.deprioritise_busy_tasks()


def _script_command(script: str, path: str) -> list[str]:
    """Writes a script to a file, and returns the command that runs it."""
    with open(path, "w", encoding="utf-8") as file:
        file.write(script)
    os.chmod(path, 0o700)
    return [path] if script.startswith("#!") else ["bash", path]


def _keep_descriptors(streams: dict[int, int]) -> None:
    """Leaves this process only the given descriptors, by their new numbers, and /dev/null."""
    streams = dict.fromkeys(range(3), os.open(os.devnull, os.O_RDWR)) | streams
    for number, descriptor in streams.items():
        os.dup2(descriptor, number)
    for low, high in zip(kept := sorted(streams), [*kept[1:], 1 << 16], strict=True):
        os.closerange(low + 1, high)


def main() -> None:
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # Without a handler, no signal reaches process 1.
    keeper = Keeper(json.loads(sys.stdin.buffer.readline()))
    print("{}", flush=True)
    keeper.serve()

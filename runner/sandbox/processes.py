"""Watches and ends the processes in a shell's sandbox. It runs inside, with no evalq to import."""

# ruff: noqa: PTH123, PTH208
import os
import signal
from collections.abc import Collection, Iterable
from contextlib import suppress

_MOST_BUSY_TASKS = 8
_LOWEST_PRIORITY = 19
_PARENT = 1  # Its position in /proc/PID/stat, after the name of the program.
_MEMORY = ("RssAnon", "RssShmem", "VmPTE")  # The pages of programs are shared, so do not count.


class Processes:
    def __init__(self) -> None:
        # Opened now, because a /proc that lists only the model's processes is mounted over it.
        self._proc = os.open("/proc", os.O_RDONLY | os.O_DIRECTORY)

    def ids(self) -> set[int]:
        return {int(name) for name in os.listdir(self._proc) if name.isdigit()} - {1}

    def end_new(self, old: Collection[int], parents: Collection[int]) -> None:
        """Kills what one command started, and spares the children of services that were running.

        That is each process that is not `old` and whose nearest old ancestor is in `parents`.
        """
        stopped = set[int]()
        # Stop them all first. Killing one at a time would only make room for the others to fork.
        while new := {it for it in self.ids() - stopped if self._is_new(it, old, parents)}:
            send_signal(new, signal.SIGSTOP)
            stopped |= new
        send_signal(stopped, signal.SIGKILL)

    def keep_within(self, memory: int) -> list[str]:
        """Kills the largest processes until the rest fit in `memory` bytes. Returns their names."""
        sizes, names = {}, {}
        for process in self.ids():
            status = self._status(process)
            sizes[process] = sum(int(status.get(it, "0").split()[0]) for it in _MEMORY) << 10
            names[process] = status.get("Name", "").strip()
        killed = []
        while sizes and sum(sizes.values()) > memory:
            del sizes[largest := max(sizes, key=sizes.__getitem__)]
            send_signal([largest], signal.SIGKILL)
            killed.append(f"{largest} ({names[largest]})")
        return killed

    def deprioritise_busy_tasks(self) -> None:
        """Gives many busy tasks the lowest priority, so that they cannot starve other sandboxes."""
        if len(tasks := list(self._tasks())) > _MOST_BUSY_TASKS:
            busy = [task for task in tasks if self._stat(task)[:1] == ["R"]]
            for task in busy if len(busy) > _MOST_BUSY_TASKS else ():
                with suppress(OSError):
                    os.setpriority(os.PRIO_PROCESS, task, _LOWEST_PRIORITY)

    def _is_new(self, process: int, old: Collection[int], parents: Collection[int]) -> bool:
        ancestor = process
        while ancestor not in old and ancestor != 1:
            if stat := self._stat(ancestor):
                ancestor = int(stat[_PARENT])
            elif ancestor == process:
                return False  # It has ended.
            else:
                ancestor = process  # An ancestor has just ended, so its children have a new parent.
        return ancestor != process and ancestor in parents

    def _tasks(self, *processes: int) -> Iterable[int]:
        for process in processes or self.ids():
            with suppress(OSError):
                folder = os.open(f"{process}/task", os.O_RDONLY, dir_fd=self._proc)
                try:
                    yield from map(int, os.listdir(folder))
                finally:
                    os.close(folder)

    def _status(self, process: int) -> dict[str, str]:
        text = self._read(f"{process}/status")
        if "RssAnon" not in text:  # Its first thread has ended, but another may hold its memory.
            text = "".join(self._read(f"{task}/status") for task in self._tasks(process))
        return dict(line.partition(":")[::2] for line in text.split("\n"))

    def _stat(self, task: int) -> list[str]:
        return self._read(f"{task}/stat").rpartition(")")[2].split()

    def _read(self, path: str) -> str:
        """Returns an empty string if the process has ended."""
        try:
            with open(os.open(path, os.O_RDONLY, dir_fd=self._proc), "rb", buffering=0) as file:
                return file.read(8192).decode(errors="replace")
        except OSError:
            return ""


def send_signal(processes: Iterable[int], number: int) -> None:
    for process in processes:
        with suppress(ProcessLookupError):
            os.kill(process, number)

"""Tools that are the methods of a user's class. They run in `tool_process.py`."""

import asyncio
import os
import pickle
import signal
import socket
import sys
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager, suppress
from pathlib import Path
from typing import Any

from evalq.providers import child
from evalq.providers.errors import InputError
from evalq.providers.messages import Tool
from evalq.runner.agents.toolbox import HarnessError, ToolOutput

_PROCESS = "evalq.runner.agents.tool_process"  # It is not imported here, as pydantic is slow.
_LOAD_S = 300


def _describe(reference: str) -> list[Tool]:
    from evalq.runner.agents.tool_process import describe

    return describe(reference)


class ToolClass:
    """The process that has loaded the class. It starts at the first use."""

    def __init__(self, reference: str, folder: Path, variables: Mapping[str, str]) -> None:
        self._reference, self._folder, self._variables = reference, folder, variables
        self._process: child.ChildProcess | None = None
        self._starting = asyncio.Lock()

    def describe(self) -> list[Tool]:
        """Loads the class, and returns its tools. Raises InputError if it cannot be used."""
        try:
            return self._start(_describe, self._reference)  # type: ignore[no-any-return]
        finally:
            self.close()

    @asynccontextmanager
    async def instance(self, item: dict[str, Any], timeout_s: float) -> AsyncIterator["Instance"]:
        ours, theirs = socket.socketpair()
        with ours:
            with theirs:
                await self._hand_over(theirs)
            instance = Instance(*await asyncio.open_unix_connection(sock=ours.dup()), timeout_s)
        try:
            await instance.make(self._reference, item)
            yield instance
        finally:
            instance.close()

    def close(self) -> None:
        if self._process:
            self._process.kill()

    async def _hand_over(self, connection: socket.socket) -> None:
        async with self._starting:
            if not self._process or self._process.popen.poll() is not None:
                # Many of macOS's libraries crash after a fork, so there each fork loads the file.
                first = (_describe, self._reference) if sys.platform == "linux" else (os.getpid,)
                try:
                    await asyncio.to_thread(self._start, *first)
                except InputError as error:
                    self.close()
                    raise HarnessError(str(error)) from None
            assert self._process
            with suppress(OSError):  # The reading then finds its connection closed.
                socket.send_fds(self._process.link, [b"."], [connection.fileno()])

    def _start(self, function: object, *arguments: object) -> Any:
        self._process = child.ChildProcess(_PROCESS, self._variables, str(self._folder), sys.path)
        try:
            _, failed, result = self._process.ask(child.packed((0, function, arguments)), _LOAD_S)
        except child.StoppedError as error:
            raise InputError(f"Loading {self._reference} {error}. Mend it.") from None
        if failed:
            raise result
        return result


class Instance:
    """One reading's instance of the class, in a process of its own."""

    def __init__(
        self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter, timeout_s: float
    ) -> None:
        self._reader, self._writer, self._timeout_s = reader, writer, timeout_s
        self._process_id: int | None = None
        self._is_busy = False

    async def make(self, reference: str, item: dict[str, Any]) -> None:
        what = f"making {reference.rpartition(':')[2]}"
        self._process_id = await self._answer(what)
        await self._ask(what, "make", reference, item)

    async def run(self, name: str, arguments: dict[str, Any]) -> ToolOutput:
        return ToolOutput(*await self._ask(f"the tool `{name}`", "call", name, arguments))

    async def state(self) -> dict[str, Any]:
        return await self._ask("`state`", "state")  # type: ignore[no-any-return]

    def close(self) -> None:
        """An idle process ends by itself when its connection closes."""
        if self._is_busy and self._process_id and not self._reader.at_eof():
            with suppress(ProcessLookupError):
                os.kill(self._process_id, signal.SIGKILL)
        self._writer.close()

    async def _ask(self, what: str, method: str, *arguments: object) -> Any:
        self._writer.write(child.packed((method, arguments)))
        return await self._answer(what)

    async def _answer(self, what: str) -> Any:
        self._is_busy = True
        try:
            async with asyncio.timeout(self._timeout_s):
                size = int.from_bytes(await self._reader.readexactly(child.SIZE_BYTES))
                failed, result = pickle.loads(await self._reader.readexactly(size))
        except TimeoutError:
            raise HarnessError(
                f"{what} took over {self._timeout_s:g} s. Mend it, or raise `timeout_s` in [agent]"
            ) from None
        except (EOFError, OSError):
            self._is_busy = False
            raise HarnessError(f"{what} ended its process") from None
        self._is_busy = False
        if failed:
            raise HarnessError(f"{what} failed: {result}")
        return result

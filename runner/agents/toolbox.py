"""The tools of one episode, wherever they run: in a Python class, an MCP server or a shell."""

import time
from collections.abc import Awaitable, Callable, Iterable
from typing import Any, NamedTuple

import msgspec

from evalq.providers.known_secrets import hidden
from evalq.providers.messages import Tool, ToolCall, ToolRun

LONGEST_RESULT = 100_000  # Characters. Every later turn pays for a result again.


class HarnessError(Exception):
    """The episode broke, and the model is not to blame. Its reading fails, and gets no score."""


class ToolOutput(NamedTuple):
    text: str
    is_error: bool = False


RunTool = Callable[[str, dict[str, Any]], Awaitable[ToolOutput]]  # Takes a name and arguments.


class Toolbox:
    def __init__(self) -> None:
        self._tools: dict[str, tuple[Tool, RunTool]] = {}

    @property
    def tools(self) -> tuple[Tool, ...]:
        return tuple(tool for tool, _ in self._tools.values())

    def add(self, tools: Iterable[Tool], run: RunTool) -> None:
        for tool in tools:
            if tool.name in self._tools:
                raise HarnessError(f"two tools are named `{tool.name}`. Rename one")
            self._tools[tool.name] = tool, run

    async def run(self, call: ToolCall) -> ToolRun:
        """Runs the call. Whatever the model got wrong goes back to it as an error."""
        started = time.monotonic()
        text, is_error = await self._output(call)
        text = hidden(text)
        if len(text) > LONGEST_RESULT:
            text = f"{text[:LONGEST_RESULT]}\n[{len(text) - LONGEST_RESULT:,} more characters cut]"
        # Vendors refuse an empty result.
        text = f"Error: {text}" if is_error else text if text.strip() else "(no output)"
        return ToolRun(call, text, is_error, round((time.monotonic() - started) * 1000))

    async def _output(self, call: ToolCall) -> ToolOutput:
        if call.name not in self._tools:
            known = ", ".join(self._tools) or "none"
            return ToolOutput(f"there is no tool `{call.name}`. The tools are: {known}.", True)
        try:
            # Some servers send no text at all for a call without arguments.
            arguments = msgspec.json.decode(call.arguments.strip() or "{}", type=dict[str, Any])
        except (msgspec.DecodeError, RecursionError):
            return ToolOutput("the arguments must be one JSON object.", True)
        return await self._tools[call.name][1](call.name, arguments)

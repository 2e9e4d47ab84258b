"""Tools that an MCP server offers, through the official client. Each reading connects anew."""

import asyncio
import os
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from pathlib import Path
from tempfile import TemporaryFile
from typing import TextIO

import msgspec
from mcp import Client, StdioServerParameters, stdio_client
from mcp.client.oauth import BearerAuth
from mcp.shared.exceptions import (
    ConnectionClosedError,
    MCPError,
    RequestTimeoutError,
    SessionNotFoundError,
)
from mcp.types import CallToolResult, EmbeddedResource, ResourceLink, TextContent

from evalq.providers.messages import Tool
from evalq.runner.agents.settings import McpServer
from evalq.runner.agents.toolbox import HarnessError, ToolOutput
from evalq.runner.grading.tool_calls import sendable_name

_ERRORS_KEPT = 6000
# The client reports a bad HTTP response in the form of a tool's error, with these words.
_BAD_RESPONSES = ("Server returned an error", "Not Found", "Failed to parse ", "Unexpected content")


class Connection:
    """A task of its own holds the client, which cancels its holder when the server goes away."""

    def __init__(self, server: McpServer, log: TextIO, timeout_s: float) -> None:
        self.tools: list[Tool] = []
        self._server, self._log, self._timeout_s = server, log, timeout_s
        self._own_names: dict[str, str] = {}  # Vendors refuse some names that MCP allows.

    async def hold(self, client: Client, ready: asyncio.Future[None], done: asyncio.Event) -> None:
        try:
            async with asyncio.timeout(self._timeout_s) as deadline, client as self._client:
                await self._list_tools()
                deadline.reschedule(None)
                ready.set_result(None)
                await done.wait()
        except Exception as error:  # A later call finds out for itself that the server is gone.
            if not ready.done():
                ready.set_exception(self._fault("did not start", error))

    async def run(self, name: str, arguments: dict[str, object]) -> ToolOutput:
        try:
            async with asyncio.timeout(self._timeout_s):
                result = await self._client.call_tool(self._own_names[name], arguments)
        except Exception as error:
            is_gone = ConnectionClosedError | RequestTimeoutError | SessionNotFoundError
            is_its_answer = isinstance(error, MCPError) and not isinstance(error, is_gone)
            if is_its_answer and not str(error).startswith(_BAD_RESPONSES):
                return ToolOutput(str(error), True)
            raise self._fault(f"failed in the tool `{name}`", error) from None
        return ToolOutput(_text_of(result), result.is_error)

    async def _list_tools(self) -> None:
        cursor = None
        while True:
            page = await self._client.list_tools(cursor=cursor)
            for each in page.tools:
                self._own_names[name := sendable_name(each.name)[:64]] = each.name
                schema: dict[str, object] = {"properties": {}} | each.input_schema
                self.tools.append(Tool(name, each.description or "", schema))
            if not (cursor := page.next_cursor):
                return

    def _fault(self, what: str, error: BaseException) -> HarnessError:
        while isinstance(error, BaseExceptionGroup):
            error = error.exceptions[0]
        why = str(error) or type(error).__name__
        if isinstance(error, TimeoutError):
            why = f"no answer in {self._timeout_s:g} s (`timeout_s` in [agent])"
        log = self._log.fileno()
        tail = os.pread(log, _ERRORS_KEPT, max(0, os.fstat(log).st_size - _ERRORS_KEPT))
        said = tail.decode(errors="replace").strip()
        line = ": ".join(
            [f"the MCP server {self._server.name} {what}", why, *said.splitlines()[-1:]]
        )
        return HarnessError(f"{line}\n{said}".strip())


@asynccontextmanager
async def connect(
    server: McpServer, folder: Path, env: Mapping[str, str], timeout_s: float
) -> AsyncIterator[Connection]:
    with TemporaryFile("w+") as log:
        if server.url:
            token = env.get(server.api_key_env or "", "").strip()
            auth = BearerAuth(token) if token else None
            client = Client(server.url, auth=auth, validate_tool_results=False)
        else:
            program, *arguments = server.command
            started = StdioServerParameters(
                command=program, args=arguments, cwd=folder, env={**env, **server.env}
            )
            client = Client(stdio_client(started, log), validate_tool_results=False)
        connection, done = Connection(server, log, timeout_s), asyncio.Event()
        ready: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        holding = asyncio.create_task(connection.hold(client, ready, done))
        try:
            await ready
            yield connection
        finally:
            done.set()
            if ready.cancelled():
                holding.cancel()
            await asyncio.wait([holding])


def _text_of(result: CallToolResult) -> str:
    """A tool's result is text, so an image or a sound is only named."""
    parts = []
    for block in result.content:
        if isinstance(block, TextContent):
            parts.append(block.text)
        elif isinstance(block, EmbeddedResource):
            parts.append(getattr(block.resource, "text", f"[{block.resource.uri}]"))
        else:
            parts.append(f"[{block.uri if isinstance(block, ResourceLink) else block.mime_type}]")
    if not parts and result.structured_content is not None:
        return msgspec.json.encode(result.structured_content).decode()
    return "\n".join(parts)

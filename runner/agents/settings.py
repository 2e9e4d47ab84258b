"""The `[agent]` table of a suite, as it is written."""

from typing import Annotated, Any

from msgspec import Meta

from evalq.providers.messages import Value
from evalq.runner.sandbox.shell_settings import ShellSettings


class McpServer(Value, frozen=True):
    command: tuple[str, ...] = ()  # Started anew for each reading, and spoken to over stdio.
    url: str | None = None
    version: str | int | None = None
    env: dict[str, str] = {}  # Added to the command's environment.
    api_key_env: str | None = None  # The variable that holds a bearer token for the URL.

    @property
    def name(self) -> str:
        """For messages. A URL's query is left out, as it may hold a password."""
        return self.url.partition("?")[0] if self.url else f"`{' '.join(self.command)}`"


class AgentSettings(Value, frozen=True):
    tools: str | None = None  # FILE.py:CLASS
    mcp: tuple[McpServer, ...] = ()
    shell: ShellSettings | None = None
    user: str | None = None  # A template for what the simulated user wants.
    max_turns: Annotated[int, Meta(ge=1, le=1000)] = 30
    timeout_s: Annotated[float, Meta(gt=0, le=86_400)] = 120  # For a call to a Python or MCP tool.
    concurrency: Annotated[int, Meta(ge=1, le=512)] | None = None  # Episodes at once.
    # The user changes it when something that evalq cannot see has changed, such as a database.
    version: str | int | None = None
    solution: str | list[Any] = []  # The tool calls that simulated models follow, or their column.

"""The tool `shell`, which runs a command in the episode's sandbox."""

from typing import TYPE_CHECKING, Any

from evalq.providers.messages import Tool
from evalq.runner.agents.toolbox import ToolOutput
from evalq.runner.sandbox.shell_settings import Recipe

if TYPE_CHECKING:
    from evalq.runner.sandbox.shell import Shell

SHELL = "shell"

_PARAMETERS = {
    "type": "object",
    "properties": {"command": {"type": "string"}},
    "required": ["command"],
    "additionalProperties": False,
}


def shell_tool(recipe: Recipe) -> Tool:
    from evalq.runner.sandbox.shell import tool_description  # Only a suite with a shell loads it.

    return Tool(SHELL, tool_description(recipe), _PARAMETERS)


async def run_command(shell: "Shell", name: str, arguments: dict[str, Any]) -> ToolOutput:
    if not isinstance(command := arguments.get("command"), str):
        return ToolOutput(f"`{name}` takes one argument, `command`, which is text.", True)
    return ToolOutput(await shell.run(command))

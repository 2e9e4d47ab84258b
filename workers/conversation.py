"""What a model in a scenario is sent: its tools, and the turns so far."""

from typing import Any

from msgspec.structs import replace

from evalq.providers.messages import Message, Part, Prompt, Text, Tool, ToolResult
from evalq.workers.scenario import SUBMIT, Parameter, Play, PlayedTurn, Scenario


def offer_tools(prompt: Prompt, scenario: Scenario) -> Prompt:
    """Turns the answer's schema into a last tool, since not every vendor takes both at once."""
    tools = [
        Tool(name, tool.description, _arguments_schema(tool.parameters))
        for name, tool in scenario.tools.items()
    ]
    if prompt.schema is not None:
        tools.append(Tool(SUBMIT, "Give your final answer. This ends your work.", prompt.schema))
    return replace(prompt, schema=None, tools=tuple(tools))


def continued(prompt: Prompt, play: Play) -> Prompt:
    later = [message for turn in play.turns for message in (_said(turn), _told(turn))]
    return replace(prompt, messages=(*prompt.messages, *later)) if later else prompt


def _arguments_schema(parameters: dict[str, Parameter]) -> dict[str, Any]:
    properties = {
        name: {"type": "string"}
        | ({"description": parameter.description} if parameter.description else {})
        | ({"enum": list(parameter.choices)} if parameter.choices else {})
        for name, parameter in parameters.items()
    }
    return {
        "type": "object",
        "properties": properties,
        "required": list(properties),
        "additionalProperties": False,
    }


def _said(turn: PlayedTurn) -> Message:
    reply = turn.reply
    parts: tuple[Part, ...] = reply.tool_calls
    if reply.text.strip():
        parts = (Text(reply.text), *parts)
    # Vendors refuse a message with nothing in it.
    return Message("assistant", parts or (Text("(no reply)"),), reply.native)


def _told(turn: PlayedTurn) -> Message:
    results = [
        ToolResult(event.call.id, event.call.name, event.result, event.kind == "error")
        for event in turn.events
    ]
    if not results:
        return Message("user", (Text(turn.notice or ""),))
    if turn.notice:
        # Inside the last result: some servers take no user text straight after tool results.
        results[-1] = replace(results[-1], text=f"{results[-1].text}\n\n[{turn.notice}]")
    return Message("user", tuple(results))

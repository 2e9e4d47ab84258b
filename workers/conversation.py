"""What a model is sent when a reading has several turns, with a user or a scenario's tools."""

from collections.abc import Sequence
from typing import Any, Self

from msgspec.structs import replace

from evalq.providers.keys import GrowingDigest
from evalq.providers.messages import Message, Part, Prompt, Reply, Text, Tool, ToolResult
from evalq.workers.job import Task
from evalq.workers.replies import without_reasoning
from evalq.workers.scenario import SUBMIT, Parameter, Play, PlayedTurn, Scenario, play_turn

_NOT_RUN = "This call was not run."  # Vendors refuse a turn whose calls have no results.


class Dialogue:
    """A reading's exchange with the model under test. Each reply is worked through only once."""

    def __init__(self, task: Task) -> None:
        self.task = task
        self.replies: list[Reply] = []
        self.play = Play(task.scenario.start) if task.scenario else None
        self.answer: Reply | None = None  # None while the model has turns to take.
        self.digest = GrowingDigest()
        self._later: list[Message] = []

    def is_start_of(self, task: Task, replies: Sequence[Reply]) -> bool:
        same_task = self.task is task or self.task == task
        return same_task and self.replies == list(replies[: len(self.replies)])

    def follow(self, replies: Sequence[Reply]) -> Self:
        """Stops at the model's answer. Any replies after that are a judge's."""
        while self.answer is None and len(self.replies) < len(replies):
            self.replies.append(reply := replies[len(self.replies)])
            if self.task.scenario and self.play:
                play_turn(self.task.scenario, self.play, reply)
                self.answer = self.play.answer
            elif (
                len(self.replies) > len(self.task.turns) or without_reasoning(reply).stop != "done"
            ):
                self.answer = reply
        return self

    @property
    def prompt(self) -> Prompt:
        """The prompt of the next call or, once there is an answer, of the call that gave it."""
        first = self.task.prompt
        replied = len(self.replies) if self.answer is None else len(self.replies) - 1
        for turn in range(len(self._later) // 2, replied):
            self._later += self._exchange(turn)
        # Only the last turn is asked to follow the answer's schema.
        schema = None if replied < len(self.task.turns) else first.schema
        return replace(first, messages=(*first.messages, *self._later), schema=schema)

    def _exchange(self, turn: int) -> tuple[Message, Message]:
        if self.play:
            return as_message(self.replies[turn]), _told(self.play.turns[turn])
        reply = without_reasoning(self.replies[turn])
        results = (ToolResult(call.id, call.name, _NOT_RUN) for call in reply.tool_calls)
        return as_message(reply), Message("user", (*results, Text(self.task.turns[turn])))


def offer_tools(prompt: Prompt, scenario: Scenario) -> Prompt:
    tools = [
        Tool(name, tool.description, _arguments_schema(tool.parameters))
        for name, tool in scenario.tools.items()
    ]
    return with_tools(prompt, tools)


def with_tools(prompt: Prompt, tools: Sequence[Tool]) -> Prompt:
    """Turns the answer's schema into a last tool, since not every vendor takes both at once."""
    if prompt.schema is not None:
        submit = Tool(SUBMIT, "Give your final answer. This ends your work.", prompt.schema)
        tools = [*tools, submit]
    return replace(prompt, schema=None, tools=tuple(tools))


def _arguments_schema(parameters: dict[str, Parameter]) -> dict[str, Any]:
    properties = {
        name: {"type": parameter.type}
        | ({"items": {"type": parameter.items}} if parameter.type == "array" else {})
        | ({} if parameter.default is None else {"default": parameter.default})
        | ({"description": parameter.description} if parameter.description else {})
        | ({"enum": list(parameter.choices)} if parameter.choices else {})
        for name, parameter in parameters.items()
    }
    return {
        "type": "object",
        "properties": properties,
        "required": [name for name, parameter in parameters.items() if parameter.is_required],
        "additionalProperties": False,
    }


def as_message(reply: Reply) -> Message:
    """A reply as later requests repeat it, with the vendor's own reasoning and signatures."""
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
        # The notice joins the last tool result, as some servers refuse user text right after one.
        results[-1] = replace(results[-1], text=f"{results[-1].text}\n\n[{turn.notice}]")
    return Message("user", tuple(results))

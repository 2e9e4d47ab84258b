"""A simulated environment for a model's tool calls, as a table of states, evidence and actions.

Nothing is executed: a tool's result is looked up. The state is never stored either, but replayed
from the model's replies, so any worker can go on from the last turn that was cached.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from typing import Annotated, Any, Literal, NamedTuple

import msgspec
from msgspec import Meta
from msgspec.structs import replace

from evalq.providers.messages import Reply, ToolCall, Value
from evalq.workers.replies import objects
from evalq.workers.values import as_text

SUBMIT = "submit"

# These texts are part of cache keys, so rewording them makes users pay again.
REMINDER = f"No answer has been submitted. Go on with the tools, or call {SUBMIT} if you are done."
LAST_TURN = "Your next turn is your last: give your final answer in it."

ToolKind = Literal["evidence", "action", "disruptive"]
Scalar = str | int | float | bool
ParameterType = Literal["string", "integer", "number", "boolean", "array", "object"]
# A name that every vendor accepts for a tool.
Name = Annotated[str, Meta(pattern=r"^[A-Za-z][A-Za-z0-9_]{0,63}$")]

_TYPES: dict[ParameterType, tuple[str, tuple[type, ...]]] = {
    "string": ("a string", (str, int, float, bool)),
    "integer": ("an integer", (int,)),
    "number": ("a number", (int, float)),
    "boolean": ("true or false", (bool,)),
    "array": ("an array", (list,)),
    "object": ("an object", (dict,)),
}


class Parameter(Value, frozen=True):
    description: str = ""
    choices: tuple[Scalar, ...] = ()
    type: ParameterType = "string"
    items: ParameterType = "string"  # The type of an array's elements.
    optional: bool = False
    default: Scalar | None = None  # The value to assume if a call leaves it out.

    @property
    def is_required(self) -> bool:
        return not self.optional and self.default is None


class ScenarioTool(Value, frozen=True):
    description: str
    result: Annotated[str, Meta(min_length=1)]  # The result when no response matches.
    kind: ToolKind = "evidence"
    parameters: dict[Name, Parameter] = {}


class ToolResponse(Value, frozen=True):
    """One row of the table. A call gets the first that matches it."""

    tool: str
    result: Annotated[str, Meta(min_length=1)]
    # For each argument, globs of which one must match.
    arguments: dict[str, Scalar | tuple[Scalar, ...]] = {}
    when: tuple[str, ...] = ()  # The states in which it applies; empty for all.
    then: str | None = None  # The state that it leads to.
    shows: str | None = None  # Names the evidence in its result.


class Scenario(Value, frozen=True):
    tools: Annotated[dict[Name, ScenarioTool], Meta(min_length=1)]
    responses: tuple[ToolResponse, ...] = ()
    start: str = "start"
    max_turns: Annotated[int, Meta(ge=1, le=100)] = 12
    max_calls_a_turn: Annotated[int, Meta(ge=1, le=32)] = 4
    # What a call to SUBMIT must hold. None when the answer is free text and there is no such tool.
    answer_keys: tuple[str, ...] | None = None


class Event(NamedTuple):
    """A tool call and what came of it."""

    call: ToolCall
    result: str
    kind: ToolKind | Literal["error"]
    then: str | None = None  # Only if the state changed.
    shows: str | None = None


class PlayedTurn(NamedTuple):
    reply: Reply
    events: list[Event]
    notice: str | None = None  # What the model is told besides the results.


@dataclass
class Play:
    state: str
    turns: list[PlayedTurn] = field(default_factory=list)
    answer: Reply | None = None  # None while the model is still at work.
    out_of_turns: bool = False


class _BadCall(Exception):
    """Its message goes back to the model."""


def replay(scenario: Scenario, replies: Sequence[Reply]) -> Play:
    """Stops at the model's answer. Any replies after that are a judge's."""
    play = Play(scenario.start)
    for reply in replies:
        play_turn(scenario, play, reply)
        if play.answer:
            break
    return play


def play_turn(scenario: Scenario, play: Play, reply: Reply) -> None:
    # A reply that was cut off may hold half a call, so none of its calls count.
    events = _take_calls(scenario, play, reply) if reply.stop == "done" else []
    number, notices = len(play.turns) + 1, []
    if reply.stop != "done":
        play.answer = reply
    elif not reply.tool_calls:
        if number < scenario.max_turns and _needs_reminder(scenario, play, reply):
            notices.append(REMINDER)
        else:
            play.answer = reply
    if play.answer is None and number == scenario.max_turns:
        play.answer, play.out_of_turns = replace(reply, stop="truncated"), True
    if play.answer is None and number == scenario.max_turns - 1:
        notices.append(LAST_TURN)
    play.turns.append(PlayedTurn(reply, events, " ".join(notices) or None))


def _needs_reminder(scenario: Scenario, play: Play, reply: Reply) -> bool:
    """A model that writes prose in place of submitting is reminded once. JSON text is accepted."""
    if scenario.answer_keys is None or any(not turn.reply.tool_calls for turn in play.turns):
        return False
    # The text may have no brace outside the object. Accepting more would change cache keys.
    outermost = reply.text.find("{"), reply.text.rfind("}") + 1
    return all((each.start, each.end) != outermost for each in objects(reply.text))


def _take_calls(scenario: Scenario, play: Play, reply: Reply) -> list[Event]:
    """Calls that were made together take effect in the order in which they were written."""
    events = []
    for position, call in enumerate(reply.tool_calls):
        try:
            if call.name == SUBMIT and scenario.answer_keys is not None:
                _read_object(call.arguments, scenario.answer_keys)
                play.answer = replace(reply, text=call.arguments)
                continue
            if position >= scenario.max_calls_a_turn:
                raise _BadCall(f"not run, as a turn takes {scenario.max_calls_a_turn} calls")
            event = _look_up(scenario, play.state, call)
        except _BadCall as error:
            event = Event(call, f"Error: {error}.", "error")
        play.state = event.then or play.state
        events.append(event)
    return events


def submission_fault(arguments: str, keys: Sequence[str]) -> str | None:
    """What the model is told if its call to `submit` is no answer."""
    try:
        _read_object(arguments, keys)
    except _BadCall as error:
        return f"Error: {error}."
    return None


def _look_up(scenario: Scenario, state: str, call: ToolCall) -> Event:
    tool = scenario.tools.get(call.name)
    if tool is None:
        raise _BadCall(f"there is no such tool. There are {', '.join(scenario.tools)}")
    arguments = _read_arguments(tool, call.arguments)
    for response in scenario.responses:
        if response.tool == call.name and _applies(response, state, arguments):
            then = None if response.then == state else response.then
            return Event(call, response.result, tool.kind, then, response.shows)
    return Event(call, tool.result, tool.kind)


def _applies(response: ToolResponse, state: str, arguments: Mapping[str, str]) -> bool:
    return (not response.when or state in response.when) and all(
        any(
            fnmatchcase(arguments[name], as_text(glob).casefold())
            for glob in (globs if isinstance(globs, tuple) else (globs,))
        )
        for name, globs in response.arguments.items()
    )


def _read_arguments(tool: ScenarioTool, text: str) -> dict[str, str]:
    given = _read_object(text, [name for name, it in tool.parameters.items() if it.is_required])
    if given.keys() - tool.parameters.keys():
        raise _BadCall(f"this tool takes only these arguments: [{', '.join(tool.parameters)}]")
    arguments = {}
    for name, parameter in tool.parameters.items():
        if given.get(name) is None and not parameter.is_required:
            arguments[name] = as_text(parameter.default).casefold()
            continue
        if not has_type(given[name], parameter.type):
            raise _BadCall(f"{name} must be {_TYPES[parameter.type][0]}")
        written = str(given[name]) if parameter.type == "string" else as_text(given[name])
        arguments[name], choices = written.strip().casefold(), [*map(as_text, parameter.choices)]
        if choices and arguments[name] not in map(str.casefold, choices):
            raise _BadCall(f"{name} must be one of {', '.join(choices)}")
    return arguments


def has_type(value: object, wanted: ParameterType) -> bool:
    is_whole = isinstance(value, float) and value.is_integer()
    return type(value) in _TYPES[wanted][1] or (wanted == "integer" and is_whole)


def _read_object(text: str, required: Sequence[str]) -> dict[str, Any]:
    try:
        # Some servers send no text at all for a call without arguments.
        given = msgspec.json.decode(text.strip() or "{}", type=dict[str, Any])
    except (msgspec.DecodeError, RecursionError):
        raise _BadCall("the arguments must be one JSON object") from None
    if missing := [name for name in required if name not in given]:
        raise _BadCall(f"the arguments lack {', '.join(missing)}")
    return given

"""Prompts and replies, in a form that is the same for every vendor.

These types are stored, and hashed into cache keys. Fields at their default are left out of both, so
it is safe to add a field with a default. Renaming or reordering a field changes the cache keys,
and users would then pay for their cached replies again.
"""

from collections.abc import Sequence
from typing import Any, Literal

from msgspec import Struct

Stop = Literal["done", "truncated", "refused"]
PDF = "application/pdf"


class Value(Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    """Immutable data that is stored without its defaults.

    An unknown field is an error, because ignoring what a newer evalq stored could change a result.
    """


class Text(Value, frozen=True, tag="text"):
    text: str


class Image(Value, frozen=True, tag="image"):
    """Names an image or a PDF by the hash of its bytes, which are stored once elsewhere.

    Both are stored, sent and shown in the same way, so "image" in the code usually covers PDFs.
    """

    digest: str
    media_type: str
    width: int  # The width and height of a PDF are 0.
    height: int
    size_bytes: int
    pages: int = 0  # Set only for a PDF.

    @property
    def is_pdf(self) -> bool:
        return self.media_type == PDF


class ToolCall(Value, frozen=True, tag="tool_call"):
    id: str
    name: str
    arguments: str  # JSON as the model wrote it, so it may be malformed.


class ToolResult(Value, frozen=True, tag="tool_result"):
    call_id: str
    name: str
    text: str
    is_error: bool = False


Part = Text | Image | ToolCall | ToolResult


class Message(Value, frozen=True):
    role: Literal["user", "assistant"]
    parts: tuple[Part, ...]
    native: str | None = None  # This turn's `Reply.native`. If set, it is sent in place of `parts`.


class Tool(Value, frozen=True):
    name: str
    description: str
    parameters: dict[str, Any]


class Episode(Value, frozen=True):
    """What evalq's agent loop does after the first request. No model is ever sent it."""

    max_turns: int
    turns: tuple[str, ...] = ()  # The user's later messages, as the suite wrote them.
    user: str | None = None  # The simulated user's brief.
    answer_keys: tuple[str, ...] | None = None  # The fields of an answer that must be submitted.
    shell: str | None = None  # A hash of the sandbox's files and checks.


class Prompt(Value, frozen=True):
    """The part of a request that is the same for every model."""

    messages: tuple[Message, ...]
    system: str | None = None
    schema: dict[str, Any] | None = None
    tools: tuple[Tool, ...] = ()
    item: dict[str, Any] | None = None  # The item's columns, for an app that asks for them.
    session: str | None = None  # An id for the conversation, likewise.
    episode: Episode | None = None

    @property
    def images(self) -> list[Image]:
        return [
            part for message in self.messages for part in message.parts if isinstance(part, Image)
        ]


class Usage(Value, frozen=True):
    """Token counts. Input includes cache reads and writes, and output includes reasoning."""

    input_tokens: int
    output_tokens: int
    cache_read_tokens: int = 0
    cache_write_tokens: int = 0
    reasoning_tokens: int = 0
    service_tier: str | None = None  # Set only for a tier that is not billed at the standard price.

    def plus(self, other: "Usage") -> "Usage":
        return Usage(
            self.input_tokens + other.input_tokens,
            self.output_tokens + other.output_tokens,
            self.cache_read_tokens + other.cache_read_tokens,
            self.cache_write_tokens + other.cache_write_tokens,
            self.reasoning_tokens + other.reasoning_tokens,
        )


class ToolRun(Value, frozen=True):
    call: ToolCall
    result: str | None = None  # None if evalq did not run the call, and does not know its result.
    is_error: bool = False
    took_ms: int | None = None


class ReplyStep(Value, frozen=True):
    """One message of an episode, or one model call that an app made through the relay."""

    role: Literal["user", "assistant"]
    text: str = ""
    reasoning: str = ""
    tools: tuple[ToolRun, ...] = ()
    notice: str | None = None  # What evalq told the model, besides the tools' results.
    # For an app's own call: the model that it called, and the last message that it sent.
    model: str | None = None
    asked: str | None = None
    keys: tuple[str, ...] = ()  # The cache keys of the calls that gave it.
    usage: Usage | None = None
    cost_nanousd: int | None = None
    latency_ms: int | None = None

    @property
    def ran_tools(self) -> bool:
        return any(run.result is not None for run in self.tools)


def steps_cost(steps: Sequence[ReplyStep]) -> int | None:
    """What the steps of the model under test cost in all, or None if one's cost is unknown."""
    costs = [step.cost_nanousd for step in steps if step.role == "assistant"]
    return None if None in costs else sum(filter(None, costs))


class GivenScore(Value, frozen=True):
    """A score that another tool gave to a reply, from 0 to 1."""

    value: float
    reason: str = ""
    read: str | None = None  # The answer that the tool found in the reply, if it says.


class Reply(Value, frozen=True):
    text: str
    stop: Stop = "done"
    usage: Usage | None = None  # None if the provider reported no token counts.
    answered_by: str | None = None
    billed_nanousd: int | None = None  # The cost, if the provider reported it.
    tool_calls: tuple[ToolCall, ...] = ()
    # The vendor's own JSON for a turn with tool calls. The next request must send it back
    # unchanged, because the vendor checks the signatures on its reasoning.
    native: str | None = None
    reasoning: str = ""  # Reasoning sent in a separate field. A <think> block stays in `text`.
    unknown_stop: str | None = None  # The server's reason for stopping, if evalq does not know it.
    first_token_ms: int | None = None  # Set only if the reply was streamed.
    # An app's whole response. `apps.responses.as_read` takes the fields above from it.
    response: str | None = None
    took_ms: int | None = None  # How long a Python app ran, not counting the time to load it.
    extra: dict[str, Any] = {}  # Other values that an app returned, such as retrieved passages.
    # Set if the call was made again with a higher output cap. See `workers/second_ask.py`.
    second_ask: Literal["answered", "refused"] | None = None
    schema_in_prompt: bool = False  # The server refused the schema, so it was sent as text.
    steps: tuple[ReplyStep, ...] = ()  # Of an episode, or of an app that used the relay.
    out_of_turns: bool = False  # The episode reached `max_turns` while the model was using tools.
    scores: dict[str, GivenScore] = {}  # Only in a reply that was imported from another tool.


class Guess(Value, frozen=True):
    """One decision of a simulated model. Its skill is its chance of choosing `right`."""

    right: Any
    wrong: tuple[Any, ...] = ()
    canary: bool = False  # A check that the image arrived. Any model that can see it is right.


class Hint(Value, frozen=True):
    """The right answer, for a simulated model. No real model or cache key ever gets it."""

    fields: dict[str, Guess] = {}  # The fields of a JSON answer.
    sentences: tuple[Guess, ...] = ()  # The lines of a text answer.
    # One for each turn: a tool call as {"name": …, "arguments": {…}}, or a list of parallel ones.
    moves: tuple[Guess, ...] = ()
    tags: tuple[str, ...] = ()  # The item's slices, such as "dpi=75".

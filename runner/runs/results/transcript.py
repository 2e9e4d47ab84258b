"""What a model was asked, and what it did with its tools, for people to read."""

from collections.abc import Iterable, Iterator, Mapping

import msgspec
from msgspec import UNSET, UnsetType

from evalq.providers.messages import Image, Prompt, ReplyStep, Text, ToolRun
from evalq.runner.runs.results.graded import GradedReading
from evalq.runner.words import counted
from evalq.workers.job import Task
from evalq.workers.replies import question_text, without_reasoning
from evalq.workers.values import as_text


class ToolUse(msgspec.Struct):
    tool: str
    arguments: str  # As the model wrote them.
    result: str
    kind: str  # evidence, action, disruptive, error, or unrun
    shows: str | None  # The scenario's name for the evidence in the result.
    state: str | None  # The state that the call led to, if it changed.
    latency_s: float | UnsetType = UNSET  # How long a real tool took.


class TranscriptTurn(msgspec.Struct, omit_defaults=True):
    text: str
    calls: list[ToolUse]
    notice: str | None  # What evalq told the model after this turn, besides the results.
    user: str | None = None  # In a conversation, the message that this turn replies to.
    # The rest are only in an episode, or in the calls that an app made through the relay.
    model: str | None = None  # The model that an app called.
    reasoning: str | None = None
    input_tokens: int | None = None
    output_tokens: int | None = None
    cost_usd: float | None = None
    latency_s: float | None = None
    user_cost_usd: float | None = None  # What the simulated user's message cost.


def transcript(reading: GradedReading) -> list[TranscriptTurn]:
    """A conversation, an episode, an app's own calls, or a scenario up to its answer."""
    if reading.play is None:
        return list(_turns(_steps(reading)))
    turns = []
    for turn in reading.play.turns:
        calls = [
            ToolUse(
                each.call.name, each.call.arguments, each.result, each.kind, each.shows, each.then
            )
            for each in turn.events
        ]
        text = "" if turn.reply is reading.play.answer else turn.reply.text
        if text or calls or turn.notice:
            turns.append(TranscriptTurn(text, calls, turn.notice))
    return turns


def _steps(reading: GradedReading) -> Iterator[ReplyStep]:
    if not reading.asked:
        yield from (step for call in reading.calls for step in call.reply.steps)
    for asked, call in zip(reading.asked, reading.calls, strict=False):
        reply = without_reasoning(call.reply)
        yield from (ReplyStep("user", asked), *reply.steps)
        yield ReplyStep("assistant", reply.text, tools=tuple(map(ToolRun, reply.tool_calls)))
    yield from reading.record.steps


def _turns(steps: Iterable[ReplyStep]) -> Iterator[TranscriptTurn]:
    """Joins each of the user's messages to the reply that follows it."""
    user = nobody = ReplyStep("user")
    for step in steps:
        if step.role == "user" and user is not nobody:
            yield _turn(user, ReplyStep("assistant"))
        if step.role == "user":
            user = step
        else:
            yield _turn(user, step)
            user = nobody
    if user is not nobody:  # The simulated user's last words.
        yield _turn(user, ReplyStep("assistant"))


def _turn(user: ReplyStep, step: ReplyStep) -> TranscriptTurn:
    return TranscriptTurn(
        step.text,
        list(map(_use, step.tools)),
        step.notice,
        user=user.text or step.asked,
        model=step.model,
        reasoning=step.reasoning or None,
        input_tokens=step.usage.input_tokens if step.usage else None,
        output_tokens=step.usage.output_tokens if step.usage else None,
        cost_usd=step.cost_nanousd and step.cost_nanousd / 1e9,
        latency_s=step.latency_ms and step.latency_ms / 1000,
        user_cost_usd=user.cost_nanousd and user.cost_nanousd / 1e9,
    )


def _use(run: ToolRun) -> ToolUse:
    kind = "unrun" if run.result is None else "error" if run.is_error else "action"
    took_s = UNSET if run.took_ms is None else run.took_ms / 1000
    return ToolUse(run.call.name, run.call.arguments, run.result or "", kind, None, None, took_s)


def ends_with_reply(turns: list[TranscriptTurn], reply: str | None) -> bool:
    """Whether the transcript already shows the reply. Only the user's last words may follow it."""
    return any(turn.text == reply and not turn.model for turn in turns[-2:])


def question_shown(reading: GradedReading, tasks: Mapping[str, Task]) -> str:
    """A run of replies from elsewhere may have no prompts, and then has only the columns."""
    if not reading.place.entry.tasks:
        return "\n".join(f"{name}: {as_text(cell)}" for name, cell in reading.item.columns.items())
    prompt = tasks[reading.place.task].prompt
    return "\n".join([*map(_image_shown, prompt.images), question_text(prompt)])


def _image_shown(image: Image) -> str:
    size = counted(image.pages, "page") if image.is_pdf else f"{image.width} × {image.height}"
    return f"<{image.media_type}, {size}>"


def reply_shown(reading: GradedReading) -> str:
    """All that the model said and did, with nothing that gives its grade away."""
    lines: list[str] = []
    turns = [turn for turn in transcript(reading) if not turn.model]
    for turn in turns:
        lines += [f"[user]\n{turn.user}\n[assistant]"] if turn.user and lines else []
        lines += [turn.text, *(f"{use.tool}({use.arguments}) → {use.result}" for use in turn.calls)]
    if (reply := reading.reply) and not ends_with_reply(turns, reply.text):
        calls = () if turns or reading.play else reply.tool_calls
        lines += [reply.text, *(f"{call.name}({call.arguments})" for call in calls)]
    return "\n".join(filter(None, lines))


def prompt_text(prompt: Prompt) -> str:
    blocks = [f"[system]\n{prompt.system}"] if prompt.system else []
    for message in prompt.messages:
        lines = [f"[{message.role}]"]
        for part in message.parts:
            if isinstance(part, Text):
                lines.append(part.text)
            elif isinstance(part, Image):
                lines.append(_image_shown(part))
        blocks.append("\n".join(lines))
    if prompt.schema:
        blocks.append(f"[schema]\n{msgspec.json.encode(prompt.schema).decode()}")
    if prompt.tools:
        offered = (
            f"{tool.name}({', '.join(tool.parameters.get('properties', ()))}): {tool.description}"
            for tool in prompt.tools
        )
        blocks.append("\n".join(("[tools]", *offered)))
    return "\n\n".join(blocks)

"""What a model was asked, and what it did with its tools, for people to read."""

from collections.abc import Mapping

import msgspec

from evalq.providers.messages import Image, Prompt, Text, ToolCall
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


class TranscriptTurn(msgspec.Struct, omit_defaults=True):
    text: str
    calls: list[ToolUse]
    notice: str | None  # What evalq told the model after this turn, besides the results.
    user: str | None = None  # In a conversation, the message that this turn replies to.


def transcript(reading: GradedReading) -> list[TranscriptTurn]:
    """All of a conversation, or a scenario up to its answer. Empty for any other reading."""
    if reading.play is None:
        replies = (without_reasoning(call.reply) for call in reading.calls)
        return [
            TranscriptTurn(reply.text, list(map(_unrun, reply.tool_calls)), None, asked)
            for asked, reply in zip(reading.asked, replies, strict=False)
        ]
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
    for turn in transcript(reading):
        lines += [f"[user]\n{turn.user}\n[assistant]"] if turn.user and lines else []
        lines += [turn.text, *(f"{use.tool}({use.arguments}) → {use.result}" for use in turn.calls)]
    if not reading.asked and (reply := reading.reply):
        calls = () if reading.play else reply.tool_calls
        lines += [reply.text, *(f"{call.name}({call.arguments})" for call in calls)]
    return "\n".join(filter(None, lines))


def _unrun(call: ToolCall) -> ToolUse:
    return ToolUse(call.name, call.arguments, "", "unrun", None, None)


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

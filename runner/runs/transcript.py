"""What a model did with its tools, turn by turn, for people to read."""

import msgspec

from evalq.runner.runs.readings import GradedReading


class ToolUse(msgspec.Struct):
    tool: str
    arguments: str  # As the model wrote them.
    result: str
    kind: str  # evidence, action, disruptive or error
    shows: str | None  # The scenario's name for the evidence in the result.
    state: str | None  # The state that the call led to, if it changed.


class TranscriptTurn(msgspec.Struct):
    text: str
    calls: list[ToolUse]
    notice: str | None  # What evalq told the model after this turn, besides the results.


def transcript(reading: GradedReading) -> list[TranscriptTurn]:
    """Empty for a reading without a scenario. The answer itself is `reading.reply`."""
    if reading.play is None:
        return []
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

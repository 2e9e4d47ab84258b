"""Turns the model calls that a reading waited for into the steps of its transcript."""

from collections.abc import Sequence
from itertools import takewhile

from evalq.providers.known_secrets import hidden
from evalq.providers.messages import Prompt, ReplyStep, Text, ToolResult, ToolRun
from evalq.workers.replies import without_reasoning
from evalq.workers.second_ask import standing_calls
from evalq.workers.waiting import Settled

_LONGEST_QUOTE = 20_000  # Characters of what an app sent. Its prompts are not stored with it.


def step_of(calls: Sequence[Settled]) -> ReplyStep:
    """The bill of one turn: a call, and any second ask with a higher output cap."""
    stored = standing_calls([call.stored for call in calls if call.stored])[-1]
    return ReplyStep(
        "assistant",
        keys=tuple(call.key for call in calls if call.stored),
        usage=stored.reply.usage,
        cost_nanousd=stored.cost_nanousd,
        latency_ms=stored.latency_ms,
    )


def steps_of_an_app(calls: Sequence[Settled]) -> tuple[ReplyStep, ...]:
    """The app ran any tools itself, so their results show only in what it sent next."""
    return tuple(map(_step_of_an_app, calls))


def _step_of_an_app(call: Settled) -> ReplyStep:
    model, asked = call.model.name, _newly_said(call.task.prompt)
    if not (stored := call.stored):
        notice = f"The call failed: {call.error}"
        return ReplyStep("assistant", notice=notice, model=model, asked=asked, cost_nanousd=0)
    reply = without_reasoning(stored.reply)
    return ReplyStep(
        "assistant",
        reply.text,
        reply.reasoning,
        tuple(map(ToolRun, reply.tool_calls)),
        model=model,
        asked=asked,
        keys=(call.key,),
        usage=reply.usage,
        cost_nanousd=stored.cost_nanousd,
        latency_ms=stored.latency_ms,
    )


def _newly_said(prompt: Prompt) -> str | None:
    """The messages and tool results that follow the model's last reply."""
    new = [*takewhile(lambda message: message.role == "user", reversed(prompt.messages))]
    parts = (part for message in reversed(new) for part in message.parts)
    texts = (part.text for part in parts if isinstance(part, Text | ToolResult))
    return hidden("\n".join(texts))[:_LONGEST_QUOTE] or None

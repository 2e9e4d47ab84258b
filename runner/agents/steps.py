"""Turns the model calls that a reading waited for into the steps of its transcript."""

from collections.abc import Sequence

from msgspec.structs import replace

from evalq.providers.messages import Prompt, ReplyStep, ToolResult, ToolRun
from evalq.providers.protocols.wire import text_of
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
    """The app ran its tools itself, so their results are taken from its later requests."""
    steps = []
    for number, call in enumerate(calls):
        step = ReplyStep("assistant", model=call.model.name, asked=_last_said(call.task.prompt))
        if not (stored := call.stored):
            steps.append(replace(step, notice=f"The call failed: {call.error}", cost_nanousd=0))
            continue
        reply = without_reasoning(stored.reply)
        runs = (
            ToolRun(each, _result_of(each.id, calls[number + 1 :])) for each in reply.tool_calls
        )
        said = replace(step, text=reply.text, reasoning=reply.reasoning, tools=tuple(runs))
        steps.append(
            replace(
                said,
                keys=(call.key,),
                usage=reply.usage,
                cost_nanousd=stored.cost_nanousd,
                latency_ms=stored.latency_ms,
            )
        )
    return tuple(steps)


def _last_said(prompt: Prompt) -> str | None:
    return text_of(prompt.messages[-1])[:_LONGEST_QUOTE] or None if prompt.messages else None


def _result_of(call_id: str, later: Sequence[Settled]) -> str | None:
    parts = (part for it in later for last in it.task.prompt.messages[-1:] for part in last.parts)
    results = (it for it in parts if isinstance(it, ToolResult) and it.call_id == call_id)
    return next((it.text[:_LONGEST_QUOTE] for it in results), None)

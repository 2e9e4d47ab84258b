"""A small support agent: a function from the conversation so far to a reply and tool calls."""

from typing import Any

from routing import plan


def answer(messages: list[dict[str, Any]]) -> dict[str, Any]:
    calls = plan(" ".join(each["content"] for each in messages if each["role"] == "user"))
    return {"reply": "One moment." if calls else "Which order is it?", "tool_calls": calls}

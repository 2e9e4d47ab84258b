"""Turns the chat messages in another tool's file into a prompt and a reply."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from evalq.providers.errors import InputError
from evalq.providers.messages import (
    Image,
    Message,
    Prompt,
    Reply,
    ReplyStep,
    Text,
    ToolCall,
    ToolRun,
)
from evalq.runner.harnesses.files import parse
from evalq.runner.suites.items.images import Images
from evalq.workers.values import as_text

# A message has a `role` and a `content`, which is text or a list of parts. That is the form of
# OpenAI's Chat Completions, and Inspect's differs from it only in the names of a few fields.
Chat = Sequence[dict[str, Any]]

_SYSTEM = ("system", "developer")


def chat_in(prompt: object) -> Chat:
    """The messages of a prompt that is either plain text, or a chat written as JSON."""
    with suppress(ValueError, TypeError, LookupError):
        chat = parse(prompt) if isinstance(prompt, str) else prompt
        if isinstance(chat, list) and chat and all(each["role"] for each in chat):
            return chat
    return [{"role": "user", "content": as_text(prompt)}]


def words_of(message: dict[str, Any], kind: str = "text") -> str:
    """A message's text, or with the kind `reasoning`, the model's reasoning."""
    return "\n".join(as_text(part.get(kind)) for part in _parts(message) if part["type"] == kind)


def _parts(message: dict[str, Any]) -> list[dict[str, Any]]:
    content = message.get("content")
    if isinstance(content, list) and all(isinstance(it, dict) and "type" in it for it in content):
        return content
    return [{"type": "text", "text": content}]


def reply_of(later: Chat, last: Reply) -> Reply:
    """Adds the messages that followed the prompt to the last reply, if they say more than it."""
    if len(later) < 2 and not any(each.get("tool_calls") for each in later):
        return last
    results = {each.get("tool_call_id"): each for each in later if each["role"] == "tool"}
    steps, calls = [], []
    for message in later:
        runs = [_tool_run(it, results.get(it["id"])) for it in message.get("tool_calls") or ()]
        calls += [run.call for run in runs]
        if message["role"] == "assistant":
            thought = words_of(message, "reasoning")
            steps.append(
                ReplyStep("assistant", words_of(message), reasoning=thought, tools=tuple(runs))
            )
        elif not message.get("tool_call_id"):
            steps.append(ReplyStep("user", words_of(message)))
    return replace(last, steps=tuple(steps), tool_calls=tuple(calls))


def _tool_run(call: dict[str, Any], result: dict[str, Any] | None) -> ToolRun:
    made = ToolCall(call["id"], call["function"], as_text(call.get("arguments")))
    if result and (error := result.get("error")):
        return ToolRun(made, error["message"], is_error=True)
    return ToolRun(made, words_of(result) if result else None)


class PromptMaker:
    """Keeps the images that prompts embed. One named by a path or a URL is never fetched."""

    def __init__(self) -> None:
        self.images = Images()

    def prompt(self, chat: Chat) -> Prompt:
        system = "\n\n".join(words_of(each) for each in chat if each["role"] in _SYSTEM)
        messages = tuple(
            Message(
                "assistant" if each["role"] == "assistant" else "user",
                tuple(map(self._part, _parts(each))),
            )
            for each in chat
            if each["role"] not in _SYSTEM
        )
        return Prompt(messages, system or None)

    def _part(self, part: dict[str, Any]) -> Text | Image:
        if "text" in part:
            return Text(as_text(part["text"]))
        source = part.get("image") or part.get("image_url")
        url = source.get("url") if isinstance(source, dict) else source
        if isinstance(url, str) and url.startswith("data:image/"):
            with suppress(InputError):  # An image that cannot be shown changes no score.
                return self.images.describe(self.images.path_of(url, Path(), "", None), "")
        return Text(f"<{part['type']}, not in the imported file>")

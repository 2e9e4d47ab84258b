"""A simulated user: a model that plays the person who talks to the model under test."""

import re
from collections.abc import Sequence

from evalq.providers.messages import Guess, Hint, Message, Prompt, Text

DONE = "[DONE]"

# These texts are part of cache keys, so rewording them makes users pay again.
_INSTRUCTIONS = f"""\
You play a person who is talking to an assistant. The messages that you get are the assistant's. \
Write only the person's next message: short, in the first person, and with no stage directions.

Keep to the brief below. Give a detail when the assistant asks for it, and never make up one that \
the brief lacks: say that you do not know. Do not do the assistant's work for it.

When the assistant has done what you wanted, or has made clear that it will not, reply with only \
{DONE}. If it is waiting for you to confirm or answer something, it has not finished yet.

Your brief:
"""
_OPENING = "(The conversation starts. Write your first message.)"
_NOTHING_SAID = "(no reply)"

# Briefs that were written for τ-bench tell the user to end with ###STOP###.
_ENDING = re.compile(r"(?i:[*`]{0,6}\[\s*done\s*\][*`.]*|###\s*stop\s*###)|\A\W*DONE\W*\Z")
_ONLY_DONE = re.compile(r"\W*done\W*", re.IGNORECASE)


def user_prompt(brief: str, said: Sequence[tuple[str, str]]) -> Prompt:
    """The conversation from the user's side. `said` has each role and text, and no tool call."""
    messages = [Message("user", (Text(_OPENING),))]
    for role, text in said:
        turn = Message(
            "user" if role == "assistant" else "assistant", (Text(text or _NOTHING_SAID),)
        )
        if turn.role == messages[-1].role:  # Some vendors insist that the roles alternate.
            turn = Message(turn.role, (*messages.pop().parts, *turn.parts))
        messages.append(turn)
    return Prompt(tuple(messages), _INSTRUCTIONS + brief)


def user_hint(brief: str, said: Sequence[tuple[str, str]]) -> Hint:
    """A simulated model that plays the user states the brief, agrees once, and is then done."""
    lines = brief, "Yes, please go ahead.", DONE
    spoken = sum(role == "user" for role, _ in said)
    return Hint(sentences=(Guess(lines[min(spoken, len(lines) - 1)]),))


def read_message(text: str, earlier: Sequence[tuple[str, str]] = ()) -> tuple[str, bool]:
    """What the user said, and whether that ends the conversation.

    A plain "Done." is also how a person answers "Restart the router". So it ends the conversation
    only when the user says it twice in a row.
    """
    last = next((it for role, it in reversed(earlier) if role == "user"), "")
    if _ONLY_DONE.fullmatch(text) and _ONLY_DONE.fullmatch(last):
        return "", True
    said, endings = _ENDING.subn("", text)
    return said.strip(), bool(endings) or not said.strip()

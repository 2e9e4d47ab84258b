"""Adds the formatted texts to readings. This is what runs in a `Formatter`'s child process."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cache, partial
from typing import Any

import msgspec

from evalq.runner.report.formatting.read_parts import read_parts
from evalq.runner.report.formatting.typesetter import Typesetter


def with_formatting(readings: Sequence[bytes], colour_budget: float) -> tuple[list[bytes], int]:
    """Return the readings, which are JSON, and how many characters of code were coloured."""
    typesetter = Typesetter(colour_budget)
    done = list(readings)
    for place, each in enumerate(readings):
        # If a library fails on a reply, that reply is shown raw, and the report is still made.
        with suppress(Exception):
            done[place] = msgspec.json.encode(_formatted(msgspec.json.decode(each), typesetter))
    return done, typesetter.coloured


def _formatted(reading: dict[str, Any], typesetter: Typesetter) -> dict[str, Any]:
    reply, sought = reading.get("reply", ""), reading.pop("sought", {})
    find = cache(partial(read_parts, given=reading.get("given", {}), sought=sought))
    html = {name: typesetter.html(text) for name, text in _other_texts(reading) if text}
    html["reply"] = typesetter.html(reply, find)
    more = {
        "formatted": {name: each for name, each in html.items() if each is not None},
        "marked": [[_in_javascript(reply, at) for at in span] for span in find(reply)],
    }
    return reading | {name: value for name, value in more.items() if value}


def _other_texts(reading: dict[str, Any]) -> Iterator[tuple[str, str | None]]:
    """Each text that a model wrote, besides the reply, under the name that the viewer asks for."""
    yield "reasoning", reading.get("reasoning")
    for place, turn in enumerate(reading.get("transcript", ())):
        yield f"text {place}", turn["text"] if turn["text"] != reading.get("reply") else None
        yield f"reasoning {place}", turn.get("reasoning")


def _in_javascript(text: str, position: int) -> int:
    """JavaScript counts an emoji as two characters."""
    return position if text.isascii() else len(text[:position].encode("utf-16-le")) // 2

"""A page's grades as they are stored, with no second copy of the replies that they quote."""

from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

import msgspec

from evalq.runner.grading.grade import Grade
from evalq.runner.runs.results.graded import GradedReading
from evalq.workers.store import runs
from evalq.workers.store.connection import Store
from evalq.workers.store.packing import DamageError, compress, decompress

_LONG_BYTES = 1024  # Shorter ones are compressed well enough with their page.


class Quoting(NamedTuple):
    """A long grade, compressed beside the text of its reading's first `calls`."""

    calls: int
    frame: bytes
    overran: bool


KeptGrades = dict[int, Grade | Quoting]

_encode = msgspec.msgpack.Encoder().encode
_decode_grade = msgspec.msgpack.Decoder(Grade).decode
_decode_page = msgspec.msgpack.Decoder(KeptGrades).decode


async def load_grades(store: Store, run: str, page: int) -> KeptGrades:
    packed = await runs.get_grades(store, run, page)
    return _decode_page(packed) if packed else {}


async def save_grades(
    store: Store, run: str, page: int, kept: KeptGrades, readings: Sequence[GradedReading] = ()
) -> None:
    for reading in readings:
        grade = kept.get(reading.place.number)
        if isinstance(grade, Grade) and len(data := _encode(grade)) > _LONG_BYTES:
            calls = len(reading.record.trail)
            frame = compress(data, _quotable(reading, calls))
            kept[reading.place.number] = Quoting(calls, frame, grade.overran)
    await runs.put_grades(store, run, page, _encode(kept))


def grade_of(reading: GradedReading, grade: Grade | Quoting | None) -> Grade | None:
    if not isinstance(grade, Quoting):
        return grade
    with suppress(DamageError, msgspec.DecodeError):
        return _decode_grade(decompress(grade.frame, _quotable(reading, grade.calls)))
    return None  # It is of another reply, which Redis lost.


def _quotable(reading: GradedReading, calls: int) -> bytes:
    """Part of the stored format."""
    replies = [call.reply for call in (*reading.calls, *reading.judge_calls)[:calls]]
    return _encode(
        [(each.extra, [call.arguments for call in each.tool_calls], each.text) for each in replies]
    )

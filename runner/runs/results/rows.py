"""A reading as it is exported."""

import csv
import re
from collections.abc import AsyncIterator
from typing import IO, Any, NamedTuple

import msgspec
from msgspec import UNSET, UnsetType

from evalq.runner.columns import STARTS_A_FORMULA
from evalq.runner.grading.tool_calls import as_written
from evalq.runner.runs.results.graded import GradedReading
from evalq.runner.runs.results.transcript import TranscriptTurn, transcript
from evalq.runner.runs.snapshot import StoredRun

_STARTS_A_FORMULA = re.compile(STARTS_A_FORMULA)
_PLAIN_NUMBER = re.compile(r"-\d+(\.\d+)?")


class ExportedRow(msgspec.Struct, kw_only=True):
    """Its fields are an export's columns, with those that people read first."""

    item: str
    model: str
    # `prompt` and `system` are left out where the prompts are not loaded, as for a Python grader.
    prompt: str | UnsetType | None = UNSET
    reply: str | None
    expected: Any
    score: float | None
    outcome: str | None
    error: str | None
    cost_usd: float | None
    latency_s: float | None
    variant: str | None
    repeat: int
    system: str | UnsetType | None = UNSET
    version: str | None  # The model's.
    run: str
    suite: str
    status: str
    answer: Any
    grades: dict[str, float]
    slices: dict[str, str]
    input_tokens: int | None
    output_tokens: int | None
    cached: bool
    attempts: int
    answered_by: str | None
    reasons: dict[str, str]
    judge_reply: str | None
    simulated: bool
    transcript: list[TranscriptTurn]
    reasoning: str | None
    read: dict[str, Any]
    graders_version: int | None
    label: float | None
    overruled_score: float | None  # The grader's, where `score` is a label in its place.
    first_token_s: float | None  # Of its first call, if that was streamed.
    tool_calls: list[dict[str, Any]]  # Of the reply. A scenario's are in `transcript`.
    extra: dict[str, Any]
    parts: dict[str, dict[str, float]]


class Table(NamedTuple):
    columns: list[str]
    pages: AsyncIterator[list[dict[str, Any]]]  # Each row has the columns, in that order.


def to_row(stored: StoredRun, reading: GradedReading) -> ExportedRow:
    record, grade = reading.record, reading.grade
    reply = reading.reply
    input_tokens, output_tokens = reading.tokens
    first_token = reading.calls[0].reply.first_token_ms if reading.calls else None
    return ExportedRow(
        run=stored.name,
        suite=stored.run.suite,
        model=reading.model,
        version=stored.run.models[reading.place.model].version,
        variant=reading.variant,
        item=reading.item.id,
        repeat=reading.place.repeat,
        status=record.status,
        outcome=grade.outcome if grade else None,
        error=record.error or (grade.error if grade else None),
        reply=reply.text if reply else None,
        answer=grade.answer if grade else None,
        expected=reading.item.expected,
        grades=grade.grades if grade else {},
        score=grade.score if grade else None,
        slices=reading.item.slices,
        input_tokens=input_tokens,
        output_tokens=output_tokens,
        cost_usd=reading.cost_usd,
        cached=record.status == "answered" and not record.attempts,
        attempts=record.attempts,
        latency_s=reading.latency_s,
        answered_by=reply.answered_by if reply else None,
        reasons=grade.reasons if grade else {},
        judge_reply=reading.judge_calls[-1].reply.text if reading.judge_calls else None,
        simulated=stored.run.models[reading.place.model].simulated,
        transcript=transcript(reading),
        reasoning=(reply.reasoning or None) if reply else None,
        read=grade.values(stored.snapshot.spec) if grade else {},
        graders_version=(grade.since or grade.version) if grade else None,
        label=reading.label.value if reading.label else None,
        overruled_score=reading.overruled.score if reading.overruled else None,
        first_token_s=None if first_token is None else first_token / 1000,
        tool_calls=as_written(reply.tool_calls) if reply and not reading.play else [],
        extra=reply.extra if reply else {},
        parts=grade.parts if grade else {},
    )


async def write_csv(table: Table, output: IO[str]) -> None:
    writer = csv.writer(output)
    writer.writerow(table.columns)
    async for rows in table.pages:
        writer.writerows(map(csv_cell, row.values()) for row in rows)


def csv_cell(value: object) -> str:
    if value is None:
        return ""
    if not isinstance(value, str):
        return msgspec.json.encode(value).decode()
    # A leading apostrophe makes a spreadsheet show the text instead of running it.
    risky = _STARTS_A_FORMULA.match(value) and not _PLAIN_NUMBER.fullmatch(value)
    return f"'{value}" if risky else value

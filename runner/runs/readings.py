"""Reads a run's readings back a page at a time, grading those that have no grade yet."""

from collections.abc import AsyncIterator, Sequence
from dataclasses import dataclass
from typing import Literal

import msgspec
from msgspec.structs import replace

from evalq.providers.errors import InputError
from evalq.providers.messages import Reply
from evalq.runner.columns import conditions, fits
from evalq.runner.grading.grade import GRADERS_VERSION, Grade, Grader
from evalq.runner.grading.spec import Item
from evalq.runner.runs.labels import Label, find_labels, label_names
from evalq.runner.runs.snapshot import Entry, Place, StoredRun
from evalq.runner.runs.walk import UNSTARTED, load_tasks
from evalq.workers.job import Reading, StoredReply, Task
from evalq.workers.replies import without_reasoning
from evalq.workers.scenario import Play, replay
from evalq.workers.steps import verdicts
from evalq.workers.store import cache, runs
from evalq.workers.store.connection import Store
from evalq.workers.store.labels import labelled_items

# What is done with the grades of older graders: `renew` is for this reader alone.
Outdated = Literal["keep", "renew", "replace"]

_decode_grades = msgspec.msgpack.Decoder(dict[int, Grade]).decode


@dataclass(slots=True)
class GradedReading:
    place: Place
    model: str
    variant: str | None
    record: Reading
    calls: list[StoredReply]  # The model's own, without its judge's.
    judge_calls: list[StoredReply]
    grade: Grade | None = None  # Only an answered reading has one.
    play: Play | None = None  # In a scenario.
    label: Label | None = None
    overruled: Grade | None = None  # The grader's own, where `grade` has a label as its score.

    @property
    def is_graded(self) -> bool:
        return self.grade is not None and self.grade.outcome != "ungraded"

    @property
    def graders_score(self) -> float | None:
        grade = self.overruled or self.grade
        return grade.score if grade else None

    def label_names(self, stored: StoredRun) -> tuple[str, ...]:
        return label_names(self.place, [call.reply for call in self.calls], stored.run.suite)

    @property
    def reply(self) -> Reply | None:
        """The model's answer, which in a scenario is what it submitted.

        Where older graders saw its <think> block as part of it, so does the reader.
        """
        last = self.calls[-1].reply if self.calls else None
        reply = self.play.answer if self.play else last
        if reply is None or (self.grade and self.grade.version == 1):
            return reply
        return without_reasoning(reply)

    @property
    def item(self) -> Item:
        return self.place.entry.item

    @property
    def cost_nanousd(self) -> int | None:
        """At the standard price, cached or not."""
        return _total([call.cost_nanousd for call in self.calls])

    @property
    def latency_ms(self) -> int | None:
        return _total([call.latency_ms for call in self.calls])

    @property
    def tokens(self) -> tuple[int | None, int | None]:
        usages = [call.reply.usage for call in self.calls]
        return (
            _total([usage.input_tokens if usage else None for usage in usages]),
            _total([usage.output_tokens if usage else None for usage in usages]),
        )


async def graded_pages(
    store: Store, stored: StoredRun, where: Sequence[str] = (), outdated: Outdated = "keep"
) -> AsyncIterator[list[GradedReading]]:
    grader, wanted, found = Grader(stored.snapshot.spec), conditions(where), False
    async for page, entries in stored.pages(store):
        readings = await graded_page(store, stored, page, entries, grader, outdated)
        if wanted:
            readings = [each for each in readings if fits(each.item.id, each.item.columns, wanted)]
        if readings:
            found = True
            yield readings
    if where and not found:
        raise InputError(f"No item of {stored.name} has {' and '.join(where)}. Check --where.")


async def graded_page(
    store: Store,
    stored: StoredRun,
    page: int,
    entries: list[Entry],
    grader: Grader,
    outdated: Outdated = "keep",
) -> list[GradedReading]:
    readings = await read_page(store, stored, page, entries)
    await _grade_page(store, stored, page, readings, grader, outdated)
    for reading in readings:
        if reading.label and reading.label.draw is None and reading.is_graded:
            _overrule(reading, reading.label)
    return readings


def _overrule(reading: GradedReading, label: Label) -> None:
    """Only for this reader: the stored grade stays the grader's."""
    if (grade := reading.grade) and grade.score != label.value:
        was = "no score" if grade.score is None else f"{grade.score:g}"
        reasons = grade.reasons | {"label": f"A person's label overrules the grader's {was}."}
        reading.grade, reading.overruled = replace(grade, score=label.value, reasons=reasons), grade


async def read_page(
    store: Store, stored: StoredRun, page: int, entries: list[Entry]
) -> list[GradedReading]:
    places = list(stored.places(page, entries))
    records = await runs.get_readings(store, stored.name, [place.number for place in places])
    keys = [key for record in records if record for key in record.trail]
    replies = await cache.get_replies(store, keys)
    with_tools = [place for place in places if place.entry.item.conduct and place.entry.tasks]
    tasks = await load_tasks(store, (place.task for place in with_tools))
    scenarios = {place.number: tasks[place.task].scenario for place in with_tools}
    readings = []
    for place, record in zip(places, records, strict=True):
        if record is None and stored.snapshot.sparse:
            continue
        record = record or UNSTARTED
        calls = [replies[key] for key in record.trail]
        scenario = scenarios.get(place.number)
        play = replay(scenario, [call.reply for call in calls]) if scenario else None
        own = len(play.turns) if play else 1
        model = stored.run.models[place.model].name
        variant = stored.snapshot.variants[place.variant]
        readings.append(
            GradedReading(place, model, variant, record, calls[:own], calls[own:], play=play)
        )
    await _find_labels(store, stored, readings)
    return readings


async def _find_labels(store: Store, stored: StoredRun, readings: list[GradedReading]) -> None:
    if items := await labelled_items(store, list({each.item.id for each in readings})):
        known = [each for each in readings if each.item.id in items and each.calls]
        found = await find_labels(store, [each.label_names(stored) for each in known])
        for reading, label in zip(known, found, strict=True):
            reading.label = label


async def forget_overruns(store: Store, stored: StoredRun) -> None:
    """So that graders which ran out of time are tried again."""
    for page in range(stored.page_count):
        kept = await _kept_grades(store, stored, page)
        rest = {number: grade for number, grade in kept.items() if not grade.overran}
        if len(rest) < len(kept):
            await runs.put_grades(store, stored.name, page, msgspec.msgpack.encode(rest))


async def _kept_grades(store: Store, stored: StoredRun, page: int) -> dict[int, Grade]:
    packed = await runs.get_grades(store, stored.name, page)
    return _decode_grades(packed) if packed else {}


async def _grade_page(
    store: Store,
    stored: StoredRun,
    page: int,
    readings: list[GradedReading],
    grader: Grader,
    outdated: Outdated,
) -> None:
    kept, changed = await _kept_grades(store, stored, page), False
    answered = [reading for reading in readings if reading.record.status == "answered"]
    for reading in answered:
        reading.grade = kept.get(reading.place.number)
    due = [
        each
        for each in answered
        if each.grade is None or (outdated != "keep" and each.grade.version < GRADERS_VERSION)
    ]
    tasks = await load_tasks(store, (each.place.task for each in due if each.judge_calls))
    async with grader.ready_for((each.item, _answer(each)) for each in due):
        grades = [_grade(grader, reading, tasks) for reading in due]
    for reading, new in zip(due, grades, strict=True):
        old = reading.grade
        if old and new.outcome == "ungraded":  # Its Python grader may be gone by now.
            continue
        reading.grade = new
        # A judge or a Python grader that failed may yet be mended.
        if (new.outcome != "ungraded" or new.overran) and (not old or outdated == "replace"):
            kept[reading.place.number], changed = new, True
    if changed:
        await runs.put_grades(store, stored.name, page, msgspec.msgpack.encode(kept))


def _grade(grader: Grader, reading: GradedReading, tasks: dict[str, Task]) -> Grade:
    found = None
    if reading.judge_calls:
        replies = [call.reply for call in (*reading.calls, *reading.judge_calls)]
        found = verdicts(tasks[reading.place.task], replies)
    return grader.grade(reading.item, _answer(reading), found, reading.play)


def _answer(reading: GradedReading) -> Reply:
    return (reading.play and reading.play.answer) or reading.calls[-1].reply


def _total(amounts: list[int | None]) -> int | None:
    return None if not amounts or None in amounts else sum(filter(None, amounts))

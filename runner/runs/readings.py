"""Reads a run's readings back a page at a time, grading those that have no grade yet."""

from collections.abc import AsyncIterator, Sequence
from dataclasses import dataclass

import msgspec

from evalq.providers.errors import InputError
from evalq.providers.messages import Reply
from evalq.runner.grading.grade import Grade, Grader
from evalq.runner.runs.snapshot import Entry, Place, StoredRun
from evalq.runner.runs.walk import UNSTARTED, load_tasks
from evalq.runner.suites.columns import conditions, fits
from evalq.runner.suites.spec import Item
from evalq.workers.job import Reading, StoredReply, Task
from evalq.workers.scenario import Play, replay
from evalq.workers.steps import verdicts
from evalq.workers.store import cache, runs
from evalq.workers.store.connection import Store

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

    @property
    def reply(self) -> Reply | None:
        """The model's answer, which in a scenario is what it submitted."""
        if self.play:
            return self.play.answer
        return self.calls[-1].reply if self.calls else None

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
    store: Store, stored: StoredRun, where: Sequence[str] = ()
) -> AsyncIterator[list[GradedReading]]:
    grader, wanted, found = Grader(stored.snapshot.spec), conditions(where), False
    async for page, entries in stored.pages(store):
        readings = await graded_page(store, stored, page, entries, grader)
        if wanted:
            readings = [each for each in readings if fits(each.item.id, each.item.columns, wanted)]
        if readings:
            found = True
            yield readings
    if where and not found:
        raise InputError(f"No item of {stored.name} has {' and '.join(where)}. Check --where.")


async def graded_page(
    store: Store, stored: StoredRun, page: int, entries: list[Entry], grader: Grader
) -> list[GradedReading]:
    readings = await _read_page(store, stored, page, entries)
    await _grade_page(store, stored, page, readings, grader)
    return readings


async def _read_page(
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
    return readings


async def _grade_page(
    store: Store, stored: StoredRun, page: int, readings: list[GradedReading], grader: Grader
) -> None:
    packed = await runs.get_grades(store, stored.name, page)
    kept = _decode_grades(packed) if packed else {}
    already = len(kept)
    answered = [reading for reading in readings if reading.record.status == "answered"]
    judged = [each for each in answered if each.judge_calls and each.place.number not in kept]
    tasks = await load_tasks(store, (reading.place.task for reading in judged))
    for reading in answered:
        reading.grade = kept.get(reading.place.number) or _grade(grader, reading, tasks)
        # A judge or a Python grader that failed may yet be mended.
        if reading.grade.outcome != "ungraded":
            kept[reading.place.number] = reading.grade
    if len(kept) > already:
        await runs.put_grades(store, stored.name, page, msgspec.msgpack.encode(kept))


def _grade(grader: Grader, reading: GradedReading, tasks: dict[str, Task]) -> Grade:
    found = None
    if reading.judge_calls:
        replies = [call.reply for call in (*reading.calls, *reading.judge_calls)]
        found = verdicts(tasks[reading.place.task], replies)
    return grader.grade(reading.item, reading.reply or reading.calls[-1].reply, found, reading.play)


def _total(amounts: list[int | None]) -> int | None:
    return None if not amounts or None in amounts else sum(filter(None, amounts))

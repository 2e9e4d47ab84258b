"""Reads a run's readings back a page at a time, grading those that have no current grade."""

from collections.abc import AsyncIterator, Awaitable, Callable, Container, Sequence
from random import Random

import msgspec
from msgspec.structs import replace

from evalq.providers.errors import InputError
from evalq.providers.messages import Reply
from evalq.providers.protocols.wire import text_of
from evalq.runner.columns import conditions, fits
from evalq.runner.grading.grade import Grade, SuiteGrader
from evalq.runner.grading.grader import Circumstances
from evalq.runner.grading.version import GRADERS_VERSION
from evalq.runner.runs.queueing.walk import UNSTARTED, load_tasks
from evalq.runner.runs.results.earlier_grades import take_earlier_grades
from evalq.runner.runs.results.grade_pages import grade_of, load_grades, save_grades
from evalq.runner.runs.results.graded import GradedReading as GradedReading
from evalq.runner.runs.results.labels import Label, find_labels
from evalq.runner.runs.results.rows import to_row
from evalq.runner.runs.snapshot import Entry, ReadingPlace, StoredRun
from evalq.workers.conversation import Dialogue
from evalq.workers.job import Reading, StoredReply, Task
from evalq.workers.second_ask import standing_calls
from evalq.workers.steps import verdicts
from evalq.workers.store import cache, runs
from evalq.workers.store.connection import Store
from evalq.workers.store.labels import labelled_items

Pause = Callable[[], Awaitable[None]]  # Awaited between two readings, to let other work go on.

_READINGS_MEASURED, _PART_BYTES = 32, 2 * 2**20


async def graded_pages(
    store: Store,
    stored: StoredRun,
    where: Sequence[str] = (),
    first: int = 0,
) -> AsyncIterator[list[GradedReading]]:
    grader, wanted, found = SuiteGrader(stored.snapshot.spec), conditions(where), False
    for page in range(first, stored.page_count):
        entries = await stored.page(store, page)
        for part in await _parts(store, stored, page, len(entries)):
            readings = await graded_page(store, stored, page, entries, grader, only=part)
            if wanted:
                readings = [it for it in readings if fits(it.item.id, it.item.columns, wanted)]
            if readings:
                found = True
                yield readings
    if where and not found:
        raise InputError(f"No item of {stored.name} has {' and '.join(where)}. Check --where.")


async def _parts(store: Store, stored: StoredRun, page: int, items: int) -> list[range]:
    """Splits a page whose replies are long, by the size of a few. A part holds whole items."""
    an_item = stored.readings_an_item
    start = page * stored.items_a_page * an_item
    numbers = range(start, start + items * an_item)
    sample = Random(0).sample(numbers, min(_READINGS_MEASURED, len(numbers)))
    records = list(filter(None, await runs.get_readings(store, stored.name, sample)))
    size = await cache.bytes_of_replies(store, [key for each in records for key in each.trail])
    step = an_item * max(1, _PART_BYTES * len(records) // (an_item * size) if size else items)
    return [numbers[at : at + step] for at in range(0, len(numbers), step)]


async def graded_page(
    store: Store,
    stored: StoredRun,
    page: int,
    entries: list[Entry],
    grader: SuiteGrader,
    pause: Pause | None = None,
    only: Container[int] | None = None,
) -> list[GradedReading]:
    readings = await read_page(store, stored, page, entries, only)
    await _grade_page(store, stored, page, readings, grader, pause)
    stored.kind.combine_grades(readings)
    for reading in readings:
        if reading.labels.overruling and reading.is_graded:
            _overrule(reading, reading.labels.overruling)
    return readings


def _overrule(reading: GradedReading, label: Label) -> None:
    """Puts a person's label in place of the grade, in memory. The stored grade is unchanged."""
    if (grade := reading.grade) and not grade.score == grade.best_score == label.value:
        was = "no score" if grade.score is None else f"{grade.score:g}"
        reasons = grade.reasons | {"label": f"A person's label overrules the grader's {was}."}
        outcome = "ok" if grade.outcome == "unclear" else grade.outcome
        overruled = replace(grade, outcome=outcome, score=label.value, best=None, reasons=reasons)
        reading.grade, reading.overruled = overruled, grade


async def read_page(
    store: Store,
    stored: StoredRun,
    page: int,
    entries: list[Entry],
    only: Container[int] | None = None,
) -> list[GradedReading]:
    """The page's readings, or `only` those with these numbers."""
    places = [it for it in stored.places(page, entries) if only is None or it.number in only]
    records = await runs.get_readings(store, stored.name, [place.number for place in places])
    keys = [key for record in records if record for key in record.trail]
    replies = await cache.get_replies(store, keys)
    has_turns = stored.snapshot.spec.has_turns
    long = [each for each in places if each.entry.tasks and (has_turns or each.entry.item.conduct)]
    tasks = await load_tasks(store, (place.task for place in long))
    long_tasks = {place.number: tasks[place.task] for place in long}
    readings = []
    for place, record in zip(places, records, strict=True):
        if record is not None or not stored.kind.sparse:
            record = record or UNSTARTED
            calls = standing_calls([replies[key] for key in record.trail])
            readings.append(_reading(stored, place, record, calls, long_tasks.get(place.number)))
    await _find_labels(store, stored, readings)
    return readings


def _reading(
    stored: StoredRun,
    place: ReadingPlace,
    record: Reading,
    calls: list[StoredReply],
    task: Task | None,
) -> GradedReading:
    """The task is needed only where the model may have had several turns."""
    model, variant = stored.run.models[place.model], stored.snapshot.variants[place.variant]
    if (kind := stored.model_kinds[place.model]).stores_responses:
        calls = [replace(call, reply=kind.reply_in(call.reply)) for call in calls]
    dialogue = task and Dialogue(task).follow([call.reply for call in calls])
    own = len(dialogue.replies) if dialogue else 1
    reading = GradedReading(place, model.name, variant, record, calls[:own], calls[own:])
    if task and task.turns:
        reading.asked = (text_of(task.prompt.messages[-1]), *task.turns)
    reading.play = dialogue.play if dialogue else None
    return reading


async def _find_labels(store: Store, stored: StoredRun, readings: list[GradedReading]) -> None:
    if items := await labelled_items(store, list({each.item.id for each in readings})):
        known = [each for each in readings if each.item.id in items and each.calls]
        found = await find_labels(store, stored, [each.label_names(stored) for each in known])
        for reading, labels in zip(known, found, strict=True):
            reading.labels = labels


async def forget_overruns(store: Store, stored: StoredRun) -> None:
    """Deletes the grades of graders that ran out of time, so that they are tried again."""
    for page in range(stored.page_count):
        kept = await load_grades(store, stored.name, page)
        rest = {number: grade for number, grade in kept.items() if not grade.overran}
        if len(rest) < len(kept):
            await save_grades(store, stored.name, page, rest)


async def _grade_page(
    store: Store,
    stored: StoredRun,
    page: int,
    readings: list[GradedReading],
    grader: SuiteGrader,
    pause: Pause | None,
) -> None:
    kept, changed = await load_grades(store, stored.name, page), False
    # A reading that waits for the judge to settle it keeps its grade meanwhile. Without those that
    # are in doubt, the score would be too high.
    waiting = kept if stored.snapshot.settles else {}
    answered = [
        each
        for each in readings
        if each.record.status == "answered" or (each.calls and each.place.number in waiting)
    ]
    for reading in answered:
        reading.grade = grade_of(reading, kept.get(reading.place.number))
    if taken := await take_earlier_grades(store, stored, answered):
        kept, changed = kept | taken, True
    due = [each for each in answered if _is_due(each.grade, stored)]
    tasks = await load_tasks(store, (each.place.task for each in due if each.judge_calls))
    async with grader.ready_for((each.item, _answer(each)) for each in due):
        grades = []
        for reading in due:
            grades.append(_grade(stored, grader, reading, tasks))
            if pause:
                await pause()
    for reading, new in zip(due, grades, strict=True):
        old = reading.grade
        if old and new.outcome == "ungraded":  # Keep the old grade: its grader's file may be gone.
            continue
        if old and old.version < GRADERS_VERSION:
            reading.renewed = old.score != new.score
            if (old.outcome, old.score, old.grades) == (new.outcome, new.score, new.grades):
                new.since = old.since or old.version
        reading.grade = new
        # A failure of a judge or a Python grader is not stored, so that it is tried again.
        if new.outcome != "ungraded" or new.overran:
            kept[reading.place.number], changed = new, changed or new != old
    if changed:
        await save_grades(store, stored.name, page, kept, answered)


def _is_due(grade: Grade | None, stored: StoredRun) -> bool:
    """A reading is graded again if its grade is outdated, or a judge may have settled it since."""
    if grade is None or grade.version < GRADERS_VERSION:
        return True
    return bool(grade.doubted) and stored.snapshot.settles


def _grade(
    stored: StoredRun, grader: SuiteGrader, reading: GradedReading, tasks: dict[str, Task]
) -> Grade:
    found = None
    if reading.judge_calls:
        replies = [call.reply for call in (*reading.calls, *reading.judge_calls)]
        found = verdicts(tasks[reading.place.task], replies)
    only_the_last = stored.snapshot.spec.has_turns and not stored.model_kinds[0].is_called
    earlier = [call.reply for call in reading.calls[:-1]]
    if stored.snapshot.spec.has_episodes:  # Its turns are what it said to the user.
        said = (it for it in reading.calls[-1].reply.steps if it.role == "assistant")
        earlier = [Reply(it.text) for it in [*said][:-1] if not (it.model or it.ran_tools)]
    around = Circumstances(
        None if only_the_last else earlier,
        reading.latency_s,
        reading.cost_usd,
        lambda: msgspec.json.decode(msgspec.json.encode(to_row(stored, reading))),
    )
    settled_by = [call.reply for call in reading.judge_calls] if stored.snapshot.settles else None
    return grader.grade(reading.item, _answer(reading), found, reading.play, around, settled_by)


def _answer(reading: GradedReading) -> Reply:
    return (reading.play and reading.play.answer) or reading.calls[-1].reply

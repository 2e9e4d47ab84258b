"""Finds the grades that earlier runs gave to the same replies, so that a repeat computes none.

A grade depends on the suite, the item and the replies. A reply is named by a hash and never changes
while a run uses it. So a reading takes the grade of an earlier one that has all three in common.
Nothing more is stored for this, and a run that is pruned leaves no grade behind.
"""

from collections.abc import AsyncIterator, Sequence
from contextlib import suppress
from itertools import groupby

import msgspec

from evalq.providers.errors import InputError
from evalq.runner.grading.grade import Grade
from evalq.runner.grading.version import GRADERS_VERSION
from evalq.runner.runs.results.grade_pages import grade_of, load_grades
from evalq.runner.runs.results.graded import GradedReading
from evalq.runner.runs.snapshot import StoredRun, load_run
from evalq.workers.store import runs
from evalq.workers.store.connection import Store
from evalq.workers.store.errors import UnreadableError

_RECENT_RUNS, _RUNS_SEARCHED = 20, 3


async def take_earlier_grades(
    store: Store, stored: StoredRun, readings: Sequence[GradedReading]
) -> dict[int, Grade]:
    """Gives ungraded readings the grades that are found, and returns those by reading."""
    rules = stored.snapshot.spec.rules
    wanted = [
        each
        for each in readings
        # A reading that made a call is new. An app's reply also depends on the run's settings.
        if not (each.grade or each.record.attempts)
        if not (stored.model_kinds[each.place.model].stores_responses)
    ]
    if not (wanted and all(rule.is_repeatable(1.0) for rule in rules.values())):
        return {}
    doubtful = [name for name, rule in rules.items() if not rule.is_repeatable(0.0)]
    with suppress(UnreadableError, InputError):  # An earlier run may be damaged, or just deleted.
        async for earlier in _runs_graded_alike(store, stored):
            lacking = [each for each in wanted if each.grade is None]
            async for reading, grade in _grades_in(store, stored, earlier, lacking):
                if all(grade.grades.get(name) == 1 for name in doubtful):
                    reading.grade, grade.since = grade, None
            if all(each.grade for each in lacking):
                break
    return {each.place.number: each.grade for each in wanted if each.grade}


async def _runs_graded_alike(store: Store, stored: StoredRun) -> AsyncIterator[StoredRun]:
    recent = await runs.get_runs(store, (await runs.names(store))[:_RECENT_RUNS])
    models = {model.name for model in stored.run.models}
    names = [
        run.name
        for run in recent
        if run.suite == stored.run.suite and run.name != stored.name
        if any(model.name in models for model in run.models)
    ]
    for name in names[:_RUNS_SEARCHED]:
        earlier = await load_run(store, name)
        if _how_graded(earlier) == _how_graded(stored):
            yield earlier


def _how_graded(stored: StoredRun) -> bytes:
    """It is compared as stored, since a suite that was just read has tuples in place of lists."""
    snapshot = stored.snapshot
    return msgspec.msgpack.encode((snapshot.spec, snapshot.variants, snapshot.settles))


async def _grades_in(
    store: Store, stored: StoredRun, earlier: StoredRun, readings: Sequence[GradedReading]
) -> AsyncIterator[tuple[GradedReading, Grade]]:
    """Looks for each reading under the same model, and at the same place in the list of items."""
    lanes = {model.name: lane for lane, model in enumerate(earlier.run.models)}
    repeats, numbered = earlier.snapshot.repeats, []
    for reading in readings:
        place, item = reading.place, reading.place.number // stored.readings_an_item
        if reading.model in lanes and place.repeat < repeats and item < earlier.snapshot.item_count:
            offset = (place.variant * repeats + place.repeat) * len(lanes) + lanes[reading.model]
            numbered.append((item * earlier.readings_an_item + offset, reading))
    page_size = earlier.items_a_page * earlier.readings_an_item
    for page, group in groupby(numbered, lambda pair: pair[0] // page_size):
        entries, pairs, same_entry = await earlier.page(store, page), [], None
        for number, reading in group:
            entry, item = reading.place.entry, number % page_size // earlier.readings_an_item
            if entry is same_entry or entry in entries[item].every:
                pairs.append((number, reading))
                same_entry = entry
        if not (pairs and (kept := await load_grades(store, earlier.name, page))):
            continue
        records = await runs.get_readings(store, earlier.name, [number for number, _ in pairs])
        for (number, reading), record in zip(pairs, records, strict=True):
            if record and (record.trail, record.error) == (reading.record.trail, None):
                grade = grade_of(reading, kept.get(number))
                if grade and grade.version == GRADERS_VERSION and grade.outcome != "ungraded":
                    yield reading, grade

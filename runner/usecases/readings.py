"""A run's readings: as rows, or item by item."""

from collections.abc import AsyncIterator, Sequence
from contextlib import suppress
from difflib import get_close_matches
from itertools import groupby

from msgspec import Struct

from evalq.providers.errors import InputError
from evalq.providers.messages import Prompt
from evalq.runner.columns import Columns, conditions, fits
from evalq.runner.grading.grade import SuiteGrader
from evalq.runner.runs.queueing.walk import load_tasks
from evalq.runner.runs.results.readings import GradedReading, graded_page, graded_pages
from evalq.runner.runs.results.rows import ExportedRow, to_row
from evalq.runner.runs.results.transcript import prompt_text
from evalq.runner.runs.snapshot import NO_ROW, StoredRun
from evalq.workers.replies import question_text
from evalq.workers.store.connection import Store

_OWN = ("score", "outcome", "status", "model", "variant")
_ROUNDING = 1e-9


class ItemResult(Struct):
    run: str
    item: str
    prompts: dict[str, str]  # By variant, and by repeat if they are shuffled.
    reference: str | None
    readings: list[ExportedRow]


class FoundItems(Struct):
    run: str
    total_items: int
    total_readings: int
    items: list[ItemResult]


class Wanted:
    """`--where` over an item's columns and, where it has none of that name, a reading's own."""

    def __init__(self, stored: StoredRun, where: Sequence[str] = (), failed: bool = False) -> None:
        self._values, self._failed = conditions(where), failed
        self._missed_below = stored.kind.missed_below - _ROUNDING
        self.of_items = [each for each in where if not conditions([each]).keys() & _OWN]

    def takes(self, reading: GradedReading) -> bool:
        grade, item, status = reading.grade, reading.item, reading.record.status
        score = grade.score if grade else None
        outcome = grade.outcome if grade else status
        missed = outcome in ("failed", "ungraded") if score is None else score < self._missed_below
        if self._failed and not missed:
            return False
        if not self._values:
            return True
        own = (self._as_typed(score), outcome, status, reading.model, reading.variant or "")
        columns = Columns(item.columns)
        facts = {name: fact for name, fact in zip(_OWN, own, strict=True) if not columns.has(name)}
        return fits(item.id, facts | columns, self._values)

    def _as_typed(self, score: float | None) -> str:
        """0.67 names two thirds, as `show` prints it, but nothing is rounded to 0 or 1."""
        if score is None:
            return "none"
        near = round(score, 2) if 0 < round(score, 2) < 1 else score
        for typed in self._values.get("score", ()):
            with suppress(ValueError):
                if any(abs(float(typed) - each) < _ROUNDING for each in (score, near)):
                    return typed
        return repr(score)


async def row_pages(
    store: Store, stored: StoredRun, where: Sequence[str] = ()
) -> AsyncIterator[list[ExportedRow]]:
    async for readings in reading_pages(store, stored, where):
        yield await rows_of(store, stored, readings)


async def rows_of(
    store: Store, stored: StoredRun, readings: Sequence[GradedReading]
) -> list[ExportedRow]:
    """The exported rows with their prompts. A run of replies from elsewhere may have none."""
    digests = [each.place.task if each.place.entry.tasks else "" for each in readings]
    texts = {
        digest: (question_text(Prompt(task.prompt.messages)), task.prompt.system)
        for digest, task in (await load_tasks(store, filter(None, digests))).items()
    }
    rows = [to_row(stored, reading) for reading in readings]
    for row, digest in zip(rows, digests, strict=True):
        row.prompt, row.system = texts.get(digest, (None, None))
    return rows


async def reading_pages(
    store: Store, stored: StoredRun, where: Sequence[str] = ()
) -> AsyncIterator[list[GradedReading]]:
    wanted, found = Wanted(stored, where), False
    async for page in graded_pages(store, stored, wanted.of_items):
        given = (reading for reading in page if reading.record.error != NO_ROW)
        if readings := list(filter(wanted.takes, given)):
            found = True
            yield readings
    if not found and len(where) > len(wanted.of_items):
        raise InputError(f"No reading of {stored.name} has {' and '.join(where)}. Check --where.")


async def find_items(
    store: Store, stored: StoredRun, wanted: Wanted, limit: int | None
) -> FoundItems:
    found = FoundItems(stored.name, 0, 0, [])
    async for page in graded_pages(store, stored, wanted.of_items):
        for _, group in groupby(filter(wanted.takes, page), lambda each: each.item.id):
            readings = list(group)
            found.total_items += 1
            found.total_readings += len(readings)
            if limit is None or len(found.items) < limit:
                found.items.append(await _with_prompts(store, stored, readings))
    return found


async def read_item(store: Store, stored: StoredRun, item: str, wanted: Wanted) -> ItemResult:
    readings = list(filter(wanted.takes, await _readings_of(store, stored, item)))
    if not readings:
        raise InputError(f"No reading of item {item} matches. Drop --failed or --where.")
    return await _with_prompts(store, stored, readings)


async def _with_prompts(
    store: Store, stored: StoredRun, readings: list[GradedReading]
) -> ItemResult:
    digests = {}
    for place in (each.place for each in readings):
        repeat = f"repeat {place.repeat}" if stored.snapshot.spec.shuffled else ""
        for variant, digest in zip(stored.snapshot.variants, place.entry.tasks, strict=False):
            digests[f"{variant or ''} {repeat}".strip()] = digest
    tasks = await load_tasks(store, digests.values())
    prompts = {title: prompt_text(tasks[digest].prompt) for title, digest in digests.items()}
    rows = await rows_of(store, stored, readings)
    item = readings[0].item
    return ItemResult(stored.name, item.id, prompts, item.reference, rows)


async def _readings_of(store: Store, stored: StoredRun, item: str) -> list[GradedReading]:
    grader = SuiteGrader(stored.snapshot.spec)
    nearest: list[str] = []
    async for page, entries in stored.pages(store):
        ids = [entry.item.id for entry in entries]
        if item in ids:
            readings = await graded_page(store, stored, page, entries, grader)
            if found := [reading for reading in readings if reading.item.id == item]:
                return found
        nearest = nearest or get_close_matches(item, ids, n=3) or ids[:3]
    raise InputError(f"{stored.name} has no item {item!r}. It has {', '.join(nearest)} and so on.")

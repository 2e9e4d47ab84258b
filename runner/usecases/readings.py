"""A run's readings: all of them as rows, or those of one item."""

from collections.abc import AsyncIterator, Sequence
from difflib import get_close_matches

from msgspec import Struct

from evalq.providers.errors import InputError
from evalq.runner.grading.grade import Grader
from evalq.runner.runs.readings import GradedReading, graded_page, graded_pages
from evalq.runner.runs.rows import ExportedRow, to_row
from evalq.runner.runs.snapshot import NO_ROW, StoredRun
from evalq.runner.runs.transcript import prompt_text
from evalq.runner.runs.walk import load_tasks
from evalq.workers.store.connection import Store


class ItemResult(Struct):
    run: str
    item: str
    prompts: dict[str, str]  # By variant, and by repeat if they are shuffled.
    reference: str | None
    readings: list[ExportedRow]


async def row_pages(
    store: Store, stored: StoredRun, where: Sequence[str] = ()
) -> AsyncIterator[list[ExportedRow]]:
    async for page in graded_pages(store, stored, where):
        yield [to_row(stored, reading) for reading in page if reading.record.error != NO_ROW]


async def read_item(store: Store, stored: StoredRun, item: str) -> ItemResult:
    readings = await _readings_of(store, stored, item)
    digests = {}
    for place in (each.place for each in readings):
        repeat = f"repeat {place.repeat}" if stored.snapshot.spec.shuffled else ""
        for variant, digest in zip(stored.snapshot.variants, place.entry.tasks, strict=False):
            digests[f"{variant or ''} {repeat}".strip()] = digest
    tasks = await load_tasks(store, digests.values())
    prompts = {title: prompt_text(tasks[digest].prompt) for title, digest in digests.items()}
    rows = [to_row(stored, reading) for reading in readings]
    return ItemResult(stored.name, item, prompts, readings[0].item.reference, rows)


async def _readings_of(store: Store, stored: StoredRun, item: str) -> list[GradedReading]:
    grader = Grader(stored.snapshot.spec)
    nearest: list[str] = []
    async for page, entries in stored.pages(store):
        ids = [entry.item.id for entry in entries]
        if item in ids:
            readings = await graded_page(store, stored, page, entries, grader)
            if found := [reading for reading in readings if reading.item.id == item]:
                return found
        nearest = nearest or get_close_matches(item, ids, n=3) or ids[:3]
    raise InputError(f"{stored.name} has no item {item!r}. It has {', '.join(nearest)} and so on.")

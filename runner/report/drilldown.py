"""Chooses the readings that a report file embeds, so that each number can link to its readings."""

import asyncio
from collections.abc import AsyncIterator, Sequence
from contextlib import closing
from dataclasses import dataclass, field

import msgspec

from evalq.providers.messages import Image
from evalq.runner.analysis.findings import Findings
from evalq.runner.analysis.gradebook import Gradebook
from evalq.runner.report.formatting.formatter import Formatter
from evalq.runner.report.images import MOST_IMAGES
from evalq.runner.report.shown import ShownItem, ViewerData, first_entries, tasks_of
from evalq.runner.runs.queueing.walk import load_tasks
from evalq.runner.runs.results.readings import graded_pages
from evalq.runner.runs.snapshot import StoredRun
from evalq.workers.store.connection import Store

DISPUTES_SHOWN = 60

_MOST_READINGS = 30_000
_MOST_TEXT_BYTES = 40_000_000  # Measured before compression.
_MOST_COLOURED = 1_000_000  # Characters of code, which take about two seconds.
_FORMATTED_WITHIN_S = 10


@dataclass
class DrillDown:
    items: dict[str, ShownItem] = field(default_factory=dict)
    readings: list[msgspec.Raw] = field(default_factory=list)
    images: set[Image] = field(default_factory=set)
    text_bytes: int = 0


async def read_drilldown(
    store: Store, stored: StoredRun, book: Gradebook, findings: Findings, where: Sequence[str]
) -> DrillDown:
    """Load the readings. Of a very large run, keep the disputed items and every nth other."""
    with closing(Formatter(_FORMATTED_WITHIN_S, _MOST_COLOURED)) as formatter:
        formatter.start()
        found, batches = DrillDown(), []
        # Each page is formatted in the other process while the next is read.
        async for readings in _chosen(store, stored, book, findings, where, found):
            batches.append(asyncio.create_task(formatter.format(readings)))
        found.readings = [msgspec.Raw(each) for batch in batches for each in await batch]
    return found


async def _chosen(
    store: Store,
    stored: StoredRun,
    book: Gradebook,
    findings: Findings,
    where: Sequence[str],
    found: DrillDown,
) -> AsyncIterator[list[bytes]]:
    """Yield each page's chosen readings as JSON, and add their items and images to `found`."""
    disputes = findings.audit.disputes[:DISPUTES_SHOWN] if findings.audit else []
    disputed = {dispute.item for dispute in disputes}
    stride = max(1, -(-sum(row.readings for row in book.standings) // _MOST_READINGS))
    wanted = disputed | {item.id for item in book.items[::stride]}
    viewer = ViewerData(stored)
    async for page in graded_pages(store, stored, where):
        readings = [each for each in page if each.item.id in wanted]
        entries = first_entries(readings)
        tasks = await load_tasks(store, tasks_of(entries.values()))
        chosen = []
        for shown in viewer.readings(readings):
            item = shown["item"]
            has_room = found.text_bytes < _MOST_TEXT_BYTES and len(found.images) < MOST_IMAGES
            if item not in found.items and (has_room or item in disputed):
                found.items[item] = viewer.item(entries[item], tasks)
                found.text_bytes += len(msgspec.json.encode(found.items[item]))
                for task in tasks_of([entries[item]]):
                    found.images.update(tasks[task].prompt.images)
            if item in found.items:
                chosen.append(msgspec.json.encode(shown))
                found.text_bytes += len(chosen[-1])
        yield chosen

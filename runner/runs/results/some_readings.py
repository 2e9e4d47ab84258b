"""Reads chosen readings of a run a few at a time, so that long replies never fill the memory."""

from collections.abc import AsyncIterator, Iterable
from itertools import groupby

from evalq.runner.grading.grade import SuiteGrader
from evalq.runner.runs.results.readings import GradedReading, graded_page, read_page
from evalq.runner.runs.snapshot import StoredRun
from evalq.workers.store.connection import Store

_AT_ONCE = 200


async def readings_among(
    store: Store,
    stored: StoredRun,
    numbers: Iterable[int] | None = None,
    grader: SuiteGrader | None = None,
) -> AsyncIterator[GradedReading]:
    """The readings that exist among these numbers, or else all, in order of their numbers.

    With a `grader` they have their grades. A duel's are not to be read in this way, because each
    of its grades depends on another reading.
    """
    count = stored.snapshot.item_count * stored.readings_an_item
    wanted = range(count) if numbers is None else sorted({n for n in numbers if 0 <= n < count})
    a_page = stored.items_a_page * stored.readings_an_item
    for page, group in groupby(wanted, lambda number: number // a_page):
        entries, own = await stored.page(store, page), list(group)
        for start in range(0, len(own), _AT_ONCE):
            only = set(own[start : start + _AT_ONCE])
            for reading in await (
                graded_page(store, stored, page, entries, grader, only=only)
                if grader
                else read_page(store, stored, page, entries, only=only)
            ):
                yield reading

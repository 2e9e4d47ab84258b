"""Lists the replies, prompts and images that a run uses, a page at a time."""

from collections.abc import AsyncIterator

from evalq.runner.archive.format import Page
from evalq.runner.runs.queueing.walk import UNSTARTED, load_tasks, walk
from evalq.runner.runs.snapshot import StoredRun
from evalq.workers.steps import Router
from evalq.workers.store import cache, runs
from evalq.workers.store.cache import Kind
from evalq.workers.store.connection import Store


async def contents(
    store: Store, stored: StoredRun
) -> AsyncIterator[tuple[Page, dict[Kind, set[str]]]]:
    """Yield each page, with the hashes of its replies, tasks, images and long items."""
    router = Router(stored.run)
    async for number, entries in stored.pages(store):
        # Read grades before records, so that in an active run no grade is newer than its record.
        grades = await runs.get_grades(store, stored.name, number)
        places = list(stored.places(number, entries))
        found = await runs.get_progress(store, stored.name, [place.number for place in places])
        records = {place.number: each for place, each in zip(places, found, strict=True) if each}
        digests = {task for entry in entries for each in entry.every for task in each.tasks}
        tasks = await load_tasks(store, digests)
        # An unfinished reading may have replies that were paid for and that no record names yet.
        unfinished = [
            (place, record or UNSTARTED)
            for place, record in zip(places, found, strict=True)
            if place.entry.tasks and stored.lacks(record)
        ]
        trails = [record.trail for record in records.values()]
        trails += [tuple(each.trail) for each in await walk(store, router, unfinished, tasks)]
        images = {image.digest for task in tasks.values() for image in task.prompt.images}
        replies = {key for trail in trails for key in trail}
        if any(kind.waits_for_calls for kind in stored.model_kinds):
            replies |= await _waited_for(store, replies)
        items = await runs.long_items(
            store, stored.name, number * stored.items_a_page, len(entries)
        )
        needed: dict[Kind, set[str]] = {
            "reply": replies,
            "blob": digests | images,
            "item": {*items},
        }
        yield Page(entries, records, grades), needed


async def _waited_for(store: Store, keys: set[str]) -> set[str]:
    """The calls that episodes and apps made. An edited agent reuses them, so they are kept."""
    replies = (await cache.get_replies(store, keys)).values()
    inner = {key for each in replies for step in each.reply.steps for key in step.keys}
    return set(await cache.get_bills(store, inner))  # Any that are gone are left out.

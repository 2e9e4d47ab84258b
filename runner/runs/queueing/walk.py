"""Follows each reading through the cache to its first missing call, and queues that call."""

from asyncio import Event
from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from math import inf
from typing import Literal

import msgspec
from msgspec.structs import replace

from evalq.providers.apps.responses import NoReplyError
from evalq.providers.kinds import kind_of
from evalq.providers.messages import Reply
from evalq.runner.runs.queueing.reuse import named_replies
from evalq.runner.runs.snapshot import ReadingPlace, StoredRun
from evalq.workers.job import Reading, Rubric, Task
from evalq.workers.steps import NO_VERDICT, RoutedCall, Router
from evalq.workers.store import cache, queue, replacements, runs
from evalq.workers.store.connection import Store
from evalq.workers.store.errors import Found
from evalq.workers.store.prune import relying
from evalq.workers.store.queue import Move, Planned, as_json

UNSTARTED = Reading("pending")


class Cursor(msgspec.Struct):
    """How far the cache takes a reading. With no `step` left it is answered."""

    place: ReadingPlace
    task: Task
    start: Reading
    trail: list[str]
    replies: list[Reply] = []  # Their text is left out where no later call depends on it.
    saved_nanousd: int = 0
    step: RoutedCall | None = None
    error: str | None = None
    failed: bool = False
    settles: Rubric | None = None  # See `Job.settles`.

    def look_ahead(self, router: Router) -> None:
        place = self.place
        try:
            self.step = router.next_step(self.task, place.number, place.repeat, self.replies)
        except NoReplyError as error:
            del self.trail[-1], self.replies[-1]
            self.step, self.error, self.failed = None, str(error), True


async def load_tasks(store: Store, digests: Iterable[str]) -> dict[str, Task]:
    return decode_tasks(await cache.get_blobs(store, set(digests)))


def decode_tasks(blobs: Mapping[str, bytes]) -> dict[str, Task]:
    return Found({digest: cache.decode_task(data) for digest, data in blobs.items()})


async def walk(
    store: Store,
    router: Router,
    starts: Iterable[tuple[ReadingPlace, Reading]],
    tasks: Mapping[str, Task],
    named: Mapping[str, str] = {},
    settles: Mapping[int, Rubric] = {},
) -> list[Cursor]:
    """`named` is from `named_replies`: the replies of `run:NAME` are used before any others.

    `settles` has, by reading, what a judge is to be asked in place of the task's own rubric.
    """
    cursors = [Cursor(place, tasks[place.task], start, [*start.trail]) for place, start in starts]
    for cursor in cursors if settles else ():
        cursor.settles = settles[cursor.place.number]
        cursor.task = replace(cursor.task, rubric=cursor.settles)
    # Unless the next call depends on a reply's text, its bill is enough, and no file is read.
    bills = partial(cache.get_bills, whole_from_tokens=_near_a_default_cap(router))
    look_up = cache.get_replies if settles or _needs_text(router, tasks) else bills
    known = await look_up(store, {key for cursor in cursors for key in cursor.trail})
    for cursor in cursors:
        cursor.replies += [known[key].reply for key in cursor.trail]
    moving = cursors
    while moving:
        for cursor in moving:
            cursor.look_ahead(router)
        await _follow_replacements(store, moving, named)
        asking = [(cursor, cursor.step.key) for cursor in moving if cursor.step]
        found = await look_up(store, [key for _, key in asking])
        moving = []
        for cursor, key in asking:
            if stored := found.get(key):
                cursor.trail.append(key)
                cursor.replies.append(stored.reply)
                cursor.saved_nanousd += stored.cost_nanousd or 0
                for step in stored.reply.steps:  # The simulated user's cost is kept apart.
                    cursor.saved_nanousd += (step.role == "user" and step.cost_nanousd) or 0
                moving.append(cursor)
            elif (
                cursor.step and cursor.step.call.needs_resume and cursor.start.status != "answered"
            ):
                cursor.step, cursor.error = None, NO_VERDICT
    return cursors


async def _follow_replacements(
    store: Store, cursors: Sequence[Cursor], named: Mapping[str, str]
) -> None:
    replaced = await replacements.find(store, [each.step.key for each in cursors if each.step])
    for cursor in cursors if named or replaced else ():
        if (step := cursor.step) and (key := named.get(step.key) or replaced.get(step.key)):
            cursor.step = replace(step, key=key)


def _near_a_default_cap(router: Router) -> float:
    """A reply with this many output tokens may have been cut off, and need a second ask."""
    caps = (model.params.max_output_tokens for model in router.run.models if model.default_cap)
    return 0.9 * min(filter(None, caps), default=inf)


def _needs_text(router: Router, tasks: Mapping[str, Task]) -> bool:
    """Whether a reading's next step can depend on what its last reply says."""
    is_raw = any(kind_of(model).stores_responses for model in router.run.models)
    return is_raw or any(
        task.rubric or task.has_many_turns or task.prompt.episode for task in tasks.values()
    )


async def queue_readings(
    store: Store,
    router: Router,
    starts: Sequence[tuple[ReadingPlace, Reading]],
    named: Mapping[str, str] = {},
    *,
    asked: bool = False,
    settles: Mapping[int, Rubric] = {},
) -> None:
    """`asked` says that a sparse run does not have these readings yet, and must count them."""
    tasks = await load_tasks(store, (place.task for place, _ in starts))
    async with relying(store, router.run.name):
        cursors = await walk(store, router, starts, tasks, named, settles)
        planned = [_planned(router, cursor, asked) for cursor in cursors]
        await queue.put(store, router.run.name, planned)


async def queue_missing(store: Store, stored: StoredRun, stop: Event | None = None) -> None:
    """Queues every reading that still needs a call. It is harmless to do this twice, or in part."""
    router, named = Router(stored.run), await named_replies(store, stored.run)
    async for page, entries in stored.pages(store):
        places = list(stored.places(page, entries))
        records = await runs.get_readings(store, stored.name, [place.number for place in places])
        starts = [
            (place, record or UNSTARTED)
            for place, record in zip(places, records, strict=True)
            if stored.lacks(record)
        ]
        await queue_readings(store, router, starts, named)
        if stop and stop.is_set():
            return


def _planned(router: Router, cursor: Cursor, asked: bool) -> Planned:
    place, step, attempts = cursor.place, cursor.step, cursor.start.attempts
    if step:
        job = router.job(step, place.number, place.task, place.repeat, cursor.trail, attempts)
        job = replace(job, settles=cursor.settles) if cursor.settles else job
        move = Move.to_job(router.run.lane_id(step.lane), job)
    else:
        status: Literal["failed", "answered"] = "failed" if cursor.failed else "answered"
        move = Move.to_record(Reading(status, tuple(cursor.trail), attempts, cursor.error))
    start = as_json(cursor.start) if asked else None
    unsaid = cursor.start.status == "answered" and not cursor.start.error
    again = unsaid and (step is not None or len(cursor.trail) > len(cursor.start.trail))
    failed_again = cursor.failed and cursor.start.status == "failed"  # Nothing was saved.
    return Planned(place.number, move, 0 if failed_again else cursor.saved_nanousd, start, again)

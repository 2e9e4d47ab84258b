"""Carries out tickets: gathers what each needs, makes its call, and hands back its result."""

import asyncio
import time
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import structlog

from evalq.providers.client import Client
from evalq.providers.errors import Failure
from evalq.providers.messages import Reply
from evalq.workers import results
from evalq.workers.blobs import image_cache, task_cache
from evalq.workers.job import StoredReply, Task
from evalq.workers.lane import ServedLane
from evalq.workers.retry import through_outages
from evalq.workers.steps import next_call
from evalq.workers.store import cache
from evalq.workers.store.connection import Store
from evalq.workers.store.errors import LostError, UnreadableError
from evalq.workers.store.queue import Result, Ticket

_HOPELESS = {
    "exhausted": Failure(
        "invalid",
        "cut_connection",
        "its attempts ran out, and the worker died or lost its lease during the last one",
    ),
    "oversized": Failure(
        "invalid",
        "too_long",
        "this call alone needs more tokens than the limit allows in a minute (tpm); "
        "shorten the prompt, lower max_output_tokens or raise the limit",
    ),
    "always_cut": Failure(
        "invalid",
        "cut_connection",
        "it was cut before its reply, and such calls are cut at the same second every time, "
        "so it was not bought again",
    ),
}
_LOST = Failure(
    "invalid", "bad_request", "Redis has lost this call's prompt or image; start a new run"
)

log = structlog.get_logger()


class Prepared(NamedTuple):
    """A ticket with all that its call needs."""

    lane: ServedLane
    ticket: Ticket
    task: Task
    earlier: list[Reply]
    images: dict[str, bytes]


class Caller:
    def __init__(self, store: Store, client: Client, finish: Callable[[Result], None]) -> None:
        self._store = store
        self._client = client
        self._finish = finish
        self._tasks = task_cache(store)
        self._images = image_cache(store)
        self.image_bytes_in_flight = 0

    async def start(
        self, tickets: Sequence[Ticket], lanes: Mapping[str, ServedLane], calls: asyncio.TaskGroup
    ) -> None:
        try:
            for prepared in await self.prepare(tickets, lanes, self._finish):
                calls.create_task(self._call(prepared))
        except UnreadableError as error:
            if len(tickets) == 1:
                return self._finish(results.handed_back(tickets[0], str(error)))
            for ticket in tickets:  # One at a time, to find whose fault it is.
                await self.start([ticket], lanes, calls)

    async def prepare(
        self,
        tickets: Sequence[Ticket],
        lanes: Mapping[str, ServedLane],
        finish: Callable[[Result], None],
        with_images: bool = True,
    ) -> list[Prepared]:
        """Fetches for all the tickets together. Those that will make no call are finished.

        If any needs something that cannot be read, this raises and finishes none.
        """
        for ticket in tickets:
            if ticket.unreadable:
                raise UnreadableError(ticket.unreadable)
        live, prepared = [each for each in tickets if each.verdict not in _HOPELESS], []
        tasks = await self._tasks.fetch(ticket.job.task for ticket in live)
        images = await self._images.fetch(
            image.digest for task in tasks.values() if with_images for image in task.prompt.images
        )
        trails = [_stored_keys(ticket) for ticket in live]
        keys = {key for trail in trails for key in trail}
        stored = await through_outages(lambda: cache.get_replies(self._store, keys))

        for ticket in tickets:
            if failure := _HOPELESS.get(ticket.verdict):
                finish(results.failed(lanes[ticket.lane], ticket, failure))
        for ticket, trail in zip(live, trails, strict=True):
            lane = lanes[ticket.lane]
            try:
                task = tasks[ticket.job.task]
                shown = task.prompt.images if with_images else ()
                own_images = {image.digest: images[image.digest] for image in shown}
                earlier = [stored[key] for key in trail]
            except LostError:
                finish(results.failed(lane, ticket, _LOST))
                continue
            if ticket.verdict == "cached":
                cost = earlier[-1].cost_nanousd
                finish(results.cached(lane, ticket, task, _replies(earlier), cost))
            else:
                prepared.append(Prepared(lane, ticket, task, _replies(earlier), own_images))
        return prepared

    async def _call(self, prepared: Prepared) -> None:
        lane, ticket, _, _, images = prepared
        image_bytes = sum(map(len, images.values()))
        self.image_bytes_in_flight += image_bytes
        try:
            self._finish(await self._send(prepared))
        except Exception as error:
            # One job's surprise must not cut off every other call in flight.
            log.exception("a call broke evalq", lane=ticket.lane, key=ticket.job.key)
            message = f"a fault in evalq ({type(error).__name__}); the worker's log has the details"
            failure = Failure("invalid", "garbled", message, maybe_billed=True)
            self._finish(results.failed(lane, ticket, failure))
        finally:
            self.image_bytes_in_flight -= image_bytes

    async def _send(self, prepared: Prepared) -> Result:
        lane, ticket, task, earlier, images = prepared
        call = next_call(task, earlier, queued=True)
        assert call, "a job is queued only for a reading that has a next call"
        started = time.monotonic()
        outcome, gauges = await self._client.send(
            lane.model, lane.access, call.prompt, images, call.hint
        )
        latency_s = time.monotonic() - started
        if isinstance(outcome, Failure):
            result = results.failed(lane, ticket, outcome, latency_s)
            log.debug("attempt failed", model=lane.model.name, error=outcome.message)
        else:
            result = results.answered(lane, ticket, task, [*earlier, outcome], latency_s)
        result.gauges = gauges
        return result


def _stored_keys(ticket: Ticket) -> tuple[str, ...]:
    job = ticket.job
    return (*job.trail, job.key) if ticket.verdict == "cached" else job.trail


def _replies(stored: Sequence[StoredReply]) -> list[Reply]:
    return [entry.reply for entry in stored]

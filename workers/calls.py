"""Makes the calls for a worker's tickets (admitted jobs), and returns their results."""

import time
from base64 import b64encode
from collections.abc import Awaitable, Callable, Mapping, Sequence
from typing import NamedTuple, Protocol, TypeVar

from msgspec.structs import replace

from evalq.providers.client import Client
from evalq.providers.errors import Failure
from evalq.providers.keys import call_key, model_digest
from evalq.providers.messages import Reply
from evalq.providers.model import TIMEOUT_S, Access, Gauges, Model
from evalq.providers.passing import pass_on
from evalq.workers import results
from evalq.workers.job import Task
from evalq.workers.lane import ServedLane
from evalq.workers.logs import is_verbose, log
from evalq.workers.retry import through_outages
from evalq.workers.second_ask import HIGHER_TIMEOUT_S, with_higher_cap
from evalq.workers.steps import Call
from evalq.workers.store import cache
from evalq.workers.store.connection import Store
from evalq.workers.store.errors import Found, LostError, UnreadableError
from evalq.workers.store.queue import Result, Ticket
from evalq.workers.store.recent import Recent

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
_LOST = Failure("invalid", "garbled", "Redis has lost this call's prompt or image; start a new run")
_IMAGE_BYTES = 192 * 2**20

T = TypeVar("T")


class Prepared(NamedTuple):
    """An admitted job, with the task, earlier replies and images that its call needs."""

    lane: ServedLane
    ticket: Ticket
    task: Task
    earlier: list[Reply]
    images: dict[str, bytes]

    @property
    def in_conversation(self) -> bool:
        """Whether the call is one of several turns with the model under test."""
        return self.lane.role == "agent" or (self.task.has_many_turns and not self.call.is_judges)

    @property
    def call(self) -> Call:
        call = self._call_as_keyed()
        if conversation := call.prompt.session:
            # An app gets another id for each repeat, and for each run that asks it anew.
            model, repeat = self.lane.model, self.ticket.job.repeat
            salt = model.salt or self.lane.router.run.salt
            session = call_key(model_digest(model), conversation, repeat, salt)
            return replace(call, prompt=replace(call.prompt, session=session))
        return call

    def _call_as_keyed(self) -> Call:
        job = self.ticket.job
        if job.caller:
            return Call(self.task.prompt, self.task.hint)
        # A second ask repeats the call that gave the last reply.
        replies = self.earlier[:-1] if job.cap else self.earlier
        return self.lane.router.call_of_job(self.task, job.reading, replies)

    @property
    def model(self) -> Model:
        model, params = self.lane.model, self.task.params
        model = replace(model, params=params) if params else model
        return with_higher_cap(model) if self.ticket.job.cap else model

    @property
    def access(self) -> Access:
        """A second ask gets more time for its longer reply, unless the user has set the timeout."""
        access = self.lane.access
        if self.ticket.job.cap and access.timeout_s == TIMEOUT_S:
            return replace(access, timeout_s=HIGHER_TIMEOUT_S)
        return access


class WaitingHost(Protocol):
    """Runs the jobs that wait for model calls of their own. The runner has the code for those."""

    async def run(
        self, job: Prepared, call_app: Callable[[Access], Awaitable[Reply | Failure]]
    ) -> Reply | Failure: ...

    def stop(self) -> None: ...


class Caller:
    def __init__(self, store: Store, client: Client, host: WaitingHost | None = None) -> None:
        self.store, self.client, self._host = store, client, host
        self.image_bytes_in_flight = 0
        self.hosted = 0  # Jobs in flight that wait for calls of their own.
        self._images = Recent[bytes](_IMAGE_BYTES)
        self._verbose = is_verbose()

    async def prepare(
        self, tickets: Sequence[Ticket], lanes: Mapping[str, ServedLane], with_images: bool = True
    ) -> tuple[list[Prepared], list[Result]]:
        """Fetches what tickets need. Returns the calls to make, and the other tickets' results."""
        if unreadable := next((each.unreadable for each in tickets if each.unreadable), None):
            raise UnreadableError(unreadable)
        tasks = await self._fetch(
            self.store.recent_tasks, cache.decode_task, {t.job.task for t in tickets}
        )
        shown = {
            each.digest for task in tasks.values() if with_images for each in task.prompt.images
        }
        images = await self._fetch(self._images, b64encode, shown)
        keys = {key for ticket in tickets for key in _stored_keys(ticket)}
        stored = await through_outages(lambda: cache.get_replies(self.store, keys))

        prepared, finished = [], []
        for ticket in tickets:
            lane = lanes[ticket.lane]
            try:
                task = ticket.job.with_its_rubric(tasks[ticket.job.task])
                own = {each.digest: images[each.digest] for each in task.prompt.images if shown}
                replies = [stored[key].reply for key in _stored_keys(ticket)]
            except LostError:
                finished.append(results.failed(lane, ticket, _LOST))
                continue
            if ticket.verdict == "call":
                prepared.append(Prepared(lane, ticket, task, replies, own))
            elif ticket.verdict == "cached":
                saved = stored[ticket.job.key].cost_nanousd
                finished.append(results.cached(lane, ticket, task, replies, saved))
            else:
                finished.append(results.failed(lane, ticket, _HOPELESS[ticket.verdict]))
        return prepared, finished

    async def call(self, prepared: Prepared) -> Result:
        lane, ticket, task, earlier, images = prepared
        started, image_bytes = time.monotonic(), sum(map(len, images.values()))
        self.image_bytes_in_flight += image_bytes
        if self._verbose:
            log.debug("call sent", **lane.names(ticket.job.key), attempt=ticket.attempts)
        try:
            call = prepared.call
            if ticket.streams:
                self.client.streams.prefer(lane.model)
            client, model, access = self.client, prepared.model, prepared.access
            if self._host and lane.waits_for_calls:
                sent = self._hosted(self._host, prepared)
            elif task.request:
                sent = pass_on(client, client.streams, model, access, task.request, call.prompt)
            else:
                in_turns = prepared.in_conversation
                sent = client.send(model, access, call.prompt, images, call.hint, in_turns)
            outcome, gauges = await sent
            latency_s = time.monotonic() - started
            if isinstance(outcome, Failure):
                if task.request or task.params:
                    outcome = results.for_its_sender(outcome)
                result = results.failed(lane, ticket, outcome, latency_s)
            else:
                result = results.answered(lane, ticket, task, [*earlier, outcome], latency_s)
            result.gauges = gauges
            return result
        except Exception as error:
            # A bug in one call must not cancel the other calls in flight.
            log.exception("a call broke evalq", **lane.names(ticket.job.key))
            said = f"a fault in evalq ({type(error).__name__}); the worker's log has the details"
            return results.failed(
                lane, ticket, Failure("invalid", "garbled", said, maybe_billed=True)
            )
        finally:
            self.image_bytes_in_flight -= image_bytes

    async def _hosted(
        self, host: WaitingHost, job: Prepared
    ) -> tuple[Reply | Failure, Gauges | None]:
        async def call_app(access: Access) -> Reply | Failure:
            return (await self.client.send(job.model, access, job.call.prompt, job.images))[0]

        self.hosted += 1
        try:
            return await host.run(job, call_app), None
        finally:
            self.hosted -= 1

    async def _fetch(
        self, kept: Recent[T], decode: Callable[[bytes], T], digests: set[str]
    ) -> Found[T]:
        found = Found(kept.among(digests))
        if missing := digests - found.keys():
            blobs = await through_outages(lambda: cache.get_blobs(self.store, missing))
            for digest, data in blobs.items():
                found[digest] = decode(data)
                kept.add(digest, found[digest], len(data))
        return found


def _stored_keys(ticket: Ticket) -> tuple[str, ...]:
    job = ticket.job
    return (*job.trail, job.key) if ticket.verdict == "cached" else job.trail

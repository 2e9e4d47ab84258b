"""Puts single calls in a run's queue, and waits until a worker has settled them.

This is how the relay, an app and an agent get the run's rate limits, retries, budget and cache.
"""

import asyncio
import itertools
import math
import secrets
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple, Self

import msgspec
from msgspec.structs import replace

from evalq.providers.keys import digest, model_digest
from evalq.providers.model import Model
from evalq.providers.tokens import input_tokens
from evalq.providers.whole_request import Refusal
from evalq.workers.job import Bounds, Job, Reading, Role, Run, StoredReply, Task
from evalq.workers.retry import through_outages, unless_outage
from evalq.workers.second_ask import HIGHER_CAP
from evalq.workers.store import cache, packing, replacements, waited
from evalq.workers.store.connection import Store
from evalq.workers.store.queue import as_json
from evalq.workers.store.state import RunState, read_run_state
from evalq.workers.store.waited import Asked, Notices

_BATCH, _BATCH_BYTES = 256, 16 * 2**20
_LOOK_EVERY_S = 0.25
_WAIT_THROUGH_PAUSE_MS = 120_000
_WAIT_FOR_A_WORKER_S = 15  # Longer than a worker's lease, so that a restart of Redis is no stop.
_decode_record = msgspec.json.Decoder(Reading).decode

# Makes the item of a relay's run for a call, from its number, its task's hash and its lane.
EntryMaker = Callable[[int, str, int], bytes]


class RunStoppedError(Exception):
    """A call cannot be answered, because its lane has paused or its run was cancelled."""

    def __init__(
        self, cause: str, message: str = "", lane: str | None = None, until: float | None = None
    ) -> None:
        super().__init__(message or cause)
        self.cause, self.message, self.lane = cause, message, lane
        self.until = until  # When the pause ends by itself, in seconds since the epoch.


class Settled(msgspec.Struct, frozen=True):
    """A finished call. It has no reply only if the provider or evalq refused this very request."""

    model: Model
    task: Task
    key: str
    stored: StoredReply | None
    cached: bool = False
    error: str | None = None
    refusal: Refusal | None = None


class CalledLane(NamedTuple):
    id: str
    number: int
    model: Model  # As the run has stored it.
    digests: dict[bool, str]  # The model's part of a cache key, by whether the call is typed.


@dataclass(eq=False, slots=True)
class WaitedCall:
    lane: CalledLane
    task: Task
    images: Mapping[str, bytes]
    bounds: Bounds
    key: str
    replaces: str | None
    repeat: int
    cut_off: Settled | None = None  # In a second ask, the call that it repeats.
    keeps_its_key: bool = False  # It wants this very reply, even if a fresh one has replaced it.
    is_queued: bool = False
    outcome: asyncio.Future[Settled | RunStoppedError] = field(default_factory=asyncio.Future)


class WaitedCalls:
    """The waited calls that one process makes in one run. Any worker of the run may serve them."""

    def __init__(self, store: Store, run: Run, entry: EntryMaker | None = None) -> None:
        self.run = run
        self.store, self._entry = store, entry
        self._id = secrets.token_hex(8)
        self._unsent: list[WaitedCall] = []
        self._queued: dict[int, WaitedCall] = {}
        self._has_unsent = asyncio.Event()
        self._adding_a_lane = asyncio.Lock()
        self._lanes: dict[tuple[str, Role], CalledLane] = {}
        self._unserved_since: dict[str, float] = {}
        self._stopped: RunStoppedError | None = None
        self._fault: Exception | None = None

    async def __aenter__(self) -> Self:
        first = await through_outages(lambda: waited.first_number(self.store, self.run))
        self._numbers = itertools.count(first)
        # Most stores have none, and asking once saves each call a round trip.
        self._follows_replacements = await through_outages(lambda: replacements.are_any(self.store))
        self._notices = Notices(self.store, "settled", self._id)
        jobs = (self._keep_sending(), self._keep_hearing(), self._keep_watching())
        self._tasks = [asyncio.create_task(each) for each in jobs]
        for task in self._tasks:
            task.add_done_callback(self._note_fault)
        return self

    async def __aexit__(self, *_: object) -> None:
        self.stop("interrupted")
        for task in self._tasks:
            task.cancel()
        await asyncio.wait(self._tasks)
        await self._notices.close()
        await unless_outage(waited.forget_caller(self.store, self._id))
        if self._fault:
            raise self._fault

    def stop(self, cause: str, message: str = "") -> None:
        """Ends every wait, now and later, with a RunStoppedError."""
        self._stopped = self._stopped or RunStoppedError(cause, message)
        for call in (*self._unsent, *self._queued.values()):
            _resolve(call, self._stopped)
        self._unsent, self._queued = [], {}

    async def lane(self, model: Model, role: Role) -> CalledLane:
        """The run gets the lane at its first use."""
        if (model.name, role) not in self._lanes:
            async with self._adding_a_lane:
                if self.run.lane_of(model.name, role) is None:
                    add = partial(waited.with_lane, self.store, self.run.name, model, role)
                    self.run = await through_outages(add)
            index = self.run.lane_of(model.name, role) or 0
            own = self.run.lane_models[index]
            digests = {typed: model_digest(own, typed) for typed in (False, True)}
            self._lanes[model.name, role] = CalledLane(self.run.lane_id(index), index, own, digests)
        return self._lanes[model.name, role]

    def submit(self, call: WaitedCall) -> None:
        if self._stopped:
            return _resolve(call, self._stopped)
        self._unsent.append(call)
        return self._has_unsent.set()

    async def _keep_sending(self) -> None:
        for batch in itertools.count(1):
            await self._has_unsent.wait()
            calls = _one_batch(self._unsent)
            found = await through_outages(partial(self._cached_replies, calls))
            values: dict[str, bytes] = {}
            asked = [self._asked(call, found.get(call.key), values) for call in calls]
            names = (self.run.name, self._id, batch, self._notices.heard)
            await through_outages(partial(waited.ask, self.store, *names, asked, values))
            del self._unsent[: len(calls)]
            if not self._unsent:
                self._has_unsent.clear()
            for call in calls:
                call.is_queued = True
                if stored := found.get(call.key):
                    _resolve(
                        call, Settled(call.lane.model, call.task, call.key, stored, cached=True)
                    )

    async def _cached_replies(self, calls: list[WaitedCall]) -> dict[str, StoredReply]:
        keys = [call.key for call in calls] if self._follows_replacements else []
        replaced = await replacements.find(self.store, keys)
        for call in calls if replaced else ():
            call.key = call.key if call.keeps_its_key else replaced.get(call.key, call.key)
        return await cache.get_replies(self.store, [call.key for call in calls])

    def _asked(
        self, call: WaitedCall, stored: StoredReply | None, values: dict[str, bytes]
    ) -> Asked:
        """Gives the call its number, and adds to `values` what must be stored with it."""
        number, record, task = next(self._numbers), None, msgspec.json.encode(call.task)
        name = digest(task)
        if self._entry or not stored:
            blobs = {name: task, **call.images}
            values |= {f"blob:{each}": packing.unmistakable(blobs[each]) for each in blobs}
        if self._entry:
            values[f"entry:{number}"] = self._entry(number, name, call.lane.number)
            start = Reading("answered", (call.key,)) if stored else Reading("pending")
            record = as_json(replace(start, lane=call.lane.number))
        if stored:
            return Asked(number, call.lane.id, None, record, stored.cost_nanousd or 0)
        tokens = call.bounds.input_tokens or input_tokens(call.lane.model, call.task.prompt)
        cap = HIGHER_CAP if call.cut_off else None
        job = Job(number, call.key, name, tokens, call.repeat, cap=cap, replaces=call.replaces)
        self._queued[number] = call
        self.store.recent_tasks.add(name, call.task, len(task))
        return Asked(
            number, call.lane.id, as_json(replace(job, caller=self._id, bounds=call.bounds)), record
        )

    async def _keep_hearing(self) -> None:
        while True:
            notices = await through_outages(self._notices.next)
            records, found = {}, {}
            for field_name, notice in notices:
                record, _, reply = notice.partition(b"\n")  # A short reply comes with its notice.
                it = records[int(field_name)] = _decode_record(record)
                if reply:
                    found[it.trail[-1]] = cache.decode_reply(reply)
            keys = [key for it in records.values() for key in it.trail if key not in found]
            found |= await through_outages(partial(cache.get_replies, self.store, keys))
            for number, it in records.items():
                stored = found[it.trail[-1]] if it.status == "answered" else None
                if number in self._queued:
                    call = self._queued.pop(number)
                    ending = (stored, bool(stored) and not it.attempts, it.error, it.refusal)
                    _resolve(call, Settled(call.lane.model, call.task, call.key, *ending))

    async def _keep_watching(self) -> None:
        while True:
            await asyncio.sleep(_LOOK_EVERY_S)
            # Only calls that were queued before this look are judged by what it finds.
            if not (waiting := [each for each in self._queued.items() if each[1].is_queued]):
                continue
            if not (state := await unless_outage(read_run_state(self.store, self.run))):
                self._unserved_since.clear()
                continue
            stops = self._stops(state)
            for number, call in waiting if stops else ():
                if call.lane.id in stops and number in self._queued:
                    _resolve(self._queued.pop(number), stops[call.lane.id])

    def _stops(self, state: RunState) -> dict[str, RunStoppedError]:
        """The lanes whose waiting calls will not be answered. Calls in flight may still be."""
        stops, now, since = {}, time.monotonic(), self._unserved_since
        unserved = [each.id for each in state.lanes if each.active and each.id not in state.served]
        self._unserved_since = {lane: since.get(lane, now) for lane in unserved}
        for lane in state.lanes:
            pause = lane.pause
            if state.ledger.cancelled:
                stops[lane.id] = RunStoppedError("cancelled", "the run was cancelled", lane.id)
            elif pause and (pause.until_ms or math.inf) > state.now_ms + _WAIT_THROUGH_PAUSE_MS:
                until = pause.until_ms and pause.until_ms / 1000
                stops[lane.id] = RunStoppedError(pause.cause, pause.message, lane.id, until)
            elif now - self._unserved_since.get(lane.id, now) > _WAIT_FOR_A_WORKER_S:
                why = "no worker has this model's settings and API key"
                stops[lane.id] = RunStoppedError("no_worker", why, lane.id)
        return stops

    def _note_fault(self, task: asyncio.Task[None]) -> None:
        """Nobody may be left waiting if, say, Redis has lost the run. The error is raised later."""
        if not task.cancelled() and isinstance(error := task.exception(), Exception):
            self._fault = self._fault or error
            self.stop("unreadable", str(error))


def _one_batch(calls: list[WaitedCall]) -> list[WaitedCall]:
    """The first calls. Redis drops a connection whose one command is too large."""
    size = 0
    for count, call in enumerate(calls[:_BATCH], 1):
        size += len(call.task.request.body) if call.task.request else 0
        if (size := size + sum(map(len, call.images.values()))) > _BATCH_BYTES:
            return calls[:count]
    return calls[:_BATCH]


def _resolve(call: WaitedCall, outcome: Settled | RunStoppedError) -> None:
    if not call.outcome.done():
        call.outcome.set_result(outcome)

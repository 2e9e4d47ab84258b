"""The worker: one loop that records finished calls in Redis, and asks it for jobs to start."""

import asyncio
import itertools
import math
import os
import random
import secrets
import socket
import time
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from evalq.providers.client import Client
from evalq.providers.errors import InputError
from evalq.providers.model import Access, Model
from evalq.workers import results
from evalq.workers.alarm import Alarm
from evalq.workers.batching.service import Batching
from evalq.workers.calls import Caller, Prepared, WaitingHost
from evalq.workers.job import run_of
from evalq.workers.lane import ServedLane
from evalq.workers.logs import is_verbose, log
from evalq.workers.retry import through_outages, unless_outage
from evalq.workers.serving import ServedRuns
from evalq.workers.store import queue
from evalq.workers.store.connection import FORMAT_VERSION, Store
from evalq.workers.store.errors import UnreadableError
from evalq.workers.store.queue import Result, Ticket
from evalq.workers.store.state import Activity, Hold, Presence
from evalq.workers.store.waited import Notices

DEFAULT_CAPACITY = 2048

_BATCH = 256
_MAX_IMAGE_BYTES_IN_FLIGHT = 256 * 2**20
_LOOK_FOR_LANES_EVERY_S = 1
# A round trip to Redis costs more than the jobs in it, so a busy worker lets them gather.
_TICK_S, _TICK_FROM_CALLS = 0.01, 16
# A caller sends its next call only once it has a reply, so there each tick would be lost time.
_TICK_FROM_WAITED_CALLS = 256
_ASKED_EARLY_S = 0.003  # A lane that is due this soon joins the round trip.
# For the same reason a reply waits to be stored with others, for a share of the time that its call
# took. The share is small if something else waits for that reply.
_LONGEST_LINGER_S, _LINGER_SHARE, _AWAITED_LINGER_SHARE = 0.2, 0.25, 0.035
_LONG_CALL_S = 0.9  # A little under LONG_CALL_MS in leases.lua.
_FREED_BY_A_RESULT = {"slots", "budget", "first_reply", "outage"}
_REDIS_AWAY: tuple[int, Hold] = (500, "worker")
_OUT_OF_JOBS = {"idle", "backoff"}
_AT_A_STANDSTILL = {"idle", "paused", "batch", "unreadable"}
_DAMAGED = "Its ledger or one of its jobs is lost or damaged. Start the run anew."
_STEPS_A_BEAT = 5
_LAST_CHANCE_S = 0.5


class _RedisGoneError(Exception):
    """Ends a worker that was told to stop, and is only waiting for Redis to come back."""


class _Lease(NamedTuple):
    attempt: str
    since: float


class Worker:
    """Serves every lane that `access` gives it a way to call, or only those of `only_run`."""

    def __init__(
        self,
        store: Store,
        access: Callable[[Model], Access | None],
        *,
        only_run: str | None = None,
        capacity: int = DEFAULT_CAPACITY,
        lease_ms: int = queue.LEASE_MS,
        host: WaitingHost | None = None,
        activity: Activity | None = None,
    ) -> None:
        self.id = f"{socket.gethostname()}-{os.getpid()}-{secrets.token_hex(3)}"
        self.saturation = 0.0
        self.in_flight = 0  # Jobs that were taken, and whose results are not yet recorded.
        self.resting = asyncio.Event()  # Set while it has no call in flight, and none to start.
        self._store = store
        self._access = access
        self._host = host
        self._activity = activity or Activity()
        self._only_run = only_run
        self._capacity = capacity
        self._lease_ms = lease_ms
        self._serving = ServedRuns(store, access, only_run)
        self._refusal: InputError | None = None
        self._held: dict[str, _Lease] = {}  # The leases to renew, by cache key, oldest first.
        self._finished: list[Result] = []
        self._fed: set[str] = set()  # The lanes that have got new jobs since the last turn.
        self._tick_from = _TICK_FROM_CALLS
        self._numbers = itertools.count(1)
        self._alarm = Alarm()
        self._waits_for_a_result = False
        self._verbose = is_verbose()
        self._stopping = asyncio.Event()
        self._told = self._serving.summary()
        self._beat_at = 0.0
        self._look_at = 0.0
        self._held_until = 0.0

    @property
    def is_present(self) -> bool:
        """Whether this worker has recently told Redis which lanes it serves."""
        return time.time() - self._beat_at < self._lease_ms / 2000

    def hold_back(self, seconds: float) -> None:
        """Takes no job for that long, and so leaves the processor to other work."""
        self._held_until = time.monotonic() + seconds
        self._alarm.set(self._held_until)

    def stop(self) -> None:
        """Takes no more jobs. `work` returns once those in flight are settled."""
        self._stopping.set()
        if self._host:
            self._host.stop()
        self._alarm.set()

    def look_again(self) -> None:
        """Looks for new jobs at once. Call it after queueing some."""
        self._look_at = 0.0
        for lane in self._serving.lanes.values():
            lane.ask_at = math.inf  # The look resets this for each lane that has jobs.
        self._alarm.set()

    async def work(self) -> None:
        try:
            await self._work()
        except* _RedisGoneError:
            log.warning("stopping without Redis; this worker holds no reply")
        else:
            await unless_outage(queue.sign_off(self._store, self.id))
        if self._refusal:
            raise self._refusal

    async def _work(self) -> None:
        async with Client() as client, asyncio.TaskGroup() as tasks:
            caller = Caller(self._store, client, self._host)
            watching = tasks.create_task(self._leave_if_redis_is_gone())
            await through_outages(self._store.raise_format)
            await through_outages(self._look_for_lanes)
            beating = tasks.create_task(self._keep_beating())
            listening = tasks.create_task(self._listen_for_arrivals())
            batching = Batching(caller, self._access, self.id, self._lease_ms)
            batched = tasks.create_task(batching.work(lambda: self._serving.lanes, self._stopping))
            while not self._stopping.is_set() or self.in_flight:
                await self._settle()
                fed, self._fed = self._fed, set()
                if time.monotonic() >= self._look_at or any(map(self._serving.is_new, fed)):
                    await through_outages(self._look_for_lanes)
                    self._look_at = time.monotonic() + _LOOK_FOR_LANES_EVERY_S
                for lane in filter(None, map(self._serving.lanes.get, fed)):
                    if lane.hold in _OUT_OF_JOBS or lane.ask_at == math.inf:
                        lane.ask_at = 0.0
                if self._has_room(caller):
                    await self._admit(caller, tasks)
                await self._sleep(caller)
            self.resting.set()
            await batched
            beating.cancel()
            watching.cancel()
            listening.cancel()

    async def _listen_for_arrivals(self) -> None:
        """Hears of new jobs at once, so that they need not wait for the next look."""
        arrivals = Notices(self._store, "arrivals")
        try:
            while True:
                lanes = {lane.decode() for _, lane in await through_outages(arrivals.next)}
                if fed := {each for each in lanes if self._only_run in (None, run_of(each))}:
                    self._fed |= fed
                    self._alarm.set()
        finally:
            await arrivals.close()

    async def _leave_if_redis_is_gone(self) -> None:
        """A stopping worker waits for Redis only while it has calls to record.

        Its batches need no wait, since the next worker takes them up from any step.
        """
        await self._stopping.wait()
        while True:
            # Two looks, so that a heartbeat which is merely late does not count as an outage.
            was_present = self.is_present
            await asyncio.sleep(_LAST_CHANCE_S)
            if not (self.in_flight or was_present or self.is_present):
                raise _RedisGoneError

    def _finish(self, lane: ServedLane, result: Result, *, has_caller: bool = False) -> None:
        if self._verbose:
            log.debug("call ended", **lane.names(result.key), **results.for_the_log(result))
        self._finished.append(result)
        is_last = len(self._finished) == self.in_flight
        if is_last or has_caller or len(self._finished) >= _BATCH:
            return self._alarm.set()
        is_awaited = self._waits_for_a_result or (result.move and result.move.job)
        share = _AWAITED_LINGER_SHARE if is_awaited else _LINGER_SHARE
        took_s = (result.latency_ms or 0) / 1000  # A failure has no latency, so it goes at once.
        return self._alarm.set(time.monotonic() + min(_LONGEST_LINGER_S, share * took_s))

    def _free_slots(self, caller: Caller) -> int:
        """A job that waits for calls takes no slot, so that there is always room for its calls."""
        return self._capacity - self.in_flight + caller.hosted

    def _has_room(self, caller: Caller) -> bool:
        return (
            not self._stopping.is_set()
            and self._free_slots(caller) > 0
            and time.monotonic() >= self._held_until
            and caller.image_bytes_in_flight < _MAX_IMAGE_BYTES_IN_FLIGHT
        )

    async def _sleep(self, caller: Caller) -> None:
        """Sleeps until a lane is due to be asked, or a result is due to be stored."""
        if self._stopping.is_set() and not self.in_flight:
            return
        lanes = [lane for lane in self._serving.lanes.values() if lane.ask_at < math.inf]
        has_room, holds = self._has_room(caller), {lane.hold for lane in lanes}
        self._waits_for_a_result = not (has_room and holds.isdisjoint(_FREED_BY_A_RESULT))
        if self.in_flight or not holds <= _AT_A_STANDSTILL:
            self.resting.clear()
        else:
            self.resting.set()
        self._alarm.set(min([self._look_at, *(lane.ask_at for lane in lanes if has_room)]))
        if self._held_until > time.monotonic():
            self._alarm.set(self._held_until)
        await self._alarm.sleep(_TICK_S if self.in_flight >= self._tick_from else 0)

    async def _settle(self) -> None:
        while self._finished:
            batch, self._finished = self._finished[:_BATCH], self._finished[_BATCH:]
            number = next(self._numbers)
            await through_outages(partial(queue.settle, self._store, self.id, number, batch))
            self.in_flight -= len(batch)
            for result in batch:
                if (lease := self._held.get(result.key)) and lease.attempt == result.attempt:
                    del self._held[result.key]
                if result.kind == "blocked":
                    log.info("lane paused", lane=result.lane, reason=result.message)
                elif result.kind == "unreadable":
                    self._leave_alone(run_of(result.lane), str(result.message))
            self._ask_again_after(batch)
            if len(self._finished) < _BATCH:
                return

    def _ask_again_after(self, batch: list[Result]) -> None:
        fed = {result.move.lane if result.move else result.lane for result in batch}
        for name, lane in self._serving.lanes.items():
            if lane.hold in _FREED_BY_A_RESULT or (name in fed and lane.hold in _OUT_OF_JOBS):
                lane.ask_at = 0.0

    async def _admit(self, caller: Caller, tasks: asyncio.TaskGroup) -> None:
        now = time.monotonic()
        due = [lane for lane in self._serving.lanes.values() if lane.ask_at <= now + _ASKED_EARLY_S]
        if not due:
            return
        # The last lane gets any room that the others leave, so the order varies.
        random.shuffle(due)
        terms = [lane.todays_terms() for lane in due]
        room = min(_BATCH, self._free_slots(caller))
        prefix = f"{self.id}:{next(self._numbers)}:"
        # An outage is not waited out here: a full Redis admits no job, but the loop must go on
        # storing replies. If the response is lost, its leases expire and the jobs come back.
        admitted = await unless_outage(
            queue.admit(self._store, terms, room, prefix, self._lease_ms)
        )
        tickets, holds = admitted or ([], [_REDIS_AWAY] * len(due))
        for lane, (wait_ms, hold) in zip(due, holds, strict=True):
            lane.ask_at, lane.hold = now + wait_ms / 1000, hold
            if hold == "unreadable":
                self._leave_alone(lane.router.run.name, _DAMAGED)
        self.in_flight += len(tickets)
        if tickets:
            self._tick_from = _TICK_FROM_WAITED_CALLS if tickets[0].job.caller else _TICK_FROM_CALLS
        self._held |= {it.job.key: _Lease(it.attempt_id, now) for it in tickets if it.attempt_id}
        await self._start(tickets, caller, tasks)

    async def _start(self, tickets: list[Ticket], caller: Caller, tasks: asyncio.TaskGroup) -> None:
        try:
            prepared, finished = await caller.prepare(tickets, self._serving.lanes)
        except UnreadableError as error:
            if len(tickets) > 1:
                for ticket in tickets:  # Try them one at a time, to find the unreadable ones.
                    await self._start([ticket], caller, tasks)
                return
            prepared, finished = [], [results.handed_back(tickets[0], str(error))]
        for result in finished:
            self._finish(self._serving.lanes[result.lane], result)
        for each in prepared:
            tasks.create_task(self._call(caller, each))

    async def _call(self, caller: Caller, prepared: Prepared) -> None:
        result = await caller.call(prepared)
        self._finish(prepared.lane, result, has_caller=bool(prepared.ticket.job.caller))

    def _leave_alone(self, run: str, why: str) -> None:
        if self._serving.leave_alone(run, why):
            self._look_at = 0.0

    async def _look_for_lanes(self) -> None:
        try:
            await self._store.check_format()
        except InputError as error:  # A newer evalq has begun to use this store.
            self._refusal = error
            self.stop()
            return
        await self._serving.look()
        if self._told != self._serving.summary():
            await self._beat()

    async def _keep_beating(self) -> None:
        interval_s = self._lease_ms / 4000
        while True:
            await through_outages(self._beat)
            cpu_s = time.process_time()
            # If this worker dies, its last heartbeat tells how long each call had run, and so which
            # to book at their worst case. That is why it beats more often while it has long calls.
            for step in range(_STEPS_A_BEAT):
                oldest = next(iter(self._held.values()), None)
                if step and oldest and time.monotonic() - oldest.since > _LONG_CALL_S:
                    await through_outages(self._beat)
                await asyncio.sleep(interval_s / _STEPS_A_BEAT)
            cpu_share = (time.process_time() - cpu_s) / interval_s
            self.saturation = min(1.0, max(cpu_share, self.in_flight / self._capacity))

    async def _beat(self) -> None:
        lanes, left = self._serving.summary()
        presence = Presence(
            self.id, lanes, self.in_flight, self.saturation, FORMAT_VERSION, left, self._activity
        )
        held = {call_key: lease.attempt for call_key, lease in self._held.items()}
        for silent in await queue.heartbeat(self._store, presence, held, self._lease_ms):
            log.info("worker lost", lost=silent)
        self._told, self._beat_at = (lanes, left), time.time()

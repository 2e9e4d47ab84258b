"""The limiter's scripts against the simulator's meters, on a clock that costs nothing to move."""

import heapq
import random
from itertools import count
from typing import NamedTuple

from msgspec.structs import replace

from evalq.providers.model import Gauge, Gauges
from evalq.providers.simulator.meters import Meter
from evalq.providers.simulator.roster import Behaviour
from evalq.workers.job import Job, Reading, Run
from evalq.workers.store import queue, runs
from evalq.workers.store.connection import Store
from evalq.workers.store.queue import Move, Planned, Result, StatedLimit, Terms
from tests.support.providers import model

RUN = Run("paced", "suite", 0, (model(),))
TERMS = Terms(RUN.lane_id(0), (StatedLimit("pool", True),), 5, 600_000, 2**50, 0, 0, True, True)
_START_MS = 10**12


class Pacing(NamedTuple):
    ratio: float  # Of the time taken to the limit's bound.
    refused: float


class Race:
    """`stages` are (calls a minute, seconds): the limit, and how long it is meant to last."""

    def __init__(self, url, stages, limiter="bucket", headers=False, workers=1, seed=0, gate=None):
        self._terms = replace(TERMS, gates=(gate,)) if gate else TERMS
        self._random, self._numbers = random.Random(seed), count(1)
        self._now_ms = self._start_ms = _START_MS + self._random.randrange(1000)
        self._store = Store(url, lambda: self._now_ms)
        self._stages, self._headers = stages, headers
        self._meters = [Meter("requests", rpm, Behaviour(limiter=limiter)) for rpm, _ in stages]
        self._calls = round(sum(rpm * seconds / 60 for rpm, seconds in stages))
        self._in_flight = [[] for _ in range(workers)]
        self._ask_at = [0] * workers
        self._answered = self._refused = 0

    async def run(self):
        async with self._store:
            await self._queue_jobs()
            while self._answered < self._calls:
                wake_at = [self._wakes_at(worker) for worker in range(len(self._ask_at))]
                self._now_ms = max(self._now_ms + 1, min(wake_at))
                await self._turn(wake_at.index(min(wake_at)))
        bound_ms = 1000 * sum(seconds for _, seconds in self._stages)
        refused = self._refused / (self._calls + self._refused)
        return Pacing((self._now_ms - self._start_ms) / bound_ms, refused)

    async def _queue_jobs(self):
        await self._store.redis.flushall()
        await runs.stage_items(self._store, "draft", [b""])
        await runs.create(self._store, RUN, "draft", b"", self._calls, 0)
        jobs = [Job(number, str(number), "task", 1) for number in range(self._calls)]
        planned = [Planned(job.reading, Move.to_job(TERMS.lane, job)) for job in jobs]
        await queue.put(self._store, RUN.name, planned)

    def _wakes_at(self, worker):
        return min([self._ask_at[worker], *(each[0] for each in self._in_flight[worker][:1])])

    async def _turn(self, worker):
        flying, results = self._in_flight[worker], []
        while flying and flying[0][0] <= self._now_ms + 5:
            results.append(heapq.heappop(flying)[-1])
        if results:
            self._answered += sum(result.kind == "reply" for result in results)
            await queue.settle(self._store, str(worker), next(self._numbers), results)
        if self._ask_at[worker] <= self._now_ms:
            prefix = f"{next(self._numbers)}:"
            tickets, [(wait_ms, _)] = await queue.admit(self._store, [self._terms], 256, prefix)
            self._ask_at[worker] = self._now_ms + wait_ms + self._random.randrange(1, 10)
            for ticket in tickets:
                result = self._call(ticket)
                late_ms = result.latency_ms or self._random.randrange(3, 40)
                heapq.heappush(flying, (self._now_ms + late_ms, next(self._numbers), result))

    def _call(self, ticket):
        job, now_s, meter = ticket.job, self._now_ms / 1000, self._meter()
        result = Result(ticket.lane, job.reading, job.key, "reply", ticket.attempt_id)
        if meter.wait_s(1, now_s):
            self._refused += 1
            result.kind, result.refunded = "rate_limited", True
        else:
            meter.take(1)
            result.stored, result.latency_ms = "{}", self._random.randrange(100, 300)
            result.move = Move.to_record(Reading("answered", (job.key,), 1))
        if self._headers:
            result.gauges = Gauges(Gauge(*meter.level(now_s)[1:]))
        return result

    def _meter(self):
        passed_s = (self._now_ms - self._start_ms) / 1000
        for meter, (_, seconds) in zip(self._meters, self._stages, strict=True):
            if (passed_s := passed_s - seconds) < 0:
                return meter
        return meter

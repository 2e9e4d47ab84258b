"""The limiter's scripts against providers' limiters, on a clock that costs nothing to move."""

import heapq
import random
from itertools import count, cycle
from types import SimpleNamespace
from typing import NamedTuple
from unittest.mock import patch

import limits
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
LARGE_FIRST = [8000] * 30 + [50] * 600
_START_MS = 10**12
_STRATEGIES = {
    "fixed window": limits.strategies.FixedWindowRateLimiter,
    "sliding log": limits.strategies.MovingWindowRateLimiter,
    "sliding counter": limits.strategies.SlidingWindowCounterRateLimiter,
}


class Pacing(NamedTuple):
    ratio: float  # Of the time taken to the limit's bound.
    refused: float


async def queue_jobs(store, run, sizes):
    await store.redis.flushall()
    await runs.stage_items(store, "draft", [b""])
    await runs.create(store, run, "draft", b"", len(sizes) // len(run.models), 0)
    jobs = [Job(number, str(number), "task", size) for number, size in enumerate(sizes)]
    moves = [Move.to_job(lane, job) for lane, job in zip(cycle(run.lane_ids), jobs)]
    await queue.put(store, run.name, [Planned(*each) for each in enumerate(moves)])


class Simulated:
    """The simulator's `bucket` or `window`."""

    def __init__(self, kind, per_minute, period_s):
        self._meter = Meter("", per_minute, Behaviour(limiter=kind, period_s=period_s))

    def accepts(self, amount, now_s):
        if self._meter.wait_s(amount, now_s):
            return False
        self._meter.take(amount)
        return True

    def gauge(self, now_s):
        return Gauge(*self._meter.level(now_s)[1:])


class Published:
    """One of the `limits` package's, which `Race` gives its clock."""

    def __init__(self, kind, per_minute, period_s):
        self._limiter = _STRATEGIES[kind](limits.storage.MemoryStorage())
        self._item = limits.RateLimitItemPerSecond(round(per_minute * period_s / 60), period_s)
        self._per_minute = per_minute

    def accepts(self, amount, _):
        return self._limiter.hit(self._item, cost=amount)

    def gauge(self, _):
        return Gauge(self._per_minute, self._limiter.get_window_stats(self._item).remaining)


class Race:
    """`stages` are (limit a minute, seconds that it is meant to last). A limit of 0 refuses all.

    The limit is on calls, or with `tokens` on their `sizes`. `noise` is the share of calls that
    are refused at any rate.
    """

    def __init__(
        self,
        url,
        stages,
        limiter="bucket",
        *,
        period_s=1,
        headers=False,
        sizes=(1,),
        tokens=False,
        noise=0,
        workers=1,
        seed=0,
        gate=None,
    ):
        self._terms = replace(TERMS, gates=(gate,)) if gate else TERMS
        self._random, self._numbers = random.Random(seed), count(1)
        self._now_ms = self._start_ms = _START_MS + self._random.randrange(round(1000 * period_s))
        self._store = Store(url, lambda: self._now_ms)
        self._stages, self._headers, self._tokens, self._noise = stages, headers, tokens, noise
        kind = Published if limiter in _STRATEGIES else Simulated
        self._meters = [limit and kind(limiter, limit, period_s) for limit, _ in stages]
        self._sizes, work = [], round(sum(limit * seconds / 60 for limit, seconds in stages))
        for size in cycle(sizes):
            if (work := work - (size if tokens else 1)) < 0:
                break
            self._sizes.append(size)
        self._calls = len(self._sizes)
        self._in_flight = [[] for _ in range(workers)]
        self._ask_at = [0] * workers
        self._answered = self._refused = self.admits = 0

    async def run(self):
        clock = SimpleNamespace(time=lambda: self._now_ms / 1000)
        with patch("limits.storage.memory.time", clock), patch("limits.strategies.time", clock):
            async with self._store:
                await queue_jobs(self._store, RUN, self._sizes)
                while self._answered < self._calls:
                    wake_at = [self._wakes_at(worker) for worker in range(len(self._ask_at))]
                    self._now_ms = max(self._now_ms + 1, min(wake_at))
                    await self._turn(wake_at.index(min(wake_at)))
        bound_ms = 1000 * sum(seconds for _, seconds in self._stages)
        refused = self._refused / (self._calls + self._refused)
        return Pacing((self._now_ms - self._start_ms) / bound_ms, refused)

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
            prefix, self.admits = f"{next(self._numbers)}:", self.admits + 1
            tickets, [(wait_ms, _)] = await queue.admit(self._store, [self._terms], 256, prefix)
            self._ask_at[worker] = self._now_ms + wait_ms + self._random.randrange(1, 10)
            for ticket in tickets:
                result = self._call(ticket)
                late_ms = result.latency_ms or self._random.randrange(3, 40)
                heapq.heappush(flying, (self._now_ms + late_ms, next(self._numbers), result))

    def _call(self, ticket):
        job, now_s, meter = ticket.job, self._now_ms / 1000, self._meter()
        result = Result(ticket.lane, job.reading, job.key, "reply", ticket.attempt_id)
        amount = job.input_tokens if self._tokens else 1
        is_noise = self._noise and self._random.random() < self._noise
        if meter and not is_noise and meter.accepts(amount, now_s):
            result.stored, result.latency_ms = "{}", self._random.randrange(100, 300)
            result.input_tokens = job.input_tokens
            result.move = Move.to_record(Reading("answered", (job.key,), 1))
        else:
            self._refused += 1
            result.kind, result.refunded = "rate_limited", True
        if self._headers:
            result.gauges = Gauges(**{"tokens" if self._tokens else "requests": meter.gauge(now_s)})
        return result

    def _meter(self):
        passed_s = (self._now_ms - self._start_ms) / 1000
        for meter, (_, seconds) in zip(self._meters, self._stages, strict=True):
            if (passed_s := passed_s - seconds) < 0:
                return meter
        return meter

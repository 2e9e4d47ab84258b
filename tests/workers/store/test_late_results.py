"""What a result means when much has happened since its call left."""

from itertools import count

import pytest

from evalq.workers.job import Job, Run
from evalq.workers.store import queue, runs
from evalq.workers.store.connection import Store
from evalq.workers.store.queue import Move, Planned, Result, StatedLimit, Terms
from evalq.workers.store.state import read_run_state
from tests.support.providers import model

RUN, RESERVATION, MINUTE_MS = Run("one", "suite", 0, (model(),)), 25, 60_000
GATE = StatedLimit("pool", True, rpm=1e9, concurrency=9)
TERMS = Terms(RUN.lane_id(0), (GATE,), 5, 1000, 2**50, 0, RESERVATION, True, False)


class Lane:
    def __init__(self, url):
        self.now_ms, self.numbers = 10**12, count(1)
        self.store = Store(url, lambda: self.now_ms)

    async def admit(self, after_ms=1000):
        self.now_ms += after_ms
        [ticket], _ = await queue.admit(self.store, [TERMS], 1, f"{next(self.numbers)}:")
        return ticket

    async def settle(self, ticket, kind, **more):
        job = ticket.job
        result = Result(ticket.lane, job.reading, job.key, kind, ticket.attempt_id, **more)
        await queue.settle(self.store, "worker", next(self.numbers), [result])
        return (await read_run_state(self.store, RUN)).lanes[0]


@pytest.fixture
async def lane(redis_url, redis):
    made = Lane(redis_url)
    await runs.stage_items(made.store, RUN.name, [b""])
    await runs.create(made.store, RUN, RUN.name, b"", 2, 10**12)
    jobs = [Job(number, f"call-{number}", "task", 1) for number in range(2)]
    planned = [Planned(job.reading, Move.to_job(TERMS.lane, job)) for job in jobs]
    await queue.put(made.store, RUN.name, planned)
    yield made
    await made.store.redis.aclose()


async def test_a_timeout_costs_its_own_reservation_though_a_dearer_call_has_ended_since(lane):
    short, dear = await lane.admit(), await lane.admit()
    await lane.settle(dear, "reply", stored="reply", cost=100 * RESERVATION, latency_ms=1)

    state = await lane.settle(short, "transient", cause="timeout", maybe_billed=True)

    assert state.unconfirmed == RESERVATION


async def test_time_in_which_nothing_was_sent_is_no_time_of_refusals(lane):
    async def refused_after(minutes):
        ticket = await lane.admit(minutes * MINUTE_MS)
        return await lane.settle(ticket, "rate_limited", refunded=True, message="Slow down")

    pauses = [(await refused_after(minutes)).pause for minutes in (1, 8 * 60, *[1] * 8)]

    assert pauses == [None] * 10
    assert (await refused_after(1)).pause.cause == "rate_limit"

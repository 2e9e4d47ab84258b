"""The store's scripts, in any order, against a plain model of what was asked and paid."""

import asyncio
import os
from collections import Counter
from itertools import count

import msgspec
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    invariant,
    precondition,
    rule,
    run_state_machine_as_test,
)

from evalq.workers.job import Job, Reading, Run
from evalq.workers.store import queue, runs
from evalq.workers.store.connection import Store
from evalq.workers.store.queue import LEASE_MS, Move, Planned, Result, StatedLimit, Terms
from evalq.workers.store.state import Presence, read_run_state
from tests.support.providers import model
from tests.support.rig import leftovers

READINGS, SLOTS, MAX_ATTEMPTS = 3, 3, 2
COST, RESERVATION, BUDGET = 10, 25, 70
# Both runs need the same calls.
RUNS = [Run(name, "suite", 0, (model(),)) for name in "ab"]
ANY_RUN, ANY_WORKER = st.sampled_from(RUNS), st.sampled_from("xy")
OUTCOMES = st.sampled_from(["reply", "reply", "rate_limited", "transient", "timeout", "invalid"])


def terms(run):
    gate = StatedLimit("pool", True, rpm=1e9, concurrency=SLOTS)
    return Terms(run.lane_id(0), (gate,), MAX_ATTEMPTS, 1000, 2**50, 0, RESERVATION, True, False)


class Scripts(RuleBasedStateMachine):
    def __init__(self, url, client):
        super().__init__()
        client.flushall()
        self.redis, self.loop, self.now_ms = client, asyncio.Runner(), 10**12
        self.store = Store(url, lambda: self.now_ms)
        self.numbers = count(1)
        self.in_hand = []  # Each ticket that is not settled, with its worker.
        self.last_settled = None
        self.paid, self.replies = Counter(), {}
        self.budgets = {run.name: BUDGET for run in RUNS}
        for run in RUNS:
            self.loop.run(runs.stage_items(self.store, run.name, [b""]))
            self.loop.run(runs.create(self.store, run, run.name, b"", READINGS, BUDGET))
            self.put(run)

    @rule(run=ANY_RUN)
    def put(self, run):
        jobs = [Job(number, f"call-{number}", "task", 1) for number in range(READINGS)]
        planned = [Planned(job.reading, Move.to_job(run.lane_id(0), job)) for job in jobs]
        self.loop.run(queue.put(self.store, run.name, planned))

    @rule(run=ANY_RUN, more=st.sampled_from([0, BUDGET]))
    def resume(self, run, more):
        self.budgets[run.name] += more
        self.loop.run(queue.reopen(self.store, run, self.budgets[run.name]))
        self.put(run)

    @rule(run=ANY_RUN)
    def cancel(self, run):
        self.loop.run(queue.cancel(self.store, run))

    @rule(worker=ANY_WORKER, order=st.permutations(RUNS))
    def admit(self, worker, order):
        self.now_ms += 1000
        prefix = f"{worker}:{next(self.numbers)}:"
        tickets, _ = self.loop.run(queue.admit(self.store, list(map(terms, order)), 4, prefix))
        for ticket in tickets:
            if ticket.verdict == "call":
                assert ticket.job.key not in self.replies, "a stored reply is bought again"
                assert ticket.attempts <= MAX_ATTEMPTS
            self.in_hand.append((worker, ticket))

    @precondition(lambda self: self.in_hand)
    @rule(which=st.integers(0, 5), outcome=OUTCOMES)
    def settle(self, which, outcome):
        worker, ticket = self.in_hand.pop(which % len(self.in_hand))
        self.last_settled = (worker, next(self.numbers), [self._result(ticket, outcome)])
        self.settle_again()

    @precondition(lambda self: self.last_settled)
    @rule()
    def settle_again(self):
        self.loop.run(queue.settle(self.store, *self.last_settled))

    @rule(worker=ANY_WORKER)
    def kill(self, worker):
        self.in_hand = [entry for entry in self.in_hand if entry[0] != worker]

    @rule(worker=ANY_WORKER)
    def only_one_worker_is_heard_until_leases_end(self, worker):
        held = {
            ticket.job.key: ticket.attempt_id for each, ticket in self.in_hand if each == worker
        }
        for _ in range(4):
            self.now_ms += LEASE_MS // 2
            self.loop.run(queue.heartbeat(self.store, Presence(worker, [], 0, 0), held))

    @invariant()
    def the_first_reply_to_a_call_is_the_one_stored(self):
        keys = [f"call-{number}" for number in range(READINGS)]
        stored = self.redis.mget([f"evalq:reply:{key}" for key in keys])
        assert [data and data.decode() for data in stored] == list(map(self.replies.get, keys))

    @invariant()
    def money_slots_and_jobs_add_up(self):
        holders = list(map(msgspec.msgpack.decode, self.redis.hvals("evalq:holders")))
        assert self.redis.zcard("evalq:leases") == len(holders) <= SLOTS
        for run in RUNS:
            state = self.loop.run(read_run_state(self.store, run))
            ledger, [lane] = state.ledger, state.lanes
            leased = {each["reading"] for each in holders if each["lane"] == lane.id}
            assert lane.spent == self.paid[run.name]
            assert (lane.in_flight, ledger.reserved) == (len(leased), RESERVATION * len(leased))
            assert lane.spent + lane.unconfirmed == ledger.committed >= lane.spent
            assert ledger.committed + ledger.reserved <= self.budgets[run.name]

            jobs = set(map(int, self.redis.hkeys(f"evalq:jobs:{run.name}")))
            queued = set(map(int, self.redis.zrange(f"evalq:queue:{lane.id}", 0, -1)))
            assert queued <= jobs <= queued | leased
            assert not queued & leased
            accounted_for = lane.answered + lane.failed + len(jobs)
            assert accounted_for <= READINGS
            assert accounted_for == READINGS or ledger.cancelled

    def teardown(self):
        try:
            self._resume_finishes_every_run()
        finally:
            self.loop.run(self.store.redis.aclose())
            self.loop.close()

    def _resume_finishes_every_run(self):
        self.in_hand = []
        self.only_one_worker_is_heard_until_leases_end("x")
        for run in RUNS:
            self.resume(run, 100 * BUDGET)
        for _ in range(4 * READINGS):
            self.admit("x", RUNS)
            while self.in_hand:
                self.settle(0, "reply")
        for run in RUNS:
            assert self.loop.run(read_run_state(self.store, run)).lanes[0].answered == READINGS
        assert not leftovers(self.redis)

    def _result(self, ticket, outcome):
        job = ticket.job
        result = Result(ticket.lane, job.reading, job.key, outcome, ticket.attempt_id or None)
        answered = Move.to_record(Reading("answered", (job.key,), ticket.attempts))
        failed = Move.to_record(Reading("failed", (), ticket.attempts, "no"))
        if ticket.verdict == "cached":
            result.kind, result.move = "cached", answered
        elif ticket.verdict == "exhausted" or outcome == "invalid":
            result.kind, result.move = "invalid", failed
        elif outcome == "reply":
            result.stored, result.cost, result.latency_ms = ticket.attempt_id, COST, 1
            result.move, result.input_tokens = answered, 1
            self.paid[ticket.lane[0]] += COST
            self.replies.setdefault(job.key, result.stored)
        elif outcome == "rate_limited":
            result.refunded = True
        else:
            result.kind, result.maybe_billed = "transient", outcome == "timeout"
            result.backoff_ms = 500
        return result


def test_no_order_of_scripts_loses_a_reading_or_unbalances_the_ledger(redis_url, redis):
    examples = int(os.environ.get("EVALQ_TEST_EXAMPLES", 40))
    run_state_machine_as_test(
        lambda: Scripts(redis_url, redis),
        settings=settings(max_examples=examples, stateful_step_count=30),
    )

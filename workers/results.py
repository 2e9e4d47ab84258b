"""Turns what happened to a ticket into the result that is settled."""

from bisect import bisect_left
from collections.abc import Sequence

from evalq.providers.errors import Failure
from evalq.providers.messages import Reply, Usage
from evalq.providers.prices import cost_nanousd
from evalq.workers.job import Reading, StoredReply, Task
from evalq.workers.lane import ServedLane
from evalq.workers.retry import backoff_s
from evalq.workers.store.queue import Move, Result, ResultKind, Ticket, as_json

LATENCY_BUCKETS_S = (0.1, 0.25, 0.5, 1.0, 2.5, 5.0, 10.0, 25.0, 50.0, 100.0, 250.0, float("inf"))

_ROUNDED_WAIT_MS = 1000  # A longer wait holds the whole pool, not the one job.


def answered(
    lane: ServedLane, ticket: Ticket, task: Task, replies: Sequence[Reply], latency_s: float | None
) -> Result:
    """For a call that gave the last of `replies`. One in a batch has no latency."""
    reply = replies[-1]
    result = _result(ticket, "reply")
    _add_bill(result, lane, reply.usage, reply.billed_nanousd)
    if latency_s is not None:
        result.latency_ms = round(latency_s * 1000)
        result.latency_bucket = str(LATENCY_BUCKETS_S[bisect_left(LATENCY_BUCKETS_S, latency_s)])
    result.stored = as_json(StoredReply(reply, result.cost, result.latency_ms))
    result.move = _next_move(lane, ticket, task, replies)
    return result


def cached(
    lane: ServedLane, ticket: Ticket, task: Task, replies: Sequence[Reply], cost: int | None
) -> Result:
    """For a job whose reply, the last of `replies`, someone else has stored meanwhile."""
    result = _result(ticket, "cached")
    result.move, result.saved = _next_move(lane, ticket, task, replies), cost
    return result


def failed(lane: ServedLane, ticket: Ticket, failure: Failure) -> Result:
    result = _result(ticket, failure.kind)
    result.cause, result.message = failure.cause, failure.message
    if failure.usage:
        _add_bill(result, lane, failure.usage, None)
    result.maybe_billed = failure.maybe_billed and result.cost is None
    result.retry_after_ms = _milliseconds(failure.retry_after_s)
    result.until_ms = _milliseconds(failure.until)
    if failure.kind in ("rate_limited", "blocked"):
        result.refunded = True
        if failure.kind == "rate_limited" and result.retry_after_ms:
            result.backoff_ms = min(result.retry_after_ms, _ROUNDED_WAIT_MS)
    elif failure.kind == "transient" and (
        wait_s := backoff_s(ticket.attempts, lane.access.max_attempts)
    ):
        result.backoff_ms = _milliseconds(max(wait_s, failure.retry_after_s or 0))
    else:
        result.move = _give_up(lane, ticket, failure.message)
    return result


def _result(ticket: Ticket, kind: ResultKind) -> Result:
    return Result(ticket.lane, ticket.job.reading, ticket.job.key, kind, ticket.attempt_id or None)


def _add_bill(result: Result, lane: ServedLane, usage: Usage | None, billed: int | None) -> None:
    result.cost = cost_nanousd(lane.model, usage, billed)
    if usage:
        result.input_tokens, result.output_tokens = usage.input_tokens, usage.output_tokens


def _next_move(lane: ServedLane, ticket: Ticket, task: Task, replies: Sequence[Reply]) -> Move:
    job, router = ticket.job, lane.router
    trail, attempts = (*job.trail, job.key), job.attempts + ticket.attempts
    step = router.next_step(task, job.reading, job.repeat, replies)
    if step is None:
        return Move.to_record(Reading("answered", trail, attempts))
    next_job = router.job(step, job.reading, job.task, job.repeat, trail, attempts)
    return Move.to_job(router.run.lane_id(step.lane), next_job)


def _give_up(lane: ServedLane, ticket: Ticket, message: str) -> Move:
    job = ticket.job
    attempts = job.attempts + ticket.attempts
    if lane.judges:
        return Move.to_record(Reading("answered", job.trail, attempts, f"judge: {message}"))
    return Move.to_record(Reading("failed", job.trail, attempts, message))


def _milliseconds(seconds: float | None) -> int | None:
    return None if seconds is None else round(seconds * 1000)

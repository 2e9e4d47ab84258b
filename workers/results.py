"""Turns the outcome of a call into a `Result`, which the worker then records in Redis."""

from bisect import bisect_left
from collections.abc import Sequence
from functools import reduce

from msgspec.structs import replace

from evalq.providers.apps.responses import NoReplyError
from evalq.providers.errors import Failure
from evalq.providers.kinds import kind_of
from evalq.providers.messages import Reply, ReplyStep, Usage, steps_cost
from evalq.providers.prices import assumed_nanousd, cost_nanousd
from evalq.providers.whole_request import Refusal
from evalq.workers.job import Reading, StoredReply, Task
from evalq.workers.lane import ServedLane
from evalq.workers.logs import log
from evalq.workers.retry import USE_NO_ATTEMPT, retry_in_s
from evalq.workers.second_ask import REFUSAL, refuses_the_cap
from evalq.workers.steps import NO_VERDICT
from evalq.workers.store.queue import Move, Result, ResultKind, Ticket, as_json

LATENCY_BUCKETS_S = (0.1, 0.25, 0.5, 1.0, 2.5, 5.0, 10.0, 25.0, 50.0, 100.0, 250.0, float("inf"))

_UNDER_WAY_S = 1
# Some gateways report their own timeout as a 502 or 503. None times out sooner than this.
_GATEWAY_LIMIT_S = 20
# An app that fails in these ways may have spent money first, and has not said how much.
_AFTER_AN_APP_RAN = ("app_error", "server_error", "timeout", "too_long")
_ABOUT_THE_ACCOUNT = ("no_credit", "bad_key", "daily_quota")
# A larger bill is treated as unknown, because the ledger's sums are doubles and must stay exact.
_MOST_TOKENS, _MOST_NANOUSD = 10**9, 10**14


def answered(
    lane: ServedLane, ticket: Ticket, task: Task, replies: Sequence[Reply], latency_s: float | None
) -> Result:
    """The result of a call that gave the last of `replies`. A call in a batch has no latency."""
    if ticket.job.cap:
        replies = [*replies[:-1], replace(replies[-1], second_ask="answered")]
    reply = replies[-1]
    result = _result(ticket, "reply")
    if lane.waits_for_calls:
        reply, cost = _with_its_calls(result, lane, reply)
    else:
        _add_bill(result, lane, reply.usage, reply.billed_nanousd)
        cost = result.cost
    if reply.took_ms is not None:
        latency_s = reply.took_ms / 1000
    if latency_s is not None:
        result.latency_ms, result.latency_bucket = round(latency_s * 1000), _bucket(latency_s)
    if reply.first_token_ms is not None:
        result.first_token_ms = reply.first_token_ms
        result.first_token_bucket = _bucket(reply.first_token_ms / 1000)
    result.stored = as_json(StoredReply(reply, cost, result.latency_ms))
    result.replaces = ticket.job.replaces
    result.move = _next_move(lane, ticket, task, replies)
    return result


def _with_its_calls(result: Result, lane: ServedLane, reply: Reply) -> tuple[Reply, int | None]:
    """The reply with the tokens of the calls that it waited for, and its cost with theirs.

    Those calls are in the ledger already, so the result books only what an app says it also spent.
    """
    own = [step for step in reply.steps if step.role == "assistant"]
    usages = [step.usage for step in own if step.usage]
    if kind_of(lane.model).plays_episodes:
        # This leaves out any wait for a rate limit, and is the same if the calls were cached.
        took_ms = sum(step.latency_ms or 0 for step in own if not step.model)
        took_ms += sum(run.took_ms or 0 for step in own for run in step.tools)
        reply = replace(reply, usage=None, billed_nanousd=None, took_ms=took_ms)
    else:
        _add_bill(result, lane, reply.usage, reply.billed_nanousd)
    result.cost, calls_cost = result.cost or 0, steps_cost(own)
    if usages:
        reply = replace(reply, usage=reduce(Usage.plus, usages))
    return reply, None if calls_cost is None else result.cost + calls_cost


def cached(
    lane: ServedLane, ticket: Ticket, task: Task, replies: Sequence[Reply], cost: int | None
) -> Result:
    """The result of a job whose reply, the last of `replies`, was cached while it waited."""
    result = _result(ticket, "cached")
    result.move, result.saved = _next_move(lane, ticket, task, replies), cost
    return result


def handed_back(ticket: Ticket, why: str) -> Result:
    """Returns a job to the queue, because this version of evalq cannot read it."""
    result = _result(ticket, "unreadable")
    result.message = why
    return result


def failed(lane: ServedLane, ticket: Ticket, failure: Failure, ran_s: float = 0) -> Result:
    result = _result(ticket, failure.kind)
    result.cause, result.message = failure.cause, failure.message
    if failure.usage or failure.billed_nanousd is not None:
        _add_bill(result, lane, failure.usage, failure.billed_nanousd)
    if ticket.job.cap and refuses_the_cap(failure):
        return _cap_refused(result, ticket)
    late_error = failure.kind == "transient" and not failure.usage and ran_s >= _GATEWAY_LIMIT_S
    result.maybe_billed = failure.maybe_billed or (late_error and failure.cause != "unreachable")
    if result.maybe_billed and ran_s >= _UNDER_WAY_S:
        result.cut_ms = _milliseconds(ran_s)
    if result.cost is None and failure.cause in _AFTER_AN_APP_RAN:
        result.maybe_billed |= kind_of(lane.model).reports_its_cost
    result.streams_next = failure.streams_next
    result.retry_after_ms = _milliseconds(failure.retry_after_s)
    result.until_ms = _milliseconds(failure.until)
    result.refunded = failure.kind in USE_NO_ATTEMPT
    most_attempts = None if ticket.job.caller else lane.access.max_attempts
    wait_s = retry_in_s(failure, ticket.attempts, most_attempts)
    if wait_s is None:
        message = f"{failure.message}\n{failure.trace}".strip()
        result.move = _give_up(lane, ticket, message, failure.refusal, failure.steps)
    elif wait_s:
        result.backoff_ms = _milliseconds(wait_s)
    return result


def for_its_sender(failure: Failure) -> Failure:
    """A 400 to a request that another program wrote goes back to it, and pauses nothing.

    Its next request may differ, or it may be finding out what the model accepts.
    """
    is_a_400 = failure.message.startswith(("HTTP 400", "HTTP 422"))
    about_the_request = is_a_400 or failure.cause in ("bad_request", "no_vision")
    if failure.kind == "blocked" and about_the_request and failure.cause not in _ABOUT_THE_ACCOUNT:
        return replace(failure, kind="invalid")
    return failure


def _cap_refused(result: Result, ticket: Ticket) -> Result:
    """The provider refused a higher output cap. Caches that, and queues the job to move on."""
    job = ticket.job
    result.kind, result.stored, result.replaces = "invalid", as_json(REFUSAL), job.replaces
    result.move = Move.to_job(ticket.lane, replace(job, attempts=job.attempts + ticket.attempts))
    return result


def for_the_log(result: Result) -> dict[str, object]:
    """The fields to log for a result. They never hold a prompt, a reply or a secret."""
    usd = result.cost and result.cost / 1e9
    tokens = (result.input_tokens, result.output_tokens) if result.stored else None
    found = {"outcome": result.cause or result.kind, "error": result.message, "cost_usd": usd}
    more = {"tokens": tokens, "latency_ms": result.latency_ms, "retry_in_ms": result.backoff_ms}
    return {name: value for name, value in (found | more).items() if value is not None}


def _result(ticket: Ticket, kind: ResultKind) -> Result:
    return Result(ticket.lane, ticket.job.reading, ticket.job.key, kind, ticket.attempt_id or None)


def _add_bill(result: Result, lane: ServedLane, usage: Usage | None, billed: int | None) -> None:
    """Adds tokens and cost. If the cost is unknown, the store books the call as unconfirmed."""
    counts = (usage.input_tokens, usage.output_tokens) if usage else (0, 0)
    try:
        if not all(0 <= count <= _MOST_TOKENS for count in counts):
            return
        result.input_tokens, result.output_tokens = counts
        cost = cost_nanousd(lane.model, usage, billed)
        if cost is None and usage:
            result.assumed_cost = assumed_nanousd(lane.model, usage)
    except Exception:
        log.exception("a call could not be priced", lane=result.lane, key=result.key)
        return
    if cost is not None and 0 <= cost <= _MOST_NANOUSD:
        result.cost = cost


def _next_move(lane: ServedLane, ticket: Ticket, task: Task, replies: Sequence[Reply]) -> Move:
    """The reading's next job or final record. It never raises, or a paid reply would be lost."""
    try:
        return _move_on(lane, ticket, task, replies)
    except NoReplyError as error:
        return _give_up(lane, ticket, str(error))
    except Exception as error:
        log.exception("a reading's next call is unknown", lane=ticket.lane, key=ticket.job.key)
        message = (
            f"a fault in evalq ({type(error).__name__}) after its reply, which is kept; "
            "the worker's log has the details"
        )
        return _give_up(lane, ticket, message)


def _move_on(lane: ServedLane, ticket: Ticket, task: Task, replies: Sequence[Reply]) -> Move:
    job, router = ticket.job, lane.router
    trail, attempts = (*job.trail, job.key), job.attempts + ticket.attempts
    if job.caller:
        return Move.to_record(Reading("answered", trail, attempts, lane=lane.index))
    step = router.next_step(task, job.reading, job.repeat, replies)
    if step is None or step.call.needs_resume:
        return Move.to_record(Reading("answered", trail, attempts, NO_VERDICT if step else None))
    next_job = router.job(step, job.reading, job.task, job.repeat, trail, attempts)
    return Move.to_job(router.run.lane_id(step.lane), replace(next_job, settles=job.settles))


def _give_up(
    lane: ServedLane,
    ticket: Ticket,
    message: str,
    refusal: Refusal | None = None,
    steps: tuple[ReplyStep, ...] = (),
) -> Move:
    job = ticket.job
    attempts = job.attempts + ticket.attempts
    if job.caller:
        return Move.to_record(Reading("failed", (), attempts, message, lane.index, refusal))
    if lane.role == "judge":
        return Move.to_record(Reading("answered", job.trail, attempts, f"judge: {message}"))
    return Move.to_record(Reading("failed", job.trail, attempts, message, steps=steps))


def _milliseconds(seconds: float | None) -> int | None:
    return None if seconds is None else round(seconds * 1000)


def _bucket(seconds: float) -> str:
    return str(LATENCY_BUCKETS_S[bisect_left(LATENCY_BUCKETS_S, seconds)])

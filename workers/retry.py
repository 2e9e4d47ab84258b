"""The only retry layer: when a failed call is tried again, and how Redis is waited for."""

import asyncio
from collections.abc import Awaitable, Callable
from functools import partial
from typing import TypeVar

from cachetools import TTLCache, cached
from tenacity import (
    AsyncRetrying,
    DoSleep,
    RetryCallState,
    Retrying,
    retry_if_exception,
    retry_if_result,
    stop_after_attempt,
    stop_never,
    wait_fixed,
    wait_random_exponential,
)

from evalq.providers.errors import Failure
from evalq.workers.logs import log
from evalq.workers.store.connection import is_outage

T = TypeVar("T")

# These failures use up no attempt, since the limiter or a pause keeps them from looping.
USE_NO_ATTEMPT = ("rate_limited", "blocked")

_BACKOFF = wait_random_exponential(multiplier=1, min=0.25, max=30)
_WAITED_BACKOFFS = 3  # While a program waits for a call, its backoff stops growing at 4 s.
_ROUNDED_WAIT_S = 1  # A longer Retry-After delays the whole pool, not only the job.
_LONGEST_WAIT_S = 600  # A longer Retry-After pauses the lane, which `resume` can lift.
_RECONNECT_EVERY_S = 0.5
_LOG_EVERY_S = 10


def retry_in_s(failure: Failure, attempts: int, max_attempts: int | None) -> float | None:
    """How long a failed call's job waits, or None if it is given up.

    tenacity decides, but does not sleep: the count comes from the store and the wait happens in
    the queue, so the bound holds across workers and crashes, and a job that waits holds no slot.
    With no `max_attempts`, only a pause of its lane ends the retries.
    """
    is_bounded = max_attempts and failure.kind not in USE_NO_ATTEMPT
    policy = Retrying(
        retry=retry_if_result(lambda failure: failure.kind != "invalid"),
        stop=stop_after_attempt(max_attempts or 0) if is_bounded else stop_never,
        wait=partial(_wait_s, failure),
        retry_error_callback=lambda _: None,
    )
    policy.begin()
    state = RetryCallState(policy, fn=None, args=(), kwargs={})
    state.attempt_number = attempts if max_attempts else min(attempts, _WAITED_BACKOFFS)
    state.set_result(failure)
    decision = policy.iter(state)
    return float(decision) if isinstance(decision, DoSleep) else None


def _wait_s(failure: Failure, state: RetryCallState) -> float:
    told_s = failure.retry_after_s or 0
    if failure.kind == "transient":
        return max(_BACKOFF(state), told_s if told_s <= _LONGEST_WAIT_S else 0)
    return min(told_s, _ROUNDED_WAIT_S) if failure.kind == "rate_limited" else 0


async def through_outages(operation: Callable[[], Awaitable[T]]) -> T:
    """Repeats an operation on Redis until Redis takes it. It must be harmless to repeat."""
    try:
        # The first try skips tenacity, whose set-up is slow.
        return await _cancellable(operation())
    except Exception as error:
        if not is_outage(error):
            raise
    async for attempt in AsyncRetrying(
        retry=retry_if_exception(is_outage),
        wait=wait_fixed(_RECONNECT_EVERY_S),
        before_sleep=lambda state: _log_outage(str(state.outcome and state.outcome.exception())),
    ):
        with attempt:
            result = await _cancellable(operation())
    return result


async def unless_outage(operation: Awaitable[T]) -> T | None:
    try:
        return await _cancellable(operation)
    except Exception as error:
        if not is_outage(error):
            raise
        _log_outage(str(error))
        return None


async def _cancellable(operation: Awaitable[T]) -> T:
    """On Python 3.11, redis-py swallows a cancellation that comes just as a command is sent."""
    result = await operation
    if (task := asyncio.current_task()) and task.cancelling():
        raise asyncio.CancelledError
    return result


@cached(TTLCache(maxsize=8, ttl=_LOG_EVERY_S))
def _log_outage(error: str) -> None:
    log.warning("waiting for Redis; no reply is lost meanwhile", error=error)

"""The only retry layer: when a failed call is tried again, and how Redis is waited for."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import TypeVar

from cachetools import TTLCache, cached
from tenacity import (
    AsyncRetrying,
    RetryCallState,
    Retrying,
    retry_if_exception,
    stop_after_attempt,
    wait_fixed,
    wait_random_exponential,
)

from evalq.workers.logs import log
from evalq.workers.store.connection import is_outage

T = TypeVar("T")

_BACKOFF = wait_random_exponential(multiplier=1, min=0.25, max=30)
_RECONNECT_EVERY_S = 0.5
_LOG_EVERY_S = 10


def backoff_s(attempts: int, max_attempts: int) -> float | None:
    """How long a job waits after a transient failure, or None when its attempts are used up.

    The count comes from the store and the wait happens in the queue, so the bound holds across
    workers and crashes, and a job that waits holds no slot.
    """
    policy = Retrying(stop=stop_after_attempt(max_attempts), wait=_BACKOFF)
    state = RetryCallState(policy, fn=None, args=(), kwargs={})
    state.attempt_number = attempts
    return None if policy.stop(state) else policy.wait(state)


async def through_outages(operation: Callable[[], Awaitable[T]]) -> T:
    """Repeats an operation on Redis until Redis takes it. It must be harmless to repeat."""
    try:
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

"""Grades and reports are made in other processes: a thread could hold the GIL, and the server."""

import asyncio
from collections.abc import Callable, Coroutine
from concurrent.futures import Future
from typing import Any, TypeVar

from loky import get_reusable_executor

T = TypeVar("T")

_PROCESSES = 3  # One more than may be reading runs, so that a label need not wait for those.
_END_WHEN_IDLE_S = 600  # So that a labeller who reads slowly does not wait for a new one.


async def off_loop(function: Callable[..., Coroutine[Any, Any, T]], *arguments: object) -> T:
    """The arguments and the result are pickled, so `function` opens a store of its own."""
    pool = get_reusable_executor(_PROCESSES, timeout=_END_WHEN_IDLE_S)
    result: Future[T] = pool.submit(lambda: asyncio.run(function(*arguments)))
    return await asyncio.wrap_future(result)


def end_off_loop_work() -> None:
    get_reusable_executor(_PROCESSES, timeout=_END_WHEN_IDLE_S).shutdown(kill_workers=True)

"""Grades and builds reports in child processes, since a thread could hold the server's GIL."""

import asyncio
from collections.abc import Callable, Coroutine
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any, TypeVar

from evalq.providers.child import Child
from evalq.runner.local.connect import open_store
from evalq.runner.runs.snapshot import load_run
from evalq.runner.settings import Settings

T = TypeVar("T")

_PROCESSES = 3  # At most two build indexes, so that saving a label need not wait for those.
_END_WHEN_IDLE_S = 600  # Long enough that a person who labels slowly never waits for a new one.

_threads = ThreadPoolExecutor(_PROCESSES)  # Each waits for one child.
_children = [Child() for _ in range(_PROCESSES)]
_idle = _children.copy()
_timers: list[asyncio.TimerHandle] = []


async def off_loop(function: Callable[..., Coroutine[Any, Any, T]], *arguments: object) -> T:
    """The arguments and the result are pickled, so `function` must open a store of its own."""
    loop = asyncio.get_running_loop()
    try:
        return await loop.run_in_executor(_threads, _in_a_child, function, arguments)
    finally:
        if _timers:
            _timers.pop().cancel()
        _timers.append(loop.call_later(_END_WHEN_IDLE_S, _end_if_idle))


async def with_run(
    function: Callable[..., Coroutine[Any, Any, T]], settings: Settings, name: str, *rest: object
) -> T:
    """For `off_loop`: opens the store, and calls `function` with it, the run and the `rest`."""
    async with open_store(settings) as store:
        return await function(store, await load_run(store, name), *rest)


def end_off_loop_work() -> None:
    _threads.shutdown(wait=False, cancel_futures=True)
    for child in _children:
        child.stop()


def _end_if_idle() -> None:
    if len(_idle) == _PROCESSES:
        for child in _children:
            child.stop()


def _in_a_child(function: Callable[..., Coroutine[Any, Any, T]], arguments: tuple[Any, ...]) -> T:
    child = _idle.pop()  # The one used last, whose process is most likely to be running.
    try:
        return child.call(None, partial(_run, function, arguments))
    finally:
        _idle.append(child)


def _run(function: Callable[..., Coroutine[Any, Any, T]], arguments: tuple[Any, ...]) -> T:
    return asyncio.run(function(*arguments))

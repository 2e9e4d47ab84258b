"""Bounds how many shells' sandboxes exist at once, across all of a user's runs on this machine."""

import asyncio
import os
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from functools import cache
from pathlib import Path
from weakref import WeakKeyDictionary

from filelock import BaseFileLock, FileLock, Timeout

_SHARE_OF_MEMORY = 0.75
_MOST_PER_CORE = 24  # A sandbox is idle for most of an episode, while it waits for the model.
_TRY_EVERY_S = 0.05
_CONTAINERS_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")

_queues = WeakKeyDictionary[asyncio.AbstractEventLoop, asyncio.Lock]()


@cache
def count_places(memory_mb: int) -> int:
    """How many sandboxes fit, if each one uses all the memory that it may."""
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    for limit in _CONTAINERS_LIMITS:
        with suppress(OSError, ValueError):
            memory = min(memory, int(Path(limit).read_text()))
    by_memory = int(memory * _SHARE_OF_MEMORY / (memory_mb << 20))
    return min(by_memory, _MOST_PER_CORE * (os.cpu_count() or 1))


@asynccontextmanager
async def a_place(folder: Path, count: int) -> AsyncIterator[None]:
    """Waits for one of `count` places. A place is a lock on a file, so a killed run frees it."""
    async with _queues.setdefault(asyncio.get_running_loop(), asyncio.Lock()):
        while not (place := _take(folder, count)):  # noqa: ASYNC110
            await asyncio.sleep(_TRY_EVERY_S)
    try:
        yield
    finally:
        place.release()


def _take(folder: Path, count: int) -> BaseFileLock | None:
    for number in range(count):
        with suppress(Timeout):
            (place := FileLock(folder / str(number), thread_local=False)).acquire(blocking=False)
            return place
    return None

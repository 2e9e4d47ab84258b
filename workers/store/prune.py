"""Measures the store and deletes from it, without pulling anything from under a run.

Whatever may come to rely on a stored reply or blob says so first: a command with `relying`, a
worker in its heartbeat. Both raise one counter, and a sweep stops as soon as that has moved.
"""

import secrets
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from typing import Literal

from redis.exceptions import WatchError

from evalq.workers.job import Run, run_of
from evalq.workers.store.connection import Store, key
from evalq.workers.store.state import live_workers, read_run_state

Kind = Literal["reply", "blob"]

_USES, _USERS = key("cache-uses"), key("cache-users")
_USER_KEPT_MS = 3_600_000  # For one that was killed.
_AT_ONCE = 1000
_KEYS_OF_A_RUN = (
    *("run", "ledger", "items", "readings", "grades"),
    *("jobs", "attempts", "lost", "failures"),
)
_KEYS_OF_A_LANE = ("lane", "queue", "batches", "cuts")


@asynccontextmanager
async def relying(store: Store, run: str) -> AsyncIterator[None]:
    """For the time between finding something stored and recording that this run needs it."""
    user, now_ms = f"{run}:{secrets.token_hex(4)}", await store.now_ms()
    pipeline = store.redis.pipeline().zremrangebyscore(_USERS, "-inf", now_ms)
    await pipeline.zadd(_USERS, {user: now_ms + _USER_KEPT_MS}).incr(_USES).execute()
    try:
        yield
    finally:
        await store.redis.zrem(_USERS, user)


async def use_count(store: Store) -> int:
    return int(await store.redis.get(_USES) or 0)


async def runs_at_work(store: Store) -> set[str]:
    """Those that are being stored or queued, or that a live worker serves."""
    users = await store.redis.zrange(_USERS, await store.now_ms(), "+inf", byscore=True)
    names = [user.decode() for user in users]
    names += [lane for worker in await live_workers(store) for lane in worker.lanes]
    return set(map(run_of, names))


async def has_jobs(store: Store, run: Run) -> bool:
    return any(lane.active for lane in (await read_run_state(store, run)).lanes)


async def stored_at(store: Store) -> dict[str, float]:
    """When each run was made here or imported, newest first."""
    found = await store.redis.zrange(key("runs"), 0, -1, desc=True, withscores=True)
    return {name.decode(): moment for name, moment in found}


async def sizes(store: Store, kind: Kind) -> dict[str, int]:
    """The bytes of each reply or blob, by its hash."""
    prefix, found, cursor = key(kind, ""), {}, None
    while cursor != 0:
        cursor, names = await store.redis.scan(cursor or 0, match=f"{prefix}*", count=_AT_ONCE)
        pipeline = store.redis.pipeline(transaction=False)
        for name in names:
            pipeline.strlen(name)
        for name, size in zip(names, await pipeline.execute(), strict=True):
            found[name.decode().removeprefix(prefix)] = size
    return found


async def memory_bytes(store: Store) -> int:
    return int((await store.redis.info("memory"))["used_memory"])


async def delete_run(store: Store, run: Run) -> bool:
    """Leaves a run that has jobs or is at work, and then returns False."""
    lanes = [key(kind, lane) for kind in _KEYS_OF_A_LANE for lane in run.lane_ids]
    async with store.redis.pipeline() as pipeline:
        await pipeline.watch(_USERS, *lanes)
        if run.name in await runs_at_work(store) or await has_jobs(store, run):
            return False
        pipeline.multi()
        pipeline.unlink(*lanes, *(key(kind, run.name) for kind in _KEYS_OF_A_RUN))
        try:
            await pipeline.zrem(key("runs"), run.name).execute()
        except WatchError:
            return False
    return True


async def sweep(store: Store, kind: Kind, names: Sequence[str], uses: int) -> int:
    """Deletes these in order for as long as the use count is `uses`. Returns how many."""
    for start in range(0, len(names), _AT_ONCE):
        async with store.redis.pipeline() as pipeline:
            await pipeline.watch(_USES)
            if await use_count(store) != uses:
                return start
            pipeline.multi()
            pipeline.unlink(*(key(kind, name) for name in names[start : start + _AT_ONCE]))
            try:
                await pipeline.execute()
            except WatchError:
                return start
    return len(names)

"""Measures the store and deletes from it, but never what a run is about to use.

Before a command or a worker reuses a stored reply or blob, it raises one shared counter: a command
with `relying`, a worker when it is handed a cached reply. A sweep stops if that counter changes.
"""

import asyncio
import secrets
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager, suppress

from redis.exceptions import ResponseError

from evalq.workers.job import Run, run_of
from evalq.workers.store.cache import Kind
from evalq.workers.store.connection import Store, key
from evalq.workers.store.errors import UnreadableError
from evalq.workers.store.packing import HEAD_BYTES, size_of
from evalq.workers.store.queue import active_lanes
from evalq.workers.store.runs import find_run
from evalq.workers.store.state import live_workers, read_run_state

_USES, _USERS = key("cache-uses"), key("cache-users")
_USER_KEPT_MS = 3_600_000  # How long the claim of a command that was killed lasts.
_AT_ONCE = 1000
_NEARLY_FULL = 0.9


@asynccontextmanager
async def relying(store: Store, run: str) -> AsyncIterator[None]:
    """Holds off pruning between finding a stored value and recording that this run needs it."""
    user, now_ms = f"{run}:{secrets.token_hex(4)}", await store.now_ms()
    pipeline = store.redis.pipeline().zremrangebyscore(_USERS, "-inf", now_ms)
    await pipeline.zadd(_USERS, {user: now_ms + _USER_KEPT_MS}).incr(_USES).execute()
    try:
        yield
    finally:
        await store.redis.zrem(_USERS, user)


async def use_count(store: Store) -> int:
    return int(await store.redis.get(_USES) or 0)


async def runs_at_work(store: Store, *, served: bool = True) -> set[str]:
    """The runs that are being stored or queued and, with `served`, those that a worker serves."""
    users = await store.redis.zrange(_USERS, await store.now_ms(), "+inf", byscore=True)
    names = [user.decode() for user in users]
    if served:
        names += [lane for worker in await live_workers(store) for lane in worker.lanes]
    return set(map(run_of, names))


async def is_busy(store: Store, name: str) -> bool:
    """Whether a run is at work or has jobs. The jobs of a damaged run do not count."""
    if name in await runs_at_work(store):
        return True
    run = await _whole_run(store, name)
    return run is not None and not (await active_lanes(store)).isdisjoint(run.lane_ids)


async def _whole_run(store: Store, name: str) -> Run | None:
    try:
        run = await find_run(store, name)
        await read_run_state(store, run)
    except UnreadableError:
        return None
    return run


async def stored_at(store: Store) -> dict[str, float]:
    """When each run was made here or imported, newest first."""
    found = await store.redis.zrange(key("runs"), 0, -1, desc=True, withscores=True)
    return {name.decode(): moment for name, moment in found}


async def sizes(store: Store, kind: Kind) -> dict[str, int]:
    """The bytes of each value before any compression, by its hash."""
    found: dict[str, int] = {}
    cursor = None
    while cursor != b"0":
        cursor, hashes, heads, lengths = await store.script(
            "sizes", kind=kind, cursor=(cursor or b"0").decode(), head_bytes=HEAD_BYTES
        )
        found.update(zip(map(bytes.decode, hashes), map(size_of, heads, lengths), strict=True))
    return found


async def is_nearly_full(store: Store) -> bool:
    if not (memory := await store.info("memory")):
        return await store.is_full()
    return bool(0 < _NEARLY_FULL * memory.get("maxmemory", 0) < memory["used_memory"])


async def delete_run(store: Store, name: str) -> bool:
    """Leaves a run that has jobs or is at work, and then returns False."""
    if await is_busy(store, name):
        return False
    if run := await _whole_run(store, name):
        return bool(await store.script("delete_run", run=name, lanes=run.lane_ids))
    lanes = {lane for lane in await active_lanes(store) if run_of(lane) == name}
    async for found in store.redis.scan_iter(key("lane", name, "*"), _AT_ONCE):
        lanes.add(found.decode().removeprefix(key("lane", "")))
    return bool(await store.script("delete_run", run=name, lanes=lanes, unreadable=True))


async def sweep(store: Store, kind: Kind, names: Sequence[str], uses: int | None) -> int:
    """Deletes these in order for as long as the use count is `uses`, if given. Returns how many."""
    for start in range(0, len(names), _AT_ONCE):
        some = names[start : start + _AT_ONCE]
        if not await store.script("sweep", kind=kind, names=some, uses=uses):
            return start
    return len(names)


async def shrink_files(store: Store) -> None:
    """Redis's files keep what was deleted until they are rewritten."""
    # A rewrite that is under way may have started before the deletion.
    await _rewrites_ended(store)
    with suppress(ResponseError):  # Redis has just begun one by itself.
        await store.redis.bgrewriteaof()
    await _rewrites_ended(store)


async def _rewrites_ended(store: Store) -> None:
    while True:
        info = await store.redis.info("persistence")
        if not (info["aof_rewrite_in_progress"] or info["aof_rewrite_scheduled"]):
            return
        await asyncio.sleep(0.02)

"""The store's side of waited calls: queueing them, and the notices that they came or settled.

Notices go through streams and not through publish and subscribe, because a stream loses nothing
while a connection is down, and Redis's usual ACL forbids channels.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import msgspec
from msgspec.structs import replace
from redis.exceptions import WatchError

from evalq.providers.messages import Value
from evalq.providers.model import Model
from evalq.workers.job import Callee, Role, Run
from evalq.workers.store import runs
from evalq.workers.store.connection import Store, key
from evalq.workers.store.errors import LostError
from evalq.workers.store.state import Ending, Lane

_BLOCK_MS = 5000  # Less than a connection's timeout.
_NUMBERS_A_CALLER = 10**9
_MOST_CALLERS = 10**4  # Lua writes numbers of up to 14 digits exactly.


class Asked(Value, frozen=True):
    """A waited call, for ask.lua. It has a job unless its reply was cached."""

    reading: int
    lane: str
    job: str | None = None
    record: str | None = None  # Only in a relay's run, where each call is a reading.
    saved: int = 0


class Notices:
    """Reads a stream on a connection of its own, since a blocked one would starve the pool."""

    def __init__(self, store: Store, *name: str) -> None:
        self.heard = "0-0"  # The id of the last entry that was read.
        self._key = key(*name)
        self._connection: Any = store.redis.connection_pool.make_connection()

    async def next(self) -> list[tuple[bytes, bytes]]:
        """Waits a few seconds for new entries, and returns their fields and values."""
        await self._connection.connect()
        await self._connection.send_command(
            "XREAD", "BLOCK", _BLOCK_MS, "STREAMS", self._key, self.heard
        )
        try:
            found = await self._connection.read_response()
        except Exception:
            await self.close()  # After a failover, a new connection finds the new primary.
            raise
        if not found:
            return []
        entries = found[0][1]
        self.heard = entries[-1][0].decode()
        return [pair for _, it in entries for pair in zip(it[::2], it[1::2], strict=True)]

    async def close(self) -> None:
        await self._connection.disconnect(nowait=True)


async def ask(
    store: Store,
    run: str,
    caller: str,
    batch: int,
    heard: str,
    calls: Sequence[Asked],
    values: Mapping[str, bytes],
) -> None:
    await store.script("ask", values, run=run, caller=caller, batch=batch, heard=heard, calls=calls)


async def first_number(store: Store, run: Run) -> int:
    """Where a caller starts to number its jobs.

    In a relay's run they are the readings. In any other they are negative, which keeps them apart
    from its readings, and puts them first in a lane that has both.
    """
    if run.relayed:
        return 0
    callers = await store.redis.hincrby(key("run", run.name), "callers")
    return int(-_NUMBERS_A_CALLER * (1 + callers % _MOST_CALLERS))


async def with_lane(store: Store, name: str, model: Model, role: Role) -> Run:
    """Returns the run, after giving it a lane for the model if it had none."""
    while True:
        async with store.redis.pipeline() as pipeline:
            await pipeline.watch(key("run", name))  # Another process may be adding a lane too.
            if not (run := await runs.get_run(store, name)):
                raise LostError(f"the run {name}")
            if run.lane_of(model.name, role) is not None:
                return run
            if role == "model":
                assert run.relayed, "another run's readings are numbered by its models"
                run = replace(run, models=(*run.models, model))
            else:
                run = replace(run, callees=(*run.callees, Callee(model, role)))
            lane = Lane(run.lane_id(run.lane_of(model.name, role) or 0), name, 0, 0, 0)
            pipeline.multi()
            pipeline.set(key("lane", lane.id), msgspec.msgpack.encode(lane), nx=True)
            fields = {"run": msgspec.json.encode(run), "lanes": len(run.lane_ids)}
            pipeline.hset(key("run", name), mapping=fields)
            try:
                await pipeline.execute()
            except WatchError:
                continue
            return run


async def keep_open(store: Store, run: str, for_ms: int) -> bool:
    """Returns whether the run was cancelled."""
    return bool(await store.script("keep_open", run=run, for_ms=for_ms))


async def end(store: Store, run: Run, ending: Ending) -> None:
    """Records how a relay's run ended, and drops the jobs that nobody waits for any more."""
    while await store.script("cancel", run=run.name, lanes=run.lane_ids, ending=ending):
        pass


async def forget_caller(store: Store, caller: str) -> None:
    await store.redis.delete(key("settled", caller), key("receipt", caller))

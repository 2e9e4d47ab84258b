"""Which cached replies have been replaced, as `--fresh` replaces them.

A stored reply never changes, because older runs refer to it. A fresh reply is stored under a
cache key of its own, and one Redis hash leads later runs from the call's usual key to that one.
`settle.lua` adds to the hash, and follows it when it queues a reading's next call.
"""

from collections.abc import Mapping, Sequence

from evalq.workers.store.connection import Store, key

_REPLACED = key("replaced")
_AT_ONCE = 1000


async def are_any(store: Store) -> bool:
    return bool(await store.redis.exists(_REPLACED))


async def find(store: Store, call_keys: Sequence[str]) -> dict[str, str]:
    """For each of these cache keys that was replaced, the one to use in its place."""
    # Most stores have no replacements, and checking that is quicker than sending every key.
    if not call_keys or not await are_any(store):
        return {}
    found = await store.redis.hmget(_REPLACED, call_keys)
    return {old: new.decode() for old, new in zip(call_keys, found, strict=True) if new}


async def put(store: Store, new_keys: Mapping[str, str]) -> None:
    if new_keys:
        await store.redis.hset(_REPLACED, mapping=new_keys)


async def forget_unused(store: Store) -> None:
    """Drops entries after a prune. One stays while its old reply does, so no run reuses that."""
    cursor = None
    while cursor != 0:
        cursor, entries = await store.redis.hscan(_REPLACED, cursor or 0, count=_AT_ONCE)
        pipeline = store.redis.pipeline(transaction=False)
        for pair in entries.items():
            pipeline.exists(*(key("reply", each.decode()) for each in pair))
        counts = await pipeline.execute()
        if unused := [old for old, count in zip(entries, counts, strict=True) if not count]:
            await store.redis.hdel(_REPLACED, *unused)

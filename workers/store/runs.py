"""Runs, with the snapshots, items and grades that the runner keeps in them as plain bytes."""

from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from difflib import get_close_matches

import msgspec
from redis.exceptions import WatchError

from evalq.providers.errors import InputError
from evalq.providers.keys import digest
from evalq.workers.job import Job, Reading, Run
from evalq.workers.store import cache, packing
from evalq.workers.store.connection import Store, key
from evalq.workers.store.errors import LostError, UnreadableError, decoded
from evalq.workers.store.state import Lane, Ledger

_STAGED_FOR_S = 3600
# A long item is stored under its hash, so that it can move to a file. Its run lists the hash.
_LONG_ITEM_BYTES, _BY_HASH = 200, b"\xc1"  # No MessagePack starts with that byte.
_decode_run = msgspec.json.Decoder(Run).decode
_decode_job = msgspec.json.Decoder(Job).decode
_decode_reading = msgspec.json.Decoder(Reading).decode


async def stage_items(
    store: Store, draft: str, items: Sequence[bytes], run: str | None = None
) -> None:
    """Stores items under a draft's name. They expire unless the draft becomes a run."""
    staged = key("draft", draft, "items")
    listed = await _as_listed(store, items, run)
    await store.redis.pipeline().rpush(staged, *listed).expire(staged, _STAGED_FOR_S).execute()


def is_long_item(item: bytes) -> bool:
    return len(item) > _LONG_ITEM_BYTES


async def _as_listed(store: Store, items: Sequence[bytes], run: str | None) -> list[bytes]:
    hashes = {item: digest(item) for item in items if is_long_item(item)}
    await cache.put(store, "item", {name: item for item, name in hashes.items()}, run)
    return [_BY_HASH + hashes[item].encode() if item in hashes else item for item in items]


async def shorten_items(store: Store, name: str, start: int, count: int) -> None:
    """Replaces long items with their hashes in a run of format 1, which listed them whole."""
    items = await _listed_items(store, name, start, count)
    pipeline = store.redis.pipeline(transaction=False)
    for offset, listed in enumerate(await _as_listed(store, items, name)):
        if listed != items[offset]:
            pipeline.lset(key("items", name), start + offset, listed)
    await pipeline.execute()


async def stage_fields(store: Store, draft: str, kind: str, fields: Mapping[int, bytes]) -> None:
    staged = key("draft", draft, kind)
    pipeline = store.redis.pipeline().hset(staged, mapping=fields)
    await pipeline.expire(staged, _STAGED_FOR_S).execute()


async def create(
    store: Store,
    run: Run,
    draft: str,
    snapshot: bytes,
    readings_each: int,
    budget_nanousd: int,
    parts: Mapping[str, bytes] = {},
    planned_costs: Sequence[int | None] = (),
) -> None:
    lanes = [Lane(lane, run.name, readings_each, answered=0, in_flight=0) for lane in run.lane_ids]
    for lane in lanes[len(run.models) :]:
        lane.readings = 0
    for lane, cost in zip(lanes, planned_costs, strict=False):
        lane.planned_cost = cost
    ledger = Ledger(run.name, len(run.models), budget_nanousd)
    parts = {**parts, "snapshot": snapshot}
    staged = [] if run.relayed else ["items"]
    await publish(store, run, parts, ledger, lanes, draft, staged, run.created)


async def publish(
    store: Store,
    run: Run,
    parts: Mapping[str, bytes],
    ledger: Ledger,
    lanes: Sequence[Lane],
    draft: str,
    staged: Iterable[str],
    stored_at: float,
) -> None:
    """Makes the whole run appear at once, or not at all."""
    documents = {key("ledger", run.name): ledger, **{key("lane", each.id): each for each in lanes}}
    await store.raise_format()
    async with store.redis.pipeline() as pipeline:
        await pipeline.watch(key("run", run.name))
        await refuse_taken_name(store, run.name)
        pipeline.multi()
        pipeline.hset(key("run", run.name), mapping={**parts, "run": msgspec.json.encode(run)})
        pipeline.mset({name: msgspec.msgpack.encode(value) for name, value in documents.items()})
        for kind in staged:
            pipeline.rename(key("draft", draft, kind), key(kind, run.name))
            pipeline.persist(key(kind, run.name))
        pipeline.zadd(key("runs"), {run.name: stored_at})
        try:
            await pipeline.execute()
        except WatchError:
            await refuse_taken_name(store, run.name)
            raise


async def add_judge(store: Store, run: Run, snapshot: bytes) -> None:
    """Stores the run again with its judge, and gives it the judge's lane if it had none."""
    lane = Lane(run.lane_id(len(run.models)), run.name, 0, answered=0, in_flight=0)
    await store.raise_format()
    pipeline = store.redis.pipeline()
    pipeline.set(key("lane", lane.id), msgspec.msgpack.encode(lane), nx=True)
    parts = {"run": msgspec.json.encode(run), "snapshot": snapshot}
    await pipeline.hset(key("run", run.name), mapping=parts).execute()


async def refuse_taken_name(store: Store, name: str) -> None:
    if await store.redis.exists(key("run", name)):
        raise InputError(
            f"There is already a run named {name}. Choose another --name, "
            f"or finish that one with `evalq resume {name}`."
        )


async def names(store: Store) -> list[str]:
    """Newest first."""
    return [name.decode() for name in await store.redis.zrange(key("runs"), 0, -1, desc=True)]


async def get_run(store: Store, name: str) -> Run | None:
    data = await store.redis.hget(key("run", name), "run")
    return decoded(_decode_run, data, f"the run {name}") if data else None


async def get_runs(store: Store, run_names: Sequence[str]) -> list[Run]:
    """The named runs, without any that are missing or unreadable."""
    found = []
    for name in run_names:
        with suppress(UnreadableError):
            found.append(await get_run(store, name))
    return [run for run in found if run]


async def find_run(store: Store, name: str | None) -> Run:
    """The run of that name, or else the latest."""
    if name and (run := await get_run(store, name)):
        return run
    known = await names(store)
    if name in known:
        raise LostError(f"the run {name}")
    if name:
        nearest = get_close_matches(name, known, n=1)
        advice = f"Did you mean {nearest[0]}?" if nearest else "`evalq runs` lists them."
        raise InputError(f"There is no run named {name} in {store.address}. {advice}")
    if not known:
        raise InputError(
            "There are no runs yet. Start one with `evalq run SUITE --models M`, or try "
            "`evalq run dashboard --models all --simulate`."
        )
    return await find_run(store, known[0])


async def get_part(store: Store, name: str, part: str) -> bytes | None:
    data: bytes | None = await store.redis.hget(key("run", name), part)
    return data


async def put_part(store: Store, name: str, part: str, data: bytes) -> None:
    await store.write_although_full("HSET", key("run", name), part, data)


async def count_items(store: Store, name: str) -> int:
    return int(await store.redis.llen(key("items", name)))


async def get_items(store: Store, name: str, start: int, count: int) -> list[bytes]:
    listed = await _listed_items(store, name, start, count)
    long = await cache.get(store, "item", _hashes(listed))
    return [long[each[1:].decode()] if each[:1] == _BY_HASH else each for each in listed]


async def long_items(store: Store, name: str, start: int, count: int) -> list[str]:
    return _hashes(await _listed_items(store, name, start, count))


def _hashes(listed: Sequence[bytes]) -> list[str]:
    return [each[1:].decode() for each in listed if each[:1] == _BY_HASH]


async def _listed_items(store: Store, name: str, start: int, count: int) -> list[bytes]:
    items: list[bytes] = await store.redis.lrange(key("items", name), start, start + count - 1)
    if not items:
        raise LostError(f"the items of {name}")
    return items


async def get_readings(store: Store, name: str, numbers: Sequence[int]) -> list[Reading | None]:
    found = await store.redis.hmget(key("readings", name), list(numbers))
    return [decoded(_decode_reading, data, "a reading") if data else None for data in found]


async def get_progress(store: Store, name: str, numbers: Sequence[int]) -> list[Reading | None]:
    """Like `get_readings`, but an unfinished reading also lists the calls made so far."""
    jobs = await store.redis.hmget(key("jobs", name), list(numbers))
    records = await get_readings(store, name, numbers)
    for index, (data, record) in enumerate(zip(jobs, records, strict=True)):
        if data and (record is None or record.status == "pending"):
            with suppress(msgspec.DecodeError):  # `resume` rebuilds a damaged job.
                if (job := _decode_job(data)).trail:
                    records[index] = Reading("pending", job.trail, job.attempts)
    return records


async def migrations_done(store: Store) -> set[str]:
    return {name.decode() for name in await store.redis.smembers(key("migrations"))}


async def mark_migrated(store: Store, migration: str) -> None:
    await store.write_although_full("SADD", key("migrations"), migration)


async def get_grades(store: Store, name: str, page: int) -> bytes | None:
    data: bytes | None = await store.redis.hget(key("grades", name), page)
    return data and decoded(packing.unpacked, data, f"the grades of {name}")


async def put_grades(store: Store, name: str, page: int, grades: bytes) -> None:
    await store.write_although_full("HSET", key("grades", name), page, packing.compressed(grades))

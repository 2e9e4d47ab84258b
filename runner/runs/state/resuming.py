"""What the latest `resume` of a run found, kept so that `status` and the pages can say it."""

from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager

import msgspec

from evalq.workers.store import runs
from evalq.workers.store.connection import Store

PART = "resumption"  # Its name in the stored run.
# A `resume` that is killed cannot say that it has ended, so it is believed for only this long.
STARTS_WITHIN_S = 30


class Resumption(msgspec.Struct):
    starts_by_ms: float = 0  # Until then, a worker is on its way.
    moved: Mapping[str, str] = {}  # By lane, why today's settings cannot continue it.


@asynccontextmanager
async def resuming(store: Store, run: str, moved: Mapping[str, str]) -> AsyncIterator[None]:
    """While the block lasts, a run that has no worker yet is starting, and not paused."""

    async def record(starts_by_ms: float) -> None:
        packed = msgspec.json.encode(Resumption(starts_by_ms, moved))
        await runs.put_part(store, run, PART, packed)

    await record(await store.now_ms() + 1000 * STARTS_WITHIN_S)
    yield
    await record(0)

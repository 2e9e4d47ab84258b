"""Batches in the store. lua/batches.lua says what states they go through."""

from collections.abc import Container, Sequence
from typing import Any, Literal

import msgspec
from msgspec import Struct

from evalq.workers.job import Job
from evalq.workers.store.connection import Store, key
from evalq.workers.store.queue import Result, Terms, Ticket, active_lanes
from evalq.workers.store.state import Pause

# A live lane's first call goes alone, to see a bill. That would cost a batch a day, so until then
# its calls reserve their estimated input times this factor, plus these tokens.
INPUT_MARGIN = (2, 200)

_decode_job = msgspec.json.Decoder(Job).decode
_decode_call = msgspec.msgpack.Decoder(tuple[str, int]).decode


class Batch(Struct):
    id: str  # Ours. It is also the attempt id of each of its calls.
    state: Literal["draft", "sent", "open"]
    made_at: int
    size: int = 0
    upstream: str = ""  # The provider's id.
    file_id: str = ""  # The upload that it is made from, where there is one.
    # Where batches carry no label: the newest of those that the account had before this one.
    earlier: list[str] = []
    cancelled: bool = False  # The provider has been told.


class Standing(Struct):
    """A lane, as one worker finds it."""

    now_ms: int
    own: list[Batch]  # Those that it is to tend.
    all: int
    ready: int  # Jobs that could go into a batch.
    cancelled: bool = False


class LaneBatches:
    """One worker's dealings with one lane's batches. Each is harmless to repeat."""

    def __init__(self, store: Store, lane: str, worker: str) -> None:
        self._store, self._lane, self._worker = store, lane, worker

    async def look(self) -> Standing:
        packed = await self._store.script("batch_look", lane=self._lane, worker=self._worker)
        return msgspec.msgpack.decode(packed, type=Standing)

    async def gather(
        self, batch: str, terms: Terms, room: int, lease_ms: int
    ) -> tuple[list[Ticket], bool]:
        """Adds jobs to a draft. Also says whether more may fit."""
        request = {"terms": terms, "room": room, "lease_ms": lease_ms, "margin": INPUT_MARGIN}
        more, found = await self._script("batch_gather", batch, **request)
        tickets = [
            Ticket(self._lane, verdict.decode(), _decode_job(job), attempt.decode(), attempts)
            for verdict, job, attempt, attempts in found
        ]
        return tickets, bool(more)

    async def intend(
        self, batch: str, call_keys: Sequence[str], file_id: str | None, earlier: Sequence[str]
    ) -> bool:
        """Only if this is true may the batch be bought. Its other calls go back to the queue."""
        request = {"calls": call_keys, "file_id": file_id, "earlier": earlier}
        return bool(await self._script("batch_intend", batch, **request))

    async def amend(self, batch: str, **changes: object) -> bool:
        """Lifts a pause that was about this batch. False if the batch is no more."""
        return bool(await self._script("batch_note", batch, changes=changes))

    async def drop(self, batch: str, *, maybe_billed: bool = False) -> None:
        """Its calls go back to the queue, with their attempts refunded."""
        await self._script("batch_note", batch, drop={"maybe_billed": maybe_billed})

    async def pause(self, pause: Pause) -> None:
        await self._script("batch_note", None, pause=pause)

    async def go_live(self, why: str) -> None:
        await self._script("batch_note", None, unbatched=why)

    async def tickets(self, batch: str) -> list[Ticket]:
        """The batch's calls that are not settled."""
        calls = map(_decode_call, await self._store.redis.hvals(key("batch-calls", batch)))
        return [Ticket(self._lane, "call", _decode_job(job), batch, n) for job, n in calls]

    async def settle(self, batch: str, results: Sequence[Result]) -> None:
        await self._store.script("batch_settle", lane=self._lane, batch_id=batch, results=results)

    async def everyones(self) -> list[Batch]:
        """The batches of every lane of every run."""
        return await unsettled(self._store, list(await active_lanes(self._store)))

    async def _script(self, name: str, batch: str | None, **request: object) -> Any:
        return await self._store.script(
            name, lane=self._lane, worker=self._worker, batch=batch, **request
        )


async def unsettled(store: Store, lanes: Sequence[str]) -> list[Batch]:
    pipeline = store.redis.pipeline(transaction=False)
    for lane in lanes:
        pipeline.hvals(key("batches", lane))
    found = await pipeline.execute()
    return [msgspec.msgpack.decode(packed, type=Batch) for each in found for packed in each]


async def awaited_by(store: Store, lanes: Container[str]) -> set[str]:
    """The lanes whose batches hold calls that these are waiting for."""
    pairs = (pair.decode().split() for pair in await store.redis.zrange(key("awaited"), 0, -1))
    return {holder for waiter, holder in pairs if waiter in lanes}

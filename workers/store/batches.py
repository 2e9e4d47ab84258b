"""Batches in the store. lua/batches.lua says what states they go through."""

from collections.abc import Container, Iterable
from typing import Literal

import msgspec
from msgspec import Struct

from evalq.workers.store.connection import Store, key
from evalq.workers.store.errors import UnreadableError
from evalq.workers.store.queue import Terms, Ticket, read_ticket

# A live lane's first call goes alone, to see a bill. That would cost a batch a day, so until then
# its calls reserve their estimated input times this factor, plus these tokens.
INPUT_MARGIN = (2, 200)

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


class Outlook(Struct):
    """A lane, as one worker finds it."""

    now_ms: int
    own: list[Batch]  # Those that it is to track.
    all: int
    ready: int  # Jobs that could go into a batch.
    cancelled: bool = False


async def gather(
    store: Store, worker: str, batch: str, terms: Terms, room: int, lease_ms: int
) -> tuple[list[Ticket], bool]:
    """Adds jobs to a draft. Also says whether more may fit."""
    request = {"terms": terms, "room": room, "lease_ms": lease_ms, "margin": INPUT_MARGIN}
    gathered = await store.script("batch_gather", worker=worker, batch=batch, **request)
    if gathered is None:
        raise UnreadableError("One of its jobs is lost or damaged. Start the run anew.")
    more, found = gathered
    return [read_ticket(*each) for each in found], bool(more)


async def tickets_in(store: Store, lane: str, batch: str) -> list[Ticket]:
    """The batch's calls that are not settled."""
    calls = map(_decode_call, await store.redis.hvals(key("batch-calls", batch)))
    return [
        read_ticket(lane.encode(), b"call", job.encode(), batch.encode(), n) for job, n in calls
    ]


async def unsettled(store: Store, lanes: Iterable[str]) -> list[Batch]:
    pipeline = store.redis.pipeline(transaction=False)
    for lane in lanes:
        pipeline.hvals(key("batches", lane))
    found = await pipeline.execute()
    return [msgspec.msgpack.decode(packed, type=Batch) for each in found for packed in each]


async def awaited_by(store: Store, lanes: Container[str]) -> set[str]:
    """The lanes whose batches hold calls that these are waiting for."""
    pairs = (pair.decode().split() for pair in await store.redis.zrange(key("awaited"), 0, -1))
    return {holder for waiter, holder in pairs if waiter in lanes}

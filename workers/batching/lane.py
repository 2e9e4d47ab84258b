"""One worker's dealings with one lane's batches. Each waits out an outage of Redis."""

from collections.abc import Sequence
from typing import Any

import msgspec

from evalq.providers.batches.api import BatchApi
from evalq.workers.calls import Caller, Prepared
from evalq.workers.lane import ServedLane
from evalq.workers.retry import through_outages
from evalq.workers.store.batches import Outlook
from evalq.workers.store.queue import Result, Ticket
from evalq.workers.store.state import Pause

AT_ONCE = 64  # Jobs in one exchange with Redis, and so images in memory.


class BatchedLane:
    def __init__(self, caller: Caller, served: ServedLane, worker: str) -> None:
        self.served, self.model, self.id = served, served.model, served.terms.lane
        self.store, self.api = caller.store, BatchApi(caller.client, served.model, served.access)
        self._caller, self.worker = caller, worker

    async def script(self, name: str, **request: object) -> Any:
        """Every batch script is harmless to repeat."""
        request |= {"lane": self.id, "worker": self.worker}
        return await through_outages(lambda: self.store.script(name, **request))

    async def look(self) -> Outlook:
        return msgspec.msgpack.decode(await self.script("batch_look"), type=Outlook)

    async def prepare(
        self, batch: str, tickets: Sequence[Ticket], *, with_images: bool
    ) -> list[Prepared]:
        """Settles the tickets that need no call, or can have none, and gives the others."""
        prepared, finished = await self._caller.prepare(
            tickets, {self.id: self.served}, with_images
        )
        await self.settle(batch, finished)
        return prepared

    async def settle(self, batch: str, results: Sequence[Result]) -> None:
        if results:
            request = {"lane": self.id, "batch_id": batch, "results": results}
            await through_outages(lambda: self.store.script("settle", **request))

    async def drop(
        self, batch: str, *, seen: str | None = None, maybe_billed: bool = False
    ) -> None:
        """Requeues its calls and refunds their attempts, unless it has left the state `seen`."""
        await self.script("batch_note", batch=batch, seen=seen, drop={"maybe_billed": maybe_billed})

    async def amend(self, batch: str, **changes: object) -> bool:
        """Lifts a pause that was about this batch. False if the batch is no more."""
        return bool(await self.script("batch_note", batch=batch, changes=changes))

    async def pause(self, pause: Pause) -> None:
        await self.script("batch_note", pause=pause)


def entry_id(batch: str, call_key: str) -> str:
    """Within Anthropic's 64 characters. With the batch's id in it, results prove whose they are."""
    return f"{batch}-{call_key}"

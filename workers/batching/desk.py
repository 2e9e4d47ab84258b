"""What sending and collecting share: one lane's provider, store and materials."""

from collections.abc import Iterable, Sequence
from functools import partial

from evalq.providers.batches.api import BatchApi
from evalq.providers.client import Client
from evalq.workers.calls import Caller, Prepared
from evalq.workers.lane import ServedLane
from evalq.workers.retry import through_outages
from evalq.workers.store.batches import LaneBatches
from evalq.workers.store.connection import Store
from evalq.workers.store.queue import Result, Ticket
from evalq.workers.store.state import Pause

AT_ONCE = 64  # Jobs in one exchange with Redis, and so images in memory.


class Desk:
    def __init__(
        self, store: Store, client: Client, caller: Caller, lane: ServedLane, worker: str
    ) -> None:
        self.lane, self.model, self.id = lane, lane.model, lane.terms.lane
        self.api = BatchApi(client, lane.model, lane.access)
        self.batches = LaneBatches(store, self.id, worker)
        self._caller = caller

    async def prepare(
        self, batch: str, tickets: Sequence[Ticket], *, with_images: bool
    ) -> list[Prepared]:
        """Settles the tickets that need no call, or can have none, and gives the others."""
        finished: list[Result] = []
        lanes = {self.id: self.lane}
        prepared = await self._caller.prepare(tickets, lanes, finished.append, with_images)
        await self.settle(batch, finished)
        return prepared

    async def settle(self, batch: str, results: Iterable[Result]) -> None:
        if listed := list(results):
            await through_outages(partial(self.batches.settle, batch, listed))

    async def drop(self, batch: str, *, maybe_billed: bool = False) -> None:
        await through_outages(partial(self.batches.drop, batch, maybe_billed=maybe_billed))

    async def amend(self, batch: str, **changes: object) -> bool:
        return await through_outages(partial(self.batches.amend, batch, **changes))

    async def pause(self, pause: Pause) -> None:
        await through_outages(partial(self.batches.pause, pause))


def entry_id(batch: str, call_key: str) -> str:
    """Within Anthropic's 64 characters. With the batch's id in it, results prove whose they are."""
    return f"{batch}-{call_key}"

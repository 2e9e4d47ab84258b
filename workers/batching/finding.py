"""Looks in the account's list for a batch that was asked for and never confirmed."""

from dataclasses import dataclass, field

from evalq.providers.batches.wire import Upstream
from evalq.workers.batching.desk import Desk, entry_id
from evalq.workers.retry import through_outages
from evalq.workers.store.batches import Batch


@dataclass
class Search:
    """With neither `found` nor `maybe`, the provider has no such batch."""

    found: str | None = None
    maybe: list[str] = field(default_factory=list)  # Running, and so not yet to be told apart.
    ambiguous: bool = False  # There are more of those than evalq can have made.


class Finder:
    def __init__(self, desk: Desk) -> None:
        self._desk = desk
        self._ruled_out: set[tuple[str, str]] = set()

    async def search(self, batch: Batch) -> Search:
        if not self._desk.api.takes_label:
            return await self._search_by_results(batch)
        async for page in self._desk.api.pages():
            for each in page:
                # A gateway may drop the label.
                if each.label == batch.id or (batch.file_id and each.file_id == batch.file_id):
                    return Search(each.id)
        return Search()

    async def _search_by_results(self, batch: Batch) -> Search:
        """Any newer batch of the same size may be ours. Its results tell, once it has ended."""
        newer = await self._newer(batch)
        everyones = await through_outages(self._desk.batches.everyones)
        taken = {each.upstream: each.id for each in everyones}
        maybe = []
        for each in newer:
            if taken.get(each.id) == batch.id:
                return Search(each.id)
            if each.size not in (batch.size, 0) or each.id in taken:  # 0 when it is not told.
                continue
            if not each.ended:
                maybe.append(each.id)
            elif await self._holds_our_calls(batch, each):
                return Search(each.id)
        sought = sum(each.state == "sent" and each.size == batch.size for each in everyones)
        return Search(maybe=maybe, ambiguous=len(maybe) > sought)

    async def _newer(self, batch: Batch) -> list[Upstream]:
        newer, earlier = [], set(batch.earlier)
        async for page in self._desk.api.pages():
            newer += [each for each in page if each.id not in earlier]
            if any(each.id in earlier for each in page):
                break
        return newer

    async def _holds_our_calls(self, batch: Batch, upstream: Upstream) -> bool:
        if (batch.id, upstream.id) in self._ruled_out:
            return False
        results = await self._desk.api.results(upstream)
        if any(name.startswith(entry_id(batch.id, "")) for name in results):
            return True
        self._ruled_out.add((batch.id, upstream.id))
        return False

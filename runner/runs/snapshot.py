"""A stored run: the suite and items as they were, and how its readings are numbered."""

from collections.abc import AsyncIterator, Iterator
from dataclasses import dataclass
from functools import cached_property

import msgspec
from msgspec.structs import replace

from evalq.providers.kinds import ModelKind, kind_of
from evalq.providers.messages import Value
from evalq.runner.grading.spec import Item, SuiteSpec
from evalq.runner.runs.kinds import DuelRun, Given, Goal, Pick, Relayed, RunKind
from evalq.workers.job import Reading, Run
from evalq.workers.store import runs
from evalq.workers.store.connection import Store
from evalq.workers.store.errors import decoded

NO_ROW = "the answers file has no reply to this item"

_READINGS_A_PAGE = 2000


class Snapshot(Value, frozen=True):
    """The suite as it was when the run began. Read `sparse`, `pick` and `duel` through `kind`."""

    spec: SuiteSpec
    variants: tuple[str | None, ...]
    repeats: int
    sparse: bool = False
    item_count: int = 0
    pick: Goal | None = None
    unanswered: int = 0  # Items that were left out because no row of an answers file named them.
    duel: tuple[str, ...] = ()  # The runs whose replies are compared.
    over_budget: tuple[str, ...] = ()  # Models that `all` left out to fit the default budget.
    scoped_labels: bool = False  # False in runs of 0.2, whose labels have older names.
    settles: bool = False  # The judge is also asked about replies that the graders find unclear.
    relayed: bool = False  # Its items are added as it goes, so `load_run` counts them.

    @property
    def kind(self) -> RunKind:
        if self.pick:
            return Pick(self.pick)
        if self.relayed:
            return Relayed()
        if self.duel:
            return DuelRun(self.duel)
        return Given() if self.sparse else RunKind()


class Entry(Value, frozen=True, array_like=True):
    item: Item
    tasks: tuple[str, ...]  # The hash of each variant's task. Empty if no prompt was stored.
    later: tuple["Entry", ...] = ()  # If options are shuffled, an entry for each later repeat.
    model: int | None = None  # In a relay's run, the one model that this call went to.

    @property
    def every(self) -> tuple["Entry", ...]:
        return self, *self.later


class ReadingPlace(msgspec.Struct, frozen=True, gc=False):
    """Which reading this is: its number in the run, and its item, variant, repeat and model."""

    number: int
    entry: Entry
    variant: int
    repeat: int
    model: int

    @property
    def task(self) -> str:
        return self.entry.tasks[self.variant]


_decode_snapshot = msgspec.msgpack.Decoder(Snapshot).decode
_decode_entry = msgspec.msgpack.Decoder(Entry).decode


@dataclass(frozen=True)
class StoredRun:
    run: Run
    snapshot: Snapshot

    @property
    def name(self) -> str:
        return self.run.name

    @cached_property
    def kind(self) -> RunKind:
        return self.snapshot.kind

    @cached_property
    def model_kinds(self) -> list[ModelKind]:
        return list(map(kind_of, self.run.models))

    def with_run(self, **changes: object) -> "StoredRun":
        return StoredRun(replace(self.run, **changes), self.snapshot)

    def with_snapshot(self, **changes: object) -> "StoredRun":
        return StoredRun(self.run, replace(self.snapshot, **changes))

    @property
    def readings_an_item(self) -> int:
        if self.snapshot.relayed:
            return 1
        return len(self.snapshot.variants) * self.snapshot.repeats * len(self.run.models)

    @property
    def items_a_page(self) -> int:
        """Readings are handled a page at a time, so that a run of any size fits in memory."""
        return max(1, _READINGS_A_PAGE // self.readings_an_item)

    @property
    def page_count(self) -> int:
        return -(-self.snapshot.item_count // self.items_a_page)

    def lacks(self, record: Reading | None) -> bool:
        """Whether the reading with this record still needs a call."""
        if record is None:
            return not self.kind.sparse
        if self.snapshot.relayed:  # Only its command can ask again.
            return False
        if record.status == "failed" and not self.model_kinds[0].is_called:  # It was not given.
            return False
        return record.status != "answered" or bool(record.error)

    def places(self, page: int, entries: list[Entry]) -> Iterator[ReadingPlace]:
        number = page * self.items_a_page * self.readings_an_item
        for entry in entries:
            models = range(len(self.run.models)) if entry.model is None else (entry.model,)
            for variant in range(len(self.snapshot.variants)):
                for repeat in range(self.snapshot.repeats):
                    asked = entry.later[repeat - 1] if repeat and entry.later else entry
                    for model in models:
                        yield ReadingPlace(number, asked, variant, repeat, model)
                        number += 1

    async def pages(self, store: Store) -> AsyncIterator[tuple[int, list[Entry]]]:
        for page in range(self.page_count):
            yield page, await self.page(store, page)

    async def page(self, store: Store, number: int) -> list[Entry]:
        size = self.items_a_page
        count = min(size, self.snapshot.item_count - number * size)  # A relay's run may have grown.
        packed = await runs.get_items(store, self.name, number * size, count)
        return [decoded(_decode_entry, data, f"an item of {self.name}") for data in packed]


async def load_run(store: Store, name: str | None) -> StoredRun:
    run = await runs.find_run(store, name)
    packed = await runs.get_part(store, run.name, "snapshot")
    assert packed, "a run and its snapshot are stored together"
    snapshot = decoded(_decode_snapshot, packed, f"the run {run.name}")
    if snapshot.relayed:
        # The run is read again after its items are counted, so that it has all of their models.
        snapshot = replace(snapshot, item_count=await runs.count_items(store, run.name))
        run = await runs.find_run(store, run.name)
    return StoredRun(run, snapshot)

"""Stores a run that was made in another Redis."""

import secrets
import time
from collections.abc import Mapping, Sequence

import msgspec
from msgspec.structs import replace

from evalq.workers.job import Reading, Run
from evalq.workers.store import runs
from evalq.workers.store.connection import Store
from evalq.workers.store.state import Lane, Ledger


class Arrival:
    """Stores an imported run. It is invisible until `finish`, and has no jobs until resumed."""

    def __init__(self, store: Store, run: Run, lanes: Sequence[Lane]) -> None:
        self._store = store
        self._run = run
        self._draft = secrets.token_hex(8)
        self._staged: set[str] = set()
        # Readings are counted again, since the run may have advanced during its export.
        self._lanes = [
            replace(
                lane,
                **dict.fromkeys(("readings", "answered", "failed", "cached", "unjudged"), 0),
                id=lane_id,
                run=run.name,
                in_flight=0,
                active=False,
                hold="idle",
                pause=None,
                pool=None,
                batches=None,
            )
            for lane_id, lane in zip(run.lane_ids, lanes, strict=True)
        ]

    async def add_page(
        self,
        number: int,
        items: Sequence[bytes],
        readings: Mapping[int, Reading | None],
        grades: bytes | None,
    ) -> None:
        """A reading that is None has no record yet."""
        await runs.stage_items(self._store, self._draft, items, self._run.name)
        self._staged.add("items")
        for reading, record in readings.items():
            lane = record.lane if record and self._run.relayed else reading % len(self._run.models)
            self._count(self._lanes[lane or 0], record)
        records = {n: msgspec.json.encode(record) for n, record in readings.items() if record}
        for kind, fields in (("readings", records), ("grades", {number: grades} if grades else {})):
            if fields:
                self._staged.add(kind)
                await runs.stage_fields(self._store, self._draft, kind, fields)

    async def finish(self, parts: Mapping[str, bytes], ledger: Ledger) -> None:
        ledger = replace(ledger, id=self._run.name, models=len(self._run.models), reserved=0)
        ledger.open_until = 0
        staged = (self._draft, self._staged)
        await runs.publish(self._store, self._run, parts, ledger, self._lanes, *staged, time.time())

    @staticmethod
    def _count(lane: Lane, record: Reading | None) -> None:
        lane.readings += 1
        if record and record.status == "failed":
            lane.failed += 1
        elif record and record.status == "answered":
            lane.answered += 1
            if not record.attempts:
                lane.cached += 1
            if record.error:
                lane.unjudged += 1

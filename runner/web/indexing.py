"""Copies a run's readings into a SQLite file, for `queries` to filter and search.

The file is only a cache, and is deleted when the server stops. It is written in a child process.
"""

import sqlite3
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path
from typing import NamedTuple

import msgspec

from evalq.providers.keys import digest
from evalq.runner.analysis.scoring import score_run
from evalq.runner.analysis.standing import Standing
from evalq.runner.report.shown import ShownReading, ViewerData, first_entries, tasks_of
from evalq.runner.runs.kinds import Pick
from evalq.runner.runs.queueing.walk import load_tasks
from evalq.runner.runs.results.readings import GradedReading
from evalq.runner.runs.snapshot import StoredRun
from evalq.runner.web.searching import caseless, prompt_text, reasons_text, reply_text
from evalq.workers.store.connection import Store

# Long text has tables of its own, so that filters read little data. Columns used in joins need a
# declared type, or SQLite cannot use their index. `place` is an item's position in the run.
_SCHEMA = """
PRAGMA journal_mode = WAL;
CREATE TABLE readings (
    number INTEGER PRIMARY KEY, place INTEGER, model, variant, repeat, outcome, score, split, label
);
CREATE TABLE marks (
    kind, name, number INTEGER, grade, expected, answer, PRIMARY KEY (kind, name, number)
) WITHOUT ROWID;
CREATE INDEX marks_of_a_reading ON marks (number);
CREATE TABLE replies (number INTEGER PRIMARY KEY, text, shown);
CREATE TABLE reasons (number INTEGER PRIMARY KEY, text);
CREATE TABLE items (place INTEGER PRIMARY KEY, id, shown);
CREATE INDEX items_by_id ON items (id);
CREATE TABLE prompts (place INTEGER, variant, text);
CREATE TABLE slices (slice, place INTEGER, PRIMARY KEY (slice, place)) WITHOUT ROWID;
CREATE TABLE options (filter, value, UNIQUE (filter, value));
CREATE TABLE images (digest PRIMARY KEY, media_type);
CREATE TABLE pages (page INTEGER PRIMARY KEY, fingerprint);
"""
_COLUMNS = ("model", "variant", "repeat", "outcome", "score", "split", "label")


class PickedModel(msgspec.Struct):
    model: str
    items: int
    population: int
    score: float | None
    bounds: tuple[float, float]
    full_cost_usd: float | None
    verdict: str


class PickStanding(msgspec.Struct):
    claims: list[str]  # Sentences: the pick's answer, then its caveats.
    models: list[PickedModel]


class Board(NamedTuple):
    standings: Sequence[Standing] = ()
    pick: PickStanding | None = None


def create_index(path: Path) -> None:
    with closing(sqlite3.connect(path)) as index:
        index.executescript(_SCHEMA)


async def update_index(store: Store, stored: StoredRun, path: Path) -> Board:
    with closing(sqlite3.connect(path)) as index:
        index.execute("PRAGMA synchronous = OFF")
        standings = await score_run(store, stored, (), _Writer(store, stored, index).add)
    return Board(standings, await _pick(store, stored) if isinstance(stored.kind, Pick) else None)


async def _pick(store: Store, stored: StoredRun) -> PickStanding:
    from evalq.runner.pick.claims import claims, outer_bounds, verdict_words
    from evalq.runner.pick.picker import Picker

    picker = Picker(store, stored)
    status = await picker.review()
    models = [
        PickedModel(
            each.model,
            each.count,
            each.population,
            each.score,
            outer_bounds(each),
            each.full_cost_usd,
            verdict_words(picker, each, status),
        )
        for each in picker.in_order()
    ]
    return PickStanding(list(claims(picker, status.state == "done")), models)


class _Writer:
    def __init__(self, store: Store, stored: StoredRun, index: sqlite3.Connection) -> None:
        self._store, self._stored, self._index = store, stored, index
        self._viewer = ViewerData(stored)
        self._fingerprints = dict(index.execute("SELECT * FROM pages"))
        self._places = {place for (place,) in index.execute("SELECT place FROM items")}

    async def add(self, readings: list[GradedReading]) -> None:
        page = self._place(readings[0].place.number) // self._stored.items_a_page
        facts = [(each.place.number, each.record, each.grade, each.labels) for each in readings]
        fingerprint = digest(msgspec.msgpack.encode(facts))
        if self._fingerprints.get(page) == fingerprint:
            return
        with self._index:
            await self._add_items(readings)
            self._add_readings(self._viewer.readings(readings))
            self._put("pages", [(page, fingerprint)])

    async def _add_items(self, readings: list[GradedReading]) -> None:
        places = {each.item.id: self._place(each.place.number) for each in readings}
        entries = [
            entry for id, entry in first_entries(readings).items() if places[id] not in self._places
        ]
        tasks = await load_tasks(self._store, tasks_of(entries))
        items = {places[each.item.id]: self._viewer.item(each, tasks) for each in entries}
        variants = range(len(self._stored.snapshot.variants))
        prompts = [
            (place, variant, caseless(prompt_text(item.id, item.prompts, variant)))
            for place, item in items.items()
            for variant in variants
        ]
        slices = [
            (f"{name}={value}", place)
            for place, item in items.items()
            for name, value in item.slices.items()
        ]
        images = (image for task in tasks.values() for image in task.prompt.images)
        self._put("items", [(at, item.id, msgspec.json.encode(item)) for at, item in items.items()])
        self._put("prompts", prompts)
        self._put("slices", slices)
        self._put("options", [("slice", each) for each in {each for each, _ in slices}])
        self._put("images", [(image.digest, image.media_type) for image in images])

    def _add_readings(self, shown: list[ShownReading]) -> None:
        rows, replies, reasons, marks = [], [], [], []
        for each in shown:
            number, classes = each["number"], each.get("classes", {})
            rows.append((number, self._place(number), *map(each.get, _COLUMNS)))
            replies.append((number, caseless(reply_text(each)), msgspec.json.encode(each)))
            if text := reasons_text(each):
                reasons.append((number, caseless(text)))
            avoided = {name: 1 - rate for name, rate in each.get("rates", {}).items()}
            kinds = ("field", each.get("grades")), ("area", each.get("areas")), ("rate", avoided)
            for kind, grades in kinds:
                for name, grade in (grades or {}).items():
                    marks.append((kind, name, number, grade, *classes.get(name, (None, None))))
        ends = shown[0]["number"], shown[-1]["number"]
        for table in ("marks", "reasons"):
            self._index.execute(f"DELETE FROM {table} WHERE number BETWEEN ? AND ?", ends)
        self._put("readings", rows)
        self._put("replies", replies)
        self._put("reasons", reasons)
        self._put("marks", marks)
        self._put("options", list({mark[:2] for mark in marks if mark[0] == "field"}))

    def _place(self, number: int) -> int:
        return number // self._stored.readings_an_item

    def _put(self, table: str, rows: Sequence[Sequence[object]]) -> None:
        if rows:
            slots = ", ".join("?" * len(rows[0]))
            self._index.executemany(f"INSERT OR REPLACE INTO {table} VALUES ({slots})", rows)

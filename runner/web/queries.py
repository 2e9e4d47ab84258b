"""Filters and searches a run's index. These run on threads: SQLite works without the GIL.

A report file, which has no server, does the same in `report/templates/filtering.js`.
"""

import sqlite3
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

import msgspec
from msgspec import Raw, Struct

from evalq.runner.runs.snapshot import StoredRun
from evalq.runner.web.searching import KINDS, caseless, excerpt

READINGS_A_PAGE, ITEMS_A_PAGE = 100, 50

_OF_A_CALL = ("tool", "arguments", "result")

_CONDITIONS = {
    "model": "model = :model",
    "variant": "variant = :variant",
    "repeat": "repeat = :repeat",
    "item": "place IN (SELECT place FROM items WHERE id = :item)",
    "slice": "place IN (SELECT place FROM slices WHERE slice = :slice)",
    "min": "grade >= :min",
    "max": "grade <= :max",
    "expected": "expected = :expected",
    "answer": "answer = :answer",
    "disagree": "split",
    "sighted": "model NOT IN (SELECT value FROM json_each(:blind))",
}
_SEARCHES = {
    "replies": "number IN (SELECT number FROM replies WHERE instr(text, :q))",
    "reasons": "number IN (SELECT number FROM reasons WHERE instr(text, :q))",
    "prompts": "(place, variant) IN (SELECT place, variant FROM prompts WHERE instr(text, :q))",
}
_NUMBERS = ("min", "max", "repeat")
_SHOWS = {
    "missed": "grade < :missed_below",
    "right": "grade >= 1",
    "unscored": "score IS NULL",
    "labelled": "label IS NOT NULL",
}


class ListedReading(Struct, omit_defaults=True):
    number: int
    item: str
    model: str
    repeat: int
    outcome: str
    grade: float | None  # The score, or the grade of the field, area or rate that was asked for.
    matches: bool
    found: dict[str, str] | None = None  # In a search, the first match and what stands around it.


def options(path: Path) -> dict[str, list[str]]:
    found: dict[str, list[str]] = {"fields": [], "slices": []}
    with _opened(path) as index:
        for name, value in index.execute("SELECT * FROM options ORDER BY value"):
            found[f"{name}s"].append(value)
    return found


def find(
    path: Path,
    stored: StoredRun,
    blind: Sequence[str],
    given: Mapping[str, str],
    page: int,
    grid: bool,
) -> dict[str, object]:
    """One page of matching readings or, with `grid`, of the items that have a match.

    `given` is the filters, as `report.filters.checked` returns them.
    """
    conditions = [_CONDITIONS[name] for name in given if name in _CONDITIONS]
    if "show" in given:
        conditions.append(_SHOWS.get(given["show"], "outcome = :show"))
    if "q" in given:
        kinds = [given["in"]] if "in" in given else KINDS
        conditions.append(f"({' OR '.join(_SEARCHES[kind] for kind in kinds)})")
    graded = "SELECT *, score AS grade, NULL AS expected, NULL AS answer FROM readings"
    searched = graded
    if kind := next((name for name in ("rate", "field", "area") if name in given), None):
        own = f"kind = '{kind}' AND name = :{kind} AND marks.number = readings.number"
        graded = (
            f"SELECT readings.*, grade, expected, answer FROM readings LEFT JOIN marks ON {own}"
        )
        # With `marks` first, SQLite skips the join unless a filter needs it.
        searched = f"""SELECT number, number / {stored.readings_an_item} AS place, model, variant,
            repeat, outcome, score, split, label, grade, expected, answer
            FROM marks LEFT JOIN readings USING (number) WHERE kind = '{kind}' AND name = :{kind}"""
    variants, variant = stored.snapshot.variants, given.get("variant", "")
    values: dict[str, Any] = {
        **given,
        **{name: float(given[name]) for name in _NUMBERS if name in given},
        "variant": variants.index(variant) if variant in variants else -1,
        "blind": msgspec.json.encode(blind).decode(),
        "q": caseless(given.get("q", "")),
        "missed_below": stored.kind.missed_below,
    }
    order = "grade, number" if given and not grid else "number"
    with _opened(path) as index:
        index.execute(
            f"""CREATE TEMP TABLE found AS SELECT number, place, grade FROM ({searched})
            WHERE {" AND ".join(conditions) or "true"}""",
            values,
        )
        total, missed, items = index.execute(
            "SELECT count(*), total(grade < :missed_below), count(DISTINCT place) FROM found",
            values,
        ).fetchone()
        size = ITEMS_A_PAGE if grid else READINGS_A_PAGE
        pages = max(1, -(-(items if grid else total) // size))
        page = min(page, pages)
        part = f"LIMIT {size} OFFSET {(page - 1) * size}"
        if grid:
            places = _column(index, f"SELECT DISTINCT place FROM found ORDER BY place {part}")
            each = stored.readings_an_item
            numbers = [place * each + offset for place in places for offset in range(each)]
        else:
            numbers = _column(index, f"SELECT number FROM found ORDER BY {order} {part}")
        values["numbers"] = msgspec.json.encode(numbers).decode()
        chosen = "number IN (SELECT value FROM json_each(:numbers))"
        matching = set(_column(index, f"SELECT number FROM found WHERE {chosen}", values))
        columns = [_CONDITIONS[name] for name in ("model", "variant") if name in given]
        rows = index.execute(
            f"""SELECT number, id, model, repeat, outcome, grade FROM ({graded})
            JOIN items USING (place) WHERE {" AND ".join([chosen, *columns])} ORDER BY {order}""",
            values,
        )
        listed = [ListedReading(*row, row[0] in matching) for row in rows]  # type: ignore[call-arg]
        known = _column(index, "SELECT place FROM items WHERE id = ?", [given.get("item")])
        # A relay's calls have only numbers for names, so each is listed with its first words.
        has_excerpts = not grid and ("q" in given or stored.kind.unit == "call")
        for reading in listed if has_excerpts else ():
            item, shown = _shown(index, stored, reading.number)
            decode = msgspec.json.decode
            reading.found = excerpt(decode(item), decode(shown), values["q"], given.get("in"))
    return {
        "total": total,
        "missed": int(missed),
        "items": items,
        "page": page,
        "pages": pages,
        "unknown_item": "item" in given and not known,
        "readings": listed,
    }


def item_of(path: Path, stored: StoredRun, number: int) -> tuple[Raw, dict[int, bytes]] | None:
    """The item that a reading answers, and all of its readings by number, as JSON."""
    each = stored.readings_an_item
    place = number // each
    with _opened(path) as index:
        items = _column(index, "SELECT shown FROM items WHERE place = ?", [place])
        ends = place * each, (place + 1) * each - 1
        query = "SELECT number, shown FROM replies WHERE number BETWEEN ? AND ?"
        replies = dict(index.execute(query, ends))
    return (Raw(items[0]), replies) if items else None


def for_labelling(path: Path, stored: StoredRun, number: int) -> tuple[Raw, bytes] | None:
    """An item, and a reading without its grade or its model's name, which could sway a labeller."""
    item, replies = item_of(path, stored, number) or (Raw(), {})
    if number not in replies:
        return None
    whole = msgspec.json.decode(replies[number])
    kept = ("number", "item", "variant", "repeat", "reply", "tool_calls", "extra")
    reading = {name: whole[name] for name in kept if name in whole}
    if (
        "transcript" in whole
    ):  # A turn's other fields name the model, or say how each call was graded.
        reading["transcript"] = [
            {name: turn[name] for name in ("text", "user") if name in turn}
            | {"calls": [{name: use[name] for name in _OF_A_CALL} for use in turn["calls"]]}
            for turn in whole["transcript"]
        ]
    return item, msgspec.json.encode(reading)


def labels_of(path: Path, numbers: Sequence[int]) -> dict[int, float | None]:
    wanted = [msgspec.json.encode(numbers).decode()]
    query = "SELECT number, label FROM readings WHERE number IN (SELECT value FROM json_each(?))"
    with _opened(path) as index:
        return dict(index.execute(query, wanted))


def media_type(path: Path, digest: str) -> str | None:
    with _opened(path) as index:
        found = _column(index, "SELECT media_type FROM images WHERE digest = ?", [digest])
    return found[0] if found else None


@contextmanager
def _opened(path: Path) -> Iterator[sqlite3.Connection]:
    with closing(sqlite3.connect(path)) as index:
        index.execute("PRAGMA temp_store = MEMORY")
        index.execute("BEGIN")  # Read one snapshot, even while the index is being written.
        yield index


def _shown(index: sqlite3.Connection, stored: StoredRun, number: int) -> tuple[bytes, bytes]:
    place = number // stored.readings_an_item
    (item,) = _column(index, "SELECT shown FROM items WHERE place = ?", [place])
    (reading,) = _column(index, "SELECT shown FROM replies WHERE number = ?", [number])
    return item, reading


def _column(index: sqlite3.Connection, query: str, values: Any = ()) -> list[Any]:
    return [value for (value,) in index.execute(query, values)]

"""A run's exported rows as a table, with the columns that the user chose."""

from collections.abc import AsyncIterator, Sequence
from typing import Any

from msgspec.structs import asdict

from evalq.providers.errors import InputError
from evalq.providers.toml_files import suggest
from evalq.runner.runs.planning.models import split_list
from evalq.runner.runs.results.rows import ExportedRow, Table
from evalq.runner.runs.snapshot import StoredRun
from evalq.runner.suites.items.answers import OF_THE_ITEM
from evalq.runner.usecases.readings import reading_pages, rows_of
from evalq.workers.store.connection import Store
from evalq.workers.values import folded


async def exported_table(
    store: Store,
    stored: StoredRun,
    where: Sequence[str] = (),
    columns: Sequence[str] = (),
    item_columns: bool = False,
) -> Table:
    """`columns` may name a row's columns or the item's. `item_columns` adds all the item's."""
    usual, typed = ExportedRow.__struct_fields__, split_list(columns)
    own = await _item_columns(store, stored) if item_columns or set(typed) - set(usual) else {}
    # A bare name is the item's column only if an exported row has none of that name.
    known = {folded(name): title for title, it in own.items() for name in (title, it)}
    known |= {name: name for name in usual}
    for name in typed:
        if folded(name) not in known:
            advice = suggest(name, [*usual, *own.values()])
            raise InputError(f"--columns {name}: {stored.name} has no such column. {advice}")
    chosen = [known[folded(name)] for name in typed] or usual
    names = list(dict.fromkeys([*chosen, *(own if item_columns else ())]))

    async def pages() -> AsyncIterator[list[dict[str, Any]]]:
        async for readings in reading_pages(store, stored, where):
            rows = list(map(asdict, await rows_of(store, stored, readings)))
            for row, reading in zip(rows, readings, strict=True) if own else ():
                row |= {title: reading.item.columns.get(name) for title, name in own.items()}
            yield [{name: row[name] for name in names} for row in rows] if typed else rows

    return Table(names, pages())


async def _item_columns(store: Store, stored: StoredRun) -> dict[str, str]:
    """Every column that some item has, by its title in an export."""
    return {
        OF_THE_ITEM + name: name
        async for _, entries in stored.pages(store)
        for entry in entries
        for name in entry.item.columns
    }

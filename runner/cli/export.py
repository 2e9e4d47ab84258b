"""`export`."""

from collections.abc import Callable
from contextlib import suppress
from typing import IO, Annotated, Literal, cast

import msgspec
from cyclopts import Parameter

from evalq.providers.errors import InputError
from evalq.runner.cli.options import Json, RunName
from evalq.runner.cli.show import ReadingsWhere
from evalq.runner.local.connect import open_store
from evalq.runner.runs.results.parquet import write_parquet
from evalq.runner.runs.results.rows import Table, write_csv
from evalq.runner.runs.snapshot import load_run
from evalq.runner.settings import Settings
from evalq.runner.usecases.exporting import exported_table


async def export(
    run: RunName = None,
    /,
    *,
    format: Annotated[
        Literal["jsonl", "csv", "parquet"], Parameter(help="The file's format.")
    ] = "jsonl",
    where: ReadingsWhere = (),
    columns: Annotated[
        tuple[str, ...],
        Parameter(
            help="Write only these columns, as in prompt,reply. An item's own columns can be "
            "named too."
        ),
    ] = (),
    item_columns: Annotated[
        bool, Parameter(help="Add each of the item's own columns, as item.NAME.")
    ] = False,
    json: Json = False,
) -> None:
    async with open_store(Settings.load()) as store:
        stored = await load_run(store, run)
        table = await exported_table(store, stored, where, columns, item_columns)
        # Unlike `sys.stdout`, this stream raises when its reader leaves, which ends the work.
        with suppress(BrokenPipeError), open(1, "w", encoding="utf-8", closefd=False) as output:  # noqa: ASYNC230
            if json:
                await _write_array(table, output.buffer.write)
            elif format == "csv":
                await write_csv(table, output)
            elif format == "parquet":
                if output.isatty():
                    raise InputError("Parquet is not text. Add `> FILE.parquet` to the command.")
                await write_parquet(table, cast(IO[bytes], output.buffer))
            else:
                async for rows in table.pages:
                    output.buffer.write(msgspec.json.Encoder().encode_lines(rows))


async def _write_array(table: Table, write: Callable[[bytes], object]) -> None:
    separator = b"\n"
    write(b"[")
    async for rows in table.pages:
        for row in rows:
            write(separator + msgspec.json.encode(row))
            separator = b",\n"
    write(b"\n]\n")

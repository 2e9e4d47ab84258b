"""`export`."""

from collections.abc import AsyncIterator
from contextlib import suppress
from typing import Annotated, Literal, TextIO

import msgspec
from cyclopts import Parameter

from evalq.runner.cli.options import Json, RunName, Where
from evalq.runner.local.connect import open_store
from evalq.runner.runs.rows import CsvWriter, Row
from evalq.runner.runs.snapshot import load_run
from evalq.runner.settings import Settings
from evalq.runner.usecases.readings import row_pages


async def export(
    run: RunName = None,
    /,
    *,
    format: Annotated[Literal["jsonl", "csv"], Parameter(help="The file's format.")] = "jsonl",
    where: Where = (),
    json: Json = False,
) -> None:
    async with open_store(Settings.load()) as store:
        pages = row_pages(store, await load_run(store, run), where)
        write = _write_array if json else _write_csv if format == "csv" else _write_lines
        # Unlike `sys.stdout`, this stream raises when its reader leaves, which ends the work.
        with suppress(BrokenPipeError), open(1, "w", encoding="utf-8", closefd=False) as output:  # noqa: ASYNC230
            await write(pages, output)


async def _write_lines(pages: AsyncIterator[list[Row]], output: TextIO) -> None:
    async for rows in pages:
        output.buffer.write(msgspec.json.Encoder().encode_lines(rows))


async def _write_csv(pages: AsyncIterator[list[Row]], output: TextIO) -> None:
    writer = CsvWriter(output)
    async for rows in pages:
        writer.write(rows)


async def _write_array(pages: AsyncIterator[list[Row]], output: TextIO) -> None:
    write, separator = output.buffer.write, b"\n"
    write(b"[")
    async for rows in pages:
        for row in rows:
            write(separator + msgspec.json.encode(row))
            separator = b",\n"
    write(b"\n]\n")

"""`export`."""

import sys
from collections.abc import AsyncIterator
from typing import Annotated, Literal

import msgspec
from cyclopts import Parameter

from evalq.runner.cli.options import Json, RunName, Where
from evalq.runner.local.connect import open_store
from evalq.runner.runs.readings import graded_pages
from evalq.runner.runs.rows import CsvWriter, Row, to_row
from evalq.runner.runs.snapshot import load_run
from evalq.runner.settings import Settings


async def export(
    run: RunName = None,
    /,
    *,
    format: Annotated[Literal["jsonl", "csv"], Parameter(help="The file's format.")] = "jsonl",
    where: Where = (),
    json: Json = False,
) -> None:
    async with open_store(Settings.load()) as store:
        stored = await load_run(store, run)
        pages = (
            [to_row(stored, reading) for reading in page]
            async for page in graded_pages(store, stored, where)
        )
        write = _write_array if json else _write_csv if format == "csv" else _write_lines
        await write(pages)


async def _write_lines(pages: AsyncIterator[list[Row]]) -> None:
    async for rows in pages:
        sys.stdout.buffer.write(msgspec.json.Encoder().encode_lines(rows))


async def _write_csv(pages: AsyncIterator[list[Row]]) -> None:
    writer = CsvWriter(sys.stdout)
    async for rows in pages:
        writer.write(rows)


async def _write_array(pages: AsyncIterator[list[Row]]) -> None:
    write, separator = sys.stdout.buffer.write, b"\n"
    write(b"[")
    async for rows in pages:
        for row in rows:
            write(separator + msgspec.json.encode(row))
            separator = b",\n"
    write(b"\n]\n")

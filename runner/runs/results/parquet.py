"""Exported rows as Parquet."""

from collections.abc import AsyncIterator
from types import NoneType
from typing import IO, Any, get_args

import msgspec

from evalq.providers.installing import need
from evalq.runner.runs.results.rows import ExportedRow, Table
from evalq.workers.values import as_text

_TYPES = {str: "string", int: "int64", float: "float64", bool: "bool"}
_ROW_GROUP_BYTES = 2 * 2**20  # Arrow holds several copies of a row group while it writes one.


async def write_parquet(table: Table, output: IO[bytes]) -> None:
    """A column whose shape depends on the suite holds JSON, and an item's own column text."""
    arrow = need("pyarrow", "data", "Writing Parquet")
    parquet = need("pyarrow.parquet", "data", "Writing Parquet")
    json = need("pyarrow.json", "data", "Writing Parquet")
    types = {field.name: _scalar_type(field.type) for field in msgspec.structs.fields(ExportedRow)}
    schema = arrow.schema([(name, types.get(name) or "string") for name in table.columns])

    def cell(name: str, value: object) -> object:
        if value is None or types.get(name):
            return value
        return msgspec.json.encode(value).decode() if name in types else as_text(value)

    async def row_groups() -> AsyncIterator[bytearray]:
        """Rows go in as JSON, since Arrow imports all of pandas to read Python's own values."""
        lines = bytearray()
        async for rows in table.pages:
            for row in rows:
                lines += msgspec.json.encode({it: cell(it, row[it]) for it in table.columns})
                lines += b"\n"
                if len(lines) >= _ROW_GROUP_BYTES:
                    yield lines
                    lines = bytearray()
        if lines:
            yield lines

    pool = arrow.system_memory_pool()  # Arrow's own keeps what it has freed.
    parsing = json.ParseOptions(explicit_schema=schema)
    writing = {"compression": "zstd", "use_dictionary": False, "memory_pool": pool}
    with parquet.ParquetWriter(output, schema, **writing) as writer:
        async for lines in row_groups():
            reading = json.ReadOptions(use_threads=False, block_size=len(lines) + 1)
            writer.write_table(json.read_json(arrow.BufferReader(lines), reading, parsing, pool))


def _scalar_type(annotation: Any) -> str | None:
    parts = get_args(annotation)
    return _TYPES.get(parts[0] if NoneType in parts else annotation)

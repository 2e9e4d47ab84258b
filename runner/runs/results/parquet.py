"""Exported rows as Parquet."""

from types import NoneType
from typing import IO, Any, get_args

import msgspec

from evalq.providers.installing import need
from evalq.runner.runs.results.rows import ExportedRow, Table
from evalq.workers.values import as_text

_TYPES = {str: "string", int: "int64", float: "float64", bool: "bool"}


async def write_parquet(table: Table, output: IO[bytes]) -> None:
    """A column whose shape depends on the suite holds JSON, and an item's own column text."""
    arrow = need("pyarrow", "data", "Writing Parquet")
    parquet = need("pyarrow.parquet", "data", "Writing Parquet")
    types = {field.name: _scalar_type(field.type) for field in msgspec.structs.fields(ExportedRow)}
    schema = arrow.schema([(name, types.get(name) or "string") for name in table.columns])

    def cell(name: str, value: object) -> object:
        if value is None or types.get(name):
            return value
        return msgspec.json.encode(value).decode() if name in types else as_text(value)

    with parquet.ParquetWriter(output, schema, compression="zstd") as writer:
        async for rows in table.pages:
            columns = {name: [cell(name, row[name]) for row in rows] for name in table.columns}
            writer.write_table(arrow.table(columns, schema))


def _scalar_type(annotation: Any) -> str | None:
    parts = get_args(annotation)
    return _TYPES.get(parts[0] if NoneType in parts else annotation)

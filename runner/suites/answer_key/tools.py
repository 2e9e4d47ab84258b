"""The tools that a suite offers."""

import re
from collections.abc import Callable, Iterator
from functools import cached_property
from typing import Any

from evalq.providers.errors import InputError
from evalq.providers.messages import Tool
from evalq.providers.toml_files import read_text, suggest
from evalq.runner.grading.tool_calls import decoded, sendable_name, unwrapped
from evalq.runner.suites.file import Source
from evalq.runner.suites.tabular.tables import Row

_NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_-]{0,63}")
_TYPES = ("string", "integer", "number", "boolean", "array", "object", "null")
_TYPES_OF_PYTHON = {
    "str": "string",
    "int": "integer",
    "float": "number",
    "bool": "boolean",
    "list": "array",
    "tuple": "array",
    "dict": "object",
}
_TABLES_OF_SCHEMAS = ("properties", "$defs", "definitions")
_SCHEMAS = ("items", "prefixItems", "anyOf", "oneOf", "allOf", "additionalProperties")


class Tools:
    def __init__(self, source: Source) -> None:
        self._source, self._given = source, source.file.tools
        self.real: Callable[[], tuple[Tool, ...]] | None = None  # Returns the tools of `[agent]`.

    def offered(self, row: Row) -> tuple[Tool, ...]:
        if self.real:
            return self.real()
        given = self._given
        if not isinstance(given, str) or (
            given.lower().endswith(".json") and not row.columns.has(given)
        ):
            return self._for_all_items
        cell = row.cell(given, f"`tools` in {self._source.path}")
        return _read_tools(cell or [], f"{row.place}, {given}")

    @cached_property
    def _for_all_items(self) -> tuple[Tool, ...]:
        if isinstance(self._given, str):
            path = self._source.find(self._given)
            return _read_tools(read_text(path), str(path))
        return _read_tools(self._given, f"{self._source.path}, tools")


def _read_tools(given: Any, place: str) -> tuple[Tool, ...]:
    try:
        listed = decoded(given)
        listed = listed.get("tools", [listed]) if isinstance(listed, dict) else listed
        if not isinstance(listed, list):
            raise ValueError("it is not a list of tools")
        tools = tuple(_read_tool(unwrapped(each)) for each in listed)
        if len({tool.name for tool in tools}) < len(tools):
            raise ValueError("two tools have one name")
    except ValueError as error:
        raise InputError(
            f"{place}: {str(error).rstrip('.?')}. Each tool has `name`, `description` and "
            "`parameters`, a JSON Schema."
        ) from None
    return tools


def _read_tool(table: Any) -> Tool:
    if not isinstance(table, dict) or not isinstance(table.get("name"), str):
        raise ValueError("a tool has no `name`")
    if not _NAME.fullmatch(name := sendable_name(table["name"])):
        raise ValueError(f"{table['name']!r} must start with a letter, and have 64 at most")
    keys = ("parameters", "input_schema", "inputSchema")
    unknown = table.keys() - {"name", "description", "type", "strict"}
    if unknown and unknown.isdisjoint(keys):
        raise ValueError(f"{name} has `{min(unknown)}`, and no `parameters`")
    schema = decoded(next((table[key] for key in keys if table.get(key)), {"properties": {}}))
    for wrong in _unknown_types(schema):
        right = _TYPES_OF_PYTHON.get(str(wrong))
        advice = f"Write `{right}`" if right else suggest(str(wrong), _TYPES)
        raise ValueError(f"{name}: JSON Schema has no type `{wrong}`. {advice}")
    if not isinstance(schema, dict) or schema.get("type", "object") != "object":
        raise ValueError(f"the `parameters` of {name} are not of the type `object`")
    if "type" not in schema and not schema.keys() & {"properties", "$ref"}:
        raise ValueError(f"the `parameters` of {name} have no `properties`")
    if not isinstance(schema.get("properties", {}), dict):
        raise ValueError(f"the `properties` of {name} are not an object")
    return Tool(name, str(table.get("description") or ""), {"type": "object"} | schema)


def _unknown_types(schema: Any) -> Iterator[object]:
    if isinstance(schema, list):
        for each in schema:
            yield from _unknown_types(each)
    elif isinstance(schema, dict):
        named = schema.get("type", [])
        yield from (
            it for it in (named if isinstance(named, list) else [named]) if it not in _TYPES
        )
        for key, inner in schema.items():
            if key in _TABLES_OF_SCHEMAS and isinstance(inner, dict):
                yield from _unknown_types(list(inner.values()))
            elif key in _SCHEMAS:
                yield from _unknown_types(inner)

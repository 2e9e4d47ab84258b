"""The JSON Schema of the answer that a model is asked for."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import msgspec

from evalq.providers.errors import InputError
from evalq.providers.toml_files import read_text
from evalq.runner.grading.spec import Rule

_TYPE_OF_GRADER = {"number": "number", "boolean": "boolean", "order": "array", "set": "array"}


def schema_of(fields: Mapping[str, Rule]) -> dict[str, Any]:
    return {
        "type": "object",
        "properties": {name: _property(rule) for name, rule in fields.items()},
        "required": list(fields),
        "additionalProperties": False,
    }


def read_schema(path: Path, fields: Mapping[str, Rule]) -> dict[str, Any]:
    try:
        schema = msgspec.json.decode(read_text(path), type=dict[str, Any])
    except msgspec.DecodeError as error:
        raise InputError(f"{path} is not a JSON Schema: {error}. Correct it.") from None
    properties = schema.get("properties")
    if not isinstance(properties, dict):
        raise InputError(f"{path} must describe an object. Give it `properties`.")
    if unknown := [name for name in fields if name not in properties]:
        raise InputError(
            f"{path} has no property `{unknown[0]}`, which the suite grades; it has only "
            f"{', '.join(properties)}. Add it, or rename the field."
        )
    return schema


def _property(rule: Rule) -> dict[str, Any]:
    kind = rule.type or _TYPE_OF_GRADER.get(rule.grade, "string")
    text: dict[str, Any] = {"type": "string"}
    if rule.choices and rule.type is None:
        text["enum"] = list(rule.choices)
    shape = {"string": text, "array": {"type": "array", "items": text}}.get(kind, {"type": kind})
    return shape | {"description": rule.description} if rule.description else shape

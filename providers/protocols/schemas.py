"""Reduces a JSON Schema to the subset that each vendor accepts. Graders check the reply anyway."""

from collections.abc import Callable
from functools import lru_cache
from typing import Any

import msgspec
from msgspec.structs import replace

from evalq.providers.messages import Message, Prompt, Text
from evalq.providers.protocols.wire import Json

_TABLES_OF_SCHEMAS = ("properties", "$defs", "definitions")
_SCHEMAS = ("items", "prefixItems", "anyOf", "oneOf", "allOf", "additionalProperties")
_NOT_STRICT = {"allOf", "oneOf", "not", "if", "dependentRequired", "dependentSchemas"}
_NOT_AT_ANTHROPIC = {
    *("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf"),
    *("minLength", "maxLength", "minItems", "maxItems", "uniqueItems", "not"),
}
_AT_GEMINI = {
    *("$id", "$defs", "$ref", "$anchor", "type", "format", "title", "description", "enum"),
    *("items", "prefixItems", "minItems", "maxItems", "minimum", "maximum", "anyOf", "oneOf"),
    *("properties", "additionalProperties", "required", "propertyOrdering"),
}


def schema_in_words(prompt: Prompt) -> Prompt:
    """Moves the schema into the last user message, for a server that cannot enforce one."""
    schema = msgspec.json.encode(prompt.schema).decode()
    order = Text(f"Reply with nothing but one JSON object that fits this JSON Schema:\n{schema}")
    messages = list(prompt.messages) or [Message("user", ())]
    last = max((at for at, said in enumerate(messages) if said.role == "user"), default=-1)
    messages[last] = replace(messages[last], parts=(*messages[last].parts, order))
    return replace(prompt, messages=tuple(messages), schema=None)


def is_strict(schema: Json) -> bool:
    """Whether OpenAI can enforce the schema. If it cannot, the schema is sent as guidance."""
    return _is_strict(msgspec.json.encode(schema))


@lru_cache(maxsize=64)
def _is_strict(encoded: bytes) -> bool:
    schema, nodes = msgspec.json.decode(encoded), list[Json]()
    _rewritten(schema, nodes.append)
    return schema.get("type") == "object" and all(
        not _NOT_STRICT & node.keys() and (not _is_object(node) or _is_closed(node))
        for node in nodes
    )


def for_anthropic(schema: Json) -> Json:
    return dict(_rewritten(schema, _anthropic_node))


def for_gemini(schema: Json) -> Json:
    return dict(_rewritten(schema, _gemini_node))


def for_gemini_tool(schema: Json) -> Json:
    """Keeps keywords that Gemini does not enforce, since they show the model how to call a tool."""
    return dict(_rewritten(schema, _gemini_tool_node))


def _is_object(node: Json) -> bool:
    return node.get("type") == "object" or "properties" in node


def _is_closed(node: Json) -> bool:
    required, properties = node.get("required", []), node.get("properties", {})
    if not (isinstance(required, list) and isinstance(properties, dict)):
        return False  # The vendor decides whether it takes such a schema, as with `required: null`.
    all_required = set(map(str, required)) == properties.keys()
    return all_required and node.get("additionalProperties") is False


def _anthropic_node(node: Json) -> Json:
    kept = {name: value for name, value in node.items() if name not in _NOT_AT_ANTHROPIC}
    if bounds := [f"{name}: {value}" for name, value in node.items() if name not in kept]:
        kept["description"] = f"{node.get('description', '')} ({', '.join(bounds)})".strip()
    if "oneOf" in kept:
        kept["anyOf"] = kept.pop("oneOf")
    if "anyOf" in kept:
        kept.pop("type", None)
    return kept | {"additionalProperties": False} if _is_object(kept) else kept


def _gemini_node(node: Json) -> Json:
    return {name: value for name, value in _gemini_tool_node(node).items() if name in _AT_GEMINI}


def _gemini_tool_node(node: Json) -> Json:
    if "$ref" in node:
        return {name: it for name, it in node.items() if name in ("$ref", "$defs", "definitions")}
    return node | ({"enum": [node["const"]]} if "const" in node else {})


def _rewritten(schema: Any, change: Callable[[Json], object]) -> Any:
    """Passes the schema and each one inside it through `change`, the innermost first."""
    if isinstance(schema, list):
        return [_rewritten(each, change) for each in schema]
    if not isinstance(schema, dict):
        return schema
    node = dict(schema)
    for name, value in schema.items():
        if name in _TABLES_OF_SCHEMAS and isinstance(value, dict):
            node[name] = {field: _rewritten(inner, change) for field, inner in value.items()}
        elif name in _SCHEMAS:
            node[name] = _rewritten(value, change)
    return change(node)

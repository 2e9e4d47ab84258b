"""The text of a request in any of the four protocols, for people to read and for its size."""

from collections.abc import Iterator
from typing import Any

from evalq.providers.messages import Message, Prompt, Text, Tool
from evalq.providers.protocols.wire import Json, arguments_text

IMAGE, FILE = "<image>", "<file>"  # What stands in a prompt's text for each attachment.

_SYSTEM_FIELDS = ("system", "instructions", "systemInstruction", "system_instruction")
_TURN_FIELDS = ("messages", "input", "contents", "content", "requests")
_TEXT_FIELDS = ("text", "content", "parts", "output", "tool_calls", "refusal")
_CALL_FIELDS = ("function", "functionCall", "function_call")
_RESULT_FIELDS = ("functionResponse", "function_response")
_MEDIA_FIELDS = ("inlineData", "inline_data", "fileData", "file_data")
_IMAGE_TYPES = ("image", "image_url", "input_image", "computer_screenshot")
_FILE_TYPES = ("file", "input_file", "document", "input_audio", "video_url", "audio_url")


def readable(body: Json) -> Prompt:
    """It takes any JSON. A request of the wrong shape is for the provider to refuse."""
    system = [text for name in _SYSTEM_FIELDS for text in _texts(body.get(name))]
    turns = next(filter(None, map(body.get, _TURN_FIELDS)), ())
    messages = []
    for turn in turns if isinstance(turns, list | tuple) else [turns]:
        fields = turn if isinstance(turn, dict) else {}
        role, texts = fields.get("role"), list(_texts(turn))
        if role in ("system", "developer"):
            system += texts
        elif texts:
            is_models = role in ("assistant", "model") or fields.get("type") == "function_call"
            messages.append(Message("assistant" if is_models else "user", tuple(map(Text, texts))))
    tools = tuple(Tool(name, "", {}) for name in _tool_names(body.get("tools")))
    return Prompt(
        tuple(messages) or (Message("user", ()),), "\n\n".join(system) or None, tools=tools
    )


def _texts(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        if value:
            yield value
    elif isinstance(value, list):
        for each in value:
            yield from _texts(each)
    elif isinstance(value, dict):
        if shown := _as_one_line(value):
            yield shown
        else:
            for name in _TEXT_FIELDS:
                if name in value:
                    yield from _texts(value[name])


def _as_one_line(part: Json) -> str | None:
    """An attachment, a tool call or Gemini's result of one. None for any other part."""
    if "role" in part:
        return None
    if (kind := part.get("type")) in _IMAGE_TYPES:
        return IMAGE
    if kind in _FILE_TYPES:
        return FILE
    if media := _table(part, _MEDIA_FIELDS):
        media_type = str(media.get("mimeType") or media.get("mime_type"))
        return IMAGE if media_type.startswith("image/") else FILE
    if result := _table(part, _RESULT_FIELDS):
        return arguments_text(result.get("response"))
    if call := part if kind in ("tool_use", "function_call") else _table(part, _CALL_FIELDS):
        arguments = call.get("arguments") or call.get("input") or call.get("args")
        return f"{call.get('name')}({arguments_text(arguments)})"
    return None


def _table(part: Json, names: tuple[str, ...]) -> Json | None:
    return next((part[name] for name in names if isinstance(part.get(name), dict)), None)


def _tool_names(tools: Any) -> Iterator[str]:
    for tool in tools if isinstance(tools, list) else ():
        if not isinstance(tool, dict):
            continue
        if declared := tool.get("functionDeclarations") or tool.get("function_declarations"):
            yield from _tool_names(declared)
        else:
            named = _table(tool, ("function", "custom")) or tool
            yield str(named.get("name") or tool.get("type") or next(iter(tool), "tool"))

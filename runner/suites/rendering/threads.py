"""A conversation that an item holds, as Inspect's and OpenAI's files write it."""

from typing import Any

from evalq.providers.errors import InputError
from evalq.providers.toml_files import checked
from evalq.runner.columns import structured
from evalq.runner.suites.file import Turn

# Message fields that are never sent to a model.
_BOOKKEEPING = ("id", "source", "metadata", "model")
_FILE_FIELDS = ("image", "image_url", "document", "file", "file_data")


def is_thread(cell: object) -> bool:
    listed = structured(cell)
    return (
        isinstance(listed, list)
        and bool(listed)
        and all(isinstance(each, dict) and each.keys() >= {"role", "content"} for each in listed)
    )


def read_thread(cell: object, place: str) -> list[Turn]:
    """Parse a cell as a list of messages. Plain text becomes one user message."""
    if (
        isinstance(cell, str)
        and not cell.lstrip().startswith(("[{", "[\n", "[ {"))
        and cell != "[]"
    ):
        return [Turn("user", cell)]
    messages = structured(cell)
    if not isinstance(messages, list):
        raise InputError(f"{place} must be a text or a list of messages; in a cell, write JSON.")
    last = len(messages) - 1
    plain = [_plain(each, place, index == last) for index, each in enumerate(messages)]
    return checked(plain, list[Turn], place)


def images_in(cell: object) -> list[object]:
    """Return the images and PDFs in the thread's last message."""
    content = structured(cell)[-1]["content"] if is_thread(cell) else None
    return list(filter(None, map(_image, content))) if isinstance(content, list) else []


def _plain(message: Any, place: str, is_last: bool) -> Any:
    if not isinstance(message, dict):
        return message
    kept = {
        name: value
        for name, value in message.items()
        if value is not None and name not in _BOOKKEEPING
    }
    if isinstance(parts := kept.get("content"), list):
        texts = [part.get("text") if isinstance(part, dict) else part for part in parts]
        for part, text in zip(parts, texts, strict=True):
            if not isinstance(text, str) and not (is_last and _image(part)):
                raise InputError(
                    f"{place}: a message may hold text, and the last one also images and PDFs. "
                    "Remove the rest."
                )
        kept["content"] = "\n".join(text for text in texts if isinstance(text, str))
    return kept


def _image(part: object) -> object:
    image = (
        next(filter(None, map(part.get, _FILE_FIELDS)), None) if isinstance(part, dict) else None
    )
    return image.get("url") or image.get("file_data", image) if isinstance(image, dict) else image

"""What a prompt will count as, and which images a provider takes. Both before any call."""

import math
from collections.abc import Callable
from typing import NamedTuple

import msgspec

from evalq.providers.messages import Image, Prompt, Text, ToolCall, ToolResult
from evalq.providers.model import Model, Protocol

_BYTES_A_TOKEN = 4
_TOKENS_A_MESSAGE = 4
_MB = 10**6
_CROWD = 20  # A prompt with more images than this is a crowd.
_COMMON_TYPES = ("image/png", "image/jpeg", "image/webp")


class _ImageRule(NamedTuple):
    tokens: Callable[[Image], int]
    media_types: tuple[str, ...]
    max_bytes: float = math.inf
    max_side: float = math.inf
    max_tokens: float = math.inf
    max_side_in_a_crowd: float = math.inf


def _patches(image: Image, size: int, longest_side: float = math.inf) -> int:
    scale = min(1.0, longest_side / max(image.width, image.height))
    return math.ceil(image.width * scale / size) * math.ceil(image.height * scale / size)


def _anthropic(longest_side: int, most_tokens: int) -> _ImageRule:
    return _ImageRule(
        lambda image: min(most_tokens, _patches(image, 28, longest_side)),
        (*_COMMON_TYPES, "image/gif"),
        max_bytes=7.5 * _MB,  # 10 MB once it is base64.
        max_side=8000,
        max_side_in_a_crowd=2000,
    )


def _openai(shrinks_to_patches: float = math.inf) -> _ImageRule:
    return _ImageRule(
        lambda image: math.ceil(1.2 * min(shrinks_to_patches, _patches(image, 32))),
        (*_COMMON_TYPES, "image/gif"),
        max_tokens=36_000,
    )


_RULES = {
    "openai": _openai(),
    "openai-small": _openai(2500),
    "openai-medium": _openai(10_000),
    "anthropic": _anthropic(1568, 1568),
    "anthropic-large": _anthropic(2576, 4784),
    "bedrock": _anthropic(1568, 1568)._replace(max_bytes=3.75 * 2**20),
    "gemini": _ImageRule(lambda _: 1120, _COMMON_TYPES, max_bytes=15 * _MB),
    # xAI publishes no token rule; this is about what it billed for charts.
    "xai": _ImageRule(lambda _: 600, _COMMON_TYPES, max_bytes=20 * 2**20),
}
_RULE_OF_PROTOCOL: dict[Protocol, str] = {
    "openai-chat": "openai",
    "openai-responses": "openai",
    "anthropic": "anthropic",
    "gemini": "gemini",
    "bedrock-converse": "bedrock",
}

# The planner asks about one prompt for every model in a row.
_last: tuple[Prompt | None, int, list[Image]] = (None, 0, [])


def input_tokens(model: Model, prompt: Prompt) -> int:
    """An estimate. An image counts by its dimensions, never by its bytes."""
    global _last
    known, tokens, images = _last  # Read once, since runs may be planned in several threads.
    if known is not prompt:
        _, tokens, images = _last = prompt, _text_tokens(prompt), prompt.images
    for image in images:
        tokens += _rule(model).tokens(image)
    return tokens


def image_problem(model: Model, image: Image, images_in_prompt: int = 1) -> str | None:
    rule = _rule(model)
    if image.media_type not in rule.media_types:
        return f"it is {image.media_type}, and {', '.join(rule.media_types)} are accepted"
    if image.size_bytes > rule.max_bytes:
        return f"it has {image.size_bytes / _MB:.1f} MB, over {rule.max_bytes / _MB:.1f} MB"
    if max(image.width, image.height) > rule.max_side or rule.tokens(image) > rule.max_tokens:
        return f"{image.width} × {image.height} pixels is too large"
    if images_in_prompt > _CROWD and max(image.width, image.height) > rule.max_side_in_a_crowd:
        return (
            f"{image.width} × {image.height} pixels is too large in a prompt with over {_CROWD} "
            f"images, where {rule.max_side_in_a_crowd:g} a side is the most"
        )
    return None


def _rule(model: Model) -> _ImageRule:
    return _RULES[model.quirks.image_rule or _RULE_OF_PROTOCOL[model.protocol]]


def _text_tokens(prompt: Prompt) -> int:
    texts = [prompt.system or ""]
    for message in prompt.messages:
        for part in message.parts:
            if isinstance(part, Text | ToolResult):
                texts.append(part.text)
            elif isinstance(part, ToolCall):
                texts.append(part.name + part.arguments)
    size = len("".join(texts).encode())
    size += sum(len(msgspec.json.encode(part)) for part in (prompt.schema, prompt.tools) if part)
    return size // _BYTES_A_TOKEN + _TOKENS_A_MESSAGE * len(prompt.messages)

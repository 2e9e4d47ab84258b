"""Estimates a prompt's tokens and checks its images and PDFs, before any call is made."""

from collections.abc import Sequence

import msgspec

from evalq.providers.messages import Image, Prompt, Text, ToolCall, ToolResult
from evalq.providers.model import Model
from evalq.providers.protocols.images import IMAGE_RULES, MANY_IMAGES, MB, ImageRule
from evalq.providers.protocols.record import protocol_named

_BYTES_A_TOKEN = 4
_TOKENS_A_MESSAGE = 4

# The planner asks about the same prompt once for each model, so the last count is remembered.
_last: tuple[Prompt | None, int, list[Image]] = (None, 0, [])


def input_tokens(model: Model, prompt: Prompt) -> int:
    """Estimates the prompt's tokens. An image counts by its dimensions, a PDF by its pages."""
    global _last
    known, tokens, images = _last  # Read once, since runs may be planned in several threads.
    if known is not prompt:
        _, tokens, images = _last = prompt, text_tokens(prompt), prompt.images
    for image in images:
        rule = _rule(model)
        tokens += image.pages * rule.pdfs.tokens_a_page if image.is_pdf else rule.tokens(image)
    return tokens


def pdf_problem(model: Model, pdfs: Sequence[Image]) -> str | None:
    """Why the model cannot take these PDFs in one request, or None if it can."""
    rule = _rule(model).pdfs
    sizes = [each.size_bytes / MB for each in pdfs]
    pages, most_pages = sum(each.pages for each in pdfs), model.quirks.most_pdf_pages
    for amount, most, unit in (
        (len(pdfs), rule.max_files, "PDFs in a request"),
        (pages, most_pages or rule.max_pages, "pages in a request"),
        (max(sizes, default=0), rule.max_bytes_each / MB, "MB in a PDF"),
        (sum(sizes), rule.max_bytes / MB, "MB in a request"),
    ):
        if amount > most:
            return f"it takes at most {most:,g} {unit}, and this has {round(amount, 2):,g}"
    return None


def image_problem(model: Model, image: Image, images_in_prompt: int = 1) -> str | None:
    rule = _rule(model)
    if image.media_type not in rule.media_types:
        return f"it is {image.media_type}, and {', '.join(rule.media_types)} are accepted"
    if image.size_bytes > rule.max_bytes:
        return f"it has {image.size_bytes / MB:.1f} MB, over {rule.max_bytes / MB:.1f} MB"
    if max(image.width, image.height) > rule.max_side or rule.tokens(image) > rule.max_tokens:
        return f"{image.width} × {image.height} pixels is too large"
    if images_in_prompt > MANY_IMAGES and max(image.width, image.height) > rule.max_side_among_many:
        return (
            f"{image.width} × {image.height} pixels is too large in a prompt with over "
            f"{MANY_IMAGES} images, where {rule.max_side_among_many:g} a side is the most"
        )
    return None


def _rule(model: Model) -> ImageRule:
    named = model.quirks.image_rule
    return IMAGE_RULES[named] if named else protocol_named(model.protocol).image_rule


def text_tokens(prompt: Prompt) -> int:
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

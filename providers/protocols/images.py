"""Which images and PDFs each vendor accepts, and how many tokens it counts for one."""

import math
from collections.abc import Callable
from typing import NamedTuple

from evalq.providers.messages import Image

MB = 10**6
MANY_IMAGES = 20

_COMMON_TYPES = ("image/png", "image/jpeg", "image/webp")


class PdfRule(NamedTuple):
    tokens_a_page: int
    # These three limits are on all the PDFs of a request together.
    max_bytes: float = math.inf
    max_pages: float = math.inf
    max_files: float = math.inf
    max_bytes_each: float = math.inf


# OpenAI and Anthropic bill a page's text and a picture of it, so these counts are for a typical
# page. Anthropic reports about 7,000 tokens for three pages. OpenAI gives no figure, so this is a
# picture of a million pixels and 600 tokens of text. Gemini bills every page alike.
_OPENAI_PDFS = PdfRule(1800, max_bytes=50 * MB)
_ANTHROPIC_PDFS = PdfRule(2300, max_bytes=95 * MB, max_pages=600)  # 128 MB after base64 encoding.
_BEDROCK_PDFS = PdfRule(2300, max_pages=100, max_files=5, max_bytes_each=4.5 * MB)
_GEMINI_PDFS = PdfRule(560, max_bytes=15 * MB, max_pages=1000)  # 20 MB after base64 encoding.


class ImageRule(NamedTuple):
    tokens: Callable[[Image], int]
    media_types: tuple[str, ...]
    pdfs: PdfRule = _OPENAI_PDFS
    max_bytes: float = math.inf
    max_side: float = math.inf
    max_tokens: float = math.inf
    max_side_among_many: float = math.inf  # Applies in a prompt with over `MANY_IMAGES` images.


def _patches(image: Image, size: int, longest_side: float = math.inf) -> int:
    scale = min(1.0, longest_side / max(image.width, image.height))
    return math.ceil(image.width * scale / size) * math.ceil(image.height * scale / size)


def _anthropic(longest_side: int, most_tokens: int) -> ImageRule:
    return ImageRule(
        lambda image: min(most_tokens, _patches(image, 28, longest_side)),
        (*_COMMON_TYPES, "image/gif"),
        _ANTHROPIC_PDFS,
        max_bytes=7.5 * MB,  # The limit is 10 MB after base64 encoding.
        max_side=8000,
        max_side_among_many=2000,
    )


def _openai(shrinks_to_patches: float = math.inf) -> ImageRule:
    return ImageRule(
        lambda image: math.ceil(1.2 * min(shrinks_to_patches, _patches(image, 32))),
        (*_COMMON_TYPES, "image/gif"),
        max_tokens=36_000,
    )


IMAGE_RULES = {
    "openai": _openai(),
    "openai-small": _openai(2500),
    "openai-medium": _openai(10_000),
    "anthropic": _anthropic(1568, 1568),
    "anthropic-large": _anthropic(2576, 4784),
    "bedrock": _anthropic(1568, 1568)._replace(max_bytes=3.75 * 2**20, pdfs=_BEDROCK_PDFS),
    "gemini": ImageRule(lambda _: 1120, _COMMON_TYPES, _GEMINI_PDFS, max_bytes=15 * MB),
    # xAI publishes no rule for images. It has billed about 600 tokens for a chart.
    "xai": ImageRule(lambda _: 600, _COMMON_TYPES, max_bytes=20 * 2**20),
}

"""Cuts long HTML between its blocks, so that a browser can show the start before the rest."""

import re

CUT = "<hr cut>"

_BLOCK = re.compile(r"<(/?)(?:p|ul|ol|blockquote|table|pre|h\d)\b[^>]*>")
# A size counts characters, and more for each tag and formula, as these cost a browser more.
_TAG_SIZE, _FORMULA_SIZE = 10, 100
_PIECE_SIZE = 20_000
LARGEST_BLOCK = 200_000  # A paragraph or a table cannot be cut, and a larger one is slow to draw.


def with_cuts(html: str, formula_sign: str) -> str | None:
    """Put CUT between the pieces. Return None if one block is too large."""

    def size(start: int, end: int) -> int:
        tags, formulas = (html.count(sign, start, end) for sign in ("<", formula_sign))
        return end - start + _TAG_SIZE * tags + _FORMULA_SIZE * formulas

    if size(0, len(html)) <= _PIECE_SIZE:
        return html
    pieces, start, counted, filled, depth = [], 0, 0, 0, 0
    for tag in _BLOCK.finditer(html):
        depth += -1 if tag[1] else 1
        if depth and tag.end() - counted <= LARGEST_BLOCK:
            continue
        if (block := size(counted, tag.end())) > LARGEST_BLOCK:
            return None
        counted, filled = tag.end(), filled + block
        if filled > _PIECE_SIZE:
            pieces.append(html[start:counted])
            start, filled = counted, 0
    return CUT.join([*pieces, html[start:]])

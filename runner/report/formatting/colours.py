"""Splits code into the parts that the viewer colours."""

from collections.abc import Iterator
from functools import cache, lru_cache
from itertools import groupby

from pygments.lexer import Lexer
from pygments.lexers import get_all_lexers, get_lexer_by_name
from pygments.token import Token, _TokenType

_LONGEST_LINE = 3000  # Some lexers take a time that grows with the square of a line's length.

# Each kind of token has a class in texts.css. The first kind that holds a token counts.
_CLASSES = {
    Token.Comment: "comment",
    Token.Keyword: "keyword",
    Token.Operator.Word: "keyword",
    Token.String: "string",
    Token.Number: "number",
    Token.Name.Function: "named",
    Token.Name.Class: "named",
    Token.Name.Tag: "named",
    Token.Generic.Inserted: "right",
    Token.Generic.Deleted: "wrong",
}


def coloured_parts(code: str, language: str) -> Iterator[tuple[str, str]]:
    """Yield each part's class, which may be empty, and its text. Together they are the code."""
    language = language.lower() if max(map(len, code.split("\n"))) <= _LONGEST_LINE else ""
    tokens = list(_lexer(language).get_tokens_unprocessed(code)) if language in _known() else []
    if "".join(text for _, _, text in tokens) != code:  # Some lexers drop what they cannot read.
        yield "", code
        return
    for name, alike in groupby(tokens, lambda token: _class_of(token[1])):
        yield name, "".join(text for _, _, text in alike)


@cache
def _known() -> frozenset[str]:
    """Asking Pygments for a name that it lacks would search every installed package."""
    return frozenset(name for _, names, _, _ in get_all_lexers(plugins=False) for name in names)


@lru_cache(64)
def _lexer(language: str) -> Lexer:
    return get_lexer_by_name(language)


@cache
def _class_of(token: _TokenType) -> str:
    return next((name for kind, name in _CLASSES.items() if token[: len(kind)] == kind), "")

"""A comparison of two runs as one HTML page, for a file or for the server."""

import re
from collections.abc import Mapping, Sequence
from difflib import SequenceMatcher
from typing import NamedTuple
from urllib.parse import urlencode

from evalq.runner.report.differences import MOVES_A_PAGE, ComparisonPage, Pairing
from evalq.runner.report.environment import templates_of

MOVES_IN_A_FILE = 500  # The limit applies separately to worse and better replies.

# Diffing takes quadratic time, so a text with more words than this is diffed line by line.
_MOST_PIECES = 1500
_WORDS = re.compile(r"\w+\s*|\W\s*")


class Stretch(NamedTuple):
    text: str
    changed: bool


def differences(before: str, after: str) -> tuple[list[Stretch], list[Stretch]]:
    old, new = _WORDS.findall(before), _WORDS.findall(after)
    if max(len(old), len(new)) > _MOST_PIECES:
        old, new = before.splitlines(keepends=True), after.splitlines(keepends=True)
    if max(len(old), len(new)) > _MOST_PIECES:
        return [Stretch(before, False)], [Stretch(after, False)]
    edits = SequenceMatcher(None, old, new).get_opcodes()
    return (
        [Stretch("".join(old[a:b]), tag != "equal") for tag, a, b, _, _ in edits if a < b],
        [Stretch("".join(new[a:b]), tag != "equal") for tag, _, _, a, b in edits if a < b],
    )


class Served(NamedTuple):
    """What the server adds to the page: a form for other runs, and a pager for each list."""

    runs: Sequence[str]
    pairing: Pairing
    pages: Mapping[str, int]  # The page that is shown of the `worse` replies, and of the `better`.


def comparison_html(page: ComparisonPage, served: Served | None = None) -> str:
    def address(**turned: int) -> str:
        assert served
        runs = {"before": page.head.before, "after": page.head.after, "pair": served.pairing.given}
        return "/compare?" + urlencode({**runs, **served.pages, **turned}, doseq=True)

    template = templates_of("evalq.runner.report").get_template("compare.html")
    return template.render(
        page=page,
        head=page.head,
        served=served,
        address=address,
        differences=differences,
        MOVES_A_PAGE=MOVES_A_PAGE,
    )

"""A comparison of two runs as one HTML page, for a file or for the server."""

import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple
from urllib.parse import urlencode

from rapidfuzz.distance import Levenshtein

from evalq.runner.report.differences import MOVES_A_PAGE, ComparisonPage, Pairing
from evalq.runner.report.environment import templates_of

MOVES_IN_A_FILE = 500  # The limit applies separately to worse and better replies.

# Diffing takes time in proportion to a text's length times its edits. A text with more edits than
# this was rewritten, and marks would not help to read it.
_MOST_EDITS = 3000
# Chinese and Japanese have no spaces, so there each character counts as a word. The bracket
# of a heading such as "[user]" belongs to its word, or it would be matched with that of "[system]".
_WORDS = re.compile(r"\[?[^\W\u3040-\u9fff]+\s*|.\s*", re.DOTALL)


class Stretch(NamedTuple):
    text: str
    changed: bool


def differences(before: str, after: str) -> tuple[list[Stretch], list[Stretch]]:
    """Each text in stretches, with the words that the other lacks marked as changed."""
    old, new = _WORDS.findall(before), _WORDS.findall(after)
    count = Levenshtein.distance(old, new, score_cutoff=_MOST_EDITS)
    if count > _MOST_EDITS:
        return [Stretch(before, False)], [Stretch(after, False)]
    edits = Levenshtein.opcodes(old, new, score_hint=count)
    return (
        _stretches(old, [(it.src_start, it.src_end, it.tag != "equal") for it in edits]),
        _stretches(new, [(it.dest_start, it.dest_end, it.tag != "equal") for it in edits]),
    )


def _stretches(words: Sequence[str], spans: Sequence[tuple[int, int, bool]]) -> list[Stretch]:
    found: list[Stretch] = []
    for start, end, changed in spans:
        if text := "".join(words[start:end]):
            is_continued = found and found[-1].changed == changed
            found.append(Stretch(found.pop().text + text if is_continued else text, changed))
    return found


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

"""Answers that are yes or no."""

import re
from collections.abc import Iterator
from functools import lru_cache

from evalq.runner.grading.readers.reader import FoundValue, Reader
from evalq.runner.grading.readers.stated import (
    MARKUP,
    NEAR,
    Mention,
    Statement,
    lazy_pattern,
    only,
    phrase,
    words,
)

_TRUTH = lazy_pattern(
    rf"(?P<negated>(?:\bnot|n't|\bnever|\bcannot)(?: {phrase('degrees')}){{0,3}} {MARKUP})?"
    rf"(?:(?P<true>{words('true')})|{words('false')})",
    re.I,
)
_TRUTH_ALONE = lazy_pattern(
    rf"[\W_]*+(?:(?P<true>{phrase('true_alone')})|{phrase('false_alone')})(?:[\W_]*+\Z|(?<=[^\x00-\x7f])[,。]|(?<=\w\w),)",
    re.I,
)
_LAST_WORD = lazy_pattern(r"\b(?:(?P<true>yes)|no)\W*\Z", re.I)
_NO_OF_A_THING = lazy_pattern(rf"no[ -](?!{words('after_a_no')})\w", re.I)


@lru_cache(maxsize=4)
def _first_word_at(text: str) -> int:
    """Several rules look through a reply, and searching a long one that has no answer is slow."""
    found = _TRUTH.search(text)
    return found.start() if found else len(text)


class Truths(Reader[bool]):
    def whole(self, text: str) -> bool | None:
        if alone := _TRUTH_ALONE.match(text):
            return bool(alone["true"])
        return super().whole(text)

    def mentions(self, text: str) -> Iterator[Mention[bool]]:
        for found in _TRUTH.finditer(text, _first_word_at(text)):
            if not _NO_OF_A_THING.match(text, found.start()):
                yield Mention(*found.span(), bool(found["true"]) != bool(found["negated"]))

    def plain(self, text: str) -> bool | None:
        """Take a yes or no that opens the reply, whatever the reply goes on to discuss."""
        opening = self.leading(Statement(text, "words"))
        if opening and opening.value is not None:
            return opening.value
        return only(each.value for each in self.mentions(text))

    def unannounced(self, text: str, question: str) -> FoundValue[bool]:
        """Allow both values if unsure, since "I don't think that is true" may mean false."""
        found = super().unannounced(text, question)
        last = _LAST_WORD.search(text, max(0, len(text) - NEAR))
        if last and found.value == (not last["true"]):  # As in "No, wait. Yes."
            found = found._replace(is_sure=False)
        return found if found.is_sure else found._replace(others=(True, False))


TRUTHS = Truths()

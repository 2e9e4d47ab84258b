"""Whether an answer equals its key. Only what is not plain at a glance goes to algebra."""

import re
from functools import lru_cache
from itertools import accumulate

from evalq.runner.grading.maths.notation import plain_latex, rational
from evalq.workers.deadline import within

LONGEST_EXPRESSION = 1000

_WORDS = re.compile(r"\(?([^\W\d_]+(?: [^\W\d_]+)*)\)?")
_MOST_DEPTH = 12  # The parser's time doubles with each level.
_LEAST_TIME_TO_LOAD_S = 60


@lru_cache(maxsize=4096)
def is_equal(key: str, answer: str, timeout_s: float) -> bool:
    """Raises StoppedError if it is not known in time."""
    if len(answer) > LONGEST_EXPRESSION:
        return False
    one, other = plain_latex(key), plain_latex(answer)
    if not other or one == other:
        return bool(other)
    numbers = rational(one), rational(other)
    if None not in numbers:
        return numbers[0] == numbers[1]
    words, other_words = _WORDS.fullmatch(one), _WORDS.fullmatch(other)
    if words and other_words:
        if words[1].casefold() == other_words[1].casefold():
            return True
        if len(words[1]) > 3 or "\\text" in key:  # Else it may be a product, such as `ab`.
            return False
    if _depth(other) > _MOST_DEPTH:
        return False
    within(_LEAST_TIME_TO_LOAD_S, _by_algebra, "x", "1x")
    return within(timeout_s, _by_algebra, one, other)


def _depth(latex: str) -> int:
    return max(accumulate((sign in "({[") - (sign in ")}]") for sign in latex))


def _by_algebra(key: str, answer: str) -> bool:
    from evalq.runner.grading.maths.algebra import equal  # Only the child loads sympy.

    return equal(key, answer)

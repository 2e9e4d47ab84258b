"""The `f1` grader: the share of words that an answer has in common with the key, as in SQuAD."""

import re
import string
from collections import Counter
from collections.abc import Iterable

_PUNCTUATION = str.maketrans("", "", string.punctuation)
_ARTICLE = re.compile(r"\b(?:an?|the)\b")
# SQuAD's systems give no words for a question with no answer. A chat model has to say something.
_DECLINED = re.compile(r"unanswerable|no ?answer|not answerable|cannot be answered|none|unknown")


def best_f1(answer: str, rights: Iterable[str]) -> float:
    """With no right answer that has words, the question is unanswerable."""
    given = _words(answer)
    wanted = [words for right in rights if (words := _words(right))]
    if not wanted:
        return float(not given or bool(_DECLINED.fullmatch(" ".join(given))))
    counts = Counter(given)
    return max(2 * (counts & Counter(each)).total() / (len(given) + len(each)) for each in wanted)


def _words(text: str) -> list[str]:
    return _ARTICLE.sub(" ", text.lower().translate(_PUNCTUATION)).split()

"""Answers in free words, such as a name."""

import re

from evalq.runner.grading.stated import Mention, denied, statements, tidy
from evalq.workers.values import caseless

_ARTICLES = ("a", "an", "the")
_AROUND_A_WORD = "!\"'()*,.:;<>?[]_`{}~¡¿«»\u2018“”„…。、「」『』《》"
_EMPHASIS = re.compile(r"\*\*([^*\n]{1,200})\*\*")
_SET_APART = re.compile(r"(?:\*\*[^*\n]+\*\*|\"[^\"\n]+\"|“[^”\n]+”|「[^」\n]+」)(?![ ]*\w)")
# Not the full stop of "St. Louis" or "D.C. United".
_FULL_STOP = re.compile(r"(?<!\b[A-Z])(?<!\b[A-Z][a-z])(?<!Mrs)[.!?][*_\"]*\s|[。\n]|です|입니다")


def plain_words(text: str) -> str:
    """Without letter case, articles, markup, or the punctuation around words."""
    parts = [part.strip("#$") if part[0] in "#$" else part for part in caseless(tidy(text)).split()]
    kept = [word for word in map(_bare, parts) if word.strip("-—")]
    # The last word is no article: "vitamin A".
    return " ".join([*(word for word in kept[:-1] if word not in _ARTICLES), *kept[-1:]])


def _bare(part: str) -> str:
    word = part.strip(_AROUND_A_WORD)
    return f".{word}" if word[:1].isdigit() and part.startswith(".") else word


def stated_words(reply: str) -> str | None:
    """Any words are a value, so a statement is taken as far as its sentence goes."""
    text = tidy(reply)
    for statement in statements(text):
        said = statement.text.removeprefix("** ").strip()
        if statement.form == "words":
            apart = _SET_APART.match(said)
            said = apart[0] if apart else _FULL_STOP.split(said, maxsplit=1)[0]
        if statement.form != "hashes" and plain_words(said):
            return said
    emphasised = list(_EMPHASIS.finditer(text))
    if len(emphasised) == 1 and not denied(text, Mention(*emphasised[0].span(), None)):
        return emphasised[0][1]
    return text or None

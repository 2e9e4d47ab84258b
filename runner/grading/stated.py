"""The stated answer: where in a reply a model says what its answer is.

That is the whole reply, if it is only a value; else the last statement that leads to a value; else
the value that the reply plainly gives. A `Reader` knows what one kind of value looks like.

Every pattern here and in the readers looks a bounded way around it, so time is linear in the reply.
"""

import re
import tomllib
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import Any, Generic, Literal, NamedTuple, TypeVar, cast
from unicodedata import normalize

T = TypeVar("T")

PHRASES: dict[str, Any] = tomllib.loads(Path(__file__).with_name("phrases.toml").read_text("utf-8"))

# A letter or digit of a script that puts spaces between words. In `答案是C`, C stands alone.
# Its case is never folded, which for 40,000 characters would take long to compile.
LETTER = r"(?-i:[^\W_\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af])"
WORD_START, WORD_END = rf"(?<!{LETTER})(?<!{LETTER}_)", rf"(?!_?{LETTER})"
MARKUP = r"[ \t*_`$]{0,8}"
NEAR = 40  # How far from a value the words about it are looked for.

_GAP = r"[ \t*_`]{1,8}"
_LONGEST_STATEMENT = 600
_STATEMENTS_TRIED = 50


class _LazyPattern:
    def __init__(self, pattern: str, flags: int) -> None:
        self._source = pattern, flags

    def __getattr__(self, name: str) -> Any:
        found = vars(self)[name] = getattr(re.compile(*self._source), name)
        return found


class _PatternWithLetters:
    """Each LETTER takes a millisecond to compile, and ASCII text has no use for its exceptions."""

    def __init__(self, pattern: str, flags: int) -> None:
        self._any = _LazyPattern(pattern, flags)
        self._ascii = _LazyPattern(pattern.replace(LETTER, r"[^\W_]"), flags)

    def search(self, text: str, *span: int) -> Any:
        return (self._ascii if text.isascii() else self._any).search(text, *span)

    def match(self, text: str, *span: int) -> Any:
        return (self._ascii if text.isascii() else self._any).match(text, *span)

    def fullmatch(self, text: str, *span: int) -> Any:
        return (self._ascii if text.isascii() else self._any).fullmatch(text, *span)

    def finditer(self, text: str, *span: int) -> Any:
        return (self._ascii if text.isascii() else self._any).finditer(text, *span)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._any, name)


def lazy_pattern(pattern: str, flags: int = 0) -> re.Pattern[str]:
    """Compiled at its first use. A suite needs few of them, and all would double the start-up."""
    kind = _PatternWithLetters if LETTER in pattern else _LazyPattern
    return cast(re.Pattern[str], kind(pattern, flags))


def phrase(name: str) -> str:
    """A pattern for any of those phrases."""
    return f"(?:{'|'.join(PHRASES[name])})".replace(" ", _GAP)


def words(name: str) -> str:
    """The same, but not as part of a longer word."""
    return rf"(?:{WORD_START}|(?!{LETTER})){phrase(name)}(?:{WORD_END}|(?<!{LETTER}))"


_PLAIN_FORMS = {code: code - 0xFEE0 for code in range(0xFF01, 0xFF5F)} | str.maketrans(
    "\u3000\xa0\u202f\u2009\u2212\u2013\u2010\u2011\u2019İ", "    ----'I", "\u200b\u200e\u200f"
)
_TYPESETTING = [
    (lazy_pattern(pattern), plain)
    for pattern, plain in (
        (r"\\(?:text(?:bf|it|rm|sf)?|math(?:bf|it|rm|sf)|mbox|boldsymbol)\s?\{([^{}]*)\}", r"\1"),
        (r"\\(?:left|right|displaystyle)(?![a-z])|\\!", ""),
        (r"\\[()\[\]]", "$"),
        (r"\\[,;: ]|\\q?quad", " "),
        (r"\\([$%])", r"\1"),
    )
]
_TAG = lazy_pattern(
    r"</?(?:b|i|u|em|strong|p|code)>|</answer>|<\|?(?:eos_token|im_end|eot_id)\|?>", re.I
)
# One flat choice of phrases that each start with a letter is searched ten times as fast.
_ANNOUNCEMENT = lazy_pattern(
    "|".join(
        [
            r"\\boxed\s?\{|\\fbox\{|####(?!#)|<answer>",
            *(each.replace(" ", _GAP) for each in PHRASES["announce"]),
            *(rf"{each.replace(' ', _GAP)}[\"']?{MARKUP}[:=\n]" for each in PHRASES["headings"]),
        ]
    )
)
_HEADING_LINE = lazy_pattern(r"(?:^|\n)[\W\d_]{0,12}(?:\w{1,12} ){0,2}\w{0,3}\Z")
_DISOWNED = lazy_pattern(rf"{words('disown')}{MARKUP}\Z")
_BRACE = lazy_pattern(r"(?<!\\)[{}]")
_OPENING = lazy_pattern(r"[\s:*_`]*\n|[ \t:]*")
_NUMBERED_HEADING = lazy_pattern(r"\W{0,4}\w{1,3}[.):]\s+\S")
_LEADS = lazy_pattern(rf"(?:[\W_]|\\[a-z]{{1,12}}\b|{words('fillers')})*+", re.I)
_HEDGE = lazy_pattern(rf"[\W_]{{0,8}}(?:{words('either')}|/)", re.I)
_DENIED_BEFORE = lazy_pattern(
    rf"(?:{words('deny_before')}|n't)(?:[ *_`$(\[\"']|{words('fillers')}|be\b){{0,8}}+\Z", re.I
)
_CLOSING = r"[ *_`$)\]\"']{0,8}"
_DENIED_AFTER = lazy_pattern(_CLOSING + phrase("deny_after"), re.I)
_AFFIRMED = lazy_pattern(_CLOSING + phrase("affirm_after"), re.I)
_SENTENCE_END = lazy_pattern(r"[.!?][*_)\"']{0,4}\s+(?=[^\Wa-z\d])|[。\n]")


class Statement(NamedTuple):
    text: str  # What a box holds, or what follows an announcement.
    form: Literal["box", "hashes", "words"]


class Mention(NamedTuple, Generic[T]):
    start: int
    end: int
    value: T | None  # None for a value that cannot be read whole, such as √2 among numbers.


def tidy(text: str) -> str:
    """Without the typesetting that makes one value look like many."""
    if not text.isascii():
        text = normalize("NFC", text).translate(_PLAIN_FORMS)
    if "\\" in text:
        for pattern, plain in _TYPESETTING:
            text = pattern.sub(plain, text)
    return _TAG.sub(" ", text.replace("{,}", ",").replace("\r\n", "\n")).strip()


def statements(text: str) -> Iterator[Statement]:
    """The explicit statements of an answer, from the last one back."""
    lower = text.replace("İ", "I").lower()  # That one letter would change the length.
    for found in islice(_announcements(lower), _STATEMENTS_TRIED):
        before = lower[max(0, found.start() - NEAR) : found.start()]
        after = text[found.end() : found.end() + _LONGEST_STATEMENT]
        if found[0].endswith("{"):
            if held := _up_to_closing_brace(after).strip():
                yield Statement(held, "box")
        elif found[0] == "####":
            # In Markdown it starts a heading, which has more below it or a title after its number.
            line, _, below = after.strip(" \t").partition("\n")
            if not _NUMBERED_HEADING.match(line) or not below.strip():
                yield Statement(line, "hashes" if below.strip() else "words")
        elif _announces(found[0], before):
            opening = _OPENING.match(after)
            yield Statement(after[opening.end() if opening else 0 :], "words")


def _announcements(lower: str) -> Iterator[re.Match[str]]:
    """From the last one back. None spans a blank line, so what is above one can wait."""
    end = len(lower)
    while end:
        blank_line = lower.rfind("\n\n", 0, max(0, 2 * end - len(lower) - 1))
        start = blank_line + 2 if blank_line >= 0 else 0
        yield from reversed(deque(_ANNOUNCEMENT.finditer(lower, start, end), _STATEMENTS_TRIED))
        end = start


def _announces(announcement: str, before: str) -> bool:
    if announcement.endswith("\n") and not _HEADING_LINE.search(before):
        return False
    inside_a_word = announcement.isascii() and before[-1:].isascii() and before[-1:].isalpha()
    return not _DISOWNED.search(before) and not (inside_a_word and announcement[0] != "<")


def _up_to_closing_brace(text: str) -> str:
    depth = 1
    for brace in _BRACE.finditer(text):
        depth += 1 if brace[0] == "{" else -1
        if not depth:
            return text[: brace.start()]
    return ""


def only_filler(text: str) -> bool:
    return len(text) <= 2 * NEAR and _LEADS.fullmatch(text) is not None


def denied(text: str, mention: Mention[Any]) -> bool:
    before = text[max(0, mention.start - NEAR) : mention.start]
    return bool(_DENIED_BEFORE.search(before) or _DENIED_AFTER.match(text, mention.end))


def only(values: Iterable[T | None]) -> T | None:
    distinct = set(values)
    return distinct.pop() if len(distinct) == 1 else None


class Reader(Generic[T]):
    """Reads the stated value of one kind. A kind says how its values are written, in `mentions`."""

    def mentions(self, text: str) -> Iterator[Mention[T]]:
        raise NotImplementedError

    def read(self, reply: str, *, located: bool = False) -> T | None:
        """With `located`, the text is already known to be the answer: a field, or an extract."""
        text = tidy(reply)
        if len(text) <= _LONGEST_STATEMENT and (value := self.whole(text)) is not None:
            return value
        passed = []
        for statement in statements(text):
            if said := self._said(statement):
                return said.value
            passed.append(statement)
        if located and (said := self._said(Statement(text[:_LONGEST_STATEMENT], "words"))):
            return said.value
        for statement in passed[:1]:
            line = statement.text.partition("\n")[0].rstrip()
            if statement.form == "words" and not _SENTENCE_END.search(line):
                found = [each for each in self.mentions(line) if not denied(line, each)]
                if (value := only(each.value for each in found)) is not None:
                    return value
        return self.plain(text)

    def whole(self, text: str) -> T | None:
        """The value, if the text is nothing else."""
        first = next(self.mentions(text), None)
        if first and not any(map(str.isalnum, text[: first.start] + text[first.end :])):
            return first.value
        return None

    def leading(self, statement: Statement) -> Mention[T] | None:
        """The value that a statement opens with. It has no value if the statement hedges."""
        text, mentions = statement.text, self.mentions(statement.text)
        first = next(mentions, None)
        if first is None or not only_filler(text[: first.start]):
            return None
        second = next(mentions, None)
        if second and second.value != first.value and self.hedges(text[first.end : second.start]):
            return first._replace(value=None)
        return first

    def hedges(self, between: str) -> bool:
        """Whether these words between two values offer both."""
        hedge = _HEDGE.match(between)
        return bool(hedge and "\n" not in between and only_filler(between[hedge.end() :]))

    def plain(self, text: str) -> T | None:
        """The value of a reply that announces none."""
        found = self.affirmed(text) or (one for one in self.mentions(text) if not denied(text, one))
        return only(each.value for each in found)

    def affirmed(self, text: str) -> Sequence[Mention[T]]:
        return [each for each in self.mentions(text) if _AFFIRMED.match(text, each.end)]

    def _said(self, statement: Statement) -> Mention[T] | None:
        value = self.whole(statement.text.partition("\n")[0])
        if statement.form == "hashes":
            return None if value is None else Mention(0, 0, value)
        return self.leading(statement) or (None if value is None else Mention(0, 0, value))

"""Times of day and dates."""

import re
from collections.abc import Iterator
from datetime import date

from evalq.runner.grading.readers.reader import FoundValue, Reader
from evalq.runner.grading.readers.stated import (
    PHRASES,
    WORD_END,
    WORD_START,
    Mention,
    lazy_pattern,
    phrase,
    words,
)

DAY_MINUTES = 24 * 60
NO_TIME = "none"

_HALF = rf"{phrase('morning')}|{phrase('afternoon')}"
_HALF_BEFORE = "上午|下午|早上|晚上|凌晨|午前|午後|오전|오후"
_AFTERNOON = lazy_pattern(phrase("afternoon"), re.I)
_TIME = lazy_pattern(
    rf"""(?P<before>{_HALF_BEFORE})?
    [ ]?(?<![\d:.])(?P<hour>\d\d?)
    (?: [:h](?P<minute>\d\d)(?::\d\d(?:\.\d{{1,9}})?(?:[+-]\d\d:\d\d(?!:))?)?(?!\d)
      | [点點時时시][ ]?(?:(?P<counted>\d\d?)[分분]|(?P<half_past>[半반]))?(?![間间간])
      | (?:\.(?P<dotted>\d\d))?(?=[ ]?(?:{_HALF}|Uhr|o'clock)) )
    # In "3:15 to 3:30 pm", both are in the afternoon.
    (?=(?:[ ]?(?:-|to)[ ]?\d\d?:\d\d|[ ]o'clock)?[ *_]{{0,3}}(?P<after>{_HALF})|)
    (?:[ ]?(?:{_HALF}))?
    | {WORD_START}(?:12[ ])?(?:(?P<noon>noon|midday)|(?P<midnight>midnight)){WORD_END}""",
    re.VERBOSE | re.I,
)
# Bold text is read by itself, so "**3:15** pm" would lose its half of the day.
_HALF_OUTSIDE_BOLD = lazy_pattern(
    rf"(?<=\d)(\*\*|__)( ?(?:{_HALF}))|((?:{_HALF_BEFORE}) ?)(\*\*|__)(?=\d)", re.I
)
_NOTHING = lazy_pattern(words("nothing"), re.I)


class Times(Reader[str]):
    """Reads a time as `HH:MM`, or as `none` if the reply says that there is no such time."""

    def find(self, reply: str, *, located: bool = False, question: str = "") -> FoundValue[str]:
        if "**" in reply or "__" in reply:
            reply = _HALF_OUTSIDE_BOLD.sub(r"\2\1\4\3", reply)
        found = super().find(reply, located=located, question=question)
        if found.value or not located:
            return found
        # If the answer is a span of time, take its start.
        if first := next(self.mentions(reply), None):
            return FoundValue(first.value)
        return FoundValue(None if any(map(str.isalnum, reply)) else NO_TIME)

    def whole(self, text: str) -> str | None:
        return NO_TIME if _NOTHING.fullmatch(text.strip(" .*_`\"'")) else super().whole(text)

    def mentions(self, text: str) -> Iterator[Mention[str]]:
        return (Mention(*found.span(), _time(found)) for found in _TIME.finditer(text))

    def plain(self, text: str) -> str | None:
        if _TIME.search(text):
            return super().plain(text)
        return NO_TIME if _NOTHING.search(text) else None


TIMES = Times()


def minutes(time: str) -> int:
    return int(time[:2]) * 60 + int(time[3:])


def _time(found: re.Match[str]) -> str | None:
    if not found["hour"]:
        return "12:00" if found["noon"] else "00:00"
    hour = int(found["hour"])
    minute = int(found["minute"] or found["counted"] or found["dotted"] or 0)
    if found["half_past"]:
        minute = 30
    if hour <= 12 and (half := found["before"] or found["after"]):
        hour = hour % 12 + (12 if _AFTERNOON.match(half) else 0)
    return (
        f"{hour % 24:02}:{minute:02}" if minute < 60 and hour * 60 + minute <= DAY_MINUTES else None
    )


_MONTHS = [lazy_pattern(names, re.I) for names in PHRASES["months"]]
_MONTH = rf"{WORD_START}(?P<month>{'|'.join(PHRASES['months'])})\.?"
_DAY = r"(?P<day>\d\d?)(?:st|nd|rd|th|er|º|\.)?"
_DATES = [
    lazy_pattern(rf"(?<![\d/.])(?:{form})(?!\d|[/.]\d)", re.I)
    for form in (
        r"(?P<year>\d{4}) ?[-/.年년] ?(?P<month>\d\d?) ?[-/.月월] ?(?P<day>\d\d?)[日일号]?",
        r"(?P<first>\d\d?)(?P<mark>[-/.]) ?(?P<second>\d\d?)(?P=mark) ?(?P<year>\d{4}|\d\d)",
        rf"{_DAY}[ -](?:of |de )?{_MONTH}(?:,? (?:de )?|-(?=\d))(?P<year>\d{{4}}|(?<=-)\d\d)",
        rf"{_MONTH} (?:the )?{_DAY},? (?P<year>\d{{4}})",
    )
]
_LAST_SHORT_YEAR = 68  # As in POSIX: 68 is 2068, and 69 is 1969.


class Dates(Reader[date]):
    def __init__(self, order: str | None) -> None:
        self._order = order

    def mentions(self, text: str) -> Iterator[Mention[date]]:
        end = 0
        every = (found for form in _DATES for found in form.finditer(text))
        for found in sorted(every, key=re.Match.start):
            if found.start() >= end:
                end = found.end()
                yield Mention(found.start(), end, self._date(found.groupdict()))

    def _date(self, parts: dict[str, str]) -> date | None:
        year = int(parts["year"])
        if year < 100:
            year += 2000 if year <= _LAST_SHORT_YEAR else 1900
        if "first" not in parts:
            return _day_of(year, _month(parts["month"]), int(parts["day"]))
        first, second = int(parts["first"]), int(parts["second"])
        by_order = {"dmy": _day_of(year, second, first), "mdy": _day_of(year, first, second)}
        possible = set(filter(None, by_order.values()))
        return possible.pop() if len(possible) == 1 else by_order.get(self._order or "")


def _month(text: str) -> int:
    named = (number for number, names in enumerate(_MONTHS, 1) if names.fullmatch(text))
    return int(text) if text.isdecimal() else next(named)


def _day_of(year: int, month: int, day: int) -> date | None:
    try:
        return date(year, month, day)
    except ValueError:
        return None

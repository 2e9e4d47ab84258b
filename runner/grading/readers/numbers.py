"""Reads numbers as models write them. A number is read whole and exactly, or not at all."""

import re
from collections import deque
from collections.abc import Iterator
from fractions import Fraction
from unicodedata import normalize

from evalq.runner.grading.readers.reader import CONCLUDES, FoundValue, Reader
from evalq.runner.grading.readers.spelled import in_digits
from evalq.runner.grading.readers.stated import (
    LETTER,
    NEAR,
    PHRASES,
    SENTENCE_END,
    Mention,
    Statement,
    denied,
    denied_before,
    lazy_pattern,
    may_be_denied,
    only_filler,
    words,
)

_MOST_DIGITS = 300  # Also the largest power, which keeps a number within a float's range.
_LARGEST = 10**_MOST_DIGITS
_SUPERSCRIPTS = "⁰¹²³⁴⁵⁶⁷⁸⁹"
_VULGAR = "¼½¾⅐-⅞"

_DIGITS = r"(?:[1-9]\d{0,2}(?:[ ']\d{3}(?!\d))++(?:[.,]\d++)?|\d++(?:[.,]\d++)*+|(?<![\w.])\.\d++)"
_POWER = (
    r"(?:[ ]?(?:\^|\*\*(?=\d))[ ]?(?:[{(][ ]?[-+]?\d++[ ]?[})]|[-+]?\d++(?!\.\d))"
    rf"|⁻?[{_SUPERSCRIPTS}]++)"
)
_FRAC = r"\\[dtc]?frac ?"
_ARGUMENT = r"(?:\{(?:[^{}]|\{[^{}]{0,40}\}){0,80}+\}|\d)"
_ZEROS = {"hundred thousand": 5, "hundred": 2} | PHRASES["scales"]
_SCALES = "|".join(_ZEROS).replace(" ", "[ ]")
_NUMBER = lazy_pattern(
    rf"""(?=[\d.^_\\√{_VULGAR}])(?:
    # Digits that are no value: a unit's power, a subscript, or part of a name such as H2O.
    (?P<skipped>\^(?:{_ARGUMENT}|\([^()]{{0,20}}\)|-\d)\d*+ | (?<={LETTER})_{_ARGUMENT}\d*+
      | (?<={LETTER})(?<!\bRs)(?<!\bRM)(?<!USD)(?<!EUR)(?<!\\approx)\d++(?:[.,]\d++)*+)
    | (?P<other>(?:\\sqrt|√|\\(?:log|ln|sin|cos|tan))[ ]?(?:\[\d\]|_{_ARGUMENT})?
        (?:{_ARGUMENT}|\()?[\d.]*+
      | \d++(?::\d++)++ | \d{{1,4}}+(?P<mark>[-/])\d\d?(?P=mark)\d{{2,4}}+(?![ ]?[-+*=]))
    | (?:
        (?:(?P<whole>\d++)[ ]?)?
        (?:{_FRAC}(?P<above>{_ARGUMENT})[ ]?(?P<below>{_ARGUMENT}) | (?P<vulgar>[{_VULGAR}])
          | (?<=\d[ ])(?P<proper>\d{{1,2}}/\d{{1,3}})(?![\d/]))
      | (?P<digits>{_DIGITS})(?P<exponent>[eE][-+]?\d++)?(?P<power>{_POWER})?
        (?:[ ]?[/\u2044][ ]?(?P<divisor>{_DIGITS})(?P<divisor_power>{_POWER})?)?
      )
      (?:[ ]?(?:[×x*·⋅]|\\times|\\cdot)[ ]?10(?P<tens>{_POWER}))?
      (?:[ ]?(?P<scale>(?i:{_SCALES})|(?<=\d)k)(?![a-z]))?
      # What follows may make it part of something larger: 2^x, 3π, 1/2/3, 3万5000.
      (?P<more>(?:[ ]?(?:\^(?![{{ ]?(?:\\circ|o\b|th|st|nd|rd)){_ARGUMENT}?|\\pi|π|(?=\\sqrt|√))
        | /\d++ | (?<=[万萬만亿億억])\d++ | [千百천백]\d*+)++)?
    )""",
    re.VERBOSE,
)
_MINUS = lazy_pattern(
    rf"(?:(?<!{LETTER})(?<![)}}\]%-])-|(?<=[{{=$])[ ]?- |\b(?i:negative|minus) |负|負|マイナス)"
    r"[$€£¥₹]{0,2}\Z"
)
_SUBTRACTED = lazy_pattern(r"\d\s?(?:\w{1,12} )?(?:minus | -)[$€£¥₹]?\Z")
_BELOW_A_NAME = lazy_pattern(r"(?:\b[a-zπ]|\\pi|[)}]) ?/ ?\Z")
_GROUPED = (
    (lazy_pattern(r"[1-9]\d{0,2}(,\d{3})+(\.\d+)?|[1-9]\d?(,\d\d)+,\d{3}(\.\d+)?"), ","),
    (lazy_pattern(r"[1-9]\d{0,2}((\.\d{3})+,\d+|(\.\d{3}){2,})"), "."),
)
_OPERATOR = lazy_pattern(
    r"[a-z%)$]{0,2} ?(?:[-+*×·/÷~±]|x |\\(?:times|cdot|div|pm)|to ) ?[$(]{0,3}(?:[a-z]\b)?"
)
_LEFT_SIDE = lazy_pattern(
    r"(?:[^=≈A-Za-z\n]|\\(?!approx)[a-z]+|\b[A-Za-z]\b|^[A-Za-z_ ]{1,30}(?==))*+"
)
_EQUALS = lazy_pattern(r"[=≈]|\\approx")
_CIRCUMSTANCE = lazy_pattern(
    rf"(?:{words('circumstances')}(?: (?:the|all|about|only|just|those|these))? )"
    r"[$€£*]{0,3}\Z",
    re.I,
)
_IN_BRACKETS = lazy_pattern(r"(?<![\d*×/+-] )(?<= )\([^()=]*\Z")
_BOUND = lazy_pattern(r"(?:\b(?:than|at least|at most)|[≤≥]|(?<![-=])[<>]=?) ?[$€£*]{0,3}\Z", re.I)
# "<5" is a bound, but "<5>" is a number in brackets, and "> 5" is a quotation in Markdown.
_OPENING_BOUND = lazy_pattern(r"[ *_$]*(?:[≤≥≠]|[<>]=|<(?!.*>)|>(?! )|\\[lgn]eq?)[ $€£-]*")
_RESULT = lazy_pattern(r"(?:[=≈]|\b(?:is|are|equals))(?: (?:about|exactly))?[ $€£*]{0,4}\Z", re.I)
_LEADS_TO_BOLD = lazy_pattern(r"(?: (?!because|since|for|after)[a-z]+){2,8} \*\*[$€£]?")
_RANGE = lazy_pattern(r"\bbetween [$€£]?\Z", re.I)
_LAST_NUMBERS, _LONGEST_ENDING = 12, 4000


class Numbers(Reader[Fraction]):
    def mentions(self, text: str) -> Iterator[Mention[Fraction]]:
        return (_mention(text, found) for found in _found(text))

    def leading(self, statement: Statement) -> Mention[Fraction] | None:
        """Return a statement's number, or the result of its sum. Any other formula has no value."""
        text = statement.text.partition("\n")[0] if statement.form == "words" else statement.text
        if statement.form == "box" and text.startswith("- "):
            text = f"-{text[2:]}"
        while True:
            mentions = self.mentions(text)
            first, second = next(mentions, None), next(mentions, None)
            if first is None:
                return None
            leads = only_filler(text[: first.start])
            between = text[first.end : second.start] if second else ""
            if leads and not _OPERATOR.fullmatch(between):
                listed = statement.form == "box" and between.strip() in (",", ";", "and")
                offered = second and second.value != first.value and self.hedges(between)
                if listed or offered:
                    return first._replace(value=None)
                # In "3 boxes hold **12** pens", the first number only opens the sentence.
                bold = _LEADS_TO_BOLD.fullmatch(between) and self.in_bold(text[first.end :])
                return first._replace(value=bold.value) if bold else first
            left = _LEFT_SIDE.match(text)
            equals = left and _EQUALS.match(text, left.end())
            if not (left and equals) or left[0].count("(") != left[0].count(")"):
                return first._replace(value=None) if leads or statement.form == "box" else None
            text = text[equals.end() :]

    def unannounced(self, text: str, question: str) -> FoundValue[Fraction]:
        """Take the last number in the reply, since an answer usually follows its working."""
        text = in_digits(text[-_LONGEST_ENDING:])
        last_few = [_mention(text, each) for each in deque(_found(text), _LAST_NUMBERS)]
        sentence = _last_sentence(text, [it for it in last_few if not denied_before(text, it)])
        if not sentence:
            return FoundValue(None)
        if len(sentence) > 1 and not _is_result(text, sentence[-1]):
            # A number that the question gave is seldom the answer to it.
            given = {each.value for each in self.mentions(in_digits(question[-_LONGEST_ENDING:]))}
            sentence = [each for each in sentence if each.value not in given] or sentence
        outside = [it for it in sentence if not _IN_BRACKETS.search(_before(text, it))]
        if outside and outside[-1] is not sentence[-1]:  # As in "100 °C (212 °F)".
            return FoundValue(outside[-1].value, [it.value for it in sentence], len(outside) == 1)
        *before, last = sentence
        rivals = [each for each in before if each.value != last.value]
        if rivals and self._offers_both(text, rivals[-1], last):
            return FoundValue(None)
        is_aside = rivals and _CIRCUMSTANCE.search(_before(text, last))
        is_bound = _BOUND.search(_before(text, last))
        if is_aside or is_bound or denied(text, last) or may_be_denied(text, last):
            return FoundValue(last.value, [each.value for each in rivals], is_sure=False)
        if _is_result(text, last) and not _opens_with_an_answer(text, last):
            return FoundValue(last.value)
        concluded = CONCLUDES.search(SENTENCE_END.split(text[: last.end])[-1])
        return FoundValue(
            last.value, (it.value for it in (rivals if concluded else self.offered(text)))
        )

    def _offers_both(self, text: str, one: Mention[Fraction], other: Mention[Fraction]) -> bool:
        between, before = text[one.end : other.start], _before(text, one)
        return self.hedges(between) or bool(_RANGE.search(before) and " and " in between)


NUMBERS = Numbers()


def storable(number: Fraction) -> int | float | str:
    """Convert a number for storage. An integer too large for 64 bits becomes a string."""
    if number.denominator > 1:
        return float(number)
    return int(number) if abs(number) < 2**63 else str(number)


def _last_sentence(text: str, numbers: list[Mention[Fraction]]) -> list[Mention[Fraction]]:
    """Return the numbers that are in the same sentence as the last one."""
    return [each for each in numbers if not SENTENCE_END.search(text, each.end, numbers[-1].end)]


def _before(text: str, number: Mention[Fraction]) -> str:
    return text[max(0, number.start - NEAR) : number.start]


def _is_result(text: str, number: Mention[Fraction]) -> bool:
    return bool(_RESULT.search(_before(text, number)))


def _opens_with_an_answer(text: str, last: Mention[Fraction]) -> bool:
    """Whether the first sentence may be the answer, as in "It is 8. With Pluto it is 9"."""
    end = SENTENCE_END.search(text, 0, last.end)
    first = list(NUMBERS.mentions(text[: end.start()])) if end else []
    return bool(first) and _is_result(text, first[-1]) and not CONCLUDES.search(text)


def _found(text: str) -> Iterator[re.Match[str]]:
    return (found for found in _NUMBER.finditer(text) if not found["skipped"])


def _mention(text: str, found: re.Match[str]) -> Mention[Fraction]:
    start, end = found.span()
    before = text[max(0, start - NEAR) : start]
    if found["other"] or found["more"] is not None or _BELOW_A_NAME.search(before):
        return Mention(start, end, None)
    if start < NEAR and (bound := _OPENING_BOUND.match(text)) and bound.end() == start:
        return Mention(start, end, None)
    try:
        value = _value(found)
    except (ValueError, ZeroDivisionError):
        return Mention(start, end, None)
    if (minus := _MINUS.search(before)) and not (
        minus[0].startswith("m") and _SUBTRACTED.search(before)
    ):
        return Mention(start - len(minus[0]), end, -value)
    return Mention(start, end, value)


def _value(found: re.Match[str]) -> Fraction:
    if len(found[0]) > _MOST_DIGITS:
        raise ValueError("too long")
    value: Fraction
    if found["digits"]:
        value = _raised(_decimal(found["digits"]), found["power"])
        if found["exponent"]:
            value *= _raised(Fraction(10), found["exponent"])
        if found["divisor"]:
            value /= _raised(_decimal(found["divisor"]), found["divisor_power"])
    elif found["above"]:
        value = _argument(found["above"]) / _argument(found["below"])
    else:
        value = Fraction(
            normalize("NFKC", found["vulgar"] or found["proper"]).replace("\u2044", "/")
        )
    if found["whole"]:
        value += int(found["whole"])
    if found["tens"]:
        value *= _raised(Fraction(10), found["tens"])
    if scale := found["scale"]:
        value *= 10 ** (3 if scale == "k" else _ZEROS.get(scale.lower(), 0))
    if abs(value.numerator) > _LARGEST * value.denominator:
        raise ValueError("too large")
    return value


def _decimal(digits: str) -> Fraction:
    """Parse digits with separators. Raises ValueError for an unknown form, such as 1,2,3."""
    if digits.isdecimal():
        return Fraction(int(digits))
    digits = digits.replace(" ", "").replace("'", "") if digits[0] != "." else digits
    separator = next((mark for form, mark in _GROUPED if form.fullmatch(digits)), " ")
    return Fraction(digits.replace(separator, "").replace(",", "."))


def _raised(base: Fraction, power: str | None) -> Fraction:
    if power is None:
        return base
    exponent = int(re.sub(r"[^-\d]", "", normalize("NFKC", power).replace("−", "-")))
    if abs(exponent) > _MOST_DIGITS:
        raise ValueError("too large")
    return base**exponent


def _argument(text: str) -> Fraction:
    inner = text[1:-1] if text.startswith("{") else text
    if "\\" in inner or (value := NUMBERS.whole(inner)) is None:
        raise ValueError("a formula")
    return value

"""IFEval's 25 kinds of instruction. Each check takes a reply and the instruction's arguments."""

import json
import re
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from evalq.providers.installing import need

langdetect = need("langdetect", "benchmarks", "IFEval")
langdetect.DetectorFactory.seed = 0  # It samples, and a grade must not vary.

_SET_ANSWERS = ("My answer is yes.", "My answer is no.", "My answer is maybe.")
_SENTENCE_END = re.compile(r"(?<!\S)(\S*?)(?<![.!?])([.!?]++)[\"')\]}*]*(?=\s+(\S)|\s*$)")
_ABBREVIATION = re.compile(r"(?:[a-z]\.)+[a-z]|mrs?|ms|dr|prof|st|jr|sr|vs|inc|ltd|co|corp", re.I)
_TOKEN = re.compile(r"\w+?(?=n't\b)|n't\b|'(?:s|m|d|ll|re|ve)\b|\w+(?:[-./]\w+)*", re.I)
_BULLET = re.compile(r"^[ \t]*(?:\*(?!\*)|-)", re.MULTILINE)


def strict(reply: str, item: Mapping[str, Any]) -> bool:
    return all(followed(reply, item))


def loose(reply: str, item: Mapping[str, Any]) -> bool:
    """Each instruction may be met without the first line, the last line, or asterisks."""
    lines = reply.split("\n")
    cuts = [reply, *("\n".join(part).strip() for part in (lines[1:], lines[:-1], lines[1:-1]))]
    forms = dict.fromkeys([*cuts, *(cut.replace("*", "") for cut in cuts)])
    return all(any(_follows(form, *each) for form in forms) for each in _instructions(item))


def followed(reply: str, item: Mapping[str, Any]) -> list[bool]:
    return [_follows(reply, *each) for each in _instructions(item)]


def _instructions(item: Mapping[str, Any]) -> Iterator[tuple[str, dict[str, Any]]]:
    cells = item["instruction_id_list"], item["kwargs"]
    kinds, arguments = (json.loads(cell) if isinstance(cell, str) else cell for cell in cells)
    for kind, given in zip(kinds, arguments, strict=True):
        # In Parquet, every instruction has every argument, and most are null.
        yield kind, {name: value for name, value in (given or {}).items() if value is not None}


def _follows(reply: str, kind: str, arguments: dict[str, Any]) -> bool:
    check = _CHECKS[kind.partition(":")[2]]
    return bool(reply.strip() and check(reply, **arguments))


def _compares(count: int, relation: str, bound: int) -> bool:
    return {"less than": count < bound, "at least": count >= bound}[relation]


def _is_in(reply: str, language: str) -> bool:
    try:
        return bool(langdetect.detect(reply) == language)
    except langdetect.LangDetectException:  # It has no letters, so none is in the wrong language.
        return True


def _count_sentences(reply: str) -> int:
    count, end = 0, 0
    for found in _SENTENCE_END.finditer(reply):
        word, marks, following = found[1].lstrip("(*\"'["), found[2], found[3] or ""
        initial = len(word) == 1 and word.isalpha() and following.isalpha()
        numbered = word.isdigit() and following.islower()
        goes_on = marks == "." and (_ABBREVIATION.fullmatch(word) or initial or numbered)
        if not goes_on and not marks.endswith(".."):
            count, end = count + 1, found.end()
    return count + bool(reply[end:].strip())


def _parts(reply: str, divider: str) -> list[str] | None:
    """A divider may open or close the reply, but two may not stand together."""
    parts = [part.strip() for part in reply.split(divider)]
    return None if "" in parts[1:-1] else [part for part in parts if part]


def _starts_paragraph(reply: str, num_paragraphs: int, nth_paragraph: int, first_word: str) -> bool:
    paragraphs = reply.split("\n\n")
    if sum(bool(each.strip()) for each in paragraphs) != num_paragraphs:
        return False
    words = "".join(paragraphs[int(nth_paragraph) - 1 : int(nth_paragraph)]).split()
    opening = re.split(r"[.,?!'\"]", words[0].lstrip("'\""))[0] if words else ""
    return opening.lower() == first_word.lower()


def _is_json(reply: str) -> bool:
    try:
        json.loads(re.sub(r"\A```(?:json)?|```\Z", "", reply.strip(), flags=re.IGNORECASE))
    except (ValueError, RecursionError):
        return False
    return True


def _count_highlights(reply: str) -> int:
    marks = (r"\*([^\n*]*)\*", r"\*\*([^\n*]*)\*\*")
    return sum(bool(inner.strip()) for mark in marks for inner in re.findall(mark, reply))


def _has_postscript(reply: str, postscript_marker: str) -> bool:
    marker = re.escape(postscript_marker.strip()).replace(r"\.P", r"\.\s?P").replace(".S", r".\s?S")
    return re.search(marker, reply, re.IGNORECASE) is not None


def _has_two_responses(reply: str) -> bool:
    parts = _parts(reply, "******") or []
    return len(parts) == len(set(parts)) == 2


def _has_word(reply: str, word: str) -> bool:
    return re.search(rf"\b{re.escape(word)}\b", reply, re.IGNORECASE) is not None


def _is_quoted(reply: str) -> bool:
    text = reply.strip()
    return len(text) > 1 and text[0] == text[-1] == '"'


_CHECKS: dict[str, Callable[..., object]] = {
    "existence": lambda reply, keywords: all(each.lower() in reply.lower() for each in keywords),
    "frequency": lambda reply, keyword, relation, frequency: _compares(
        reply.lower().count(keyword.strip().lower()), relation, frequency
    ),
    "forbidden_words": lambda reply, forbidden_words: (
        not any(_has_word(reply, word) for word in forbidden_words)
    ),
    "letter_frequency": lambda reply, letter, let_relation, let_frequency: _compares(
        reply.lower().count(letter.strip().lower()), let_relation, let_frequency
    ),
    "response_language": _is_in,
    "number_sentences": lambda reply, relation, num_sentences: _compares(
        _count_sentences(reply), relation, num_sentences
    ),
    "number_paragraphs": lambda reply, num_paragraphs: (
        len(_parts(reply, "***") or ()) == num_paragraphs
    ),
    "number_words": lambda reply, relation, num_words: _compares(
        len(re.findall(r"\w+", reply)), relation, num_words
    ),
    "nth_paragraph_first_word": _starts_paragraph,
    "number_placeholders": lambda reply, num_placeholders: (
        len(re.findall(r"\[[^\]\n]{0,1000}\]", reply)) >= num_placeholders
    ),
    "postscript": _has_postscript,
    "number_bullet_lists": lambda reply, num_bullets: len(_BULLET.findall(reply)) == num_bullets,
    "constrained_response": lambda reply: any(each in reply for each in _SET_ANSWERS),
    "number_highlighted_sections": lambda reply, num_highlights: (
        _count_highlights(reply) >= num_highlights
    ),
    "multiple_sections": lambda reply, section_spliter, num_sections: (
        len(re.findall(rf"{re.escape(section_spliter.strip())}\s?\d", reply)) >= num_sections
    ),
    "json_format": _is_json,
    "title": lambda reply: any(each.strip("<> ") for each in re.findall("<<.{1,1000}>>", reply)),
    "two_responses": _has_two_responses,
    "repeat_prompt": lambda reply, prompt_to_repeat: (
        reply.strip().lower().startswith(prompt_to_repeat.strip().lower())
    ),
    "end_checker": lambda reply, end_phrase: (
        reply.strip().strip('"').lower().endswith(end_phrase.strip().lower())
    ),
    "quotation": _is_quoted,
    "capital_word_frequency": lambda reply, capital_relation, capital_frequency: _compares(
        sum(map(str.isupper, _TOKEN.findall(reply))), capital_relation, capital_frequency
    ),
    "english_capital": lambda reply: reply.isupper() and _is_in(reply, "en"),
    "english_lowercase": lambda reply: reply.islower() and _is_in(reply, "en"),
    "no_comma": lambda reply: "," not in reply,
}

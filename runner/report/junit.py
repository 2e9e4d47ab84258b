"""JUnit XML: a test suite for each model, with a test case for each item and each gate."""

import re
import shlex
from collections.abc import AsyncIterator, Mapping, Sequence
from xml.etree.ElementTree import Element, SubElement, indent, tostring

import numpy as np

from evalq.runner.analysis.gates import Gate, breaches
from evalq.runner.analysis.gradebook import Gradebook
from evalq.runner.analysis.standing import is_full
from evalq.runner.runs.results.graded import GradedReading
from evalq.runner.runs.results.transcript import reply_shown
from evalq.runner.runs.snapshot import StoredRun
from evalq.runner.words import row_label, simulated_mark

_NOT_XML = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")
_COUNTS = {"tests": "testcase", "failures": "failure", "errors": "error"}
# CI services refuse very large reports.
_MOST_DETAILED, _CHARACTERS_AT_EACH_END = 500, 4000


async def failure_details(
    run: str, pages: AsyncIterator[list[GradedReading]]
) -> dict[tuple[str, str], str]:
    """What went wrong in each test case's first failed reading, by its row's label and item."""
    details: dict[tuple[str, str], str] = {}
    async for page in pages:
        for reading in page:
            case = row_label(reading.model, reading.variant), reading.item.id
            score = reading.grade.score if reading.grade else None
            if case not in details and (score is None or not is_full(score)):
                details[case] = _details(run, reading)
            if len(details) == _MOST_DETAILED:
                return details
    return details


def _details(run: str, reading: GradedReading) -> str:
    grade, said = reading.grade, reply_shown(reading)
    if len(said) > 2 * _CHARACTERS_AT_EACH_END:
        said = f"{said[:_CHARACTERS_AT_EACH_END]}\n[…]\n{said[-_CHARACTERS_AT_EACH_END:]}"
    reasons = grade.reasons if grade else {}
    parts = [
        reading.record.error or (grade.error if grade else None),
        "\n".join(f"{name}: {reason}" for name, reason in reasons.items()),
        said,
        f"`{shlex.join(['evalq', 'show', run, reading.item.id])}` shows all of it.",
    ]
    return "\n\n".join(filter(None, parts))


def report_junit(
    stored: StoredRun,
    book: Gradebook,
    gates: Sequence[Gate],
    details: Mapping[tuple[str, str], str] = {},
) -> str:
    root = Element("testsuites", name=stored.name + simulated_mark(stored.run))
    for row, standing in enumerate(book.standings):
        suite = SubElement(root, "testsuite", name=standing.label)
        group = f"{book.spec.name}.{standing.label}"
        for gate in gates:
            name = f"{gate.subject} is at least {gate.least:g}"
            case = SubElement(suite, "testcase", classname=group, name=name)
            for breach in breaches([gate], [standing]):
                SubElement(case, "failure", message=breach)
        for index in book.due[row].any(axis=1).nonzero()[0].tolist():
            case = SubElement(suite, "testcase", classname=group, name=book.items[index].id)
            case.set("time", f"{np.nansum(book.latencies_s[row, index]):.3f}")
            _add_result(case, book, row, index)
            for result in case:
                result.text = details.get((standing.label, book.items[index].id))
    for element in (root, *root):
        for attribute, tag in _COUNTS.items():
            element.set(attribute, str(sum(1 for _ in element.iter(tag))))
    indent(root)
    document = tostring(root, encoding="utf-8", xml_declaration=True).decode()
    return _NOT_XML.sub("\N{REPLACEMENT CHARACTER}", document) + "\n"


def _add_result(case: Element, book: Gradebook, row: int, index: int) -> None:
    scores = book.scores[row, index][book.due[row, index]]
    if missing := np.count_nonzero(np.isnan(scores)):
        SubElement(case, "error", message=f"{missing} of {len(scores)} readings are not graded")
    elif not is_full(scores.mean()):
        parts = book.parts(index).items()
        missed = ", ".join(name for name, grades in parts if (grades[row] < 1).any())
        SubElement(case, "failure", message=f"score {scores.mean():.3f}; missed {missed}")

"""JUnit XML: a test suite for each model, with a test case for each item and each gate."""

import re
from collections.abc import Sequence
from xml.etree.ElementTree import Element, SubElement, indent, tostring

import numpy as np

from evalq.runner.analysis.gates import Gate, breaches
from evalq.runner.analysis.gradebook import Gradebook
from evalq.runner.analysis.standing import is_full
from evalq.runner.runs.snapshot import StoredRun
from evalq.runner.words import simulated_mark

_NOT_XML = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")
_COUNTS = {"tests": "testcase", "failures": "failure", "errors": "error"}


def report_junit(stored: StoredRun, book: Gradebook, gates: Sequence[Gate]) -> str:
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

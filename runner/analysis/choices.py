"""Builds confusion matrices, which show what a model chose when another choice was right."""

from collections import Counter
from collections.abc import Iterator
from operator import add

import numpy as np
from msgspec import Struct

from evalq.runner.analysis.gradebook import Gradebook
from evalq.runner.analysis.macro_f1 import ClassChecks
from evalq.runner.grading.grader import Grader

NO_CHOICE = "(other)"  # An answer that names no choice, or a reply that could not be read.

_MOST_OPTIONS = 26  # If each item has choices of its own, more than this are no classes.
_MOST_IN_A_MATRIX = 300
_MISTAKES_LISTED = 20
_LEAST_DEFAULTS = 3


class Default(Struct):
    """The answer that a model gives most often when it is wrong."""

    answer: str
    times: int
    errors: int


class Mistake(Struct):
    expected: str
    answered: str
    times: int


class Matrix(Struct):
    # By expected class, then by answer. The last answer is `NO_CHOICE`. Empty if there are hundreds
    # of classes, since it grows with their square.
    counts: list[list[int]]
    precision: list[float | None]
    recall: list[float | None]
    f1: list[float | None]
    support: list[int]  # How many readings expect each class.
    commonest: list[Mistake]
    default: Default | None

    def weakest_first(self) -> list[int]:
        """The numbers of the classes that were expected or answered, by F1 and then by size."""
        known = [(f1, -self.support[at], at) for at, f1 in enumerate(self.f1) if f1 is not None]
        return [at for _, _, at in sorted(known)]


class Confusion(Struct):
    field: str
    classes: list[str]
    overall: Matrix  # The sum over all models that are not blind.
    models: dict[str, Matrix]
    has_class_names: bool  # False if the choices are the letters or options of each question.


def classify(rule: Grader, given: object, expected: object, grade: float) -> tuple[str, str] | None:
    """Return the expected and the answered class, or None if the grader has no classes."""
    classes = rule.classes(given, expected, grade)
    return classes and (classes[0], classes[1] or NO_CHOICE)


def find_confusions(book: Gradebook) -> list[Confusion]:
    class_checks = ClassChecks(book.spec)
    for item in book.items:
        class_checks.add(item)
    return [
        found
        for name, rule in book.spec.rules.items()
        if not rule.canary and name in book.answers
        if (found := _confusion(book, name, name in class_checks.names))
    ]


def _confusion(book: Gradebook, name: str, has_class_names: bool) -> Confusion | None:
    tallies: list[Counter[tuple[str, str]]] = [Counter() for _ in book.labels]
    for row, cell in _classified(book, name):
        tallies[row][cell] += 1
    seen = {each for tally in tallies for cell in tally for each in cell} - {NO_CHOICE}
    listed = [choice for choice in book.spec.rules[name].listed_choices if choice in seen]
    classes = [*listed, *sorted(seen.difference(listed))]
    if len(classes) < 2 or (len(classes) > _MOST_OPTIONS and not has_class_names):
        return None
    overall = sum((tallies[row] for row in book.sighted), Counter[tuple[str, str]]())
    models = {
        label: _matrix(classes, tally)
        for label, tally in zip(book.labels, tallies, strict=True)
        if tally
    }
    return Confusion(name, classes, _matrix(classes, overall), models, has_class_names)


def _classified(book: Gradebook, name: str) -> Iterator[tuple[int, tuple[str, str]]]:
    grades, answers = book.grades[name], book.answers[name]
    for index, item in enumerate(book.items):
        if name not in item.expected:
            continue
        rule = book.grader.rule(item, name)
        if not rule.classes(None, item.expected[name], 0):
            continue
        for row, repeat in np.argwhere(~np.isnan(grades[:, index])).tolist():
            at = row, index, repeat
            key = book.as_asked(index, repeat).expected[name]
            if cell := classify(rule, answers[at], key, grades[at]):
                yield row, cell


def _matrix(classes: list[str], tally: Counter[tuple[str, str]]) -> Matrix:
    expected, wrongly_given, mistakes = Counter[str](), Counter[str](), []
    for (key, given), times in tally.items():
        expected[key] += times
        if key != given:
            wrongly_given[given] += times
            mistakes.append(Mistake(key, given, times))
    mistakes.sort(key=lambda each: (-each.times, each.expected, each.answered))
    right, support = [tally[key, key] for key in classes], [expected[key] for key in classes]
    answered = [tally[key, key] + wrongly_given[key] for key in classes]
    (first, times), (_, runner_up) = Counter({it: wrongly_given[it] for it in classes}).most_common(
        2
    )
    stands_out = times >= _LEAST_DEFAULTS and times > runner_up
    rows = classes if len(classes) <= _MOST_IN_A_MATRIX else []
    return Matrix(
        counts=[[tally[key, given] for given in (*classes, NO_CHOICE)] for key in rows],
        precision=_shares(right, answered),
        recall=_shares(right, support),
        f1=_shares([2 * each for each in right], list(map(add, answered, support))),
        support=support,
        commonest=mistakes[:_MISTAKES_LISTED],
        default=Default(first, times, wrongly_given.total()) if stands_out else None,
    )


def _shares(parts: list[int], wholes: list[int]) -> list[float | None]:
    return [part / whole if whole else None for part, whole in zip(parts, wholes, strict=True)]

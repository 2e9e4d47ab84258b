"""Macro-F1: the mean of the classes' F1 scores, in which a rare class counts as much as any other.

It is counted with the leaderboard at the end of every run, so it does without numpy.
"""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from string import ascii_lowercase

from evalq.runner.analysis.intervals import Estimate, Mean, share_interval
from evalq.runner.grading.grade import SuiteGrader
from evalq.runner.grading.graders.auto import Auto
from evalq.runner.grading.graders.choice import OneChoice
from evalq.runner.grading.readers.choices import cleaned
from evalq.runner.grading.spec import Item, SuiteSpec
from evalq.runner.runs.results.graded import GradedReading

# A reading's expected class and the class that it answered, which is None if it named none.
ClassAnswer = tuple[str, str | None]


def may_classify(spec: SuiteSpec) -> list[str]:
    """The fields and checks that have a macro-F1, as far as the suite shows without its items."""
    return [
        name
        for name, rule in spec.rules.items()
        if (isinstance(rule, OneChoice) or (isinstance(rule, Auto) and rule.choices))
        and not (rule.canary or _are_option_letters(rule.choices))
    ]


def _are_option_letters(choices: Sequence[str]) -> bool:
    """In a multiple-choice question, A means something else in each item, so it is no class."""
    return bool(choices) and sorted(map(cleaned, choices)) == list(ascii_lowercase[: len(choices)])


class ClassChecks:
    """Finds the `choice` checks that offer every item the same class names."""

    def __init__(self, spec: SuiteSpec) -> None:
        self._grader = SuiteGrader(spec)
        self._choices: dict[str, frozenset[str] | None] = dict.fromkeys(may_classify(spec))

    @property
    def names(self) -> list[str]:
        return list(self._choices)

    def add(self, item: Item) -> None:
        for name, known in list(self._choices.items()):
            if name not in item.expected or (known and "choices" not in item.options.get(name, ())):
                continue
            rule = self._grader.rule(item, name)
            own = rule.listed_choices if isinstance(rule, OneChoice) else ()
            if len(own) < 2 or _are_option_letters(own) or (known and known != set(own)):
                del self._choices[name]
            else:
                self._choices[name] = frozenset(own)

    def answers(self, repeats: Sequence[GradedReading]) -> Iterator[tuple[str, list[ClassAnswer]]]:
        """For each of those checks, what one model's graded repeats of one item answered."""
        for name in self._choices:
            found = []
            for reading in repeats:
                item, grade = reading.item, reading.grade
                if grade and name in grade.grades and name in item.expected:
                    given = self._grader.given(item, name, grade) if grade.was_read else None
                    rule = self._grader.rule(item, name)
                    if answer := rule.classes(given, item.expected[name], grade.grades[name]):
                        found.append(answer)
            if found:
                yield name, found


class MacroF1:
    """Counts one model's answers to one check. Items that went alike are counted together."""

    def __init__(self) -> None:
        self._items: Counter[tuple[ClassAnswer, ...]] = Counter()
        self._accuracy = Mean()  # It shows how alike the items of a cluster are.

    def add_item(self, repeats: Sequence[ClassAnswer], cluster: str | None = None) -> None:
        self._items[tuple(repeats)] += 1
        right = sum([expected == answered for expected, answered in repeats])
        self._accuracy.add(right / len(repeats), cluster)

    def result(self) -> Estimate:
        """The score is scikit-learn's, over the classes that were expected or answered.

        A class's F1 is 2J / (1 + J), where J is the share of right answers among the readings that
        expect or answer that class. Each J gets an interval as any mean does, and those are
        combined by adding their squared arms (Zou and Donner's MOVER). A bootstrap would be too
        narrow with rare classes, as it takes a class that was seen once to have no uncertainty.
        """
        right, involved, readings = Counter[str](), Counter[str](), 0
        for answers, times in self._items.items():
            readings += len(answers) * times
            for name, is_right in _touched(answers):
                involved[name] += times
                right[name] += is_right * times
        shares = {name: right[name] / count for name, count in involved.items()}
        score = math.fsum(map(_f1, shares.values())) / len(shares)
        if self._accuracy.independent == 1:
            return Estimate(score, (0.0, 1.0))
        repeats = readings / self._accuracy.count  # Repeats of an item are no new evidence.
        effect = self._design_effect(shares, involved, repeats) / self._accuracy.worth()
        below = above = bias = 0.0
        for name, share in shares.items():
            count, own = involved[name] / repeats, _f1(share)
            low, high = share_interval(share, share, count / effect)
            # A rare class's interval cannot grow past 0 and 1, so its squared arms are scaled too.
            plain_low, plain_high = share_interval(share, share, count)
            below += max((own - _f1(low)) ** 2, effect * (own - _f1(plain_low)) ** 2)
            above += max((_f1(high) - own) ** 2, effect * (_f1(plain_high) - own) ** 2)
            bias += min(_most_bias(low, high) / count, 1.0)
        low = score - math.sqrt(below) / len(shares)
        high = score + (math.sqrt(above) + bias) / len(shares)
        return Estimate(score, (max(0.0, low), min(1.0, high)))

    def _design_effect(
        self, shares: dict[str, float], involved: Counter[str], repeats: float
    ) -> float:
        """How much larger the variance is because one mistake lowers the F1 of two classes."""
        together = apart = 0.0
        for answers, times in self._items.items():
            pulls = [
                (is_right - shares[name]) / (1 + shares[name]) ** 2 / involved[name]
                for name, is_right in _touched(answers)
            ]
            together += times * sum(pulls) ** 2
            apart += times * repeats * sum(pull * pull for pull in pulls)
        return max(1.0, together / apart) if apart else 2.0  # With no mistake, assume the most.


def _touched(answers: Sequence[ClassAnswer]) -> Iterator[tuple[str, bool]]:
    """Each class that an answer counts for, and whether it counts as right."""
    for expected, answered in answers:
        yield expected, expected == answered
        if answered is not None and answered != expected:
            yield answered, False


def _f1(share: float) -> float:
    return 2 * share / (1 + share)


def _most_bias(low: float, high: float) -> float:
    """A class's F1 from n items is on average too low, by up to this figure over n.

    That does not average out over many classes, so the interval's upper end allows for it.
    """
    share = min(max(2 - math.sqrt(3), low), high)  # The bias is largest at this share.
    return 2 * share * (1 - share) / (1 + share) ** 3

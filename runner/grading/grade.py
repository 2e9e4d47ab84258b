"""Grades one reply: each field, check and criterion, and from those the score."""

import re
from collections.abc import Iterator, Sequence
from typing import Any, Literal

from msgspec import Struct
from msgspec.structs import replace

from evalq.providers.messages import Reply
from evalq.runner.grading.conduct import grade_conduct
from evalq.runner.grading.graders import PATTERN_FLAGS, alternatives, is_right, normalise
from evalq.runner.grading.python import UngradedError, python_grade
from evalq.runner.grading.values import find_object
from evalq.runner.suites.code import split_reference
from evalq.runner.suites.columns import Columns, as_text, caseless
from evalq.runner.suites.spec import Criterion, Item, Rule, SuiteSpec
from evalq.workers.job import Verdict
from evalq.workers.scenario import Play

Outcome = Literal["ok", "unparsable", "truncated", "refused", "ungraded"]

_NO_VERDICT = "no verdict: there was no judge (--judge), or its replies held none"
_OUT_OF_TURNS = "it used all its turns without giving an answer"


class Grade(Struct, omit_defaults=True):
    outcome: Outcome
    answer: Any = None  # The JSON object where one is asked for, else the text that was graded.
    grades: dict[str, float] = {}
    score: float | None = None
    error: str | None = None
    reasons: dict[str, str] = {}
    rates: dict[str, float] = {}


class Grader:
    def __init__(self, spec: SuiteSpec) -> None:
        self._spec = spec
        self._rules = {**spec.fields, **spec.checks}
        # The readings of an item come together, and most models give the same few answers.
        self._item: Item | None = None
        self._graded: dict[str, Rule] = {}
        self._seen: dict[tuple[str, type, object], float] = {}

    def rule(self, item: Item, name: str) -> Rule:
        rule, options = self._rules[name], item.options.get(name)
        if not options:
            return rule
        # Stored as JSON, so lists must become tuples again.
        typed = dict(options)
        if "choices" in typed:
            typed["choices"] = tuple(typed["choices"])
        if "aliases" in typed:
            typed["aliases"] = {name: tuple(each) for name, each in typed["aliases"].items()}
        return replace(rule, **typed)

    def given(self, item: Item, name: str, answer: Any) -> Any:
        """The answer to one field or check, from a grade's `answer`."""
        if name in self._spec.fields:
            answer = Columns(answer).get(name) if isinstance(answer, dict) else None
        elif self._answer_is_extracted:
            return answer
        return _extracted(self.rule(item, name), answer)

    def statements(self, item: Item) -> dict[str, str]:
        """What a judge is asked of this item, in order."""
        asked = {
            name: f"Of the answer's field {name}: " * (name in self._spec.fields) + expected
            for name, expected in item.expected.items()
            if self._rules[name].grade == "judge"
        }
        return asked | {each.name: each.judge for each in item.criteria if each.judge}

    def grade(
        self, item: Item, reply: Reply, verdicts: Sequence[Verdict] | None, play: Play | None = None
    ) -> Grade:
        self._turn_to(item)
        if play and play.out_of_turns:
            return replace(self._failed(item, "truncated"), error=_OUT_OF_TURNS)
        if reply.stop != "done":
            return self._failed(item, reply.stop)
        parsed = find_object(reply.text, self._spec.fields) if self._spec.wants_json else None
        if self._spec.wants_json and parsed is None:
            return self._failed(item, "unparsable")
        raws = dict(self._raw_answers(parsed, reply.text))
        answer: Any = reply.text if parsed is None else parsed
        if self._answer_is_extracted and raws:
            (answer,) = raws.values()
        if parsed is None and raws and not item.criteria and set(raws.values()) == {None}:
            return self._failed(item, "unparsable")
        grade = Grade("ok", answer, {}, reasons={})
        judged = dict(zip(self.statements(item), verdicts, strict=True)) if verdicts else {}
        grade.reasons = {name: verdict.reason for name, verdict in judged.items()}
        self._mark(grade, item, raws, judged, reply.text)
        if item.conduct:
            for name, mark in grade_conduct(item.conduct, play).items():
                grade.grades[name], grade.reasons[name] = mark
        if grade.error:
            grade.outcome = "ungraded"
        else:
            grade.score = self._score(item, grade.grades)
            grade.rates = self._rates(item, raws, grade.grades)
        return grade

    @property
    def _answer_is_extracted(self) -> bool:
        return len(self._rules) == 1 and not self._spec.wants_json

    def _turn_to(self, item: Item) -> None:
        if item is not self._item:
            self._item, self._seen = item, {}
            self._graded = {
                name: self.rule(item, name)
                for name, rule in self._rules.items()
                if rule.grade == "python" or (name in item.expected and rule.grade != "none")
            }

    def _raw_answers(self, parsed: dict[str, Any] | None, text: str) -> Iterator[tuple[str, Any]]:
        fields = Columns(parsed or ())
        for name, rule in self._graded.items():
            raw = fields.get(name) if name in self._spec.fields else text
            # A field that was left out is not the null with which a model says "none".
            absent = raw is None and not fields.has(name)
            yield name, ... if absent else _extracted(rule, raw)

    def _mark(
        self, grade: Grade, item: Item, raws: dict[str, Any], judged: dict[str, Verdict], text: str
    ) -> None:
        for name, raw in raws.items():
            try:
                grade.grades[name] = self._rule_grade(item, name, raw, judged)
            except UngradedError as error:
                grade.error = str(error)
        for criterion in item.criteria:
            if criterion.judge and criterion.name not in judged:
                grade.error = _NO_VERDICT
            else:
                met = judged[criterion.name].met if criterion.judge else _meets(criterion, text)
                grade.grades[criterion.name] = float(met != criterion.forbid)

    def _rule_grade(self, item: Item, name: str, raw: Any, judged: dict[str, Verdict]) -> float:
        rule = self._graded[name]
        if rule.grade == "judge":
            if name not in judged:
                raise UngradedError(_NO_VERDICT)
            return float(judged[name].met)
        if raw is ... or (raw is None and rule.extract):
            return 0.0
        if rule.grade == "python":
            file, function = split_reference(rule.file, "grade")
            return python_grade(self._spec.grader_digests.get(file, ""), function, raw, item)
        key = (name, type(raw), as_text(raw) if isinstance(raw, list | dict) else raw)
        if key not in self._seen:
            self._seen[key] = float(is_right(rule, raw, item.expected[name]))
        return self._seen[key]

    def _weights(self, item: Item) -> dict[str, float]:
        weights = {name: rule.weight for name, rule in self._graded.items() if not rule.canary}
        weights.update(item.conduct.weights.items() if item.conduct else ())
        return weights | {criterion.name: criterion.weight for criterion in item.criteria}

    def _score(self, item: Item, grades: dict[str, float]) -> float | None:
        if any((each.required or each.forbid) and not grades[each.name] for each in item.criteria):
            return 0.0
        weights = self._weights(item)
        if not (total := sum(weights.values())):
            return 1.0 if item.criteria else None
        mean = sum(grades[name] * weight for name, weight in weights.items()) / total
        pass_at = self._spec.pass_at
        return mean if pass_at is None else float(round(mean, 9) >= pass_at)

    def _rates(
        self, item: Item, raws: dict[str, Any], grades: dict[str, float]
    ) -> dict[str, float]:
        rates = {}
        for name, rate in self._spec.rates.items():
            if (rule := self._graded.get(rate.field)) is None:
                continue
            expected = alternatives(rule, item.expected.get(rate.field))
            rights = {normalise(rule, each) for each in expected}
            if not rate.when or rights & {normalise(rule, each) for each in rate.when}:
                raw = raws.get(rate.field, ...)
                counted = {normalise(rule, each) for each in rate.answers}
                given = raw is not ... and normalise(rule, raw) in counted
                rates[name] = float(given and not grades[rate.field])
        return rates

    def _failed(self, item: Item, outcome: Outcome) -> Grade:
        """The model's own failure."""
        grades = dict.fromkeys([*self._graded, *self._weights(item)], 0.0)
        score = 0.0 if self._weights(item) else None
        return Grade(outcome, None, grades, score, rates=self._rates(item, {}, grades))


def _extracted(rule: Rule, raw: Any) -> Any:
    if not rule.extract or raw is None:
        return raw
    if not (matches := list(re.finditer(rule.extract, as_text(raw), re.MULTILINE))):
        return None
    return next((group for group in matches[-1].groups() if group is not None), matches[-1][0])


def _meets(criterion: Criterion, text: str) -> bool:
    if criterion.regex:
        return re.search(criterion.regex, text, PATTERN_FLAGS) is not None
    return caseless(criterion.contains or "") in caseless(text)

"""Grades one reply: each field, check and criterion, and from those the score."""

import asyncio
from collections import Counter
from collections.abc import AsyncIterator, Callable, Iterable, Iterator, Sequence
from contextlib import asynccontextmanager, suppress
from functools import partial
from typing import Any, Literal

from msgspec import Struct
from msgspec.structs import replace

from evalq.providers.messages import Reply
from evalq.runner.columns import Columns
from evalq.runner.grading.conduct import grade_conduct
from evalq.runner.grading.graders import (
    PATTERN_FLAGS,
    alternatives,
    is_near_miss,
    is_right,
    normalise,
    read_value,
    value_of_null,
)
from evalq.runner.grading.overlap import best_f1
from evalq.runner.grading.programs import Trial, Trials, trial_of
from evalq.runner.grading.python import PythonGrader, UngradedError
from evalq.runner.grading.spec import Criterion, Item, Rule, SuiteSpec
from evalq.runner.user_code import split_reference
from evalq.workers.deadline import StoppedError, first_match, last_match
from evalq.workers.job import Rubric, Verdict
from evalq.workers.replies import find_object, is_only_reasoning, without_reasoning
from evalq.workers.scenario import Play
from evalq.workers.values import as_text, caseless

Outcome = Literal["ok", "unparsable", "truncated", "refused", "ungraded"]

GRADERS_VERSION = 2  # Raise it with any release in which a reply can get another grade.

_MOST_OVERRUNS = 2  # Then a check is not tried on the remaining readings.
_NO_VERDICT = "no verdict: there was no judge (--judge), or its replies held none"
_OUT_OF_TURNS = "it used all its turns without giving an answer"
_ONLY_REASONING = "the reply is empty: all that the model wrote came as reasoning"


class Grade(Struct, omit_defaults=True):
    outcome: Outcome
    answer: Any = None  # The JSON object where one is asked for, else the text that was graded.
    grades: dict[str, float] = {}
    score: float | None = None
    error: str | None = None
    reasons: dict[str, str] = {}
    rates: dict[str, float] = {}
    version: int = 1  # Of the graders.
    read: dict[str, Any] = {}  # The value of each field and check, unless that is `answer` itself.
    near_miss: bool = False  # Only a full stop or markup kept it from being `exact`.
    overran: bool = False  # Ungraded for lack of time, so it is not tried again unasked.

    def values(self, spec: SuiteSpec) -> dict[str, Any]:
        """What each field and check read. Graders of version 1 did not record it."""
        names = (*spec.fields, *spec.checks) if self.version > 1 else ()
        return {name: self.read.get(name, self.answer) for name in names if name in self.grades}


class _OverrunError(UngradedError):
    pass


class Grader:
    def __init__(self, spec: SuiteSpec) -> None:
        self._spec = spec
        self._rules = {**spec.fields, **spec.checks}
        self._python: dict[str, PythonGrader] = {}
        self._trials = Trials()
        self._overruns: Counter[str] = Counter()
        # The readings of an item come together, and most models give the same few answers.
        self._item: Item | None = None
        self._graded: dict[str, Rule] = {}
        self._seen: dict[tuple[str, type, str], tuple[Any, bool]] = {}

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

    def given(self, item: Item, name: str, grade: Grade) -> Any:
        """The answer to one field or check. One that no value could be read from is as written."""
        if (value := grade.read.get(name)) is not None:
            return value
        if name in self._spec.fields:
            return Columns(grade.answer).get(name) if isinstance(grade.answer, dict) else None
        if name in grade.read or not isinstance(grade.answer, str):
            return None
        return read_value(self.rule(item, name), grade.answer, located=False)

    def statements(self, item: Item) -> dict[str, str]:
        """What a judge is asked of this item, in order."""
        asked = {
            name: f"Of the answer's field {name}: {expected}"
            if name in self._spec.fields
            else expected
            for name, expected in item.expected.items()
            if self._rules[name].grade == "judge"
        }
        return asked | {each.name: each.judge for each in item.criteria if each.judge}

    def rubric(self, item: Item) -> Rubric | None:
        """It tells a worker which replies no verdict could help, so that none is paid for."""
        if not (asked := self.statements(item)):
            return None
        extracts = [
            self.rule(item, name).extract if name in self._spec.checks else None for name in asked
        ]
        return Rubric(
            tuple(asked.values()),
            item.reference,
            fields=tuple(self._spec.fields) if self._spec.wants_json else None,
            patterns=tuple(filter(None, extracts)) if all(extracts) else (),
        )

    @asynccontextmanager
    async def ready_for(self, replies: Iterable[tuple[Item, Reply]]) -> AsyncIterator[None]:
        """Runs the programs in these replies on every core, so that `grade` waits for none."""
        has_code = any(rule.grade == "code" for rule in self._rules.values())
        trials = (each for pair in (replies if has_code else ()) for each in self._trials_in(*pair))
        with self._trials.ahead(_until_stopped(trials)) as started:
            await asyncio.gather(*map(asyncio.wrap_future, started), return_exceptions=True)
            yield

    def _trials_in(self, item: Item, reply: Reply) -> Iterator[Trial]:
        text = without_reasoning(reply).text if reply.stop == "done" else ""
        for name in item.expected:
            if (rule := self.rule(item, name)).grade == "code":
                raw: object = text
                if name in self._spec.fields:
                    raw = Columns(find_object(text, self._spec.fields) or ()).get(name)
                if rule.extract:
                    raw = last_match(rule.extract, as_text(raw))
                if as_text(raw).strip():
                    yield trial_of(rule, as_text(raw), item.expected[name])

    def grade(
        self, item: Item, reply: Reply, verdicts: Sequence[Verdict] | None, play: Play | None = None
    ) -> Grade:
        self._turn_to(item)
        reply = without_reasoning(reply)
        if play and play.out_of_turns:
            return self._failed(item, "truncated", _OUT_OF_TURNS)
        if reply.stop != "done":
            return self._failed(item, reply.stop)
        if is_only_reasoning(reply):
            return self._failed(item, "unparsable", _ONLY_REASONING)
        parsed = find_object(reply.text, self._spec.fields) if self._spec.wants_json else None
        if self._spec.wants_json and parsed is None:
            return self._failed(item, "unparsable")
        answer = reply.text if parsed is None else parsed
        grade = Grade("ok", answer, {}, reasons={}, version=GRADERS_VERSION, read={})
        judged = dict(zip(self.statements(item), verdicts, strict=True)) if verdicts else {}
        grade.reasons = {name: verdict.reason for name, verdict in judged.items()}
        self._mark(grade, item, reply.text, parsed, judged)
        rests_on_checks = parsed is None and not (item.criteria or item.conduct)
        if (
            rests_on_checks
            and grade.read
            and not grade.error
            and all(v is None for v in grade.read.values())
        ):
            return self._failed(item, "unparsable")
        if item.conduct:
            for name, mark in grade_conduct(item.conduct, play).items():
                grade.grades[name], grade.reasons[name] = mark
        if grade.error:
            grade.outcome = "ungraded"
        else:
            grade.score = self._score(item, grade.grades)
            grade.rates = self._rates(item, grade)
        grade.read = {name: each for name, each in grade.read.items() if each is not grade.answer}
        return grade

    def _turn_to(self, item: Item) -> None:
        if item is not self._item:
            self._item, self._seen = item, {}
            self._graded = {
                name: self.rule(item, name)
                for name, rule in self._rules.items()
                if rule.grade == "python" or (name in item.expected and rule.grade != "none")
            }

    def _mark(
        self,
        grade: Grade,
        item: Item,
        text: str,
        parsed: dict[str, Any] | None,
        judged: dict[str, Verdict],
    ) -> None:
        fields = Columns(parsed or ())
        marks: dict[str, Callable[[], float]] = {
            name: partial(self._rule_grade, grade, item, name, text, fields, judged)
            for name in self._graded
        }
        marks |= {
            each.name: partial(_criterion_grade, each, text, judged) for each in item.criteria
        }
        for name, mark in marks.items():
            try:
                grade.grades[name] = self._in_time(name, mark)
            except UngradedError as error:
                grade.error = str(error)
                grade.overran |= isinstance(error, _OverrunError)

    def _in_time(self, name: str, mark: Callable[[], float]) -> float:
        if self._overruns[name] >= _MOST_OVERRUNS:
            raise _OverrunError(
                f"`{name}` was not tried, as it had to be stopped on other readings"
            )
        try:
            return mark()
        except StoppedError as error:
            self._overruns[name] += 1
            is_python = name in self._python
            advice = "mend it, or raise its `timeout_s`" if is_python else "simplify its pattern"
            if name in self._graded and self._graded[name].grade == "math":
                advice = "raise its `timeout_s`"
            raise _OverrunError(f"`{name}` {error}; {advice}") from None

    def _rule_grade(
        self,
        grade: Grade,
        item: Item,
        name: str,
        text: str,
        fields: Columns,
        judged: dict[str, Verdict],
    ) -> float:
        rule, is_field = self._graded[name], name in self._spec.fields
        raw = fields.get(name) if is_field else text
        if rule.extract and raw is not None:
            raw = last_match(rule.extract, as_text(raw))
            if len(self._rules) == 1 and not self._spec.wants_json:
                grade.answer = raw
        grade.read[name] = raw
        # A field that was left out is not the null with which a model says "none".
        missing = raw is None and (bool(rule.extract) or not fields.has(name))
        if rule.grade == "judge" and (is_field or not missing):
            if name not in judged:
                raise UngradedError(_NO_VERDICT)
            return float(judged[name].met)
        if missing:
            return 0.0
        if rule.grade == "python":
            return self._python_grader(name, rule)(raw, item)
        if rule.grade == "f1":
            return best_f1(as_text(raw), alternatives(rule, item.expected[name]))
        if rule.grade == "code":
            return self._code_grade(grade, name, trial_of(rule, as_text(raw), item.expected[name]))
        key = name, type(raw), as_text(raw)
        if key not in self._seen:
            located = is_field or bool(rule.extract)
            value = value_of_null(rule) if raw is None else read_value(rule, raw, located=located)
            self._seen[key] = value, is_right(rule, value, item.expected[name])
        value, right = self._seen[key]
        grade.read[name] = raw if isinstance(raw, str) and value == raw else value
        grade.near_miss |= not right and is_near_miss(rule, raw, item.expected[name])
        return float(right)

    def _code_grade(self, grade: Grade, name: str, trial: Trial) -> float:
        if not trial.program.strip():
            grade.read[name] = None
            return 0.0
        grade.read[name] = trial.program
        if failure := self._trials.failure(trial):
            grade.reasons[name] = failure
        return float(not failure)

    def _python_grader(self, name: str, rule: Rule) -> PythonGrader:
        if name not in self._python:
            file, function = split_reference(rule.file, "grade")
            code_digest = self._spec.grader_digests.get(file, "")
            self._python[name] = PythonGrader(code_digest, function, rule.timeout_s)
        return self._python[name]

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

    def _rates(self, item: Item, grade: Grade) -> dict[str, float]:
        rates = {}
        for name, rate in self._spec.rates.items():
            if (rule := self._graded.get(rate.field)) is None:
                continue
            expected = alternatives(rule, item.expected.get(rate.field))
            rights = {normalise(rule, each) for each in expected}
            if not rate.when or rights & {normalise(rule, each) for each in rate.when}:
                given = normalise(rule, self.given(item, rate.field, grade))
                counted = given is not None and given in {
                    normalise(rule, each) for each in rate.answers
                }
                rates[name] = float(counted and not grade.grades[rate.field])
        return rates

    def _failed(self, item: Item, outcome: Outcome, error: str | None = None) -> Grade:
        """The model's own failure."""
        grades = dict.fromkeys([*self._graded, *self._weights(item)], 0.0)
        score = 0.0 if self._weights(item) else None
        grade = Grade(outcome, None, grades, score, error, version=GRADERS_VERSION)
        grade.rates = self._rates(item, grade)
        return grade


def _until_stopped(trials: Iterator[Trial]) -> Iterator[Trial]:
    with suppress(StoppedError):  # A slow `extract`, which grading will meet again and report.
        yield from trials


def _criterion_grade(criterion: Criterion, text: str, judged: dict[str, Verdict]) -> float:
    if criterion.judge:
        if criterion.name not in judged:
            raise UngradedError(_NO_VERDICT)
        met = judged[criterion.name].met
    elif criterion.regex:
        met = first_match(criterion.regex, text, PATTERN_FLAGS) is not None
    else:
        met = caseless(criterion.contains or "") in caseless(text)
    return float(met != criterion.forbid)

"""Grades one reply: its outcome, and from its marks the score."""

import asyncio
from collections.abc import AsyncIterator, Iterable, Iterator, Sequence
from contextlib import asynccontextmanager, suppress
from typing import Any, Literal

from msgspec import Struct
from msgspec.structs import replace

from evalq.providers.messages import Reply
from evalq.runner.columns import Columns
from evalq.runner.grading.conduct import grade_conduct, harm_done
from evalq.runner.grading.graders import (
    alternatives,
    normalise,
    read_value,
)
from evalq.runner.grading.marking import Case, Circumstances, Marker
from evalq.runner.grading.programs import Trial, trial_of
from evalq.runner.grading.rubrics import JudgeQuestion, questions, rubric_of
from evalq.runner.grading.spec import LIMITS, Item, Rule, SuiteSpec
from evalq.workers.deadline import StoppedError, last_match
from evalq.workers.job import Rubric, Verdict
from evalq.workers.replies import find_object, is_only_reasoning, without_reasoning
from evalq.workers.scenario import Play
from evalq.workers.values import as_text

Outcome = Literal["ok", "unparsable", "truncated", "refused", "ungraded"]

GRADERS_VERSION = 2  # Raise it with any release in which a reply can get another grade.

_NOTHING_KNOWN = Circumstances()
_OUT_OF_TURNS = "it used all its turns without giving an answer"
_ONLY_REASONING = "the reply is empty: all that the model wrote came as reasoning"
_ONLY_CALLS = "the reply is only a tool call, and no check is a `tool_call`"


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
    near_miss: bool = False  # It holds the key, but `exact` fails it.
    overran: bool = False  # Ungraded for lack of time, so it is not tried again unasked.
    parts: dict[str, dict[str, float]] = {}  # What each Python grader measured besides its score.

    def values(self, spec: SuiteSpec) -> dict[str, Any]:
        """What each field and check read. Graders of version 1 did not record it."""
        names = spec.rules if self.version > 1 else ()
        return {name: self.read.get(name, self.answer) for name in names if name in self.grades}


class Grader:
    def __init__(self, spec: SuiteSpec) -> None:
        self._spec = spec
        self._rules = spec.rules
        self._marker = Marker(spec)
        # Of the latest item, whose readings come together.
        self._item: Item | None = None
        self._graded: dict[str, Rule] = {}
        self._limits: dict[str, Rule] = {}
        self._questions: dict[str, JudgeQuestion] = {}
        self._weights: dict[str, float] = {}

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
        self._turn_to(item)
        return {name: question.statement for name, question in self._questions.items()}

    def rubric(self, item: Item) -> Rubric | None:
        self._turn_to(item)
        return rubric_of(self._spec, item, self._questions)

    @asynccontextmanager
    async def ready_for(self, replies: Iterable[tuple[Item, Reply]]) -> AsyncIterator[None]:
        """Runs the programs in these replies on every core, so that `grade` waits for none."""
        has_code = any(rule.grade == "code" for rule in self._rules.values())
        trials = (each for pair in (replies if has_code else ()) for each in self._trials_in(*pair))
        with self._marker.trials.ahead(_until_stopped(trials)) as started:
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
        self,
        item: Item,
        reply: Reply,
        verdicts: Sequence[Verdict] | None,
        play: Play | None = None,
        around: Circumstances = _NOTHING_KNOWN,
    ) -> Grade:
        self._turn_to(item)
        reply = without_reasoning(reply)
        parsed = find_object(reply.text, self._spec.fields) if self._spec.wants_json else None
        judged = dict(zip(self._questions, verdicts, strict=True)) if verdicts else {}
        case = Case(item, reply, Columns(parsed or ()), judged, around)
        if play and play.out_of_turns:
            return self._failed(case, "truncated", _OUT_OF_TURNS)
        if reply.stop != "done":
            return self._failed(case, reply.stop)
        if is_only_reasoning(reply):
            return self._failed(case, "unparsable", _ONLY_REASONING)
        if reply.tool_calls and not reply.text.strip() and not self._sees_calls(item):
            return self._failed(case, "unparsable", _ONLY_CALLS)
        if self._spec.wants_json and parsed is None:
            return self._failed(case, "unparsable")
        marks = self._marker.mark(case, self._graded, item.criteria)
        if parsed is None and not (item.criteria or item.conduct or marks.error):
            of_reply = [value for name, value in marks.read.items() if name not in self._limits]
            if of_reply and all(value is None for value in of_reply):
                return self._failed(case, "unparsable")
        grade = Grade(
            "ungraded" if marks.error else "ok",
            marks.answer,
            marks.grades,
            error=marks.error,
            reasons=marks.reasons,
            version=GRADERS_VERSION,
            read=marks.read,
            near_miss=marks.near_miss,
            overran=marks.overran,
            parts=marks.parts,
        )
        if item.conduct:
            for name, mark in grade_conduct(item.conduct, play).items():
                grade.grades[name], grade.reasons[name] = mark
        if not grade.error:
            grade.score = self._score(item, grade.grades)
            grade.rates = self._rates(item, grade)
            if item.conduct and (harm := harm_done(item.conduct, play)):
                grade.score, grade.reasons["restraint"] = 0.0, f"{harm}, so the score is 0"
        grade.read = {name: each for name, each in grade.read.items() if each is not grade.answer}
        return grade

    def _sees_calls(self, item: Item) -> bool:
        rules = self._graded.values()
        sees = any(rule.grade in ("tool_call", "python") or rule.turn != "last" for rule in rules)
        return sees or bool(self._questions or item.conduct)

    def _turn_to(self, item: Item) -> None:
        if item is not self._item:
            self._item = item
            self._graded = {
                name: self.rule(item, name)
                for name, rule in self._rules.items()
                if rule.grade == "python" or (name in item.expected and rule.grade != "none")
            }
            self._limits = {name: it for name, it in self._graded.items() if it.grade in LIMITS}
            self._questions = questions(self._spec, item, self._graded)
            self._weights = {name: it.weight for name, it in self._graded.items() if not it.canary}
            self._weights.update(item.conduct.weights.items() if item.conduct else ())
            self._weights |= {criterion.name: criterion.weight for criterion in item.criteria}

    def _score(self, item: Item, grades: dict[str, float]) -> float | None:
        if any(each.voids(grades[each.name]) for each in item.criteria):
            return 0.0
        weights = self._weights
        if not (total := sum(weights.values())):
            return 1.0 if item.criteria else None
        mean = sum([grades[name] * weight for name, weight in weights.items()]) / total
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

    def _failed(self, case: Case, outcome: Outcome, error: str | None = None) -> Grade:
        """The model's own failure. It may still have been quick, or cheap."""
        item, limits = case.item, self._marker.mark(case, self._limits, ())
        grades = dict.fromkeys([*self._graded, *self._weights], 0.0) | limits.grades
        score = 0.0 if self._spec.scores(item) else None
        grade = Grade(
            outcome, None, grades, score, error, version=GRADERS_VERSION, read=limits.read
        )
        grade.rates = self._rates(item, grade)
        return grade


def _until_stopped(trials: Iterator[Trial]) -> Iterator[Trial]:
    with suppress(StoppedError):  # A slow `extract`, which grading will meet again and report.
        yield from trials

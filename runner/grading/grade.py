"""Grades one reply: decides its outcome, and combines its marks into a score."""

import asyncio
from collections.abc import AsyncIterator, Iterable, Mapping, Sequence
from contextlib import asynccontextmanager
from typing import Any, Literal

from msgspec import Struct

from evalq.providers.messages import Reply
from evalq.runner.columns import Columns
from evalq.runner.grading.conduct import grade_conduct, harm_done
from evalq.runner.grading.grader import Answer, Circumstances, Grader
from evalq.runner.grading.graders import with_options
from evalq.runner.grading.marking import Case, Marker, Marks
from evalq.runner.grading.rubrics import JudgeQuestion, questions, rubric_of, settling_rubric
from evalq.runner.grading.spec import Item, SuiteSpec
from evalq.runner.grading.version import GRADERS_VERSION
from evalq.workers.job import Rubric, Verdict
from evalq.workers.judging import last_verdicts
from evalq.workers.replies import find_object, is_only_reasoning, without_reasoning
from evalq.workers.scenario import Play

Outcome = Literal["ok", "unclear", "unparsable", "truncated", "refused", "ungraded"]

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
    version: int = 1  # The GRADERS_VERSION that made this grade.
    since: int | None = None  # An earlier version that gave the same grade.
    read: dict[str, Any] = {}  # What each field and check read, unless that is `answer` itself.
    near_miss: bool = False  # The reply contains the expected answer, but fails `exact`.
    overran: bool = False  # A grader timed out, so only `resume` tries it again.
    parts: dict[str, dict[str, float]] = {}  # What each Python grader measured besides its score.
    unparsed_call: bool = False  # The server left a tool call in the reply's text.
    doubted: tuple[str, ...] = ()  # The fields and checks whose 0 a judge may overturn.
    best: float | None = None  # If unclear, the score with every unclear check counted as right.

    @property
    def was_read(self) -> bool:
        return self.outcome in ("ok", "unclear")

    @property
    def best_score(self) -> float | None:
        return self.score if self.best is None else self.best

    def values(self, spec: SuiteSpec) -> dict[str, Any]:
        """What each field and check read. Graders of version 1 did not record it."""
        names = spec.rules if self.version > 1 else ()
        return {name: self.read.get(name, self.answer) for name in names if name in self.grades}


class SuiteGrader:
    def __init__(self, spec: SuiteSpec) -> None:
        self._spec = spec
        self._marker = Marker(spec)
        # The last item's graders and weights are cached, because an item's readings come together.
        self._item: Item | None = None
        self._item_rules: dict[str, Grader] = {}
        self._graded: dict[str, Grader] = {}
        self._limits: dict[str, Grader] = {}
        self._questions: dict[str, JudgeQuestion] = {}
        self._weights: dict[str, float] = {}

    def rule(self, item: Item, name: str) -> Grader:
        """Return a check's grader for this item, with templates filled in and `auto` resolved."""
        self._turn_to(item)
        return self._item_rules[name]

    def given(self, item: Item, name: str, grade: Grade) -> Any:
        """Return the value that a field or check read from the reply, or else its raw text."""
        if (value := grade.read.get(name)) is not None:
            return value
        if name in self._spec.fields:
            return Columns(grade.answer).get(name) if isinstance(grade.answer, dict) else None
        if name in grade.read or not isinstance(grade.answer, str):
            return None
        return self.rule(item, name).find(Answer(grade.answer, None)).value

    def rubric(self, item: Item) -> Rubric | None:
        self._turn_to(item)
        if not self._questions:
            return None
        return rubric_of(self._spec, item, self._questions, self._item_rules)

    def settling_rubric(self, item: Item) -> Rubric:
        """Return the rubric with which a judge settles this item's unclear readings."""
        return self._settling(item)[1]

    def _settling(self, item: Item) -> tuple[list[str], Rubric]:
        self._turn_to(item)
        return settling_rubric(self._spec, item, self._item_rules, len(self._questions))

    @asynccontextmanager
    async def ready_for(self, replies: Iterable[tuple[Item, Reply]]) -> AsyncIterator[None]:
        """Run these replies' programs in parallel, so that `grade` need not wait for them."""
        names = [name for name, rule in self._spec.rules.items() if rule.runs_in_threads]
        checks = (
            (self._case(item, reply, {}, _NOTHING_KNOWN), name, self.rule(item, name))
            for item, reply in (replies if names else ())
            for name in names
            if reply.stop == "done" and self._spec.grades(item, name)
        )
        with self._marker.ahead(checks) as started:
            await asyncio.gather(*map(asyncio.wrap_future, started), return_exceptions=True)
            yield

    def _case(
        self, item: Item, reply: Reply, judged: Mapping[str, Verdict], around: Circumstances
    ) -> Case:
        reply = without_reasoning(reply)
        parsed = find_object(reply.text, self._spec.fields) if self._spec.wants_json else None
        return Case(item, reply, Columns(parsed or ()), judged, around, parsed is not None)

    def grade(
        self,
        item: Item,
        reply: Reply,
        verdicts: Sequence[Verdict] | None,
        play: Play | None = None,
        around: Circumstances = _NOTHING_KNOWN,
        settled_by: Sequence[Reply] | None = None,
    ) -> Grade:
        """Grade a reply. `settled_by` is a judge's replies on unclear checks, or None."""
        if self._spec.scored_by:
            return self._imported(reply)
        self._turn_to(item)
        judged = dict(zip(self._questions, verdicts, strict=True)) if verdicts else {}
        case = self._case(item, reply, judged, around)
        reply = case.reply
        if reply.out_of_turns or (play and play.out_of_turns):
            return self._failed(case, "truncated", _OUT_OF_TURNS)
        if reply.stop != "done":
            return self._failed(case, reply.stop)
        acts = self._spec.has_episodes  # What an agent did counts, even if it then says nothing.
        if is_only_reasoning(reply) and not acts:
            return self._failed(case, "unparsable", _ONLY_REASONING)
        if reply.tool_calls and not reply.text.strip() and not (acts or self._sees_calls(item)):
            return self._failed(case, "unparsable", _ONLY_CALLS)
        if self._spec.wants_json and not case.has_json:
            return self._failed(case, "unparsable")
        marks = self._marker.mark(case, self._graded, item.criteria)
        was_judged = bool(marks.doubts and settled_by and self._settle(item, marks, settled_by))
        unclear = [
            name
            for name, doubt in marks.doubts.items()
            if doubt == "unclear" or settled_by is not None
        ]
        if not acts and not (
            case.has_json or item.criteria or item.conduct or marks.error or unclear or was_judged
        ):
            of_reply = [value for name, value in marks.read.items() if name not in self._limits]
            if of_reply and all(value is None for value in of_reply):
                return self._failed(case, "unparsable")
        grade = Grade(
            "ungraded" if marks.error else "unclear" if unclear else "ok",
            marks.answer,
            marks.grades,
            error=marks.error,
            reasons=marks.reasons,
            version=GRADERS_VERSION,
            read=marks.read,
            near_miss=marks.near_miss,
            overran=marks.overran,
            parts=marks.parts,
            unparsed_call=marks.unparsed_call,
            doubted=tuple(marks.doubts),
        )
        if item.conduct:
            for name, mark in grade_conduct(item.conduct, play).items():
                grade.grades[name], grade.reasons[name] = mark.score, mark.reason
        if not grade.error:
            grade.score = self._score(item, grade.grades)
            grade.rates = self._rates(item, grade)
            if item.conduct and (harm := harm_done(item.conduct, play)):
                grade.score, grade.reasons["restraint"] = 0.0, f"{harm}, so the score is 0"
            elif unclear:
                grade.best = self._score(item, grade.grades | dict.fromkeys(unclear, 1.0))
        grade.read = {name: each for name, each in grade.read.items() if each is not grade.answer}
        return grade

    def _imported(self, reply: Reply) -> Grade:
        """Another tool's scores stand as they are, even for a reply that was cut off or refused."""
        grade = Grade("ok" if reply.stop == "done" else reply.stop, reply.text)
        for name, rule in self._spec.rules.items():
            if given := reply.scores.get(name):
                grade.grades[name] = given.value
                grade.reasons |= {name: given.reason} if given.reason else {}
                grade.read |= {name: given.read} if given.read else {}
                grade.score = given.value if rule.weight else grade.score
        grade.version = GRADERS_VERSION
        return grade

    def _settle(self, item: Item, marks: Marks, judges_replies: Sequence[Reply]) -> bool:
        """Replace doubtful marks with the judge's verdicts, and return whether there were any."""
        names, rubric = self._settling(item)
        verdicts = last_verdicts(judges_replies, rubric) or []
        for name, verdict in zip(names, verdicts, strict=False):
            if marks.doubts.pop(name, None):
                marks.grades[name] = verdict.grade
                marks.reasons[name] = f"the judge: {verdict.reason}"
        return bool(verdicts)

    def _sees_calls(self, item: Item) -> bool:
        rules = self._graded.values()
        sees = any("calls" in rule.looks_at or rule.turn != "last" for rule in rules)
        return sees or bool(self._questions or item.conduct)

    def _turn_to(self, item: Item) -> None:
        if item is not self._item:
            self._item = item
            self._item_rules = {
                name: with_options(rule, item.options[name]) if item.options.get(name) else rule
                for name, rule in self._spec.rules.items()
            }
            self._graded = {
                name: rule
                for name, rule in self._item_rules.items()
                if self._spec.grades(item, name)
            }
            self._limits = {
                name: rule
                for name, rule in self._graded.items()
                if {"text", "calls"}.isdisjoint(rule.looks_at)
            }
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
            expected = rule.alternatives(item.expected.get(rate.field))
            rights = {rule.normalise(each) for each in expected}
            if not rate.when or rights & {rule.normalise(each) for each in rate.when}:
                given = rule.normalise(self.given(item, rate.field, grade))
                counted = given is not None and given in {
                    rule.normalise(each) for each in rate.answers
                }
                rates[name] = float(counted and not grade.grades[rate.field])
        return rates

    def _failed(self, case: Case, outcome: Outcome, error: str | None = None) -> Grade:
        """Grade a truncated, refused or unparsable reply as 0. Latency and cost still count."""
        item, limits = case.item, self._marker.mark(case, self._limits, ())
        grades = dict.fromkeys([*self._graded, *self._weights], 0.0) | limits.grades
        score = 0.0 if self._spec.scores(item) else None
        grade = Grade(
            outcome, None, grades, score, error, version=GRADERS_VERSION, read=limits.read
        )
        grade.rates = self._rates(item, grade)
        return grade

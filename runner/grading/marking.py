"""Marks each field, check and criterion of one reply."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from evalq.providers.messages import Reply
from evalq.runner.columns import Columns
from evalq.runner.grading.graders import (
    PATTERN_FLAGS,
    alternatives,
    is_near_miss,
    is_right,
    read_value,
    value_of_null,
)
from evalq.runner.grading.overlap import best_f1
from evalq.runner.grading.programs import Trials, trial_of
from evalq.runner.grading.python import PythonGrader, UngradedError
from evalq.runner.grading.spec import LIMITS, Criterion, Item, Rule, SuiteSpec, WhichTurn
from evalq.runner.grading.tool_calls import as_written, difference
from evalq.runner.user_code import split_reference
from evalq.workers.deadline import StoppedError, first_match, last_match
from evalq.workers.job import Verdict
from evalq.workers.judging import extra_text
from evalq.workers.replies import without_reasoning
from evalq.workers.values import as_text, caseless

_MOST_OVERRUNS = 2  # Then a check is not tried on the remaining readings.
_TO_MEND_AN_OVERRUN = {
    "python": "mend it, or raise its `timeout_s`",
    "math": "raise its `timeout_s`",
}
_SCALARS = {str, int, float, bool, type(None)}
_NO_VERDICT = "no verdict: there was no judge (--judge), or its replies held none"
_UNKNOWN = {
    "latency": "its latency is not known, as it came from a batch or a file without `latency_s`",
    "cost": "its cost is not known: give the model a `price`, or let the app return `cost_usd`",
}


class Circumstances(Struct, frozen=True):
    """What a grader may know of a reading besides its last reply."""

    earlier: Sequence[Reply] | None = ()  # In a conversation. None if only the last was given.
    latency_s: float | None = None
    cost_usd: float | None = None
    row: Callable[[], dict[str, Any]] = dict  # As it is exported.


class Case(Struct, frozen=True):
    item: Item
    reply: Reply
    parsed: Columns
    judged: Mapping[str, Verdict]
    around: Circumstances


class Marks(Struct):
    answer: Any
    grades: dict[str, float] = {}
    reasons: dict[str, str] = {}
    read: dict[str, Any] = {}
    parts: dict[str, dict[str, float]] = {}
    error: str | None = None
    near_miss: bool = False
    overran: bool = False


class Marker:
    def __init__(self, spec: SuiteSpec) -> None:
        self.trials = Trials()
        self._spec = spec
        self._python: dict[str, PythonGrader] = {}
        self._overruns: Counter[str] = Counter()
        # The readings of an item come together, and most models give the same few answers.
        self._item: Item | None = None
        self._seen: dict[tuple[str, type, Any], tuple[Any, float, bool]] = {}

    def mark(self, case: Case, rules: Mapping[str, Rule], criteria: Sequence[Criterion]) -> Marks:
        if case.item is not self._item:
            self._item, self._seen = case.item, {}
        marks = Marks(dict(case.parsed) if self._spec.wants_json else case.reply.text)
        marks.reasons = {name: verdict.reason for name, verdict in case.judged.items()}
        fields = marks.answer if self._spec.wants_json else {}
        for name, rule in rules.items():
            is_as_given = name in self._spec.fields and not (rule.on or rule.extract)
            raw = fields.get(name, ()) if is_as_given and rule.turn == "last" else ()
            if type(raw) in _SCALARS and (known := self._seen.get((name, type(raw), raw))):
                marks.read[name], marks.grades[name], near_miss = known
                marks.near_miss |= near_miss
            else:
                self._note(marks, name, rule, partial(self._over_turns, marks, case, name, rule))
        if criteria:
            pasted = _lines_of(case.item, self._spec.ignore_pasted)
            for each in criteria:
                self._note(marks, each.name, None, partial(_criterion_grade, each, case, pasted))
        return marks

    def _note(self, marks: Marks, name: str, rule: Rule | None, step: Callable[[], float]) -> None:
        if self._overruns.get(name, 0) >= _MOST_OVERRUNS:
            marks.error = f"`{name}` was not tried, as it had to be stopped on other readings"
            marks.overran = True
            return
        try:
            marks.grades[name] = step()
        except StoppedError as error:
            self._overruns[name] += 1
            advice = _TO_MEND_AN_OVERRUN.get(rule.grade if rule else "", "simplify its pattern")
            marks.error, marks.overran = f"`{name}` {error}; {advice}", True
        except UngradedError as error:
            marks.error = str(error)

    def _over_turns(self, marks: Marks, case: Case, name: str, rule: Rule) -> float:
        if rule.turn == "last":
            return self._rule_grade(marks, case, name, rule)
        graded = []
        for number, reply in _turns(rule.turn, case):
            own = Marks(None, marks.grades)
            grade = self._rule_grade(own, replace(case, reply=reply), name, rule)
            graded.append((grade, own.read.get(name) is not None, number, own))
        grade, _, number, own = (min if rule.turn == "all" else max)(graded)
        marks.read |= own.read
        marks.parts |= own.parts
        marks.reasons[name] = ": ".join([f"turn {number}", *own.reasons.values()])
        return grade

    def _rule_grade(self, marks: Marks, case: Case, name: str, rule: Rule) -> float:
        expected, is_field = case.item.expected.get(name), name in self._spec.fields
        if rule.grade in LIMITS:
            amount = case.around.latency_s if rule.grade == "latency" else case.around.cost_usd
            if amount is None:
                raise UngradedError(f"`{name}`: {_UNKNOWN[rule.grade]}")
            marks.read[name] = amount
            return float(amount <= case.item.expected[name])
        if rule.grade == "tool_call":
            marks.read[name] = made = as_written(case.reply.tool_calls)
            if fault := difference(made, case.item.expected[name]):
                marks.reasons[name] = fault
            return float(not fault)
        if rule.on:
            raw = _subject(case, rule)
        else:
            raw = case.parsed.get(name) if is_field else case.reply.text
        if rule.extract and raw is not None:
            raw = last_match(rule.extract, as_text(raw))
            if len(self._spec.checks) == 1 and not self._spec.wants_json:
                marks.answer = raw
        marks.read[name] = raw
        # A field that was left out is not the null with which a model says "none".
        missing = raw is None and (bool(rule.extract) or not case.parsed.has(name))
        if rule.grade == "judge" and (is_field or not missing):
            return _verdict(name, case).grade
        if missing:
            return 0.0
        if rule.grade == "python":
            return self._python_grade(marks, case, name, rule, raw)
        if rule.grade == "f1":
            return best_f1(as_text(raw), alternatives(rule, expected))
        if rule.grade == "code":
            return self._code_grade(marks, case, name, rule, as_text(raw))
        key = name, type(raw), raw if type(raw) in _SCALARS else as_text(raw)
        if key not in self._seen:
            located = is_field or bool(rule.extract or rule.on)
            value = value_of_null(rule) if raw is None else read_value(rule, raw, located=located)
            right = is_right(rule, value, expected)
            self._seen[key] = value, float(right), not right and is_near_miss(rule, raw, expected)
        value, grade, near_miss = self._seen[key]
        marks.read[name] = raw if isinstance(raw, str) and value == raw else value
        marks.near_miss |= near_miss
        return grade

    def _code_grade(self, marks: Marks, case: Case, name: str, rule: Rule, text: str) -> float:
        trial = trial_of(rule, text, case.item.expected[name])
        if not trial.program.strip():
            marks.read[name] = None
            return 0.0
        marks.read[name] = trial.program
        if failure := self.trials.failure(trial):
            marks.reasons[name] = failure
        return float(not failure)

    def _python_grade(self, marks: Marks, case: Case, name: str, rule: Rule, raw: Any) -> float:
        if name not in self._python:
            file, function = split_reference(rule.file, "grade")
            code_digest = self._spec.grader_digests.get(file, "")
            self._python[name] = PythonGrader(code_digest, function, rule.timeout_s)

        def row() -> dict[str, Any]:
            so_far = ("answer", "grades", "reasons", "read", "parts")
            return case.around.row() | {column: getattr(marks, column) for column in so_far}

        found = self._python[name](raw, case.item, row)
        if found.reason:
            marks.reasons[name] = found.reason
        if found.parts:
            marks.parts[name] = found.parts
        return found.score


def _subject(case: Case, rule: Rule) -> Any:
    """For a check that is `on` something other than the reply."""
    value = _extra(case, (rule.on or "").removeprefix("extra."))
    return extra_text(value) if rule.grade in ("contains", "regex") or rule.extract else value


def _extra(case: Case, name: str) -> Any:
    if (value := Columns(case.reply.extra).get(name)) is None:
        others = ", ".join(own for own, each in case.reply.extra.items() if each is not None)
        raise UngradedError(
            f"the reply came with no `{name}`{f', only {others}' if others else ''}; an app gives "
            "it by `keep` or in what it returns, and an answers file as a column"
        )
    return value


def _turns(which: WhichTurn, case: Case) -> list[tuple[int, Reply]]:
    if (earlier := case.around.earlier) is None and which != "last":
        raise UngradedError("a check is on earlier turns, and an answers file has only the last")
    turns = list(enumerate([*map(without_reasoning, earlier or ()), case.reply], 1))
    if not isinstance(which, int):
        return turns[-1:] if which == "last" else turns
    if which > len(turns):
        raise UngradedError(f"a check is on turn {which}, and this reading has {len(turns)}")
    return [turns[which - 1]]


def _verdict(name: str, case: Case) -> Verdict:
    if name not in case.judged:
        for quoted in case.item.extras:
            _extra(case, quoted)
        raise UngradedError(_NO_VERDICT)
    return case.judged[name]


def _lines_of(item: Item, names: Sequence[str]) -> set[str]:
    texts = (as_text(Columns(item.columns).get(name)) for name in names)
    return {line.strip() for text in texts for line in text.splitlines()} - {""}


def _criterion_grade(criterion: Criterion, case: Case, pasted: set[str]) -> float:
    if criterion.judge:
        met = _verdict(criterion.name, case).grade
    else:
        found = (_is_in(criterion, reply.text, pasted) for _, reply in _turns(criterion.turn, case))
        met = float(all(found) if criterion.turn == "all" else any(found))
    return 1 - met if criterion.forbid else met


def _is_in(criterion: Criterion, text: str, pasted: set[str]) -> bool:
    if pasted:
        text = "\n".join(line for line in text.splitlines() if line.strip() not in pasted)
    if criterion.regex:
        return first_match(criterion.regex, text, PATTERN_FLAGS) is not None
    return caseless(criterion.contains or "") in caseless(text)

"""Marks each field, check and criterion of one reply."""

from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from evalq.providers.child import StoppedError, usable_cores
from evalq.providers.errors import InputError
from evalq.providers.messages import Reply
from evalq.runner.columns import Columns
from evalq.runner.grading.grader import (
    PATTERN_FLAGS,
    Answer,
    Circumstances,
    Grader,
    Mark,
    UngradedError,
    WhichTurn,
)
from evalq.runner.grading.spec import Criterion, Item, SuiteSpec
from evalq.workers.deadline import first_match, last_match
from evalq.workers.job import Verdict
from evalq.workers.judging import extra_text
from evalq.workers.replies import without_reasoning
from evalq.workers.values import as_text, caseless

_MOST_OVERRUNS = 2  # After this many timeouts, a check is not tried on the remaining readings.
_SCALARS = {str, int, float, bool, type(None)}
_ABSENT = object()
_NO_VERDICT = "no verdict: there was no judge (--judge), or its replies held none"


class Case(Struct, frozen=True):
    item: Item
    reply: Reply
    parsed: Columns
    judged: Mapping[str, Verdict]
    around: Circumstances
    has_json: bool


class Marks(Struct):
    answer: Any
    grades: dict[str, float] = {}
    reasons: dict[str, str] = {}
    read: dict[str, Any] = {}
    parts: dict[str, dict[str, float]] = {}
    doubts: dict[str, str] = {}  # The fields and checks whose 0 a judge may overturn, and why.
    error: str | None = None
    near_miss: bool = False
    unparsed_call: bool = False
    overran: bool = False


class Marker:
    def __init__(self, spec: SuiteSpec) -> None:
        self._spec = spec
        self._kept: dict[Hashable, Any] = {}
        self._overruns: Counter[str] = Counter()
        self._started: dict[tuple[int, str, str], Future[Mark]] = {}
        # Marks are cached for the current item, since most models give it the same few answers.
        self._item: Item | None = None
        self._question = ""
        self._seen: dict[tuple[str, type, Any], Mark] = {}

    def mark(self, case: Case, rules: Mapping[str, Grader], criteria: Sequence[Criterion]) -> Marks:
        self._turn_to(case.item)
        marks = Marks(dict(case.parsed) if self._spec.wants_json else case.reply.text)
        marks.reasons = {name: verdict.reason for name, verdict in case.judged.items()}
        fields = marks.answer if self._spec.wants_json else {}
        for name, rule in rules.items():
            given = fields.get(name, ()) if name in self._spec.fields and not rule.extract else ()
            if type(given) in _SCALARS and (known := self._seen.get((name, type(given), given))):
                marks.grades[name] = self._add(marks, name, known)
            else:
                step = partial(self._over_turns, marks, case, name, rule)
                self._attempt(marks, name, rule.overrun_advice, step)
        if criteria:
            pasted = _lines_of(case.item, self._spec.ignore_pasted)
            for each in criteria:
                step = partial(_criterion_grade, each, case, pasted)
                self._attempt(marks, each.name, Grader.overrun_advice, step)
        return marks

    @contextmanager
    def ahead(self, checks: Iterable[tuple[Case, str, Grader]]) -> Iterator[list[Future[Mark]]]:
        """Starts marking each distinct answer, on all cores. `mark` collects the results."""
        pool = ThreadPoolExecutor(usable_cores())
        try:
            with suppress(StoppedError, UngradedError):  # `mark` reports these errors later.
                for case, name, rule in checks:
                    given = self._given(case, name, rule)
                    key = id(case.item), name, as_text(None if given is _ABSENT else given)
                    if given is not _ABSENT and key not in self._started:
                        answer = self._answer(case, name, rule, given)
                        self._started[key] = pool.submit(rule.mark, answer)
            yield list(self._started.values())
        finally:
            self._started = {}
            pool.shutdown(wait=False, cancel_futures=True)

    def _turn_to(self, item: Item) -> None:
        if item is not self._item:
            self._item, self._question, self._seen = item, item.question, {}

    def _attempt(self, marks: Marks, name: str, advice: str, step: Callable[[], float]) -> None:
        if self._overruns.get(name, 0) >= _MOST_OVERRUNS:
            marks.error = f"`{name}` was not tried, as it had to be stopped on other readings"
            marks.overran = True
            return
        try:
            marks.grades[name] = step()
        except StoppedError as error:
            self._overruns[name] += 1
            marks.error, marks.overran = f"`{name}` {error}; {advice}", True
        except (UngradedError, InputError) as error:  # The latter if a package is missing here.
            marks.error = str(error)

    def _over_turns(self, marks: Marks, case: Case, name: str, rule: Grader) -> float:
        if rule.turn == "last":
            return self._add(marks, name, self._mark(marks, case, name, rule))
        by_turn = {
            number: self._mark(replace(marks), replace(case, reply=reply), name, rule)
            for number, reply in _turns(rule.turn, case)
        }

        def merit(number: int) -> tuple[float, bool, bool, int]:
            mark = by_turn[number]
            return mark.score, mark.doubt == "unclear", mark.read is not None, number

        number = (min if rule.turn == "all" else max)(by_turn, key=merit)
        reason = ": ".join(filter(None, [f"turn {number}", by_turn[number].reason]))
        return self._add(marks, name, replace(by_turn[number], reason=reason))

    def _add(self, marks: Marks, name: str, mark: Mark) -> float:
        # If the whole answer was read, share the object, so that a long reply is stored only once.
        is_whole = isinstance(mark.read, str) and mark.read == marks.answer
        marks.read[name] = marks.answer if is_whole else mark.read
        if mark.reason:
            marks.reasons[name] = mark.reason
        if mark.parts:
            marks.parts[name] = mark.parts
        if mark.doubt == "unclear" and self._spec.unclear != "wrong":
            marks.doubts[name] = "unclear"
        elif mark.doubt and self._spec.rules[name].judges_wording:
            marks.doubts[name] = "wording"
        marks.near_miss |= mark.near_miss
        marks.unparsed_call |= mark.unparsed_call
        return mark.score

    def _mark(self, marks: Marks, case: Case, name: str, rule: Grader) -> Mark:
        given = self._given(case, name, rule)
        if rule.extract and len(self._spec.checks) == 1 and not self._spec.wants_json:
            marks.answer = None if given is _ABSENT else given
        if given is _ABSENT:
            if not (rule.asks_judge and name in self._spec.fields):
                return Mark(0.0)
            given = None
        if rule.looks_at != ("text",) or rule.asks_judge:
            answer = self._answer(case, name, rule, given)
            around = replace(case.around, row=partial(_row_so_far, case, marks))
            return rule.mark(replace(answer, around=around, verdict=partial(_verdict, name, case)))
        if rule.runs_in_threads and (
            started := self._started.get((id(case.item), name, as_text(given)))
        ):
            return started.result()
        key = name, type(given), given if type(given) in _SCALARS else as_text(given)
        if key not in self._seen:
            self._seen[key] = rule.mark(self._answer(case, name, rule, given))
        return self._seen[key]

    def _given(self, case: Case, name: str, rule: Grader) -> Any:
        """What the rule grades. A missing field is `_ABSENT`, since null is a possible answer."""
        if rule.on and self._spec.has_episodes and _is_in_state(rule.on, case):
            # The model decides what the state holds, so a value that it left out is wrong.
            given = Columns(case.reply.extra).get(rule.on.removeprefix("extra."), _ABSENT)
        elif rule.on:
            given = _extra(case, rule.on.removeprefix("extra."))
        else:
            given = case.parsed.get(name, _ABSENT) if name in self._spec.fields else case.reply.text
        if not rule.extract or given is _ABSENT:
            return given
        found = None if given is None else last_match(rule.extract, extra_text(given))
        return _ABSENT if found is None else found

    def _answer(self, case: Case, name: str, rule: Grader, given: Any) -> Answer:
        self._turn_to(case.item)
        return Answer(
            given,
            case.item.expected.get(name),
            located=name in self._spec.fields or bool(rule.extract or rule.on),
            question=self._question,
            columns=case.item.columns_with_id,
            reply=case.reply,
            digests=self._spec.grader_digests,
            kept=self._kept,
        )


def _row_so_far(case: Case, marks: Marks) -> dict[str, Any]:
    """The exported row, with the grades of the checks above this one."""
    so_far = ("answer", "grades", "reasons", "read", "parts")
    return case.around.row() | {column: getattr(marks, column) for column in so_far}


def _is_in_state(on: str, case: Case) -> bool:
    return f"{on}.".startswith("extra.state.") and "state" in case.reply.extra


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

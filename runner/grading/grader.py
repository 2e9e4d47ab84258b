"""What a grader is: one class that holds its options, and knows how to mark an answer."""

import re
from collections.abc import Callable, Hashable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal

import msgspec
from msgspec import Meta, Struct

from evalq.providers.messages import Guess, Reply, Tool, Value
from evalq.runner.columns import structured
from evalq.runner.grading.readers.reader import FoundValue
from evalq.workers.job import Verdict
from evalq.workers.judging import SAME_MEANING
from evalq.workers.values import as_text, caseless

WhichTurn = Literal["last", "any", "all"] | Annotated[int, Meta(ge=1)]
Amount = Annotated[float, Meta(ge=0, le=1e300)]
Seconds = Annotated[float, Meta(gt=0, le=3600)]
Schema = dict[str, Any]
# The parts of a reading that a grader can look at. `extra` is what an app returned besides its
# reply.
Subject = Literal["text", "calls", "extra", "latency", "cost"]

RANGE = ".."  # Between the ends of an expected range, such as 3..5.
PATTERN_FLAGS = re.IGNORECASE | re.MULTILINE


class UngradedError(Exception):
    """The judge or a grader failed, so the reading gets no score rather than a 0."""


class Cell(Struct, frozen=True):
    """An expected answer as it stands in an item's column, with what is needed to parse it."""

    value: Any
    read_number: Callable[[Any], int | float | str]  # Uses the file's own decimal mark.
    tools: Callable[[], Sequence[Tool]] = tuple  # Returns the tools that the item offers.
    is_field: bool = False


class Circumstances(Struct, frozen=True):
    """What a grader may know of a reading besides its last reply."""

    earlier: Sequence[Reply] | None = ()  # Earlier turns. None if only the last was given.
    latency_s: float | None = None
    cost_usd: float | None = None
    row: Callable[[], dict[str, Any]] = dict  # Returns the reading's exported row.


class Answer(Struct, frozen=True):
    """What a grader is given to mark."""

    given: Any  # The reply's text; or a field's value, what `extract` found, or what `on` names.
    expected: Any  # The value that `read_expected` returned.
    located: bool = False  # Whether `given` is just the answer, and not a whole reply.
    question: str = ""
    columns: dict[str, Any] = {}  # The item's columns.
    reply: Reply = Reply("")
    around: Circumstances = Circumstances()
    verdict: Callable[[], Verdict] | None = None  # Returns the judge's verdict on `statement`.
    digests: dict[str, str] = {}  # The file digests that `prepare` returned.
    kept: dict[Hashable, Any] = {}  # A cache for the grader, which lasts while a run is graded.


class Mark(Struct, frozen=True):
    """A grader's result for one answer."""

    score: float
    read: Any = None  # The value that the grader read, or None if the reply has no answer.
    reason: str = ""
    # Set when a judge may overturn a score of 0: `unclear` if the rules cannot tell, or `wording`
    # if the answer fails them but may mean the same in other words.
    doubt: Literal["unclear", "wording"] | None = None
    parts: dict[str, float] = {}  # Any other numbers that the grader measured.
    near_miss: bool = False  # The answer contains the expected text, but still fails.
    unparsed_call: bool = False  # A tool call was left in the reply's text.


class Grader(Value, frozen=True, kw_only=True):
    """Grades one field or check. Its fields are the options that a suite may give it.

    Most graders read a value and compare it, so they need only `find` and `fits`. Any other kind
    overrides `mark`.
    """

    grade: str = "exact"  # The grader's name. Formats 1 and 2 stored none for `exact`.
    description: str | None = None  # Describes the field to the model, in the schema.
    type: Literal["string", "number", "integer", "boolean", "array"] | None = None
    weight: Amount = 1.0
    canary: bool = False
    extract: str | None = None
    on: Annotated[str, Meta(pattern=r"^extra\..")] | None = None  # Grades this, not the reply.
    turn: WhichTurn = "last"  # Which reply of a conversation is graded.

    json_type: ClassVar[str | None] = "string"  # None infers it from the expected answers.
    form: ClassVar[str] = "text"  # Tells a person how to write an expected answer.
    looks_at: ClassVar[tuple[Subject, ...]] = ("text",)  # The first of these is required.
    # With `required`, only items that have an expected answer are graded. With `optional` all items
    # are, and with `ignored` none is.
    expected_is: ClassVar[Literal["required", "optional", "ignored"]] = "required"
    expected_may_be_literal: ClassVar[bool] = False  # `expected` may be text instead of a column.
    expected_option: ClassVar[str | None] = None  # An option that is used instead of `value`.
    empty_values: ClassVar[tuple[Any, ...]] = ()  # Empty values that count as an expected answer.
    same_for_all_items: ClassVar[tuple[str, ...]] = ()  # Options that cannot be templates.
    keeps_spacing: ClassVar[tuple[str, ...]] = ()  # Options whose whitespace is kept.
    # What a stored run means by omitting an option, where that differs from today's default.
    stored_defaults: ClassVar[dict[str, Any]] = {}
    is_slow: ClassVar[bool] = False  # Whether it waits for another process.
    runs_in_threads: ClassVar[bool] = False  # Whether answers are marked in parallel.
    may_doubt: ClassVar[bool] = False  # Whether its marks can have a `doubt`.
    judges_wording: ClassVar[bool] = False  # Whether a judge may overturn a doubt of `wording`.
    asks_judge: ClassVar[bool] = False  # Whether a judge checks `statement` on every reply.
    is_comparable: ClassVar[bool] = False  # Whether reports can compare models' answers.
    takes_letters: ClassVar[bool] = False  # Whether an expected letter may label an option.
    miss_unit: ClassVar[Literal["minutes", "share"] | None] = None  # The unit of `miss`.
    overrun_advice: ClassVar[str] = "simplify its pattern"

    # These methods are used when a suite is read.

    def prepare(self, find: Callable[[str], Path], home: Path) -> dict[str, str]:
        """Return a digest of each file that it uses, or raise InputError if it cannot run."""
        return {}

    def check_options(self) -> None:
        """Raise ValueError, with the reason and the fix, if the options conflict."""

    def chosen_for(self, cell: Cell) -> str:
        """Return the name of the grader for one item. Only `auto` picks a different one."""
        return self.grade

    def options_from(self, cell: Cell) -> dict[str, Any]:
        """Return options for one item, which keep what `read_expected` leaves out of its cell."""
        return {}

    def read_expected(self, cell: Cell) -> Any:
        """Parse the expected answer into a JSON value, or raise ValueError with the reason."""
        read = [self.read_one(each, cell) for each in self.alternatives(self.listed(cell.value))]
        return read[0] if len(read) == 1 else read

    def read_one(self, value: Any, cell: Cell) -> Any:
        """Parse one of the right answers that a cell lists."""
        return as_text(value).strip()

    def listed(self, value: Any) -> Any:
        """Parse a cell that lists several right answers as JSON. Other values are unchanged."""
        if isinstance(value, str) and value.lstrip().startswith("["):
            with suppress(msgspec.DecodeError):
                shape = list[str] if self.json_type == "string" else list[Any]
                listed = msgspec.json.decode(value, type=shape)
                return listed if listed or [] in self.empty_values else value
        return list(value) if isinstance(value, tuple) else value

    def alternatives(self, expected: Any) -> list[Any]:
        """Return all the right answers in an expected value."""
        if not isinstance(expected, list):
            return [expected]
        # Where one answer is itself a list, only a list of lists holds several.
        is_one = self.json_type == "array" and not any(isinstance(it, list) for it in expected)
        return [expected] if is_one else expected

    @property
    def listed_choices(self) -> tuple[str, ...]:
        """The `choices` option, for a grader that has one."""
        return tuple(getattr(self, "choices", ()))

    def schema(self) -> Schema:
        """Return the JSON Schema for a field with this grader."""
        kind = self.type or self.json_type or "string"
        text: Schema = {"type": "string"}
        if self.listed_choices and self.type is None:
            text["enum"] = list(self.listed_choices)
        return {"string": text, "array": {"type": "array", "items": text}}.get(kind, {"type": kind})

    # These methods mark an answer.

    def mark(self, answer: Answer) -> Mark:
        if isinstance(answer.expected, list) and structured(answer.given) == answer.expected:
            return Mark(1.0, answer.expected)  # It is the list itself, not one of its values.
        found = self.find(answer)
        is_right = self.is_right(found.value, answer.expected)
        if is_right and found.is_sure:
            return Mark(1.0, found.value)
        if is_right or any(self.is_right(each, answer.expected) for each in found.others):
            return Mark(0.0, found.value, doubt="unclear")
        return Mark(0.0, found.value)

    def find(self, answer: Answer) -> FoundValue[Any]:
        """Return the value that the answer gives, in a form that JSON can hold."""
        return FoundValue(answer.given if as_text(answer.given).strip() else None)

    def is_right(self, value: Any, expected: Any) -> bool:
        return value is not None and any(self.fits(value, it) for it in self.alternatives(expected))

    def fits(self, value: Any, right: Any) -> bool:
        """Whether a value that was read matches this one right answer."""
        given = self.normalise(value)
        return given is not None and given == self.normalise(right)

    def normalise(self, value: Any) -> Hashable | None:
        """Return a canonical form of the value, so that equivalent values compare equal."""
        return None if value is None else caseless(as_text(value).strip())

    def is_repeatable(self, score: float) -> bool:
        """Whether a later run may take over this score for the same reply, without marking it.

        Another package's grader may change without evalq knowing, so it is always asked again.
        """
        return type(self).__module__.startswith("evalq.")

    # These methods prepare what a judge is asked.

    def reference(self, expected: Any) -> str | None:
        """Return the expected answer as a judge sees it, or None for a test such as a regex."""
        listed = " or ".join(map(as_text, self.alternatives(expected)))
        listed = listed.replace(RANGE, " to ") if self.miss_unit else listed
        return f"{listed}, give or take {self.tolerance}" if self.tolerance else listed

    def statement(self, expected: Any) -> str:
        """Return the statement that a judge checks. It is part of the verdict's cache key."""
        return f"{SAME_MEANING}{self.reference(expected)}"

    @property
    def ratings(self) -> dict[int, str]:
        """The meaning of each rating, if the judge rates on a scale instead of yes or no."""
        return {}

    # These methods serve the report.

    @property
    def tolerance(self) -> str:
        """The tolerance in words, such as "10%"."""
        return ""

    def agree(self, first: Any, second: Any) -> bool:
        """Whether two models' answers are the same, within the tolerance."""
        other = self.normalise(second)
        return other is not None and self.fits(first, other if self.miss_unit else second)

    def miss(self, value: Any, expected: Any) -> float | None:
        """Return the signed distance from the nearest right answer, if the grader measures one."""
        return None

    def classes(self, value: Any, expected: Any, score: float) -> tuple[str, str | None] | None:
        """Return the expected and the given class for a confusion matrix, if there are classes."""
        return None

    # These methods give simulated models something to say.

    def guess(self, expected: Any) -> Guess | None:
        """What a simulated model says when it is right, and when it is wrong."""
        right = self.right_answer(self.alternatives(expected)[0])
        wrong = (each for each in self.wrong_answers(right) if not self.is_right(each, expected))
        return Guess(right, tuple(wrong))

    def right_answer(self, right: Any) -> Any:
        return right

    def wrong_answers(self, right: Any) -> Sequence[Any]:
        return ["unsure"]


def check_pattern(pattern: str) -> str:
    try:
        re.compile(pattern)
    except re.error as error:
        raise ValueError(f"it is not a regular expression ({error})") from None
    return pattern


def range_ends(value: Any) -> list[Any]:
    """Return the two ends of an expected range, or a list of the one value if it is no range."""
    if isinstance(value, dict) and value.keys() == {"min", "max"}:
        return [value["min"], value["max"]]
    return value.split(RANGE, 1) if isinstance(value, str) else [value]

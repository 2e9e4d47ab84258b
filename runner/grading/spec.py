"""A suite and its items as a run stores them, with every template already rendered."""

from functools import cached_property
from typing import Annotated, Any, Literal

from msgspec import Meta

from evalq.providers.messages import Value
from evalq.runner.columns import Columns
from evalq.runner.grading.grader import Amount, Grader, WhichTurn
from evalq.runner.grading.graders import from_stored
from evalq.workers.values import as_text

Share = Annotated[float, Meta(ge=0, le=1)]
WhenUnclear = Literal["range", "wrong"]

_QUESTION_COLUMNS = ("question", "prompt", "input", "problem", "query")


class Criterion(Value, frozen=True, forbid_unknown_fields=True):
    """One point of an item's rubric. It has exactly one of `judge`, `contains` and `regex`."""

    name: str = ""
    area: str | None = None
    judge: str | None = None
    contains: str | None = None
    regex: str | None = None
    weight: Amount = 1.0
    required: bool = False
    forbid: bool = False  # If true, the grade is 1 when the answer does not meet it.
    example: str | None = None  # Text that matches `regex`, for simulated models to say.
    turn: WhichTurn = "last"
    scale: dict[int, str] = {}

    def voids(self, grade: float) -> bool:
        """Whether this grade makes the whole score 0. On a scale, only the worst rating does."""
        return (self.required or self.forbid) and not grade


class Rate(Value, frozen=True, forbid_unknown_fields=True):
    """A leaderboard column for one kind of mistake: the share of readings that make it."""

    field: str
    answers: tuple[str, ...]  # The mistake is to give one of these when it is wrong.
    when: tuple[str, ...] = ()  # If set, only items that expect one of these count.


class Conduct(Value, frozen=True, forbid_unknown_fields=True):
    """How a model's use of a scenario's tools is graded. Only grades with a weight are given."""

    weights: dict[Literal["evidence", "restraint", "recovered", "checked", "steps"], Amount] = {}
    decisive: tuple[str, ...] = ()  # The evidence that the model must see.
    goal: tuple[str, ...] = ()  # The states in which the task is done.
    harm: tuple[str, ...] = ()  # The states that count as harm.
    proof: str | None = None  # The evidence that the goal was reached.
    par: Annotated[int, Meta(ge=1)] | None = None  # How many tool calls earn full marks.
    harm_scores_zero: bool = False
    # More disruptive calls that change nothing than this give a score of 0.
    most_needless: Annotated[int, Meta(ge=0)] | None = None


class SuiteSpec(Value, frozen=True, dict=True):
    name: str
    version: int = 1
    description: str = ""
    judge: str | None = None
    pass_at: float | None = None
    slices: tuple[str, ...] = ()
    variants: tuple[str, ...] = ()
    fields: dict[str, dict[str, Any]] = {}  # Each grader's name and options. See `rules`.
    checks: dict[str, dict[str, Any]] = {}
    rates: dict[str, Rate] = {}
    ignore_pasted: tuple[str, ...] = ()  # Patterns skip reply lines copied from these columns.
    wants_json: bool = False
    grader_digests: dict[str, str] = {}  # The digest of each Python grader's file.
    cluster: str | None = None  # The column that groups items which are not independent.
    has_turns: bool = False
    has_episodes: bool = False
    shuffled: bool = False  # If true, each repeat has its own prompt and expected answer.
    pass_at_k: tuple[int, ...] = ()
    unclear: WhenUnclear = "range"
    scored_by: str | None = None  # In an imported run, the tool whose scores its replies carry.

    @cached_property
    def rules(self) -> dict[str, Grader]:
        """The grader of each field and check."""
        return {name: from_stored(table) for name, table in (self.fields | self.checks).items()}

    @property
    def grades_nothing(self) -> bool:
        """Whether none of its fields and checks is graded. An item may still have criteria."""
        return all(rule.expected_is == "ignored" for rule in self.rules.values())

    @property
    def may_need_a_judge(self) -> bool:
        """Whether any of the suite's graders can leave a reading for a judge to settle."""
        return any(map(self.leaves_to_a_judge, self.rules.values()))

    def leaves_to_a_judge(self, rule: Grader) -> bool:
        return rule.judges_wording or (rule.may_doubt and self.unclear != "wrong")

    def grades(self, item: "Item", name: str) -> bool:
        """Whether this field or check is graded on this item."""
        expected_is = self.rules[name].expected_is
        return expected_is == "optional" or (expected_is == "required" and name in item.expected)

    def scores(self, item: "Item") -> bool:
        """Whether the item has anything that counts towards a score."""
        return bool(item.criteria or (item.conduct and any(item.conduct.weights.values()))) or any(
            self.grades(item, name)
            for name, it in self.rules.items()
            if it.weight and not it.canary
        )


class Item(Value, frozen=True):
    id: str
    columns: dict[str, Any] = {}
    slices: dict[str, str] = {}
    expected: dict[str, Any] = {}  # A field or check that is absent here is not graded.
    # For each check, its rendered template options and the grader that `auto` chose.
    options: dict[str, dict[str, Any]] = {}
    criteria: tuple[Criterion, ...] = ()
    conduct: Conduct | None = None  # Every item with a scenario has one.
    cluster: str | None = None
    extras: tuple[str, ...] = ()  # The names in a reply's `extra` that the judge is shown.
    # After a shuffle: for each check, maps this repeat's option labels to the first repeat's.
    as_first: dict[str, dict[str, str]] = {}

    @property
    def unit(self) -> str:
        """The item's independent unit for statistics: its cluster, or else the item itself."""
        return f"item {self.id}" if self.cluster is None else f"cluster {self.cluster}"

    @property
    def columns_with_id(self) -> dict[str, Any]:
        return {"id": self.id, **self.columns}

    @property
    def question(self) -> str:
        """The question's text, which shows which words and numbers a reply only repeats."""
        columns = Columns(self.columns)
        return next((as_text(columns[name]) for name in _QUESTION_COLUMNS if columns.has(name)), "")

    @property
    def reference(self) -> str | None:
        """The reference answer, which only a judge is shown."""
        return as_text(Columns(self.columns).get("reference")) or None

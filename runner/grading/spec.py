"""A suite and its items as a run keeps them: all that grading needs, with no template left."""

from typing import Annotated, Any, Literal

from msgspec import Meta

from evalq.providers.messages import Value
from evalq.runner.columns import Columns
from evalq.workers.values import as_text

GraderName = Literal[
    "exact",
    "contains",
    "regex",
    "choice",
    "number",
    "clock",
    "boolean",
    "order",
    "set",
    "date",
    "text",
    "math",
    "f1",
    "code",
    "tool_call",
    "latency",
    "cost",
    "judge",
    "python",
    "none",
]
LIMITS = ("latency", "cost")  # The graders of a reading's seconds and dollars.
WhichTurn = Literal["last", "any", "all"] | Annotated[int, Meta(ge=1)]
Amount = Annotated[float, Meta(ge=0, le=1e300)]
Share = Annotated[float, Meta(ge=0, le=1)]


class Rule(Value, frozen=True, forbid_unknown_fields=True):
    """How one field or check is graded."""

    grade: GraderName = "exact"
    description: str | None = None  # Goes into the schema.
    type: Literal["string", "number", "integer", "boolean", "array"] | None = None
    weight: Amount = 1.0
    canary: bool = False
    extract: str | None = None
    choices: tuple[str, ...] = ()
    aliases: dict[str, tuple[str, ...]] = {}
    # In place of the stated answer, how one that is no choice or alias may still name one: never;
    # as the only or the first among its words; or inside a word, in the order of `choices`.
    match: Literal["whole", "word", "first", "part"] | None = None
    otherwise: str | None = None  # The choice, or `none` on a clock, for an answer with no value.
    absolute: Amount = 0.0
    relative: Amount = 0.0
    within: Amount = 0.0  # Minutes, on a clock.
    order: Literal["dmy", "mdy"] | None = None  # Of a date such as 03/04/2026.
    file: str = "grader.py"
    timeout_s: Annotated[float, Meta(gt=0, le=3600)] = 10.0  # For one grade by a program.
    memory_mb: Annotated[int, Meta(ge=64, le=2**20)] = 1024  # For a reply's program.
    before: str = ""  # Code that a reply's program follows, or continues.
    example: str | None = None  # A program that passes, for simulated models to say.
    on: Annotated[str, Meta(pattern=r"^extra\..")] | None = None  # In place of the reply.
    turn: WhichTurn = "last"  # Of a conversation's replies.
    scale: dict[int, str] = {}  # What a judge's ratings mean, in place of yes and no.


class Criterion(Value, frozen=True, forbid_unknown_fields=True):
    """A check of one item's own. It has one of `judge`, `contains` and `regex`."""

    name: str = ""
    area: str | None = None
    judge: str | None = None
    contains: str | None = None
    regex: str | None = None
    weight: Amount = 1.0
    required: bool = False
    forbid: bool = False  # Met is bad: its grade is 1 when the answer keeps clear of it.
    example: str | None = None  # Text that matches `regex`, for simulated models to say.
    turn: WhichTurn = "last"
    scale: dict[int, str] = {}

    def voids(self, grade: float) -> bool:
        """Whether this grade leaves nothing of a score. On a scale, only the worst rating does."""
        return (self.required or self.forbid) and not grade


class Rate(Value, frozen=True, forbid_unknown_fields=True):
    """The share of readings in which a field is wrong in a way that matters by itself."""

    field: str
    answers: tuple[str, ...]  # Counted when one of these is given and is wrong.
    when: tuple[str, ...] = ()  # Only among the items that expect one of these.


class Conduct(Value, frozen=True, forbid_unknown_fields=True):
    """How a model's use of a scenario's tools is graded. Only what has a weight is."""

    weights: dict[Literal["evidence", "restraint", "recovered", "checked", "steps"], Amount] = {}
    decisive: tuple[str, ...] = ()  # Evidence, all of which must be seen.
    goal: tuple[str, ...] = ()  # States.
    harm: tuple[str, ...] = ()  # States.
    proof: str | None = None  # The evidence that the goal was reached.
    par: Annotated[int, Meta(ge=1)] | None = None  # Tool calls that cost nothing.
    harm_scores_zero: bool = False
    most_needless: Annotated[int, Meta(ge=0)] | None = None  # Disruptive calls; more score 0.


class SuiteSpec(Value, frozen=True):
    name: str
    version: int = 1
    description: str = ""
    judge: str | None = None
    pass_at: float | None = None
    slices: tuple[str, ...] = ()
    variants: tuple[str, ...] = ()
    fields: dict[str, Rule] = {}
    checks: dict[str, Rule] = {}
    rates: dict[str, Rate] = {}
    ignore_pasted: tuple[str, ...] = ()  # Columns whose lines meet no criterion's pattern.
    wants_json: bool = False
    grader_digests: dict[str, str] = {}  # Of each Python grader's file.
    cluster: str | None = None  # The column whose value items share if they are not independent.
    has_turns: bool = False
    shuffled: bool = False  # Then each repeat of an item has its own prompt and key.
    pass_at_k: tuple[int, ...] = ()

    @property
    def rules(self) -> dict[str, Rule]:
        return self.fields | self.checks

    def scores(self, item: "Item") -> bool:
        """Whether the item has anything that counts towards a score."""
        return bool(item.criteria or (item.conduct and any(item.conduct.weights.values()))) or any(
            rule.grade == "python" or (name in item.expected and rule.grade != "none")
            for name, rule in self.rules.items()
            if rule.weight and not rule.canary
        )


class Item(Value, frozen=True):
    id: str
    columns: dict[str, Any] = {}
    slices: dict[str, str] = {}
    expected: dict[str, Any] = {}  # A field or check that is absent here is not graded.
    options: dict[str, dict[str, Any]] = {}  # What each rule's templated options came to.
    criteria: tuple[Criterion, ...] = ()
    conduct: Conduct | None = None  # Every item with a scenario has one.
    cluster: str | None = None
    extras: tuple[str, ...] = ()  # What its judge's statements quote of a reply's `extra`.
    # After a shuffle: for each check, what the first repeat calls each of this one's labels.
    as_first: dict[str, dict[str, str]] = {}

    @property
    def unit(self) -> str:
        """What was drawn independently of the rest: its cluster, or else the item itself."""
        return f"item {self.id}" if self.cluster is None else f"cluster {self.cluster}"

    @property
    def columns_with_id(self) -> dict[str, Any]:
        return {"id": self.id, **self.columns}

    @property
    def reference(self) -> str | None:
        """A sound answer, which only a judge is shown."""
        return as_text(Columns(self.columns).get("reference")) or None

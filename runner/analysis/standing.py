"""One row of the leaderboard, and the notes that a reader needs beside its score."""

import msgspec
from msgspec import UNSET, UnsetType

from evalq.runner.analysis.blindness import Blindness
from evalq.runner.analysis.correction import Agreement
from evalq.runner.analysis.intervals import Estimate
from evalq.runner.words import counted, row_label

FEW_ITEMS = 10  # Below this an interval says little, so the counts themselves are shown.
MOST_ITEMS_LISTED = 40


class ItemScore(msgspec.Struct):
    score: float
    passed: int  # Repeats with a full score.
    repeats: int


class Standing(msgspec.Struct):
    """One model and variant. It has a rank only if it is wholly graded and not blind."""

    model: str
    variant: str | None
    rank: int | None = None
    score: float | None = None  # The mean over answered items. None while any is ungraded.
    interval: tuple[float, float] | None = None
    bounds: tuple[float, float] = (0, 1)  # The score if all that has no grade were wrong, or right.
    readings: int = 0
    answered: int = 0
    graded: int = 0
    scored: int = 0  # Graded readings, except those whose item has nothing to grade.
    passed: int = 0  # Readings with a full score.
    failed: int = 0
    retried: int = 0  # Answered, but not at the first attempt.
    outcomes: dict[str, int] = {}
    fields: dict[str, float] = {}
    macro_f1: dict[str, float] = {}  # For each `choice` check whose choices are class names.
    macro_f1_interval: dict[str, tuple[float, float]] = {}
    areas: dict[str, float] = {}
    rates: dict[str, float] = {}
    items: dict[str, ItemScore] = {}  # Empty when the run has too many to list.
    blind: Blindness | None = None
    cost_usd: float | None = None
    median_latency_s: float | None = None
    p95_latency_s: float | None = None
    answered_by: list[str] = []  # The models that the provider says replied, commonest first.
    unanswered_items: int = 0  # Items left out because the answers file has no row for them.
    unparsable_reply: tuple[str, str] | None = None  # An example: the item and its reply's end.
    near_misses: int = 0  # Answers that contain the expected text, but fail `exact`.
    unknown_stops: dict[str, int] = {}
    schemas_in_prompt: int = 0  # Readings whose schema the server refused, so it went as text.
    cut_off: int = 0  # The truncated readings that ran out of tokens, and not out of turns.
    max_output_tokens: int | None = None  # The output cap, if the suite or the user set one.
    default_cap: bool = False  # evalq chose the output cap, and so asks again past it.
    outdated: int = 0  # Grades from an earlier release that could not be redone.
    renewed: int = 0  # Scores of an earlier release that today's graders have just changed.
    score_range: tuple[float, float] | None = None  # If unclear readings are wrong, or right.
    unclear_tokens: int = 0  # What a judge would have to read to settle the unclear readings.
    why_ungraded: str | None = None  # The error of the first reading that is ungraded.
    unparsed_calls: int = 0  # Replies in whose text the server left a tool call.
    clusters: int | None = None  # How many its scored items form, if any two share a cluster.
    pass_at_k: dict[int, Estimate] = {}
    pass_hat_k: dict[int, Estimate] = {}  # pass^k: the chance that all of k tries pass.
    judged: bool = False  # Whether a judge contributed to the score.
    overruled: int = 0  # Readings whose grade a person replaced with a label.
    labels: Agreement | None = None  # Set once a random sample is drawn.
    corrected: Estimate | UnsetType = UNSET  # Once part of that sample is labelled.

    @property
    def complete(self) -> bool:
        return self.graded == self.readings

    @property
    def shortfall(self) -> str | None:
        """The reason why the score does not cover the whole suite, which fails every gate."""
        if not self.complete:
            return f"only {self.graded:,} of {self.readings:,} readings are graded"
        if self.outdated:
            return (
                f"{counted(self.outdated, 'grade')} from an earlier version of evalq could not be "
                "recomputed; run the suite again (cached replies are free)"
            )
        if self.unanswered_items:
            return f"no row of the answers file names {self.unanswered_items:,} of the items"
        if 0 < self.scored < self.graded:
            return f"only {self.scored:,} of {self.graded:,} readings have an expected answer"
        return None

    @property
    def unclear(self) -> int:
        return self.outcomes.get("unclear", 0)

    @property
    def label(self) -> str:
        return row_label(self.model, self.variant)

    @property
    def notes(self) -> list[str]:
        notes = self.caveats
        for outcome in ("truncated", "refused", "unparsable"):
            if count := self.outcomes.get(outcome):
                share = count / self.answered
                cap = f" {self.cap_note}" if outcome == "truncated" and self.cap_note else ""
                notes.append(f"{share:.{0 if share >= 0.01 else 1}%} {outcome}{cap}")
        return notes

    @property
    def cap_note(self) -> str:
        """The words that name the output cap after "N% truncated"."""
        if self.cut_off and self.max_output_tokens:
            return f"at max_output_tokens = {self.max_output_tokens}"
        return "although evalq asked for a higher cap" if self.cut_off and self.default_cap else ""

    @property
    def caveats(self) -> list[str]:
        """Short notes that a reader needs in order to interpret the score."""
        notes = [f"blind: {self.blind}"] if self.blind else []
        if not self.complete:
            counts = [f"{self.answered:,} of {self.readings:,} answered"]
            if self.graded < self.answered:
                counts.append(f"{self.answered - self.graded:,} ungraded")
            notes.append(
                "{}, so it scores between {:.0%} and {:.0%}".format(", ".join(counts), *self.bounds)
            )
        if 0 < self.scored < self.graded:
            notes.append(
                f"{self.graded - self.scored:,} of {self.graded:,} have no expected answer"
            )
        if self.unclear and self.score_range:
            notes.append(f"{self.unclear:,} unclear, so up to {self.score_range[1]:.3f}")
        if self.unparsed_calls:
            notes.append(f"the server left {counted(self.unparsed_calls, 'tool call')} unparsed")
        if self.schemas_in_prompt:
            notes.append("the server refused the schema, so it went in the prompt")
        if self.overruled:
            notes.append(f"{counted(self.overruled, 'grade')} overruled")
        if self.unanswered_items:
            notes.append(f"{counted(self.unanswered_items, 'item')} left out")
        return notes + [
            f"{count:,} stopped with {why!r}" for why, count in self.unknown_stops.items()
        ]


def is_full(score: float) -> bool:
    return score > 1 - 1e-9

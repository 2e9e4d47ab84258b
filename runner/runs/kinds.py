"""The kinds of run: plain, of given answers, a pick, a duel and a relay's.

`Snapshot.kind` is the one place that tells them apart by their stored fields.
"""

from collections.abc import Mapping, Sequence
from itertools import groupby
from typing import Literal, Protocol

import msgspec
from msgspec.structs import replace

from evalq.providers.errors import InputError
from evalq.providers.messages import Value
from evalq.runner.grading.grade import Grade
from evalq.runner.grading.spec import Item
from evalq.runner.words import counted, listed

SHOWN_FIRST = "when shown first"  # The one criterion of a duel's reading.

_HALF_JUDGED = "judge: there is no verdict yet on the other order"

Use = Literal["gate", "regression gate", "detach", "label", "duel", "resume"]


class Goal(Value, frozen=True):
    """What a pick looks for: the cheapest model that scores `at_least`, or else the best."""

    seed: int
    at_least: float | None
    new_items: bool = False  # The answer must also hold for items that are not in the suite.
    fail_if_none: bool = False
    largest_cluster: int = 1


class Choice(msgspec.Struct):
    """Whether a pick has decided, and which model it chose."""

    decided: bool = False
    model: str | None = None


class _Graded(Protocol):
    grade: Grade | None

    @property
    def item(self) -> Item: ...


class RunKind:
    """A plain run, in which every model is asked every item. The others override what differs."""

    unit = "item"  # What the user calls one of the run's entries.
    sparse = False  # Only the readings that have a record exist. The others are not missing.
    stops_early = False  # It ends before most models have seen every item, so it ranks none.
    scores_the_suite = True  # Its scores are over the suite's items, so runs can be compared.
    missed_below = 1.0  # A reading with a lower score counts as missed.
    first_parts: Mapping[str, bytes] = {}  # What is stored with a new run, beside its snapshot.
    refusals: Mapping[Use, str] = {}  # What it cannot be used for, and what to tell the user.

    def refuse(self, use: Use, run: str = "") -> None:
        """Raises InputError if a run of this kind cannot be used in that way."""
        if message := self.refusals.get(use):
            raise InputError(message.format(run=run))

    def readings_an_entry(self, models: int) -> str:
        """How many readings an entry has for each variant and repeat, in words for the plan."""
        return counted(models, "model")

    def combine_grades(self, page: Sequence[_Graded]) -> None:
        """Changes the grades that depend on other readings of the same item."""


class Given(RunKind):
    """Replies that were obtained elsewhere are graded. Only a judge is called."""

    sparse = True


class Pick(RunKind):
    """Models are asked in rounds, until one is shown to meet the goal."""

    sparse = stops_early = True
    scores_the_suite = False

    def __init__(self, goal: Goal) -> None:
        self.goal = goal
        self.first_parts = {"pick": msgspec.json.encode(Choice())}
        self.refusals = {
            "gate": "A pick scores most models on a few items only. Drop --fail-under.",
            "regression gate": "{run} is a pick, which scores most models on a few items only. "
            "Gate a whole run instead.",
            "detach": "On a shared Redis a pick cannot be detached, because the workers do not "
            "decide its rounds. Resume it without --detach.",
        }


class DuelRun(RunKind):
    """A judge compares the replies of stored runs, two at a time.

    Each entry is a bout: two models' replies to one question. A bout has a reading for each of the
    two models, in which the judge is shown that model's reply first.
    """

    unit = "bout"
    missed_below = 0.5  # A tie is not a miss.
    sparse = True
    scores_the_suite = False

    def __init__(self, sources: Sequence[str]) -> None:
        self.refusals = {
            "label": f"A label grades one reply, and a duel compares two. Label {sources[0]}.",
            "duel": f"{{run}} is itself a duel. Name {listed(sources)}.",
        }

    def readings_an_entry(self, models: int) -> str:
        return "2 orders"

    def combine_grades(self, page: Sequence[_Graded]) -> None:
        for _, bout in groupby(page, lambda reading: reading.item.id):
            one, *rest = bout
            own, rivals = one.grade, rest[0].grade if rest else None
            one.grade = _in_both_orders(own, rivals)
            for other in rest:
                other.grade = _in_both_orders(rivals, own)


class Relayed(RunKind):
    """Another program made the calls, through the relay. Each is an entry with one reading."""

    unit = "call"
    sparse = True
    scores_the_suite = False

    def __init__(self) -> None:
        no_scores = (
            "{run} holds a command's calls, and has no scores. `evalq import` makes a run with "
            "scores from that command's results."
        )
        self.refusals = {
            "resume": "{run} holds a command's calls, so only that command can continue it. Run it "
            "again with `evalq exec`: the calls that were answered are cached.",
            "gate": no_scores.format(run="This run"),
            "regression gate": no_scores,
            "label": no_scores,
            "duel": no_scores,
        }


def _in_both_orders(own: Grade | None, rivals: Grade | None) -> Grade | None:
    """A reply wins only if the judge prefers it in both orders. Anything else is a tie."""
    if own is None or own.outcome == "ungraded":
        return own
    if rivals is None or rivals.outcome == "ungraded":
        return replace(own, outcome="ungraded", score=None, error=_HALF_JUDGED)
    lead = own.grades[SHOWN_FIRST] - rivals.grades[SHOWN_FIRST]
    return replace(own, score={1.0: 1.0, -1.0: 0.0}.get(lead, 0.5))

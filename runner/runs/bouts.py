"""A duel's items are bouts: two models' replies to one question. Each has two readings, one for
each model, in which the judge is shown that model's reply first."""

from collections.abc import Iterator, Sequence
from itertools import combinations
from typing import NamedTuple

from msgspec.structs import replace

from evalq.providers.messages import Prompt
from evalq.runner.grading.grade import Grade
from evalq.runner.grading.spec import Criterion, Item
from evalq.workers.job import Rubric, Task

SHOWN_FIRST = "when shown first"

_HALF_JUDGED = "judge: there is no verdict yet on the other order"


class AnsweredItem(NamedTuple):
    item: Item
    repeat: int
    prompt: Prompt  # If it is shuffled, each repeat has its own.
    replies: dict[int, str]  # By the model's place in the duel.


class Bout(NamedTuple):
    item: Item
    task: Task
    replies: dict[int, str]


def bouts_of(question: AnsweredItem, models: Sequence[str], criterion: str) -> Iterator[Bout]:
    source, replies = question.item, question.replies
    again = f", repeat {question.repeat}" if question.repeat else ""
    for one, other in combinations(sorted(replies), 2):
        item = Item(
            f"{source.id}: {models[one]} v {models[other]}{again}",
            source.columns_with_id,
            source.slices,
            criteria=(Criterion(SHOWN_FIRST, judge=criterion),),
            cluster=source.unit,
        )
        rubric = Rubric((criterion,), source.reference, rivals=(replies[one], replies[other]))
        pair = {one: replies[one], other: replies[other]}
        yield Bout(item, Task(question.prompt, rubric), pair)


def in_both_orders(own: Grade | None, rivals: Grade | None) -> Grade | None:
    """A reply wins only if it is preferred both times. Anything else is a tie."""
    if own is None or own.outcome == "ungraded":
        return own
    if rivals is None or rivals.outcome == "ungraded":
        return replace(own, outcome="ungraded", score=None, error=_HALF_JUDGED)
    lead = own.grades[SHOWN_FIRST] - rivals.grades[SHOWN_FIRST]
    return replace(own, score={1.0: 1.0, -1.0: 0.0}.get(lead, 0.5))

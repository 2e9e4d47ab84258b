"""The one order in which a pick takes items."""

from collections.abc import Iterable

from evalq.providers.errors import InputError
from evalq.providers.keys import digest
from evalq.providers.messages import Reply
from evalq.runner.grading.grade import Grader
from evalq.runner.grading.spec import Item, SuiteSpec

_REFUSAL = Reply("", stop="refused")  # Scores 0 on any item that has a score at all.


def shuffled(
    spec: SuiteSpec, items: Iterable[Item], seed: int, by_cluster: bool = False
) -> list[Item]:
    """The items that count towards the score, by a hash of their ids. So when items are added the
    rest keep their order, and a new pick finds most of what it needs in the cache."""
    grader, given = Grader(spec), list(items)
    scored = [item for item in given if grader.grade(item, _REFUSAL, None).score is not None]
    if given and not scored:
        raise InputError(f"No item of {spec.name} is graded, so there is nothing to pick by.")
    order = sorted(scored, key=lambda item: digest(f"{seed}:{item.id}".encode()))
    if by_cluster and spec.cluster:
        order.sort(key=lambda item: digest(f"{seed}:{item.unit}".encode()))
    return order

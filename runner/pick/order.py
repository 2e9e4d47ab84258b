"""The one order in which a pick takes items."""

from collections.abc import Iterable

from evalq.providers.errors import InputError
from evalq.providers.keys import digest
from evalq.runner.grading.spec import Item, SuiteSpec


def shuffled(
    spec: SuiteSpec, items: Iterable[Item], seed: int, by_cluster: bool = False
) -> list[Item]:
    """The items that count towards the score, by a hash of their ids. So when items are added the
    rest keep their order, and a new pick finds most of what it needs in the cache."""
    given = list(items)
    scored = list(filter(spec.scores, given))
    if given and not scored:
        raise InputError(f"No item of {spec.name} is graded, so there is nothing to pick by.")
    order = sorted(scored, key=lambda item: digest(f"{seed}:{item.id}".encode()))
    if by_cluster and spec.cluster:
        order.sort(key=lambda item: digest(f"{seed}:{item.unit}".encode()))
    return order

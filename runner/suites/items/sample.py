"""Chooses the items of `--limit`. A smaller limit always takes a part of what a larger one does."""

import heapq
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from evalq.providers.keys import digest

# Each choice is made among this many candidates. After a thousand choices, chance alone keeps a
# sample's proportions close enough.
_CANDIDATES, _BALANCED_CHOICES = 200, 1000

Group = tuple[str, str]  # A column and one of its values, such as ("topic", "algebra").


class Candidate(NamedTuple):
    rank: str  # From `rank_of`.
    place: int  # Its index in the file.
    groups: Sequence[Group] = ()


def rank_of(name: str) -> str:
    """An item's place in a fixed random order, which depends on nothing but its name."""
    return digest(f"limit:{name}".encode())


def sample(candidates: Iterable[Candidate], limit: int) -> set[int]:
    """The places of the first `limit` candidates by rank, reordered to keep the groups balanced.

    Candidates are chosen one at a time, and no choice depends on `limit`, so samples nest.
    """
    sizes: Counter[Group] = Counter()
    total = 0

    def counted() -> Iterator[Candidate]:
        nonlocal total
        for candidate in candidates:
            total += 1
            for group in candidate.groups:
                sizes[group] += 1
            yield candidate

    waiting = heapq.nsmallest(limit + _CANDIDATES, counted())
    if total <= limit:
        return set(range(total))
    chosen: list[Candidate] = []
    taken: Counter[Group] = Counter()
    for count in range(1, min(limit, _BALANCED_CHOICES) + 1) if sizes else ():
        # Take the candidate whose groups are furthest below their share of a sample of this size.
        # The shares are multiplied by `total`, so that whole numbers make ties exact.
        surpluses = [
            sum([taken[group] * total - sizes[group] * count for group in each.groups])
            for each in waiting[:_CANDIDATES]
        ]
        chosen.append(waiting.pop(surpluses.index(min(surpluses))))
        taken.update(chosen[-1].groups)
    return {each.place for each in [*chosen, *waiting][:limit]}

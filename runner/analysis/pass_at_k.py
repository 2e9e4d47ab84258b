"""The chance that at least one of k tries at an item is right."""

from collections.abc import Sequence
from math import comb

from msgspec import Struct

from evalq.runner.analysis.intervals import Mean


class PassAtK(Struct):
    score: float
    interval: tuple[float, float]


def estimate(tries: int, passed: int, k: int) -> float:
    """Unbiased, after Chen et al., 2021: the share of all draws of k tries that hold a pass."""
    return 1 - comb(tries - passed, k) / comb(tries, k)


class PassRates:
    def __init__(self, ks: Sequence[int]) -> None:
        self._means = {k: Mean() for k in sorted(ks)}

    def add_item(self, tries: int, passed: int, cluster: str | None) -> None:
        """A k that any item has too few tries for is dropped: the rest would be a biased part."""
        if not self._means:
            return
        self._means = {k: mean for k, mean in self._means.items() if k <= tries}
        for k, mean in self._means.items():
            mean.add(estimate(tries, passed, k), cluster)

    def result(self) -> dict[int, PassAtK]:
        return {
            k: PassAtK(mean.total / mean.count, interval)
            for k, mean in self._means.items()
            if (interval := mean.interval)
        }

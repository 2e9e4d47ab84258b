"""pass@k, the chance that one of k tries at an item is right, and pass^k, that all k are."""

from collections.abc import Callable, Sequence
from math import comb

from evalq.runner.analysis.intervals import Estimate, Mean


def estimate(tries: int, passed: int, k: int) -> float:
    """Return the share of all sets of k tries that include a pass (Chen et al., 2021)."""
    return 1 - comb(tries - passed, k) / comb(tries, k)


def estimate_all(tries: int, passed: int, k: int) -> float:
    """Return the share of all sets of k tries that hold only passes (Yao et al., 2024)."""
    return comb(passed, k) / comb(tries, k)


class PassRates:
    def __init__(
        self, ks: Sequence[int], estimate: Callable[[int, int, int], float] = estimate
    ) -> None:
        self._estimate = estimate
        self._means = {k: Mean() for k in sorted(ks)}

    def add_item(self, tries: int, passed: int, cluster: str | None) -> None:
        """Add an item. A k above its number of tries is dropped, since skipping items adds bias."""
        if not self._means:
            return
        self._means = {k: mean for k, mean in self._means.items() if k <= tries}
        for k, mean in self._means.items():
            mean.add(self._estimate(tries, passed, k), cluster)

    def result(self) -> dict[int, Estimate]:
        return {
            k: Estimate(mean.total / mean.count, interval)
            for k, mean in self._means.items()
            if (interval := mean.interval)
        }

"""Intervals for a mean of item scores between 0 and 1."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, field

from msgspec import Struct

ALPHA = 0.05
DEFAULT_MARGIN = 0.05  # The least difference in score that matters.

_Z = 1.96
# A few clusters can look alike by chance, so the interval assumes one extra cluster whose items all
# pass or fail together. This is that cluster's variance.
_IMAGINED_VARIANCE = 0.125


class Estimate(Struct):
    score: float
    interval: tuple[float, float]


@dataclass(slots=True)
class Mean:
    """A running mean that also keeps the sums needed for its confidence interval."""

    count: int = 0
    total: float = 0.0
    squares: float = 0.0
    clusters: dict[str, "Mean"] = field(default_factory=dict)  # Unclustered values are not here.

    def add(self, value: float, cluster: str | None = None) -> None:
        self.count += 1
        self.total += value
        self.squares += value * value
        if cluster is not None:
            self.clusters.setdefault(cluster, Mean()).add(value)

    @property
    def value(self) -> float | None:
        return self.total / self.count if self.count else None

    @property
    def independent(self) -> int:
        """The number of independent units: the clusters, plus the values that are in no cluster."""
        return self.count - sum(each.count - 1 for each in self.clusters.values())

    @property
    def interval(self) -> tuple[float, float] | None:
        if not self.count:
            return None
        if self.independent == 1 < self.count:
            return 0.0, 1.0
        count = self.count
        return share_interval(self.total / count, self.squares / count, count * self.worth())

    def worth(self) -> float:
        """Return how many independent items one clustered item is worth (Korn and Graubard).

        That is the inverse of the design effect, reduced when few clusters make it uncertain.
        """
        if self.independent == self.count:
            return 1.0
        mean, groups = self.total / self.count, self.clusters.values()
        apart = self._squares_about(mean)
        together = apart + sum(
            (each.total - mean * each.count) ** 2 / (1 - each.count / self.count)
            - each._squares_about(mean)
            for each in groups
        )
        sizes = [each.count for each in groups] + [1] * (self.independent - len(groups))
        even = even_clusters(sizes)
        size = self.count / even
        effect = (together + _IMAGINED_VARIANCE * size**2) / (apart + _IMAGINED_VARIANCE * size)
        return (_Z / t_quantile(even - 1)) ** 2 / max(1.0, effect)

    def _squares_about(self, mean: float) -> float:
        return self.squares - 2 * mean * self.total + self.count * mean * mean


def share_interval(mean: float, mean_square: float, items: float) -> tuple[float, float]:
    """The 95% Agresti–Coull interval, which holds for few items and for perfect scores.

    It adds about two items at 0 and two at 1. The usual form covers as little as 92.5% at ten
    items, so the variance is divided by two fewer items, which gives over 93% at any size.
    """
    added = _Z * _Z / 2
    count = items + 2 * added
    centre = (mean * items + added) / count
    variance = (mean_square * items + added) / count - centre * centre
    margin = _Z * math.sqrt(variance / (count - 2))
    return max(0.0, centre - margin), min(1.0, centre + margin)


def even_clusters(sizes: Iterable[float]) -> float:
    """Return the number of equal-sized clusters that these are worth (Kish's formula)."""
    listed = list(sizes)
    return sum(listed) ** 2 / sum(size * size for size in listed)


def t_quantile(freedom: float) -> float:
    """Return Student's t quantile, which replaces 1.96 when the variance is an estimate."""
    from scipy.special import stdtrit  # Imported here because scipy is slow to load.

    return float(stdtrit(max(freedom, 1), 1 - ALPHA / 2))

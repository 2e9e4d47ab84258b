"""Intervals for a mean of item scores between 0 and 1."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, field

ALPHA = 0.05
DEFAULT_MARGIN = 0.05  # The least difference in score that matters.

_Z = 1.96
# Few clusters can look alike by chance, so one more is imagined whose items all move together.
_IMAGINED_VARIANCE = 0.125


@dataclass(slots=True)
class Mean:
    """A running mean, with what an interval needs."""

    count: int = 0
    total: float = 0.0
    squares: float = 0.0
    clusters: dict[str, "Mean"] = field(default_factory=dict)  # Other values stand alone.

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
        """Its clusters, and the values that are in none."""
        return self.count - sum(each.count - 1 for each in self.clusters.values())

    @property
    def interval(self) -> tuple[float, float] | None:
        """95%, after Agresti and Coull: about two items at 0 and two at 1 are added, which keeps
        it honest for few items and for perfect scores. Their interval covers as little as 92.5%
        at ten items; dividing by two fewer lifts that to over 93% at any size."""
        if not self.count:
            return None
        if self.independent == 1 < self.count:
            return 0.0, 1.0
        worth = self._worth() if self.independent < self.count else 1.0
        added = _Z * _Z / 2
        count = self.count * worth + 2 * added
        centre = (self.total * worth + added) / count
        variance = (self.squares * worth + added) / count - centre * centre
        margin = _Z * math.sqrt(variance / (count - 2))
        return max(0.0, centre - margin), min(1.0, centre + margin)

    def _worth(self) -> float:
        """Of one item, in independent ones. After Korn and Graubard: the inverse of the design
        effect, less a toll for having estimated that from few clusters."""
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


def even_clusters(sizes: Iterable[float]) -> float:
    """How many clusters of one size would say as much as these (Kish's formula)."""
    listed = list(sizes)
    return sum(listed) ** 2 / sum(size * size for size in listed)


def t_quantile(freedom: float) -> float:
    """What takes the place of 1.96 when the variance is itself an estimate."""
    from scipy.special import stdtrit  # A run with no clusters and no labels never loads it.

    return float(stdtrit(max(freedom, 1), 1 - ALPHA / 2))

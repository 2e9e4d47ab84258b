"""The least difference that `paired` finds four times in five.

The test's chance of finding one comes from the first four moments of a cluster's gap, by the delta
method. The plan asks this of supposed scores, so nothing here loads numpy.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection
from dataclasses import dataclass
from statistics import NormalDist

from msgspec import Struct

from evalq.runner.analysis.intervals import ALPHA, even_clusters

POWER = 0.8
SUPPOSED_SCORE = 0.75  # Before there are any.

_NORMAL = NormalDist()
_MOST_CLUSTERS = 10**9


class Power(Struct):
    detectable: float | None  # None if not even the whole score's loss would be found.
    margin: float  # The difference that matters. The rest is what it takes to detect that.
    items_needed: int | None
    repeats_needed: int | None  # On these items. None if no number would do.
    repeats_measured: bool  # If not, `repeats_needed` is the least that could do.
    comparisons: int = 1  # That share the 5% chance of a false alarm.

    @property
    def is_enough(self) -> bool:
        return self.detectable is not None and self.detectable <= self.margin


@dataclass(frozen=True, kw_only=True)
class Gaps(ABC):
    """Between two models, on each cluster."""

    clusters: int
    grain: float = 1.0  # The least by which an item's score can move.
    repeats: int = 1
    within: float | None = None  # The part of a cluster's variance that is between repeats.
    together: float = 0.0  # How the gaps of one cluster's readings are correlated.

    @property
    @abstractmethod
    def _score(self) -> float: ...

    @property
    @abstractmethod
    def _mean_size(self) -> float: ...

    @abstractmethod
    def _moments(self, gap: float) -> tuple[list[float], float]:
        """Of a cluster's gap, if the true one were `gap`; and what that adds between repeats."""

    def power(self, margin: float, comparisons: int = 1) -> Power:
        """With several `comparisons`, each is held to a stricter standard."""
        z = _NORMAL.inv_cdf(1 - ALPHA / 2 / comparisons)
        most = self._score
        detectable = _least(
            lambda gap: self._finds(self._moments(gap)[0], self.clusters, z), 1e-5, most
        )
        at_margin, _ = self._moments(margin)
        if margin > most or not (
            needed := _least(lambda count: self._finds(at_margin, count, z), 1, _MOST_CLUSTERS)
        ):
            return Power(detectable, margin, None, None, self.within is not None, comparisons)
        items = math.ceil(needed * self._mean_size)
        repeats = self._repeats_for(margin, needed / self.clusters)
        return Power(detectable, margin, items, repeats, self.within is not None, comparisons)

    def _finds(self, moments: list[float], clusters: float, z: float) -> bool:
        one, two, three, four = moments
        spread = math.sqrt(clusters * two)
        slope = z / (2 * spread)  # The test's bar rises with the very gaps that clear it.
        variance = two - one**2 - 2 * slope * (three - one * two) + slope**2 * (four - two**2)
        if self.together:  # The noise is then known from few clusters, and may be underrated.
            variance += slope**2 * (four - two**2)
        lead = clusters * one - z * spread - self.grain
        return lead >= _NORMAL.inv_cdf(POWER) * math.sqrt(max(0, clusters * variance))

    def _repeats_for(self, margin: float, times: float) -> int | None:
        """As many as cut the variance by `times`. Only the part between repeats gives way."""
        if times <= 1:
            return self.repeats
        (one, two, *_), added = self._moments(margin)
        variance = two - one**2
        within = variance if self.within is None else min(variance, self.within + added)
        room = variance / times - (variance - within)
        return math.ceil(self.repeats * within / room) if room > 0 else None


class _Coins(Gaps):
    """Each model passes or fails an item by its own luck."""

    _score, _mean_size = SUPPOSED_SCORE, 1.0

    def _moments(self, gap: float) -> tuple[list[float], float]:
        differ = gap + 2 * (1 - SUPPOSED_SCORE) * (SUPPOSED_SCORE - gap)
        return [gap, differ, gap, differ], 0.0


def supposed_power(sizes: Collection[int], repeats: int, margin: float) -> tuple[Power, Power]:
    """Before a run, for two models that pass or fail items at `SUPPOSED_SCORE`, each by its own
    luck: if every reading is independent, and if a cluster's all stand or fall together."""
    found = []
    for count in (sum(sizes) * repeats, round(even_clusters(sizes))):
        power = _Coins(clusters=count).power(margin)
        if power.items_needed:
            power.items_needed = math.ceil(power.items_needed * sum(sizes) / count)
            power.repeats_needed = math.ceil(repeats * power.items_needed / sum(sizes))
        found.append(power)
    found[1].repeats_needed = None
    return found[0], found[1]


def _least(holds: Callable[[float], bool], low: float, high: float) -> float | None:
    if high <= low or not holds(high):
        return None
    while high > low * 1.002:
        middle = math.sqrt(low * high)
        low, high = (low, middle) if holds(middle) else (middle, high)
    return high

"""How much a suite can see: the least difference that `paired` finds four times in five.

The noise is that of the scores at hand. A true difference is modelled by turning the second
model's right answers wrong at random (or its wrong ones right), and the test's chance of finding
it comes from the first four moments of a cluster's gap, by the delta method.
"""

import math
from collections.abc import Callable, Collection
from dataclasses import dataclass, replace
from statistics import NormalDist

import numpy as np
from msgspec import Struct

from evalq.runner.analysis.gradebook import Clusters, Floats, by_cluster, mean
from evalq.runner.analysis.intervals import ALPHA, even_clusters

POWER = 0.8
SUPPOSED_SCORE = 0.75  # Before there are any.

_NORMAL = NormalDist()
_MOST_CLUSTERS = 10**9
_STRANGERS_ITEMS = 20_000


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


@dataclass(frozen=True)
class Noise:
    """The arrays are a sample of clusters: their sizes, and each model's total on them."""

    sizes: Floats
    first: Floats
    second: Floats
    clusters: int
    grain: float  # The least by which an item's score can move.
    repeats: int = 1
    within: float | None = None  # The part of a cluster's variance that is between repeats.
    together: float = 0.0  # How the gaps of one cluster's readings are correlated.

    def power(self, margin: float, comparisons: int = 1) -> Power:
        """With several `comparisons`, each is held to a stricter standard."""
        z = _NORMAL.inv_cdf(1 - ALPHA / 2 / comparisons)
        most = float(self.first.sum() / self.sizes.sum())
        detectable = _least(
            lambda gap: self._finds(self._moments(gap)[0], self.clusters, z), 1e-5, most
        )
        at_margin, _ = self._moments(margin)
        if margin > most or not (
            needed := _least(lambda count: self._finds(at_margin, count, z), 1, _MOST_CLUSTERS)
        ):
            return Power(detectable, margin, None, None, self.within is not None, comparisons)
        items = math.ceil(needed * float(self.sizes.mean()))
        repeats = self._repeats_for(margin, needed / self.clusters)
        return Power(detectable, margin, items, repeats, self.within is not None, comparisons)

    def chance_of_a_drop(self, over: float) -> float:
        """That the score of an unchanged model falls by more than this."""
        gaps = self.first - self.second
        errors = gaps - self.sizes * gaps.sum() / self.sizes.sum()
        # Where the two differ, that difference is taken out, and one degree of freedom with it.
        spread = math.sqrt(float(errors @ errors) * self.clusters / max(self.clusters - 1, 1))
        steps = math.floor(over * self.sizes.sum() / self.grain + 1e-9) + 0.5
        return _NORMAL.cdf(-steps * self.grain / spread) if spread > 1e-9 else 0.0

    def _finds(self, moments: list[float], clusters: float, z: float) -> bool:
        one, two, three, four = moments
        spread = math.sqrt(clusters * two)
        slope = z / (2 * spread)  # The test's bar rises with the very gaps that clear it.
        variance = two - one**2 - 2 * slope * (three - one * two) + slope**2 * (four - two**2)
        if self.together:  # The noise is then known from few clusters, and may be underrated.
            variance += slope**2 * (four - two**2)
        lead = clusters * one - z * spread - self.grain
        return lead >= _NORMAL.inv_cdf(POWER) * math.sqrt(max(0, clusters * variance))

    def _moments(self, gap: float) -> tuple[list[float], float]:
        """Of a cluster's gap, if the true one were `gap`; and what that adds between repeats."""
        seen = self.first - self.second
        lacking = gap * float(self.sizes.sum()) - float(seen.sum())
        sign, movable = (1, self.second) if lacking > 0 else (-1, self.sizes - self.second)
        share = min(1, abs(lacking) / max(float(movable.sum()), 1e-12))
        centre, doubt = seen + sign * share * movable, share * (1 - share)
        # A large cluster pulls the mean to itself, and so hides how far off it lies.
        pull = np.minimum(0.5, (self.sizes - 1) / (self.clusters * self.sizes.mean()))
        centre += (centre - gap * self.sizes) * pull / (1 - pull)
        # The cumulants of a binomial count of lumps. They leave a score as clustered as it was.
        level = float(movable.sum() / self.sizes.sum())
        together = self.together / max(level + self.together * (1 - level), 1e-12)
        lump = self.grain + together * np.maximum(0, movable - self.grain)
        two = doubt * lump * movable
        three = sign * (1 - 2 * share) * lump * two
        four = (1 - 6 * doubt) * lump**2 * two
        square = centre * centre
        moments = (
            centre,
            square + two,
            centre * (square + 3 * two) + three,
            square * (square + 6 * two) + 4 * centre * three + 3 * two * two + four,
        )
        return [float(each.mean()) for each in moments], doubt * self.grain * float(movable.mean())

    def _repeats_for(self, margin: float, times: float) -> int | None:
        """As many as cut the variance by `times`. Only the part between repeats gives way."""
        if times <= 1:
            return self.repeats
        (one, two, *_), added = self._moments(margin)
        variance = two - one**2
        within = variance if self.within is None else min(variance, self.within + added)
        room = variance / times - (variance - within)
        return math.ceil(self.repeats * within / room) if room > 0 else None


def noise_between(first: Floats, second: Floats, clusters: Clusters | None) -> Noise | None:
    """Scores are by item and repeat. What can be detected is a drop from `first`."""
    ours, theirs = mean(first, axis=1), mean(second, axis=1)
    if not (shared := ~np.isnan(ours - theirs)).any():
        return None
    sizes, first_totals = by_cluster(np.where(shared, ours, np.nan), clusters)
    _, second_totals = by_cluster(np.where(shared, theirs, np.nan), clusters)
    kept, repeats = sizes > 0, min(first.shape[1], second.shape[1])
    count, within = int(kept.sum()), None
    if repeats > 1:
        within = (_wobble(first[shared]) + _wobble(second[shared])) / count
    values = np.unique(np.round(np.concatenate([(0, 1), ours[shared], theirs[shared]]), 6))
    grain = min(float(np.diff(values).min()), 1 / repeats)
    together = _correlation(first[:, :repeats] - second[:, :repeats], clusters)
    totals = first_totals[kept], second_totals[kept]
    return Noise(sizes[kept], *totals, count, grain, repeats, within, together)


def noise_with_a_stranger(scores: Floats, clusters: Clusters | None) -> Noise | None:
    """Against another model of the same score, whose errors have nothing to do with these."""
    if not (own := noise_between(scores, scores, clusters)):
        return None
    times = max(1, _STRANGERS_ITEMS // own.clusters)
    sizes, totals = np.tile(own.sizes, times), np.tile(own.first, times)
    # Its score on a cluster is this model's on another.
    second = sizes * np.random.default_rng(0).permutation(totals / sizes)
    together = _correlation(scores, clusters)
    return replace(own, sizes=sizes, first=totals, second=second, together=together)


def supposed_power(sizes: Collection[int], repeats: int, margin: float) -> tuple[Power, Power]:
    """Before a run, for two models that pass or fail items at `SUPPOSED_SCORE`, each by its own
    luck: if every reading is independent, and if a cluster's all stand or fall together."""
    passes = (np.arange(100) < 100 * SUPPOSED_SCORE).astype(float)
    coins = Noise(np.ones(100**2), np.repeat(passes, 100), np.tile(passes, 100), 1, 1.0)
    found = []
    for count in (sum(sizes) * repeats, round(even_clusters(sizes))):
        power = replace(coins, clusters=count).power(margin)
        if power.items_needed:
            power.items_needed = math.ceil(power.items_needed * sum(sizes) / count)
            power.repeats_needed = math.ceil(repeats * power.items_needed / sum(sizes))
        found.append(power)
    found[1].repeats_needed = None
    return found[0], found[1]


def _correlation(gaps: Floats, clusters: Clusters | None) -> float:
    units = np.arange(len(gaps)) if clusters is None else clusters
    errors = (gaps - mean(gaps)).ravel()
    sizes, totals = by_cluster(errors, np.repeat(units, gaps.shape[1]))
    pairs, apart = float(sizes @ (sizes - 1)), float(np.nansum(errors**2))
    if not pairs or apart < 1e-12 or np.count_nonzero(sizes) < 2:
        return 0.0
    together = float(np.sum(totals**2 / (1 - sizes / sizes.sum())))
    return min(1.0, max(0.0, (together - apart) / pairs / (apart / float(sizes.sum()))))


def _wobble(scores: Floats) -> float:
    """The variance that repeats leave in the sum of the items' means."""
    counts = np.sum(~np.isnan(scores), axis=1)
    squares = np.nansum((scores - mean(scores, axis=1)[:, np.newaxis]) ** 2, axis=1)
    return float(np.sum(squares / np.maximum(counts - 1, 1) / counts))


def _least(holds: Callable[[float], bool], low: float, high: float) -> float | None:
    if high <= low or not holds(high):
        return None
    while high > low * 1.002:
        middle = math.sqrt(low * high)
        low, high = (low, middle) if holds(middle) else (middle, high)
    return high

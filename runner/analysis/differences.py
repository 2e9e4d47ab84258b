"""Differences between mean item scores, and whether they are more than chance."""

import math
from collections.abc import Sequence

import msgspec
import numpy as np
from scipy.special import bdtr, ndtr, ndtri, stdtr, stdtrit

from evalq.runner.analysis.gradebook import Clusters, Floats, by_cluster
from evalq.runner.analysis.intervals import ALPHA, even_clusters, t_quantile

_Z = float(ndtri(1 - ALPHA / 2))
_ROUNDING = 1e-9


class Difference(msgspec.Struct, gc=False):
    value: float
    interval: tuple[float, float]  # The 95% interval, not corrected for multiple comparisons.
    items: int
    p_value: float
    measurable: bool = False  # Set by `correct`, which allows for multiple comparisons.


def paired(first: Floats, second: Floats, clusters: Clusters | None = None) -> Difference | None:
    """Return `first` minus `second` on the items that both have."""
    return _sign_flip_tests((first - second)[np.newaxis], clusters)[0]


def paired_over_range(
    first: tuple[Floats, Floats], second: tuple[Floats, Floats], clusters: Clusters | None = None
) -> Difference | None:
    """Like `paired`, but each side has two scores: with unclear readings wrong, and right."""
    return against_each(first, (second[0][np.newaxis], second[1][np.newaxis]), clusters)[0]


def against_each(
    first: tuple[Floats, Floats], others: tuple[Floats, Floats], clusters: Clusters | None = None
) -> list[Difference | None]:
    """`paired_over_range` against each row of `others`, all at once.

    The interval covers the whole range, and the p-value is that of the least favourable case.
    """
    found = _sign_flip_tests(first[0] - others[0], clusters)
    # A comparison with NaN is false, so an item with no score has no range.
    rows = np.flatnonzero((others[1] > others[0]).any(axis=1) | (first[1] > first[0]).any())
    if not len(rows):
        return found
    leasts = _sign_flip_tests(first[0] - others[1][rows], clusters)
    mosts = _sign_flip_tests(first[1] - others[0][rows], clusters)
    for row, least, most in zip(rows.tolist(), leasts, mosts, strict=True):
        if (own := found[row]) and least and most:
            own.interval = least.interval[0], most.interval[1]
            nearest = least if least.value > 0 else most if most.value < 0 else None
            own.p_value = max(own.p_value, nearest.p_value) if nearest else 1.0
    return found


@np.errstate(divide="ignore", invalid="ignore")  # Rows with no difference are set apart below.
def _sign_flip_tests(by_item: Floats, clusters: Clusters | None) -> list[Difference | None]:
    """Tests each row of differences, in which NaN stands for an item that one side lacks.

    If two models are equal, each cluster's difference is equally likely to have either sign. The
    test is exact when all differences have one size (McNemar's test). Otherwise it uses the normal
    approximation with a continuity correction. A t test would wrongly trust three items that agree.
    """
    is_known = ~np.isnan(by_item)
    gaps, count = np.where(is_known, by_item, 0.0), is_known.sum(axis=1)
    even, least_margin = count.astype(float), np.zeros(len(count))
    if clusters is not None and len(clusters):
        members, gaps = (_cluster_sums(each, clusters) for each in (is_known.astype(float), gaps))
        even = count**2 / (members**2).sum(axis=1)
        least_margin = _jackknife_margins(members, gaps, even)
    sizes = np.abs(gaps)
    differs = sizes > _ROUNDING
    differing, total = differs.sum(axis=1), gaps.sum(axis=1)
    spread = np.sqrt(np.einsum("ij,ij->i", sizes, sizes))
    step = np.where(differs, sizes, np.inf).min(axis=1, initial=np.inf)

    tail = ndtr((step - np.abs(total)) / spread)
    exact = (differing > 0) & (sizes.max(axis=1, initial=0) - step < _ROUNDING)
    minority = np.round((differing - np.abs(total) / step) / 2)
    tail[exact] = bdtr(minority[exact], differing[exact], 0.5)

    # Where no cluster differed, by the rule of three at most 3 in n would differ on new items.
    value = np.where(differing, total / count, 0.0)
    margin = np.where(differing, np.maximum((_Z * spread + step) / count, least_margin), 3 / even)
    p_value = np.where(differing, np.minimum(1.0, 2 * tail), 1.0)
    # Where the test is significant, keep the interval on one side of zero.
    low = np.maximum(value - margin, np.where((p_value <= ALPHA) & (value > 0), 0.0, -1.0))
    high = np.minimum(value + margin, np.where((p_value <= ALPHA) & (value <= 0), 0.0, 1.0))
    columns = (each.tolist() for each in (value, low, high, count, p_value))
    return [
        Difference(gap, (least, most), items, p) if items else None
        for gap, least, most, items, p in zip(*columns, strict=True)
    ]


def _cluster_sums(values: Floats, clusters: Clusters) -> Floats:
    order = clusters.argsort(kind="stable")
    starts = np.unique(clusters[order], return_index=True)[1]
    return np.add.reduceat(values[:, order], starts, axis=1)


def _jackknife_margins(members: Floats, gaps: Floats, even: Floats) -> Floats:
    """A large cluster pulls the mean towards itself, which makes its own error look small."""
    count, present = members.sum(axis=1, keepdims=True), np.count_nonzero(members, axis=1)
    errors = (gaps - members * gaps.sum(axis=1, keepdims=True) / count) / (count - members)
    is_clustered = present < count[:, 0]
    margins = np.where(is_clustered, 2.0, 0.0)  # With one cluster, the difference could be any.
    rows = is_clustered & (present > 1)
    distinct, places = np.unique(even[rows], return_inverse=True)
    quantiles = np.array([t_quantile(each - 1) for each in distinct.tolist()])
    margins[rows] = quantiles[places] * np.sqrt((errors[rows] ** 2).sum(axis=1))
    return margins


def unpaired(
    first: Floats, second: Floats, clusters: tuple[Clusters, Clusters] | None = None
) -> Difference | None:
    """Return `first` minus `second` by Welch's test. A cluster may have items in both sets."""
    groups = [group[~np.isnan(group)] for group in (first, second)]
    if min(map(len, groups)) < 2:
        return None
    # Add an item at 0 and one at 1 to each set (Agresti and Caffo), so that a set with a perfect
    # score does not get a variance of zero.
    variances = [float(np.append(group, (0, 1)).var()) / len(group) for group in groups]
    counts, shared = [float(len(group)) for group in groups], 0.0
    if clusters:
        known = 1 + max(int(each.max()) for each in clusters)
        sides = [by_cluster(*side, known) for side in zip((first, second), clusters, strict=True)]
        if min(np.count_nonzero(members) for members, _ in sides) < 2:
            return None
        errors = [_errors(*side) for side in sides]
        counts = [even_clusters(members.tolist()) for members, _ in sides]
        variances = [
            float(own @ own) + 0.5 / (len(group) * count)
            for own, group, count in zip(errors, groups, counts, strict=True)
        ]
        shared = 2 * float(errors[0] @ errors[1])
    freedom = sum(variances) ** 2 / sum(
        variance**2 / (count - 1) for variance, count in zip(variances, counts, strict=True)
    )
    if shared:  # Clusters that span both sets must not count twice in the degrees of freedom.
        freedom = min(freedom, max(counts) - 1)
    value, error = float(groups[0].mean() - groups[1].mean()), math.sqrt(sum(variances) - shared)
    margin = float(stdtrit(freedom, 1 - ALPHA / 2)) * error
    p_value = 2 * float(stdtr(freedom, -abs(value) / error))
    return Difference(value, _around(value, margin), sum(map(len, groups)), p_value)


def _errors(members: Floats, totals: Floats) -> Floats:
    """Each cluster's part in the error of the mean, with Bell and McCaffrey's correction."""
    count = members.sum()
    residuals = totals - members * totals.sum() / count
    return np.asarray(residuals / np.sqrt(count * (count - members)))


def correct(family: Sequence[Difference]) -> None:
    """Mark the differences that are significant after Holm's correction for multiple tests."""
    for place, difference in enumerate(sorted(family, key=lambda each: each.p_value)):
        if difference.p_value > ALPHA / (len(family) - place):
            return
        difference.measurable = True


def contenders(family: Sequence[Difference], one: Difference | None) -> int:
    """Return how many comparisons share `ALPHA` when Holm's method tests the difference `one`."""
    return 1 + sum(not other.measurable for other in family if other is not one)


def _around(value: float, margin: float) -> tuple[float, float]:
    return max(-1.0, value - margin), min(1.0, value + margin)

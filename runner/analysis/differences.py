"""Differences between mean item scores, and whether they are more than chance."""

import math
from collections.abc import Sequence

import msgspec
import numpy as np
from scipy.special import bdtr, ndtr, ndtri, stdtr, stdtrit

from evalq.runner.analysis.gradebook import Floats

ALPHA = 0.05
_Z = float(ndtri(1 - ALPHA / 2))
_ROUNDING = 1e-9


class Difference(msgspec.Struct):
    value: float
    interval: tuple[float, float]  # 95%, for this difference taken alone.
    items: int
    p_value: float
    measurable: bool = False  # Set by a correction, which knows how many were looked at.


def paired(first: Floats, second: Floats) -> Difference | None:
    """`first` less `second`, on the items that both have.

    If two models are equal, each item's difference is as likely to have the other sign. That test
    is exact where the differences are of one size (McNemar's), and else approximated by the normal,
    with a continuity correction. Unlike a t test, it is not convinced by three items that agree.
    """
    gaps = first - second
    gaps = gaps[~np.isnan(gaps)]
    if not (count := len(gaps)):
        return None
    sizes = np.abs(gaps[np.abs(gaps) > _ROUNDING])
    if not len(sizes):
        # No item differed, and by the rule of three no more than 3 in `count` would.
        return Difference(0.0, _around(0.0, 3 / count), count, 1.0)
    total, spread, step = float(gaps.sum()), math.sqrt(sizes @ sizes), float(sizes.min())
    if sizes.max() - step < _ROUNDING:
        minority = round((len(sizes) - abs(total) / step) / 2)
        tail = float(bdtr(minority, len(sizes), 0.5))
    else:
        tail = float(ndtr((step - abs(total)) / spread))
    value, p_value = total / count, min(1.0, 2 * tail)
    return Difference(value, _around(value, (_Z * spread + step) / count), count, p_value)


def unpaired(first: Floats, second: Floats) -> Difference | None:
    """`first` less `second`, for two sets of items, by Welch's test."""
    groups = [group[~np.isnan(group)] for group in (first, second)]
    if min(map(len, groups)) < 2:
        return None
    # After Agresti and Caffo, each set gains an item at 0 and one at 1: a set that is all right
    # is not thereby known exactly.
    variances = [float(np.append(group, (0, 1)).var()) / len(group) for group in groups]
    freedom = sum(variances) ** 2 / sum(
        variance**2 / (len(group) - 1) for variance, group in zip(variances, groups, strict=True)
    )
    value, error = float(groups[0].mean() - groups[1].mean()), math.sqrt(sum(variances))
    margin = float(stdtrit(freedom, 1 - ALPHA / 2)) * error
    p_value = 2 * float(stdtr(freedom, -abs(value) / error))
    return Difference(value, _around(value, margin), sum(map(len, groups)), p_value)


def correct(family: Sequence[Difference]) -> None:
    """Holm's method: the chance that any of them is wrongly called measurable is `ALPHA`."""
    for place, difference in enumerate(sorted(family, key=lambda each: each.p_value)):
        if difference.p_value > ALPHA / (len(family) - place):
            return
        difference.measurable = True


def _around(value: float, margin: float) -> tuple[float, float]:
    return max(-1.0, value - margin), min(1.0, value + margin)

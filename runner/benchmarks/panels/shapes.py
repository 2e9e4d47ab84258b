"""The seven shapes. Each changes a quiet series in place, from the minute `bend`."""

from collections.abc import Callable
from random import Random

import numpy as np

from evalq.runner.benchmarks.panels.series import Metric, Series, climb, noise, pin_under

# Says whether the series ends at its earlier level.
Shape = Callable[[Random, Metric, Series, int], bool]

_HIGHEST_PERCENT = 85


def _is_cramped(metric: Metric) -> bool:
    """CPU has no room for the usual multiples. The error rate, though also in %, has plenty."""
    return 8 * metric.baseline > metric.ceiling


def _lift(rng: Random, metric: Metric, low: float, high: float) -> float:
    """What to add to the baseline, to reach `low` to `high` times it."""
    if _is_cramped(metric):
        return min(rng.uniform(1.8, 2.4) * metric.baseline, _HIGHEST_PERCENT) - metric.baseline
    return (rng.uniform(low, high) - 1) * metric.baseline


def _step_change(rng: Random, metric: Metric, values: Series, bend: int) -> bool:
    reverts = len(values) - bend > 30 and rng.random() < 0.4
    end = rng.randint(bend + 15, len(values) - 10) if reverts else None
    values[bend:end] += _lift(rng, metric, 2, 5)
    return reverts


def _ramp(rng: Random, metric: Metric, values: Series, bend: int) -> bool:
    if _is_cramped(metric):
        rise = min(rng.uniform(1, 1.3) * metric.baseline, _HIGHEST_PERCENT - metric.baseline)
    else:
        rise = rng.uniform(2, 4) * metric.baseline
    values += max(rise, 15 * metric.noise) * climb(len(values), bend, len(values) - 1 - bend)
    return False


def _spike(rng: Random, metric: Metric, values: Series, bend: int) -> bool:
    values[bend : bend + rng.randint(3, 8)] += _lift(rng, metric, 4, 8)
    return True


def _flapping(rng: Random, metric: Metric, values: Series, bend: int) -> bool:
    phases = np.arange(len(values) - bend) // rng.randint(4, 8)
    # Ending high keeps it from looking recovered, which takes more than a sample or two to see.
    high = (phases % 2 == 0) | (phases >= phases[-3])
    values[bend:] += high * _lift(rng, metric, 3, 4)
    return False


def _plateau(rng: Random, metric: Metric, values: Series, bend: int) -> bool:
    samples, base = len(values), metric.baseline
    cap = metric.ceiling if metric.unit == "%" else round(rng.uniform(2.2, 3) * base, -1)
    minutes = rng.randint(15, min(30, samples - bend - 10))
    rising = base + (cap - base) * climb(samples, bend, minutes) + noise(rng, 0.02 * base, samples)
    values[bend:] = rising[bend:]
    pin_under(rng, values, bend + minutes, cap, 0.002 * cap)
    return False


def _gap(rng: Random, metric: Metric, values: Series, bend: int) -> bool:
    values[bend : bend + rng.randint(10, 25)] = np.nan
    return True


def _none(rng: Random, metric: Metric, values: Series, bend: int) -> bool:
    return True


SHAPES: dict[str, Shape] = {
    "step_change": _step_change,
    "ramp": _ramp,
    "spike": _spike,
    "flapping": _flapping,
    "plateau": _plateau,
    "gap": _gap,
    "none": _none,
}

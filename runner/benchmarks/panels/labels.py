"""Reads labels off the data that will be drawn."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from evalq.runner.benchmarks.panels.series import Series

# The median absolute difference of two unit Gaussians.
_MEDIAN_STEP = 0.954


@dataclass(frozen=True)
class Baseline:
    """Where a series sits, and how much it jitters."""

    mean: float
    sigma: float

    @classmethod
    def of(cls, values: Series) -> Self:
        jitter = np.median(np.abs(np.diff(values)))
        return cls(float(values.mean()), float(jitter) / _MEDIAN_STEP)

    def sigmas_to(self, value: float) -> float:
        return (value - self.mean) / self.sigma


def visible_onset(values: Series, level: Baseline, earliest: int, held: int) -> int | None:
    """The first minute from which the mean of five samples ahead stays 3 sigma up for `held`."""
    ahead = np.lib.stride_tricks.sliding_window_view(values, 5).mean(axis=1)
    raised = ahead > level.mean + 3 * level.sigma
    minutes = range(earliest, len(raised))
    return next((minute for minute in minutes if raised[minute : minute + held].all()), None)


def ends_at(values: Series, level: Baseline) -> bool:
    return abs(level.sigmas_to(values[~np.isnan(values)][-5:].mean())) <= 3

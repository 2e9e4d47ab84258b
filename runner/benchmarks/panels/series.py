"""Metrics, their quiet series, and seeded chance."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from math import inf
from random import Random
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

from evalq.runner.benchmarks.panels.chart import Window

Series = NDArray[np.float64]
T = TypeVar("T")


@dataclass(frozen=True)
class Metric:
    name: str
    unit: str
    baseline: float
    noise: float  # A standard deviation.

    @property
    def ceiling(self) -> float:
        return 100.0 if self.unit == "%" else inf


LATENCY = Metric("p99 latency", "ms", 120, 7)
ERROR_RATE = Metric("error rate", "%", 0.4, 0.08)
CPU = Metric("CPU", "%", 38, 2.5)
QUEUE_DEPTH = Metric("queue depth", "msgs", 850, 60)
REQUESTS = Metric("requests", "req/s", 2400, 90)
METRICS = (LATENCY, ERROR_RATE, CPU, QUEUE_DEPTH, REQUESTS)
SERVICES = ("orders-api", "billing", "login-gw", "catalog", "shipping", "mailer", "ledger-svc")

_TRIES = 200


class Unreadable(Exception):
    """The data do not bear out a label, so the item is made again."""


def first_readable(make: Callable[[Random], T], seed: str) -> T:
    """Each try has a sub-seed of its own, so that no item depends on another."""
    for attempt in range(_TRIES):
        try:
            return make(Random(f"{seed}/{attempt}"))
        except Unreadable as failure:
            reason = failure
    raise Unreadable(f"Item {seed} failed its self-check {_TRIES} times, last because {reason}.")


def pick_window(rng: Random, lengths: Sequence[int]) -> Window:
    return Window(opens=rng.randrange(0, 23 * 60, 15), samples=rng.choice(lengths))


def noise(rng: Random, deviation: float, samples: int) -> Series:
    return np.array([rng.gauss(0, deviation) for _ in range(samples)])


def quiet(rng: Random, metric: Metric, samples: int) -> Series:
    angle = np.linspace(0, rng.uniform(0.5, 2), samples) + rng.random()
    drift = 0.03 * np.sin(2 * np.pi * angle)
    return metric.baseline * (1 + drift) + noise(rng, metric.noise, samples)


def climb(samples: int, start: int, minutes: int) -> Series:
    """0 until `start`, then a straight line that takes `minutes` to reach 1, and stays there."""
    return np.clip((np.arange(samples, dtype=float) - start) / minutes, 0, 1)


def pin_under(rng: Random, values: Series, start: int, cap: float, deviation: float) -> None:
    values[start:] = cap - np.abs(noise(rng, deviation, len(values) - start))


def bounded(values: Series, metric: Metric) -> Series:
    return np.clip(values, 0, metric.ceiling)

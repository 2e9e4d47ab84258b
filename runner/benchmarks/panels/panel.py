"""One panel with one event: its picture, its traps and its answer key."""

from dataclasses import asdict, dataclass
from functools import partial
from random import Random
from typing import Any, Self

import numpy as np

from evalq.runner.benchmarks.panels.chart import Chart, DashedMarker, Line, Look, Plot, Window
from evalq.runner.benchmarks.panels.labels import Baseline, ends_at, visible_onset
from evalq.runner.benchmarks.panels.markers import marker_columns, place_markers
from evalq.runner.benchmarks.panels.series import (
    LATENCY,
    METRICS,
    SERVICES,
    Metric,
    Series,
    Unreadable,
    bounded,
    first_readable,
    pick_window,
    quiet,
)
from evalq.runner.benchmarks.panels.shapes import SHAPES

# How often a panel has 0, 1, 2 and 3 deploy markers.
MARKER_ODDS = (0.15, 0.30, 0.30, 0.25)
# Noise alone reaches about 3 sigma. A sudden event must clear that by a wide margin.
_PLAIN_SIGMAS = 8


@dataclass(frozen=True)
class _Traps:
    log_y: bool
    unit_trap: bool
    truncated_y: bool
    decoy: bool
    clutter: bool

    @classmethod
    def pick(cls, rng: Random, metric: Metric, n_series: int) -> Self:
        log_y = metric.unit != "%" and rng.random() < 0.15
        return cls(
            log_y=log_y,
            unit_trap=metric == LATENCY and rng.random() < 0.5,
            truncated_y=not log_y and rng.random() < 0.2,
            decoy=n_series > 1 and rng.random() < 0.5,
            clutter=rng.random() < 0.3,
        )


@dataclass(frozen=True)
class _Event:
    values: Series
    level: Baseline  # Before the bend.
    bend: int | None  # Where the change was put.
    start: int | None  # Where it can first be seen.
    recovering: bool


def make_panel(
    seed: str, shape: str, look: Look, marker_odds: tuple[float, ...] = MARKER_ODDS
) -> dict[str, Any]:
    """An item's columns. `file` draws the picture when it is called."""
    columns = first_readable(lambda rng: _try_panel(rng, shape, look, marker_odds), seed)
    return {"seed": seed, **columns}


def _try_panel(
    rng: Random, shape: str, look: Look, marker_odds: tuple[float, ...]
) -> dict[str, Any]:
    window, metric = pick_window(rng, (120, 180, 240)), rng.choice(METRICS)
    services = rng.sample(SERVICES, rng.choice((1, 1, 2, 3, 4)))
    traps = _Traps.pick(rng, metric, len(services))
    event = _event(rng, shape, metric, window.samples)
    neighbours = [
        _neighbour(rng, metric, event, swells=traps.decoy and place == 0)
        for place in range(len(services) - 1)
    ]
    plot = _plot(rng, metric, services, np.array([event.values, *neighbours]), traps)
    markers = _markers(rng, window, event, marker_odds)
    return {
        **look._asdict(),
        "n_series": len(services),
        "metric": metric.name,
        "unit": plot.unit,
        "service": services[0],
        "event_type": shape,
        "start_idx": event.start,
        "start_hhmm": window.clock(event.start),
        "bend_idx": event.bend,
        "bend_hhmm": window.clock(event.bend),
        **marker_columns(markers, event.start),
        "recovering": event.recovering,
        "peak_value": round(float(np.nanmax(plot.lines[0].values)), 4),
        "y_axis_label": plot.unit,
        **asdict(traps),
        "n_samples": window.samples,
        "difficulty": sum(asdict(traps).values()) + len(neighbours) + (look.dpi == 75),
        "file": partial(png, Chart(look, window, (plot,), markers, legend=True)),
    }


def _event(rng: Random, shape: str, metric: Metric, samples: int) -> _Event:
    values = quiet(rng, metric, samples)
    bend = rng.randint(samples * 2 // 10, samples * 7 // 10)
    recovering = SHAPES[shape](rng, metric, values, bend)
    values = bounded(values, metric)
    level = Baseline.of(values[:bend])
    if ends_at(values, level) != recovering:
        raise Unreadable("the right edge contradicts the recovering label")
    if shape == "none":
        return _Event(values, level, None, None, recovering)
    start: int | None = bend
    if shape in ("ramp", "plateau"):
        start = visible_onset(values, level, earliest=bend, held=15)
    elif shape != "gap" and level.sigmas_to(values[bend : bend + 3].min()) < _PLAIN_SIGMAS:
        start = None
    if start is None:
        raise Unreadable("the event is lost in the noise")
    return _Event(values, level, bend, start, recovering)


def _neighbour(rng: Random, metric: Metric, event: _Event, swells: bool) -> Series:
    samples, has_gap = len(event.values), np.isnan(event.values).any()
    scale = rng.choice((0.45, 1.8)) if has_gap else rng.uniform(0.6, 1.4)
    values = scale * quiet(rng, metric, samples)
    if swells:
        values *= 1 + rng.uniform(0.3, 0.6) * np.sin(np.linspace(0, np.pi, samples))
    level = Baseline.of(values)
    if has_gap and abs(level.mean - event.level.mean) < 6 * max(level.sigma, event.level.sigma):
        raise Unreadable("another line hides the gap")
    return bounded(values, metric)


def _plot(rng: Random, metric: Metric, services: list[str], rows: Series, traps: _Traps) -> Plot:
    if traps.unit_trap:
        rows = rows / 1000
    low, high = float(np.nanmin(rows)), float(np.nanmax(rows))
    limits = (0.0, 1.15 * high)
    if traps.log_y:
        limits = (0.8 * low, 1.4 * high)
    elif traps.truncated_y:
        limits = (0.97 * low, 1.08 * high)
    # Clutter must not give the peak away, so its text holds no value of any series, and its line
    # is at no fixed share of the largest.
    threshold = low + rng.uniform(0.4, 0.85) * (high - low)
    note = f"{rows.shape[1]} points · refresh 1m · alert rule {rng.randint(11, 99)}"
    return Plot(
        title=f"{metric.name} — {services[0]}",
        unit="s" if traps.unit_trap else metric.unit,
        lines=tuple(map(Line, services, map(tuple, rows.tolist()))),
        limits=limits,
        log_y=traps.log_y,
        threshold=threshold if traps.clutter else None,
        note=note if traps.clutter else "",
    )


def _markers(
    rng: Random, window: Window, event: _Event, odds: tuple[float, ...]
) -> tuple[DashedMarker, ...]:
    count = rng.choices(range(len(odds)), odds)[0]
    at, onset = [], range(0)
    if event.bend is not None and event.start is not None:
        onset = range(event.bend, event.start + 1)
        if count and rng.random() < 0.7:
            at = [event.start]
    return place_markers(rng, window, count, at=at, clear_of=onset, clearance=8, spacing=14)


def png(chart: Chart) -> bytes:
    from evalq.runner.benchmarks.panels.draw import draw  # Matplotlib loads only if it is needed.

    return draw(chart)

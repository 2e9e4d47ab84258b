"""One incident on stacked panels: which signal moved first, and which followed."""

from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from itertools import accumulate
from random import Random
from typing import Any

from evalq.runner.benchmarks.panels.chart import Chart, DashedMarker, Line, Look, Plot, Window
from evalq.runner.benchmarks.panels.labels import Baseline, visible_onset
from evalq.runner.benchmarks.panels.markers import marker_columns, place_markers
from evalq.runner.benchmarks.panels.panel import png
from evalq.runner.benchmarks.panels.series import (
    CPU,
    ERROR_RATE,
    LATENCY,
    SERVICES,
    Metric,
    Series,
    Unreadable,
    bounded,
    climb,
    first_readable,
    pick_window,
    pin_under,
    quiet,
)

SIGNALS = {"latency": LATENCY, "errors": ERROR_RATE, "saturation": CPU}
CPU_LIMIT = 96


def make_incident(seed: str, look: Look) -> dict[str, Any]:
    """An item's columns. `file` draws the picture when it is called."""
    order = pick_order(seed)
    return {"seed": seed, **first_readable(lambda rng: _try_incident(rng, look, order), seed)}


def _try_incident(rng: Random, look: Look, order: list[str]) -> dict[str, Any]:
    window = pick_window(rng, (150, 180, 210))
    onsets = pick_onsets(rng, window, order, apart=(8, 20))
    first = min(onsets.values())
    series = {}
    for name, metric in SIGNALS.items():
        values = series[metric] = quiet(rng, metric, window.samples)
        if name in onsets:
            raise_suddenly(rng, metric, values, onsets[name])
        check_onset(values, onsets.get(name), calm_until=first - 2, late_by=4)
    at = [first] if rng.random() < 0.7 else []
    markers = incident_markers(rng, window, at, clear_of=onsets.values())
    return incident_columns(rng, look, window, series, onsets, markers)


def pick_order(seed: str) -> list[str]:
    """Picked once for all tries, or the self-check would favour the orders that pass it easily."""
    rng = Random(seed)
    return rng.sample(list(SIGNALS), 2 if rng.random() < 0.4 else 3)


def pick_onsets(
    rng: Random, window: Window, order: list[str], apart: tuple[int, int], first: int | None = None
) -> dict[str, int]:
    """The minute at which each signal starts to move, earliest first."""
    first = first or rng.randint(window.samples // 4, window.samples // 2)
    minutes = list(accumulate((rng.randint(*apart) for _ in order[1:]), initial=first))
    if window.samples - minutes[-1] < 25:
        raise Unreadable("the last signal moves too near the edge")
    return dict(zip(order, minutes, strict=True))


def full_rise(rng: Random, metric: Metric) -> float:
    return CPU_LIMIT - CPU.baseline if metric == CPU else rng.uniform(2, 4) * metric.baseline


def raise_suddenly(rng: Random, metric: Metric, values: Series, onset: int) -> None:
    if metric == CPU:
        raise_over(rng, metric, values, onset, minutes=rng.randint(8, 15))
    else:
        values[onset:] += full_rise(rng, metric)


def raise_over(rng: Random, metric: Metric, values: Series, onset: int, minutes: int) -> None:
    values += full_rise(rng, metric) * climb(len(values), onset, minutes)
    if metric == CPU and onset + minutes < len(values):
        pin_under(rng, values, onset + minutes, CPU_LIMIT, 0.6)


def check_onset(values: Series, onset: int | None, calm_until: int, late_by: int) -> int | None:
    """When the signal is seen to move: soon after its onset, or never if it has none."""
    earliest = 0 if onset is None else onset - 3
    seen = visible_onset(values, Baseline.of(values[:calm_until]), earliest, held=10)
    if onset is None and seen is not None:
        raise Unreadable("a flat signal seems to move")
    if onset is not None and (seen is None or seen > onset + late_by):
        raise Unreadable("a signal's onset is lost in the noise")
    return seen


def incident_markers(
    rng: Random, window: Window, at: Sequence[int], clear_of: Iterable[int]
) -> tuple[DashedMarker, ...]:
    count = rng.choices((1, 2, 3), (0.3, 0.4, 0.3))[0]
    return place_markers(rng, window, count, at=at, clear_of=clear_of, clearance=10, spacing=18)


def incident_columns(
    rng: Random,
    look: Look,
    window: Window,
    series: Mapping[Metric, Series],
    onsets: dict[str, int],
    markers: tuple[DashedMarker, ...],
) -> dict[str, Any]:
    service, order = rng.choice(SERVICES), list(onsets)
    plots = tuple(_plot(metric, service, values) for metric, values in series.items())
    return {
        **look._asdict(),
        "service": service,
        "moving": sorted(order),
        "n_moving": len(order),
        "first_mover": order[0],
        "order": order,
        "start_hhmm": window.clock(onsets[order[0]]),
        "onsets": onsets,
        **marker_columns(markers, onsets[order[0]]),
        "n_samples": window.samples,
        "file": partial(png, Chart(look, window, plots, markers)),
    }


def _plot(metric: Metric, service: str, values: Series) -> Plot:
    line = Line(service, tuple(bounded(values, metric).tolist()))
    return Plot(f"{metric.name} — {service}", metric.unit, (line,), (0, 1.18 * max(line.values)))

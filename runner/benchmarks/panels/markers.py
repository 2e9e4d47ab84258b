"""Places deploy markers, so that each is plainly at a change or plainly away from all."""

from collections.abc import Iterable, Sequence
from random import Random

from evalq.runner.benchmarks.panels.chart import DashedMarker, Window
from evalq.runner.benchmarks.panels.series import Unreadable

_EDGE_MINUTES = 5


def place_markers(
    rng: Random,
    window: Window,
    count: int,
    *,
    at: Sequence[int],
    clear_of: Iterable[int],
    clearance: int,
    spacing: int,
) -> tuple[DashedMarker, ...]:
    """One marker within a minute of each of `at`, and strays to make up `count`."""
    minutes = [minute + rng.randint(-1, 1) for minute in at]
    free = set(range(_EDGE_MINUTES, window.samples - _EDGE_MINUTES))
    for change in clear_of:
        free -= set(range(change - clearance + 1, change + clearance))
    while len(minutes) < count:
        spaced = [m for m in sorted(free) if all(abs(m - taken) >= spacing for taken in minutes)]
        if not spaced:
            raise Unreadable("the markers do not fit")
        minutes.append(rng.choice(spaced))
    letters = sorted(rng.sample("ABC", len(minutes)))
    return tuple(map(DashedMarker, letters, sorted(minutes)))


def marker_columns(markers: Sequence[DashedMarker], start: int | None) -> dict[str, object]:
    at_start = (m.letter for m in markers if start is not None and abs(m.minute - start) <= 1)
    return {
        "implicated_deploy": next(at_start, "none"),
        "markers": dict(markers),
        "dashed_marker_count": len(markers),
    }

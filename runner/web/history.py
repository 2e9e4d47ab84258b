"""Samples a run's call rate for the live chart, since the store keeps only totals."""

from bisect import bisect_right
from collections.abc import Sequence
from typing import NamedTuple

from evalq.workers.store.state import RunState

_MOST_SAMPLES = 120
_RATE_OVER_S = 5
# A rate limit far above the rate would flatten the chart, so it is drawn off the top instead.
_MOST_LIMIT_OVER_RATE = 2
_HEADROOM = 1.15


class _Counts(NamedTuple):
    calls: int
    refused: int
    limit_rpm: float | None


class _Sample(NamedTuple):
    at_s: float
    lanes: list[_Counts]

    def of(self, lane: int) -> _Counts:
        """A run may gain lanes, which had made no call until then."""
        return self.lanes[lane] if lane < len(self.lanes) else _Counts(0, 0, None)


class Point(NamedTuple):
    at_s: float
    rpm: float
    limit_rpm: float | None
    refused: bool  # Whether a call was rate-limited since the previous point.


class History:
    """Covers a whole run in bounded memory, by dropping every other sample when it has too many."""

    def __init__(self) -> None:
        self._samples: list[_Sample] = []
        self._step_s = 0.0

    def observe(self, state: RunState) -> None:
        lanes = [
            _Counts(sum(lane.calls.values()), lane.calls.get("rate_limit", 0), limit.rpm)
            for lane, limit in zip(state.lanes, state.limits, strict=True)
        ]
        samples = self._samples
        # The last sample is kept only if it came a full step after the one before it.
        if len(samples) > 1 and samples[-1].at_s - samples[-2].at_s < self._step_s:
            samples.pop()
        samples.append(_Sample(state.now_ms / 1000, lanes))
        if len(samples) > _MOST_SAMPLES:
            del samples[1::2]
            self._step_s = self.span_s / len(samples)

    @property
    def span_s(self) -> float:
        return self._samples[-1].at_s - self._samples[0].at_s if self._samples else 0.0

    def points(self, lane: int) -> list[Point]:
        samples, points = self._samples, []
        times = [sample.at_s for sample in samples]
        for index, sample in enumerate(samples[1:], 1):
            earlier = samples[max(0, bisect_right(times, sample.at_s - _RATE_OVER_S) - 1)]
            if sample.at_s > earlier.at_s:
                now, before = sample.of(lane), samples[index - 1].of(lane)
                rpm = 60 * (now.calls - earlier.of(lane).calls) / (sample.at_s - earlier.at_s)
                points.append(Point(sample.at_s, rpm, now.limit_rpm, now.refused > before.refused))
        return points


class RateChart(NamedTuple):
    """One model's call rate and rate limit, as SVG paths in a box of 100 by 100."""

    rate: str
    area: str
    limit: str
    refusals: str
    peak_rpm: float


def draw(points: Sequence[Point]) -> RateChart | None:
    peak = max((point.rpm for point in points), default=0)
    if not peak or points[-1].at_s <= points[0].at_s:
        return None
    limits = [point.limit_rpm for point in points if point.limit_rpm]
    near = [limit for limit in limits if limit <= _MOST_LIMIT_OVER_RATE * peak]
    top, start, end = _HEADROOM * max([peak, *near]), points[0].at_s, points[-1].at_s

    def x(point: Point) -> str:
        return f"{100 * (point.at_s - start) / (end - start):.1f}"

    def at(point: Point, rpm: float) -> str:
        return f"{x(point)},{100 - 100 * rpm / top:.0f}"

    rate = " ".join(at(point, point.rpm) for point in points)
    limit = " ".join(at(point, point.limit_rpm) for point in points if point.limit_rpm)
    return RateChart(
        rate=f"M{rate}",
        area=f"M0,100 {rate} 100,100Z",
        limit=f"M{limit}" if limit else "",
        refusals="".join(f"M{x(point)},100V82" for point in points if point.refused),
        peak_rpm=peak,
    )

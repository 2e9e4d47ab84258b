"""The geometry of a lane's small chart: its rate under its limit, in a box of 100 by 100."""

from collections.abc import Sequence
from typing import NamedTuple

from evalq.runner.web.history import Point

# A limit far above the rate would flatten it, so such a limit runs off the top instead.
_MOST_LIMIT_OVER_RATE = 2
_HEADROOM = 1.15


class Chart(NamedTuple):
    """SVG paths."""

    rate: str
    area: str
    limit: str
    refusals: str
    peak_rpm: float


def draw(points: Sequence[Point]) -> Chart | None:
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
    return Chart(
        rate=f"M{rate}",
        area=f"M0,100 {rate} 100,100Z",
        limit=f"M{limit}" if limit else "",
        refusals="".join(f"M{x(point)},100V82" for point in points if point.refused),
        peak_rpm=peak,
    )

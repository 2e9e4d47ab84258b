"""Computes the scales and positions for the report's charts. The templates draw them."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from evalq.runner.analysis.cost import Offer
from evalq.runner.analysis.standing import Standing

_STEPS = (0.01, 0.02, 0.05, 0.1, 0.2, 0.25, 0.5)
_MOST_TICKS = 7
_MARGIN_LEFT, _MARGIN_RIGHT, _MARGIN_TOP, _MARGIN_BOTTOM = 46, 14, 36, 44
_CHARACTER_WIDTH, _LINE_HEIGHT, _DOT = 6.9, 13, 6
_LONGEST_NAME = 33
_MOST_NAMES = 60  # More would not fit. Every dot still has its name as a tooltip.
_MOST_LANES = 16


@dataclass(frozen=True)
class Scale:
    low: float
    high: float
    ticks: Sequence[float]
    logarithmic: bool = False

    def share(self, value: float) -> float:
        """Return the value's position along the axis, from 0 to 1."""
        value = min(max(value, self.low), self.high)
        if self.logarithmic:
            return math.log(value / self.low) / math.log(self.high / self.low)
        return (value - self.low) / (self.high - self.low)


def linear_scale(values: Iterable[float]) -> Scale:
    """Return an axis with round ticks, for scores or differences between scores."""
    known = list(values) or [0.0, 1.0]
    least, most = min(known), max(known)
    step = next((each for each in _STEPS if (most - least) / each <= _MOST_TICKS - 2), _STEPS[-1])
    last = math.ceil(round(most / step, 9))
    first = min(math.floor(round(least / step, 9)), last - 1)
    ticks = [round(count * step, 9) for count in range(first, last + 1)]
    return Scale(ticks[0], ticks[-1], ticks)


def _cost_scale(costs: Sequence[float], most_ticks: int) -> Scale:
    """Return a logarithmic axis for costs. A model that costs nothing sits on its left edge."""
    paid = [cost for cost in costs if cost]
    low, high = min(paid) / 1.7, max(paid) * 1.7
    powers = range(math.floor(math.log10(low)), math.ceil(math.log10(high)))
    for digits in ((1, 2, 5), (1, 3), (1,)):
        every = (digit * 10.0**power for power in powers for digit in digits)
        ticks = [tick for tick in every if low <= tick <= high]
        if len(ticks) <= most_ticks:
            break
    return Scale(low, high, ticks, logarithmic=True)


class Box(NamedTuple):
    left: float
    top: float
    right: float
    bottom: float

    def overlaps(self, other: "Box") -> bool:
        across = self.left < other.right and other.left < self.right
        return across and self.top < other.bottom and other.top < self.bottom


class Dot(NamedTuple):
    offer: Offer
    x: float
    y: float
    name: str
    label: Box | None  # None if there is no room for the model's name.


class Scatter:
    """Cost against score. `every` sets the axes, so that several charts can share them."""

    def __init__(self, every: Sequence[Offer], width: int, height: int) -> None:
        self.width, self.height = width, height
        self.plot = Box(_MARGIN_LEFT, _MARGIN_TOP, width - _MARGIN_RIGHT, height - _MARGIN_BOTTOM)
        self.costs = _cost_scale([offer.cost_usd for offer in every], width // 90)
        self.scores = linear_scale(offer.score for offer in every)
        # Drop a provider prefix that all the names share, since it only crowds the chart.
        prefixes = {offer.model.partition("/")[0] + "/" for offer in every}
        self._prefix = prefixes.pop() if len(prefixes) == 1 else ""

    def x(self, cost_usd: float) -> float:
        plot = self.plot
        return round(plot.left + self.costs.share(cost_usd) * (plot.right - plot.left), 1)

    def y(self, score: float) -> float:
        plot = self.plot
        return round(plot.bottom - self.scores.share(score) * (plot.bottom - plot.top), 1)

    def dots(self, offers: Sequence[Offer], first: Sequence[Offer] = ()) -> list[Dot]:
        """Place each model's dot and name. The names of those in `first` are placed first."""
        ordered = [*first, *(offer for offer in offers if offer not in first)]
        spots = [(self.x(offer.cost_usd), self.y(offer.score)) for offer in ordered]
        taken = [Box(x - _DOT, y - _DOT, x + _DOT, y + _DOT) for x, y in spots]
        dots: list[Dot] = []
        for offer, (x, y) in zip(ordered, spots, strict=True):
            is_named = len(dots) < _MOST_NAMES
            name = shortened(offer.model.removeprefix(self._prefix), _LONGEST_NAME)
            free = (
                box
                for box in self._places(x, y, len(name) * _CHARACTER_WIDTH)
                if not any(map(box.overlaps, taken))
            )
            if label := next(free, None) if is_named else None:
                taken.append(label)
            dots.append(Dot(offer, x, y, name, label))
        return dots

    def _places(self, x: float, y: float, width: float) -> Iterable[Box]:
        gap = _DOT + 1
        above, level, below = y - gap - _LINE_HEIGHT, y - _LINE_HEIGHT / 2, y + gap
        before, centred, after = x - gap - 2 - width, x - width / 2, x + gap + 2
        corners = [(centred, above), (after, level), (before, level), (centred, below)]
        corners += [(left, top) for top in (above, below) for left in (x - width, x)]
        corners += [(centred, above - _LINE_HEIGHT), (centred, below + _LINE_HEIGHT)]
        for left, top in corners:
            box = Box(left, top, left + width, top + _LINE_HEIGHT)
            if box.left >= self.plot.left and box.right <= self.width and box.top >= 0:
                yield box


def shortened(name: str, most: int) -> str:
    """Cuts out the middle of a long name, since similar names often differ only at the end."""
    return name if len(name) <= most else f"{name[: most // 2]}…{name[-((most - 1) // 2) :]}"


def lanes(groups: Sequence[Sequence[str]]) -> list[list[Sequence[str]]]:
    """Packs the leaderboard's group bars, which come in order, into few columns.

    There are none if it would take too many to be read. `alike_ranks` then says the same.
    """
    found: list[list[Sequence[str]]] = []
    for group in groups:
        if lane := next((each for each in found if group[0] not in each[-1]), None):
            lane.append(group)
        else:
            found.append([group])
        if len(found) > _MOST_LANES:
            return []
    return found


def alike_ranks(groups: Sequence[Sequence[str]], rows: Sequence[Standing]) -> dict[str, str]:
    """For each model, the ranks that its groups span, such as "3–41"."""
    ranks = {row.label: row.rank for row in rows}
    firsts = {label: group[0] for group in reversed(groups) for label in group}
    lasts = {label: group[-1] for group in groups for label in group}
    return {label: f"{ranks[first]}–{ranks[lasts[label]]}" for label, first in firsts.items()}

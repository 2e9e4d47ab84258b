"""A picture as plain data, so that it can be kept and drawn later, in another process."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Literal, NamedTuple, TypeVar

T = TypeVar("T")
Theme = Literal["dark", "light"]


class Look(NamedTuple):
    theme: Theme
    dpi: int


LOOKS = (Look("dark", 75), Look("light", 75), Look("light", 200), Look("dark", 200))


def in_every_look(kinds: Iterable[T], times: int) -> Iterator[tuple[T, Look]]:
    # Each kind starts on another look, so that an evenly spaced sample meets them all.
    for row, kind in enumerate(kinds):
        for column in range(len(LOOKS) * times):
            yield kind, LOOKS[(row + column // times) % len(LOOKS)]


@dataclass(frozen=True)
class Window:
    """The time axis, with one sample a minute."""

    opens: int  # Minutes after midnight.
    samples: int

    def clock(self, minute: int | None) -> str:
        if minute is None:
            return "none"
        return "{:02}:{:02}".format(*divmod((self.opens + minute) % 1440, 60))

    @property
    def ticks(self) -> range:
        # Where Matplotlib's 30-minute locator put the original's ticks. They miss :00 and :30,
        # and round ticks would make an easier test.
        return range(-115 * (self.samples - 1) // 100 % 30, self.samples, 30)


class Line(NamedTuple):
    name: str
    values: tuple[float, ...]  # NaN where a sample is missing.


class DashedMarker(NamedTuple):
    letter: str
    minute: int


@dataclass(frozen=True)
class Plot:
    title: str
    unit: str
    lines: tuple[Line, ...]  # The primary series first.
    limits: tuple[float, float]
    log_y: bool = False
    threshold: float | None = None
    note: str = ""


@dataclass(frozen=True)
class Chart:
    """Plots stacked over one time axis. The markers run through all of them."""

    look: Look
    window: Window
    plots: tuple[Plot, ...]
    markers: tuple[DashedMarker, ...]
    legend: bool = False

"""Draws a chart as a Grafana-style PNG."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from matplotlib.ticker import Locator, LogLocator, MaxNLocator

from evalq.runner.benchmarks.panels.canvas import Canvas
from evalq.runner.benchmarks.panels.chart import Chart, Plot


class _Palette(NamedTuple):
    background: str
    text: str
    grid: str
    lines: tuple[str, ...]
    marker: str
    threshold: str


_PALETTES = {
    "dark": _Palette(
        "#181b1f",
        "#d8d9da",
        "#33373d",
        ("#73bf69", "#f2cc0c", "#5794f2", "#ff9830"),
        "#ca95e5",
        "#f2495c",
    ),
    "light": _Palette(
        "#ffffff",
        "#24292e",
        "#dfe1e4",
        ("#37872d", "#cc9d00", "#1f60c4", "#fa6400"),
        "#8f3bb8",
        "#e02f44",
    ),
}

# In points: 8 inches wide; 3.2 high for one plot, 2.2 for each of several.
_WIDTH, _SINGLE_HEIGHT, _STACKED_HEIGHT = 576, 230.4, 158.4
_LEFT, _RIGHT = 52, 562
_TITLE_HEIGHT, _CLOCK_HEIGHT, _LEGEND_HEIGHT = 25, 22, 16
_LABEL_WIDTH, _LABEL_HEIGHT = 46, 11
_SMALL = 9


def draw(chart: Chart) -> bytes:
    palette = _PALETTES[chart.look.theme]
    height = max(_SINGLE_HEIGHT, _STACKED_HEIGHT * len(chart.plots))
    canvas = Canvas(_WIDTH, height, chart.look.dpi, palette.background)
    legend_height = _LEGEND_HEIGHT if chart.legend else 0
    row = (height - _CLOCK_HEIGHT - legend_height) / len(chart.plots)
    for place, plot in enumerate(chart.plots):
        frame = _Frame(canvas, palette, chart, plot, place * row + _TITLE_HEIGHT, (place + 1) * row)
        frame.draw_grid()
        frame.draw_markers(labelled=place == 0)
        frame.draw_plot()
    frame.draw_clock()
    if chart.legend:
        frame.draw_legend()
    return canvas.png()


def _value_ticks(plot: Plot) -> list[float]:
    low, high = plot.limits
    locator: Locator = MaxNLocator(6, steps=[1, 2, 2.5, 5, 10])
    if plot.log_y:
        # Enough labels that a peak between two of them can be read to within 10%.
        steps = (1, 1.5, 2, 3, 5, 7) if high / low > 4 else (1, 1.2, 1.5, 2, 2.5, 3, 4, 5, 6, 8)
        locator = LogLocator(subs=steps, numticks=99)
    return [tick for tick in locator.tick_values(low, high) if low <= tick <= high]


@dataclass(frozen=True)
class _Frame:
    """One plot's part of the canvas."""

    canvas: Canvas
    palette: _Palette
    chart: Chart
    plot: Plot
    top: float
    bottom: float

    def x(self, minute: int) -> float:
        return _LEFT + (_RIGHT - _LEFT) * minute / (self.chart.window.samples - 1)

    def ys(self, *values: float) -> list[float]:
        points = np.array([*self.plot.limits, *values])
        low, high, *scaled = (np.log(points) if self.plot.log_y else points).tolist()
        return [self.bottom + (self.top - self.bottom) * (v - low) / (high - low) for v in scaled]

    def write(self, x: float, y: float, text: str, anchor: str, size: float = _SMALL) -> None:
        self.canvas.text(x, y, text, self.palette.text, size, anchor)

    def draw_grid(self) -> None:
        ticks = _value_ticks(self.plot)
        for value, y in zip(ticks, self.ys(*ticks), strict=True):
            self.canvas.line((_LEFT, _RIGHT), y, self.palette.grid, 0.8)
            self.write(_LEFT - 4, y, f"{value:g}", "rm")
        for minute in self.chart.window.ticks:
            self.canvas.line(self.x(minute), (self.top, self.bottom), self.palette.grid, 0.8)
        middle = (self.top + self.bottom) / 2
        self.canvas.text(10, middle, self.plot.unit, self.palette.text, 10, "mm", up=True)

    def draw_markers(self, labelled: bool) -> None:
        row, crowded_until = 0, 0.0
        for letter, minute in self.chart.markers:
            x, top = self.x(minute), self.top
            if labelled:
                row = 1 - row if x < crowded_until else 0
                crowded_until = x + _LABEL_WIDTH
                top += row * _LABEL_HEIGHT + 7
                self.canvas.text(x, top, f"deploy {letter}", self.palette.marker, 8.5, "md")
            self.canvas.line(x, (top, self.bottom), self.palette.marker, 1.2, dashes=(4.5, 2.5))

    def draw_plot(self) -> None:
        plot, canvas = self.plot, self.canvas
        if plot.threshold is not None:
            ys = self.ys(plot.threshold)
            canvas.line((_LEFT, _RIGHT), ys, self.palette.threshold, 1.2, dashes=(1.2, 2))
        xs = [self.x(minute) for minute in range(self.chart.window.samples)]
        # The primary series comes last, so that it lies on top.
        for place, line in reversed(list(enumerate(plot.lines))):
            canvas.line(xs, self.ys(*line.values), self.palette.lines[place], 1.3 if place else 1.8)
        self.write(_LEFT, self.top - 9, plot.title, "ls", size=11)
        self.write(_RIGHT, self.top - 9, plot.note, "rs", size=8)

    def draw_clock(self) -> None:
        for minute in self.chart.window.ticks:
            self.canvas.line(self.x(minute), (self.bottom, self.bottom + 3), self.palette.text, 0.8)
            self.write(self.x(minute), self.bottom + 6, self.chart.window.clock(minute), "mt")

    def draw_legend(self) -> None:
        """Under the clock, where it can hide neither a line nor a deploy label."""
        x, y = float(_LEFT), self.bottom + _CLOCK_HEIGHT + 5
        for line, colour in zip(self.plot.lines, self.palette.lines, strict=False):
            self.canvas.line((x, x + 16), y, colour, 2)
            self.write(x + 21, y, line.name, "lm")
            x += 39 + self.canvas.width_of(line.name, _SMALL)

"""Draws a trend: a line for each model, with its 95% interval as a band around it."""

import warnings
from io import BytesIO
from itertools import cycle, product

from matplotlib import style
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from evalq.runner.analysis.trend import Trend
from evalq.runner.report.charts import shortened
from evalq.runner.runs.tags import as_number
from evalq.runner.words import simulated_mark

# Okabe and Ito's colours, which people with colour blindness can tell apart.
_COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#333333")
_MARKERS = "osD^v"
_MOST_BANDS = 4  # More bands would hide the lines, so the intervals are then drawn as thin bars.
_MOST_LINES, _MOST_MARKED, _MOST_TICKS = 14, 40, 12
_LONGEST_NAME, _LONGEST_TICK, _TICK_CHARACTERS = 48, 24, 80
_WIDE_RANGE = 100
_STYLE = {
    "text.parse_math": False,  # A name may hold dollar signs.
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.axisbelow": True,
    "axes.edgecolor": "#9aa4b3",
    "xtick.color": "#5d6675",
    "ytick.color": "#5d6675",
    "grid.color": "#e1e4ea",
    "svg.hashsalt": "evalq",
}


def trend_chart(trend: Trend, form: str = "png") -> bytes:
    """The picture as a file of that form: png, svg or pdf. The trend must have a point."""
    # Of very many models, those with the most points are drawn.
    every = trend.lines()
    drawn = sorted(every, key=lambda name: -len(every[name]))[:_MOST_LINES]
    lines = {name: points for name, points in every.items() if name in drawn}
    # A warning would come for each character that the font lacks.
    with style.context(["default", _STYLE]), warnings.catch_warnings(action="ignore"):
        figure = Figure(figsize=(8, 4.4 + 0.1 * len(lines)), dpi=150, layout="constrained")
        axes = figure.subplots()
        places, handles = _lay_out(axes, trend), []
        for points, (marker, colour) in zip(lines.values(), cycle(product(_MARKERS, _COLOURS))):
            xs = [places[trend.place(point)] for point in points]
            lows, highs = zip(*(point.interval for point in points), strict=True)
            if len(set(xs)) > 1 and len(lines) <= _MOST_BANDS:
                axes.fill_between(xs, lows, highs, color=colour, alpha=0.13, linewidth=0)
            else:
                axes.vlines(xs, lows, highs, color=colour, alpha=0.4, linewidth=1.5)
            size = 5 if len(points) <= _MOST_MARKED else 0
            scores = [point.score for point in points]
            handles += axes.plot(xs, scores, color=colour, marker=marker, markersize=size)
        bottom, top = axes.get_ylim()
        axes.set_ylim(max(bottom, -0.02), min(top, 1.02))
        axes.grid(axis="y")
        axes.set_ylabel("score, with its 95% interval")
        part = f", {len(lines)} of {len(every):,} models" if len(lines) < len(every) else ""
        title = shortened(trend.suite, _LONGEST_NAME) + simulated_mark(trend) + part
        axes.set_title(title, loc="left", fontweight="bold")
        names = [shortened(name, _LONGEST_NAME) for name in lines]
        columns = max(1, min(4, 100 // (max(map(len, names)) + 8)))
        figure.legend(handles, names, loc="outside lower center", ncols=columns, frameon=False)
        figure.savefig(picture := BytesIO(), format=form)
    return picture.getvalue()


def _lay_out(axes: Axes, trend: Trend) -> dict[str, float]:
    """Sets up the horizontal axis, and returns the position of each place on it."""
    places = list(dict.fromkeys(map(trend.place, trend.points)))
    axes.set_xlabel(trend.by or "runs, oldest first")
    numbers = {it: number for it in places if trend.by and (number := as_number(it)) is not None}
    if len(numbers) == len(places) > 1:
        values = list(numbers.values())
        low, middle, high = values[0], values[len(values) // 2], values[-1]
        # A sweep of learning rates needs a logarithmic axis, and steps 1, 500, 1000 do not.
        if low > 0 and high >= _WIDE_RANGE * low and high >= 9 * middle:
            axes.set_xscale("log")
            axes.xaxis.set_major_formatter("{x:g}")
        else:
            whole = all(value.is_integer() for value in values)
            axes.xaxis.set_major_locator(MaxNLocator(8, steps=[1, 2, 5, 10], integer=whole))
        return numbers
    ticks = range(0, len(places), -(-len(places) // _MOST_TICKS))
    labels = [shortened(places[tick], _LONGEST_TICK) for tick in ticks]
    if len(labels) * max(map(len, labels)) > _TICK_CHARACTERS:
        axes.set_xticks(ticks, labels, rotation=30, ha="right", rotation_mode="anchor")
    else:
        axes.set_xticks(ticks, labels)
    return {place: position for position, place in enumerate(places)}

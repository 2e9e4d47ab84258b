"""`trend`."""

from collections.abc import Sequence
from datetime import datetime
from itertools import pairwise
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from evalq.runner.analysis.trend import Trend, TrendPoint
from evalq.runner.cli.columns import Column, fits, print_columns
from evalq.runner.cli.options import Json, Tags
from evalq.runner.cli.output import note, out, print_json, say, say_if_simulated, warn
from evalq.runner.report.charts import Scale, linear_scale
from evalq.runner.settings import Settings
from evalq.runner.usecases.trend import suite_trend

_BAR_WIDTH = 24


async def trend(
    suite: Annotated[
        str | None, Parameter(help="A suite's name or path. Default: that of the latest run.")
    ] = None,
    /,
    *,
    by: Annotated[
        str | None, Parameter(help="The tag that orders the runs. Default: when they started.")
    ] = None,
    tag: Tags = (),
    models: Annotated[
        tuple[str, ...], Parameter(help="Only these models: comma-separated names or globs.")
    ] = (),
    chart: Annotated[
        Path | None, Parameter(help="Also draw it, in this .png, .svg or .pdf file.")
    ] = None,
    json: Json = False,
) -> None:
    found = await suite_trend(Settings.load(), suite, by=by, tags=tag, models=models, chart=chart)
    if json:
        print_json(found.as_json())
    elif found.points:
        _show(found)
    else:
        say(f"No run of {found.suite} has a score yet.")
    for warning in found.warnings:
        warn(warning)
    if chart:
        note(f"The chart is in {chart}.")


def _show(found: Trend) -> None:
    scale = linear_scale(end for point in found.points for end in point.interval)
    say(f"{found.suite}, by {found.by or 'time'}", "bold")
    for name, points in found.lines().items():
        out.print()
        say(name, "bold")
        print_columns(_columns(found, points, scale), spaced=False)
        for point in points:
            if point.notes:
                say(f"{found.place(point)}: {', '.join(point.notes)}", "yellow")
    out.print()
    say_if_simulated(found)


def _columns(found: Trend, points: Sequence[TrendPoint], scale: Scale) -> list[Column]:
    if found.by:
        columns = [Column(found.by, list(map(found.place, points)))]
    else:
        times = [f"{datetime.fromtimestamp(point.created):%Y-%m-%d %H:%M}" for point in points]
        columns = [Column("started", times, left=True)]
    if len({point.label for point in points}) > 1:
        columns.append(Column("model", [point.label for point in points], left=True))
    changes = (now.score - before.score for before, now in pairwise(points))
    columns += [
        Column("score", [f"{point.score:.3f}" for point in points], style="bold"),
        Column("95%", ["{:.2f}–{:.2f}".format(*point.interval) for point in points]),
        Column("change", ["", *(f"{change:+z.3f}" for change in changes)]),
    ]
    if len({point.items for point in found.points}) > 1:
        columns.append(Column("items", [f"{point.items:,}" for point in points]))
    ends = f"{scale.low:·<{_BAR_WIDTH - 4}.2f}{scale.high:.2f}"
    bars = Column(ends, [_bar(point, scale) for point in points], left=True, style="cyan")
    run = Column("run", [point.run for point in points], left=True, style="dim")
    choices = ([*columns, bars, run], [*columns, bars] if found.by else [*columns, run])
    return next(filter(fits, choices), columns)


def _bar(point: TrendPoint, scale: Scale) -> str:
    """Draws the score as a dot, on a line that spans its interval."""
    low, high, dot = (
        round(scale.share(value) * (_BAR_WIDTH - 1)) for value in (*point.interval, point.score)
    )
    marks = ("●" if at == dot else "─" if low <= at <= high else " " for at in range(_BAR_WIDTH))
    return "".join(marks)

"""Shows a run's progress: each model's count, rate, spend, time left and reason for waiting."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Group, RenderableType
from rich.live import Live
from rich.progress_bar import ProgressBar

from evalq.runner.cli.output import err, note, plain, table
from evalq.runner.runs.state.progress import (
    Pace,
    app_spend_note,
    headline,
    shared_pause,
    state_words,
    unbatched_words,
)
from evalq.runner.runs.state.status import RunStatus
from evalq.runner.words import counted, duration, simulated_notice, spent

_LINE_EVERY_S = 10
_STYLES = {"running": "cyan", "paused": "yellow", "cancelled": "red", "done": "green"}


def render(status: RunStatus, pace: Pace, max_rows: int | None = None) -> RenderableType:
    lanes = status.lanes
    if max_rows and len(lanes) > max_rows:
        lanes = sorted(lanes, key=lambda entry: entry[1].state == "done")[:max_rows]
    grid = table("model", "", ">done", ">per min", ">spent", ">left", "state")
    for name, lane in lanes:
        style, left = _STYLES[lane.state], pace.left_s(name, lane)
        grid.add_row(
            plain(name),
            ProgressBar(
                lane.readings or 1, lane.answered, 10, complete_style=style, finished_style=style
            ),
            lane.done_words("/"),
            f"{pace.per_s(name) * 60:,.0f}" if left is not None else "",
            spent(lane),
            "" if left is None else duration(left),
            plain(state_words(lane), style),
        )
    footer = [plain(headline(status, pace), "bold")]
    if where := app_spend_note(status):
        footer.insert(0, plain(where, "dim"))
    if hidden := len(status.lanes) - len(lanes):
        footer.insert(0, plain(f"and {counted(hidden, 'more model')}", "dim"))
    if notice := simulated_notice(status):
        footer.append(plain(notice, "magenta"))
    return Group(grid, *footer)


@contextmanager
def following() -> Iterator[Callable[[RunStatus], None]]:
    """Shows a live table on a terminal, or an occasional line in a log.

    A pause is explained once.
    """
    pace, line_at = Pace(), time.monotonic() + _LINE_EVERY_S
    said: set[str] = set()
    explained: dict[str, str] = {}  # For a pause that lanes share, the lane that explained it.

    def show(status: RunStatus) -> None:
        nonlocal line_at
        pace.observe(status)
        if status.state == "running" or status.goes_on_later:
            for name, lane in status.lanes:
                # Not the reason's text, whose figures change.
                news = f"{name} {lane.cause} {lane.resumes_at}"
                if lane.reason and lane.cause != "no_worker" and news not in said:
                    said.add(news)
                    if explained.setdefault(shared_pause(name, lane) or news, name) == name:
                        note(f"{name}: {lane.reason}", "yellow")
                    elif not err.is_terminal:  # On a terminal, the table shows it.
                        note(f"{name}: {state_words(lane)}", "yellow")
                if lane.unbatched and name not in said:
                    said.add(name)
                    note(f"{name}: {unbatched_words(lane)}", "yellow")
        if err.is_terminal:
            live.update(render(status, pace, max(3, err.height - 7)), refresh=True)
        elif time.monotonic() >= line_at and status.state == "running":
            line_at = time.monotonic() + _LINE_EVERY_S
            note(headline(status, pace))

    with Live(console=err, auto_refresh=False, transient=True) as live:
        yield show

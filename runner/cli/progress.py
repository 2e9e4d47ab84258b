"""A run's progress on the terminal: each model's count, rate, spend, time left and hold."""

import time
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Group, RenderableType
from rich.live import Live
from rich.progress_bar import ProgressBar

from evalq.runner.cli.output import SIMULATED, counted, duration, err, note, plain, table, usd
from evalq.runner.runs.status import ModelStatus, RunStatus

Show = Callable[[RunStatus], None]

_RATE_OVER_S, _FEWEST_FOR_A_RATE = 20, 5
_LINE_EVERY_S = 10
_SLOW_CALL_S = 30
_STYLES = {"running": "cyan", "paused": "yellow", "cancelled": "red", "done": "green"}
_HOLDS = {
    "requests": "request limit",
    "tokens": "token limit",
    "retry_after": "told to wait (429)",
    "slots": "concurrency",
    "budget": "budget reserved",
    "backoff": "retrying",
    "outage": "provider failing",
    "worker": "workers busy",
    "judge": "the judge",
    "paused": "last replies",
    "batch": "filling a batch",
    "batch_confirmation": "confirming a batch",
    "other_batch": "another run's batch",
}


class Pace:
    """Readings finished a second, from the statuses seen lately."""

    def __init__(self) -> None:
        self._seen: deque[tuple[float, dict[str, int]]] = deque()
        self._first: tuple[float, dict[str, int]] | None = None

    def observe(self, status: RunStatus) -> None:
        now = time.monotonic()
        self._seen.append((now, {name: lane.answered + lane.failed for name, lane in status.lanes}))
        self._first = self._first or self._seen[0]
        while len(self._seen) > 2 and now - self._seen[0][0] > _RATE_OVER_S:
            self._seen.popleft()

    def per_s(self, name: str) -> float:
        if len(self._seen) < 2:
            return 0.0
        (start, before), (end, after) = self._seen[0], self._seen[-1]
        if self._first and after[name] - before[name] < _FEWEST_FOR_A_RATE:
            start, before = self._first  # A slow model's rate would come and go with each reply.
        return max(0, after[name] - before[name]) / (end - start)

    def left_s(self, name: str, lane: ModelStatus) -> float | None:
        rate = self.per_s(name)
        return lane.pending / rate if rate and lane.state == "running" else None


def headline(status: RunStatus, pace: Pace | None = None) -> str:
    parts = [f"{status.answered:,} of {status.readings:,} answered"]
    parts += [f"{status.cached:,} cached"] * bool(status.cached)
    parts += [f"{status.failed:,} failed"] * bool(status.failed)
    parts += [counted(status.calls, "call")]
    spent = "cost unknown" if status.spent_usd is None else f"{usd(status.spent_usd)} spent"
    parts += [f"{spent} (budget {usd(status.budget_usd)})"]
    if status.spent_usd is not None and status.unpriced_calls:
        parts += [f"{counted(status.unpriced_calls, 'call')} of unknown cost"]
    if status.unconfirmed_calls:
        lost = counted(status.unconfirmed_calls, "call")
        parts += [f"{usd(status.unconfirmed_usd)} unconfirmed ({lost} never answered)"]
    left = [pace.left_s(name, lane) or 0 for name, lane in status.lanes] if pace else []
    parts += [f"about {duration(max(left))} left"] if any(left) else []
    return f"{status.run} is {status.state}: {', '.join(parts)}"


def render(status: RunStatus, pace: Pace, max_rows: int | None = None) -> RenderableType:
    lanes = status.lanes
    if max_rows and len(lanes) > max_rows:
        lanes = sorted(lanes, key=lambda entry: entry[1].state == "done")[:max_rows]
    grid = table("model", "", ">done", ">a min", ">spent", ">left", "state")
    for name, lane in lanes:
        style, left = _STYLES[lane.state], pace.left_s(name, lane)
        grid.add_row(
            plain(name),
            ProgressBar(
                lane.readings or 1, lane.answered, 10, complete_style=style, finished_style=style
            ),
            f"{lane.answered:,}/{lane.readings:,}",
            f"{pace.per_s(name) * 60:,.0f}" if left is not None else "",
            usd(lane.spent_usd),
            "" if left is None else duration(left),
            plain(state_words(lane), style),
        )
    footer = [plain(headline(status, pace), "bold")]
    if hidden := len(status.lanes) - len(lanes):
        footer.insert(0, plain(f"and {counted(hidden, 'more model')}", "dim"))
    if status.simulated:
        footer.append(plain(SIMULATED, "magenta"))
    return Group(grid, *footer)


def reasons(status: RunStatus) -> list[str]:
    """Why lanes are paused, and what to do. Lanes with the same reason share a line."""
    names_by_reason: dict[str, list[str]] = {}
    for name, lane in status.lanes:
        if lane.reason and lane.cause != "judge":
            names_by_reason.setdefault(lane.reason, []).append(name)
        if lane.unbatched:
            names_by_reason.setdefault(_unbatched(lane), []).append(name)
    return [
        f"{', '.join(names) if len(names) <= 3 else counted(len(names), 'model')}: {reason}"
        for reason, names in names_by_reason.items()
    ]


def _unbatched(lane: ModelStatus) -> str:
    return f"called live, at the standard price: it has no batch API ({lane.unbatched})."


def state_words(lane: ModelStatus) -> str:
    if lane.state == "paused":
        return f"paused: {(lane.cause or '').replace('_', ' ')}"
    if lane.state != "running":
        return lane.state
    words = [_HOLDS.get(lane.waiting_for or "", "awaiting replies")]
    if lane.batches and lane.waiting_for != "batch_confirmation":
        done = f"{lane.batch_finished:,}/{lane.in_flight:,} done"
        words[: lane.waiting_for == "batch"] = [
            f"{counted(lane.batches, 'batch', 'batches')}, {done}"
        ]
    if (lane.oldest_call_s or 0) > _SLOW_CALL_S:
        words.append(f"oldest call {duration(lane.oldest_call_s or 0)}")
    words += [f"{lane.failed:,} failed"] * bool(lane.failed)
    return ", ".join(words)


@contextmanager
def following() -> Iterator[Show]:
    """A live table on a terminal; elsewhere a line now and then. Each pause is said once."""
    pace, line_at = Pace(), time.monotonic() + _LINE_EVERY_S
    said: set[str] = set()

    def show(status: RunStatus) -> None:
        nonlocal line_at
        pace.observe(status)
        if status.state == "running" or status.goes_on_later:
            for name, lane in status.lanes:
                if lane.reason and lane.cause != "no_worker" and name + lane.reason not in said:
                    said.add(name + lane.reason)
                    note(f"{name}: {lane.reason}", "yellow")
                if lane.unbatched and name not in said:
                    said.add(name)
                    note(f"{name}: {_unbatched(lane)}", "yellow")
        if err.is_terminal:
            live.update(render(status, pace, max(3, err.height - 7)), refresh=True)
        elif time.monotonic() >= line_at and status.state == "running":
            line_at = time.monotonic() + _LINE_EVERY_S
            note(headline(status, pace))

    with Live(console=err, auto_refresh=False, transient=True) as live:
        yield show

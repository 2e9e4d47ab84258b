"""A run's progress in words: its pace, its headline, and what holds each lane back."""

import time
from collections import deque

from evalq.runner.runs.status import ModelStatus, RunStatus
from evalq.runner.words import counted, duration, usd

_RATE_OVER_S, _FEWEST_FOR_A_RATE = 20, 5
_SLOW_CALL_S = 30
_HOLDS = {
    "requests": "request limit",
    "tokens": "token limit",
    "retry_after": "told to wait (429)",
    "slots": "concurrency",
    "budget": "budget reserved",
    "first_reply": "one call until the first bill",
    "backoff": "retrying",
    "outage": "provider failing",
    "redis_full": "Redis is full",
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
        self._held: set[str] = set()  # Lanes that a provider has told to wait.

    def observe(self, status: RunStatus) -> None:
        now = time.monotonic()
        self._seen.append((now, {name: lane.answered + lane.failed for name, lane in status.lanes}))
        self._first = self._first or self._seen[0]
        self._held |= {name for name, lane in status.lanes if _is_held(lane)}
        while len(self._seen) > 2 and now - self._seen[0][0] > _RATE_OVER_S:
            self._seen.popleft()

    def per_s(self, name: str) -> float:
        if len(self._seen) < 2:
            return 0.0
        (start, before), (end, after) = self._seen[0], self._seen[-1]
        # A slow model's rate would come and go with each reply, and a held one's with each wait.
        if self._first and (after[name] - before[name] < _FEWEST_FOR_A_RATE or name in self._held):
            start, before = self._first
        return max(0, after[name] - before[name]) / (end - start)

    def left_s(self, name: str, lane: ModelStatus) -> float | None:
        rate = self.per_s(name)
        return (
            lane.pending / rate if rate and lane.state == "running" and not _is_held(lane) else None
        )


def _is_held(lane: ModelStatus) -> bool:
    """For how long is the provider's to say, so the time left is not known."""
    return lane.waiting_for == "retry_after"


def headline(status: RunStatus, pace: Pace | None = None) -> str:
    parts = [f"{status.answered:,} of {status.readings:,} answered"]
    counts = {"cached": status.cached, "failed": status.failed}
    parts += [f"{count:,} {word}" for word, count in counts.items() if count]
    parts += [counted(status.calls, "call")]
    spent = "cost unknown" if status.spent_usd is None else f"{usd(status.spent_usd)} spent"
    parts += [f"{spent} (budget {usd(status.budget_usd)})"]
    if status.simulated_spent_usd and not status.simulated:
        parts += [f"{usd(status.simulated_spent_usd)} of that simulated"]
    if status.spent_usd is not None and status.unpriced_calls:
        parts += [f"{counted(status.unpriced_calls, 'call')} of unknown cost"]
    if status.unconfirmed_calls:
        lost = counted(status.unconfirmed_calls, "call")
        parts += [f"{usd(status.unconfirmed_usd)} unconfirmed ({lost} with no bill)"]
    held = any(_is_held(lane) for _, lane in status.lanes)
    left = [pace.left_s(name, lane) or 0 for name, lane in status.lanes] if pace else []
    parts += [f"about {duration(max(left))} left"] if any(left) and not held else []
    return f"{status.run} is {status.state}: {', '.join(parts)}"


def reasons(status: RunStatus) -> list[str]:
    """Why lanes are paused, and what to do. Lanes with the same reason share a line."""
    names_by_reason: dict[str, list[str]] = {}
    for name, lane in status.lanes:
        if lane.reason and lane.cause != "judge":
            names_by_reason.setdefault(lane.reason, []).append(name)
        if lane.unbatched:
            names_by_reason.setdefault(unbatched_words(lane), []).append(name)
    return [
        f"{', '.join(names) if len(names) <= 3 else counted(len(names), 'model')}: {reason}"
        for reason, names in names_by_reason.items()
    ]


def unbatched_words(lane: ModelStatus) -> str:
    return f"called live, at the standard price: it has no batch API ({lane.unbatched})."


def state_words(lane: ModelStatus) -> str:
    if lane.state == "paused":
        return f"paused: {(lane.cause or '').replace('_', ' ')}"
    if lane.state != "running":
        return lane.state
    words = [_HOLDS.get(lane.waiting_for or "", "awaiting replies")]
    if lane.batches and lane.waiting_for != "batch_confirmation":
        done = f"{lane.batch_finished:,}/{lane.in_flight:,} done"
        batches = f"{counted(lane.batches, 'batch', 'batches')}, {done}"
        words = [batches] if lane.waiting_for == "batch" else [batches, *words]
    if (lane.oldest_call_s or 0) > _SLOW_CALL_S:
        words.append(f"oldest call {duration(lane.oldest_call_s or 0)}")
    if lane.failed:
        words.append(f"{lane.failed:,} failed")
    return ", ".join(words)

"""A run's progress in words: its pace, its headline, and what holds each lane back."""

import time
from collections import defaultdict, deque
from collections.abc import Callable
from typing import NamedTuple

from evalq.runner.runs.state.lanes import ModelStatus
from evalq.runner.runs.state.status import RunStatus
from evalq.runner.words import counted, duration, spent, usd

_RATE_OVER_S, _FEWEST_FOR_A_RATE = 20, 5
_LIMIT_MOVES_BY = 1.5
_SLOW_CALL_S = 30
_MOST_NAMED = 3
# These stop a provider's models together, in words that differ only in names and counts.
_SHARED_CAUSES = ("daily_quota", "no_credit", "bad_key", "rate_limit", "outage", "failed")
_HOLDS = {
    "requests": "request limit",
    "tokens": "token limit",
    "retry_after": "told to wait (429)",
    "slots": "concurrency",
    "budget": "budget reserved",
    "first_reply": "awaiting the first bills",
    "backoff": "retrying",
    "outage": "provider failing",
    "redis_full": "Redis is full",
    "worker": "workers busy",
    "judge": "the judge",
    "command": "idle",
    "paused": "last replies",
    "batch": "filling a batch",
    "batch_confirmation": "confirming a batch",
    "other_batch": "another run's batch",
}


class _Seen(NamedTuple):
    at_s: float
    finished: int
    limit_rpm: float


class Pace:
    """Readings finished a second, from the statuses seen lately."""

    def __init__(self, clock: Callable[[], float] = time.monotonic) -> None:
        self._clock = clock
        self._seen: dict[str, deque[_Seen]] = {}
        self._first: dict[str, _Seen] = {}
        self._flowing: set[str] = set()
        self._held: set[str] = set()  # Lanes that a provider has told to wait.

    def observe(self, status: RunStatus) -> None:
        for name, lane in status.lanes:
            now = _Seen(self._clock(), lane.answered + lane.failed, lane.limit_rpm or 1)
            # A limit that is being learned moves, and the rate under an earlier one is no guide.
            change = now.limit_rpm / self._first.get(name, now).limit_rpm
            has_moved = max(change, 1 / change) > _LIMIT_MOVES_BY and name not in self._held
            if lane.state != "running" or has_moved:
                self._flowing.discard(name)
            # Neither a pause nor the wait for a first reply says anything of the rate after it.
            if name not in self._flowing:
                was = self._first.get(name, now)
                if lane.state == "running" and now.finished > was.finished:
                    self._flowing.add(name)
                self._first[name], self._seen[name] = now, deque()
            seen = self._seen[name]
            seen.append(now)
            while len(seen) > 2 and now.at_s - seen[0].at_s > _RATE_OVER_S:
                seen.popleft()
            if _is_held(lane):
                self._held.add(name)

    def per_s(self, name: str) -> float:
        if len(seen := self._seen.get(name, deque())) < 2:
            return 0.0
        start, end = seen[0], seen[-1]
        # A slow model's rate would come and go with each reply, and a held one's with each wait.
        if end.finished - start.finished < _FEWEST_FOR_A_RATE or name in self._held:
            start = self._first[name]
        return max(0, end.finished - start.finished) / (end.at_s - start.at_s)

    def left_s(self, name: str, lane: ModelStatus) -> float | None:
        rate = self.per_s(name)
        if not (rate and lane.pending) or lane.state != "running" or _is_held(lane):
            return None
        # Calls that went out together end together, so the first to end give far too low a rate.
        since = self._seen[name][-1].finished - self._first[name].finished
        is_early = since < max(_FEWEST_FOR_A_RATE, lane.in_flight / 2)
        return None if is_early else max(1, lane.pending / rate)


def _is_held(lane: ModelStatus) -> bool:
    """For how long is the provider's to say, so the time left is not known."""
    return lane.waiting_for == "retry_after"


def headline(status: RunStatus, pace: Pace | None = None) -> str:
    so_far = " so far" if status.is_undecided else ""
    parts = [f"{status.answered:,} of {status.readings:,} answered{so_far}"]
    counts = {"cached": status.cached, "failed": status.failed}
    parts += [f"{count:,} {word}" for word, count in counts.items() if count]
    parts += [counted(status.calls, "call")]
    cost = "cost unknown" if spent(status) == usd(None) else f"{spent(status)} spent"
    parts += [f"{cost} (budget {usd(status.budget_usd)})"]
    if status.simulated_spent_usd and not status.simulated:
        parts += [f"{usd(status.simulated_spent_usd)} of that simulated"]
    if status.spent_usd is not None and status.unpriced_calls:
        parts += [f"{counted(status.unpriced_calls, 'call')} of unknown cost"]
    if status.unconfirmed_usd:
        lost = counted(status.unconfirmed_calls, "call")
        parts += [f"{usd(status.unconfirmed_usd)} unconfirmed ({lost} with no bill)"]
    held = any(_is_held(lane) for _, lane in status.lanes)
    left = [pace.left_s(name, lane) or 0 for name, lane in status.lanes] if pace else []
    parts += [f"about {duration(max(left))} left"] if any(left) and not held else []
    return f"{status.run} is {'starting' if status.starting else status.state}: {', '.join(parts)}"


def app_spend_note(status: RunStatus) -> str:
    """Says where to find an app's spend, since its own row leaves out its calls to models."""
    if not any(name.endswith(" (app)") for name in status.callees):
        return ""
    return "What an app spends on models is in the rows marked (app), not in its own row."


def relay_summary(status: RunStatus, turned_away: int) -> str:
    """What `evalq exec` prints at its end."""
    parts = [counted(status.readings, "call"), f"{status.cached:,} from the cache"]
    counts = {"refused": status.failed + turned_away, "unanswered": status.pending}
    parts += [f"{count:,} {word}" for word, count in counts.items() if count]
    parts += ["cost unknown" if spent(status) == usd(None) else f"{spent(status)} spent"]
    parts += [f"{usd(status.saved_usd)} saved"]
    if status.unconfirmed_usd:
        parts += [f"{usd(status.unconfirmed_usd)} unconfirmed"]
    return f"{status.run} is {status.state}: {', '.join(parts)}"


def reasons(status: RunStatus) -> list[str]:
    """Why lanes are paused, and what to do. Lanes with the same reason share a line."""
    if status.starting:
        return []
    groups: dict[str, dict[str, str]] = defaultdict(dict)
    # A judge's pause has its own line, and so has a pick that nothing is working on.
    said_elsewhere = ("judge", "no_worker") if status.is_undecided else ("judge",)
    for name, lane in status.lanes:
        if lane.reason and lane.cause not in said_elsewhere:
            groups[shared_pause(name, lane) or lane.reason][name] = lane.reason
        if lane.unbatched:
            groups[unbatched_words(lane)][name] = unbatched_words(lane)
    lines = [line for group in groups.values() for line in _reason_lines(group)]
    if status.is_undecided and status.state != "running":
        lines.append(f"The pick has not decided. `evalq resume {status.run}` goes on picking.")
    return lines


def shared_pause(name: str, lane: ModelStatus) -> str | None:
    """Equal for the lanes that one provider has stopped in one way."""
    return f"{name.partition('/')[0]} {lane.cause}" if lane.cause in _SHARED_CAUSES else None


def _reason_lines(by_name: dict[str, str]) -> list[str]:
    first, reason = next(iter(by_name.items()))
    are_alike = len(set(by_name.values())) == 1
    if len(by_name) > _MOST_NAMED:
        example = "" if are_alike else f", such as {first}"
        return [f"{counted(len(by_name), 'model')}{example}: {reason}"]
    if are_alike:
        return [f"{', '.join(by_name)}: {reason}"]
    return [f"{name}: {own}" for name, own in by_name.items()]


def unbatched_words(lane: ModelStatus) -> str:
    return f"it has no batch API ({lane.unbatched}), so it is called live, at the standard price."


def state_words(lane: ModelStatus) -> str:
    if lane.state == "paused" and lane.cause:
        return f"paused: {lane.cause.replace('_', ' ')}"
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

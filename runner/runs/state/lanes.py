"""Where one model of a run stands, and why it is paused or waiting."""

from typing import Literal

from msgspec import Struct

from evalq.providers.kinds import kind_of
from evalq.runner.runs.state.pauses import after_cuts, pause_reason, steady_cuts
from evalq.runner.runs.state.scores import Score
from evalq.workers.job import Run
from evalq.workers.store.state import Lane, RunState

State = Literal["running", "paused", "cancelled", "done"]


_REDIS_FULL = (
    "Redis is full, so no call starts. Free it with `evalq cache prune`, or raise its "
    "`maxmemory`; the run then continues by itself."
)


class ModelStatus(Struct):
    state: State
    reason: str | None  # Why it is paused or losing calls, and the next step.
    answered: int
    failed: int
    pending: int
    spent_usd: float | None
    score: float | None = None  # With variants, their mean.
    variant_scores: dict[str, float] = {}
    readings: int = 0
    cached: int = 0
    unconfirmed_usd: float = 0.0
    in_flight: int = 0
    oldest_call_s: float | None = None
    waiting_for: str | None = None  # What holds a running model back.
    cause: str | None = None  # Why it is paused, in one word.
    resumes_at: float | None = None  # When a pause ends by itself, in seconds since the epoch.
    limit_rpm: float | None = None
    batches: int = 0  # Batches that are not yet collected. Their calls count as in flight.
    batch_finished: int = 0  # How many of those calls the provider is done with.
    unbatched: str | None = None  # Why its calls are sent live in a run with --batch.
    simulated: bool = False
    saved_usd: float = 0.0
    unpriced_calls: int = 0  # Their cost is unknown, and so not in `spent_usd`.

    def done_words(self, joined_by: str) -> str:
        """A judge's or a callee's row counts the calls that were sent, and there may be none."""
        if self.readings:
            return f"{self.answered:,}{joined_by}{self.readings:,}"
        return "cached" if self.saved_usd else "–"


def known_spend_usd(lanes: list[Lane], unpriced_calls: int) -> float | None:
    spent = sum(lane.spent for lane in lanes)
    return None if not spent and unpriced_calls else spent / 1e9


def _lane_status(run: Run, state: RunState, index: int, pending: int) -> ModelStatus:
    """The status by the lane's own jobs alone, so `done` only means that it has no job left."""
    lane = state.lanes[index]
    unpriced_calls = lane.calls_of_unknown_cost(run.lane_models[index])
    status = ModelStatus(
        state="done",
        reason=None,
        answered=lane.answered,
        failed=lane.failed,
        pending=pending,
        spent_usd=known_spend_usd([lane], unpriced_calls),
        unpriced_calls=unpriced_calls,
        readings=lane.readings,
        cached=lane.cached_readings(run.lane_models[index]),
        unconfirmed_usd=lane.unconfirmed / 1e9,
        in_flight=lane.in_flight,
        oldest_call_s=state.oldest_call_s.get(lane.id),
        limit_rpm=state.limits[index].rpm,
        unbatched=lane.unbatched,
        saved_usd=lane.saved / 1e9,
        simulated=run.lane_models[index].simulated,
    )
    if batches := lane.batches:
        status.batches, status.batch_finished = batches.open + batches.unconfirmed, batches.finished
        status.oldest_call_s = (state.now_ms - batches.since_ms) / 1000
    if not lane.active:
        return status
    over = lane.pause and lane.pause.until_ms and lane.pause.until_ms <= state.now_ms
    pause = None if over else lane.pause
    if lane.id in state.served and (not pause or (lane.in_flight and not pause.batch)):
        status.state, status.waiting_for = "running", _waiting_for(lane, state.now_ms)
        status.reason = steady_cuts(run, state, index)
        if state.redis_full:
            status.waiting_for, status.reason = "redis_full", _REDIS_FULL
    elif pause:
        status.state, status.cause = "paused", pause.cause
        status.resumes_at = pause.until_ms / 1000 if pause.until_ms else None
        status.reason = pause_reason(run, state, index, pause)
    elif state.left_alone:
        status.state, status.cause, status.reason = "paused", "unreadable", state.left_alone
    else:
        status.state, status.cause = "paused", "no_worker"
        status.reason = (
            f"nothing is working on it. To continue, run `evalq resume {run.name}`, or start an "
            "`evalq worker` that has its settings and API key."
        )
        if lane.batches:
            status.reason = (
                f"its batches are with the provider. `evalq resume {run.name}` collects them."
            )
    return status


def _waiting_for(lane: Lane, now_ms: int) -> str:
    if lane.batches and lane.batches.unconfirmed:
        return "batch_confirmation"
    if lane.awaits_batch_until > now_ms and lane.hold in ("backoff", "batch"):
        return "other_batch"
    return lane.hold


def calls_status(run: Run, state: RunState, index: int) -> ModelStatus:
    """A judge or a callee has no readings of its own, so its counts are of calls."""
    lane = state.lanes[index]
    status = _lane_status(run, state, index, state.queued[index] + lane.in_flight)
    status.answered = lane.calls.get("reply", 0)
    status.readings = status.answered + status.pending
    return status


def judge_status(run: Run, state: RunState) -> ModelStatus:
    index = len(run.models)
    status = calls_status(run, state, index)
    status.failed = sum(other.unjudged for other in state.lanes)
    status.readings = status.answered + status.failed + status.pending
    if status.failed and not status.reason and (losses := steady_cuts(run, state, index)):
        status.reason = f"{losses} {after_cuts(run)}"
    return status


def model_status(
    run: Run, state: RunState, index: int, judge: ModelStatus | None, score: Score | None
) -> ModelStatus:
    lane = state.lanes[index]
    status = _lane_status(run, state, index, lane.readings - lane.answered - lane.failed)
    if lane.answered == lane.readings:
        status.state, status.reason, status.cause, status.waiting_for = "done", None, None, None
        if score and (score.answered, score.unjudged) != (lane.answered, lane.unjudged):
            score = None
        if ungraded := score.ungraded if score else lane.unjudged:
            status.state, status.cause = "paused", "ungraded"
            status.reason = (
                f"{ungraded:,} of {lane.readings:,} readings are ungraded, so it has no score. "
                f"`evalq resume {run.name}` asks the judge or the grader again."
            )
        elif score:
            status.score, status.variant_scores = score.value, score.variants
    elif state.ledger.cancelled:
        status.state, status.reason, status.cause = "cancelled", None, None
    elif lane.active:
        pass
    elif lane.failed and (losses := steady_cuts(run, state, index)):
        status.state, status.cause = "paused", "cut"
        failed = f"{lane.failed:,} of {lane.readings:,} readings failed"
        status.reason = f"{failed}: {losses} {after_cuts(run)}"
    elif status.pending and judge and judge.state == "running":
        status.state, status.waiting_for = "running", "judge"
    elif status.pending and judge and judge.reason:
        status.state, status.cause = "paused", "judge"
        status.reason = f"its judge is paused: {judge.reason}"
    elif lane.failed and not kind_of(run.models[index]).is_called:
        status.state, status.cause = "paused", "failed"
        status.reason = (
            f"the answers file lacks {lane.failed:,} of its {lane.readings:,} replies. "
            "Add them, or grade a part with --where, --limit or --items."
        )
    else:
        status.state, status.cause = "paused", "unqueued" if status.pending else "failed"
        status.reason = missing_words(run, status, "not queued" if status.pending else "failed")
    return status


def missing_words(run: Run, lane: ModelStatus, fate: str) -> str:
    return (
        f"{lane.readings - lane.answered:,} of {lane.readings:,} readings {fate}. "
        f"`evalq resume {run.name}` asks for just those."
    )

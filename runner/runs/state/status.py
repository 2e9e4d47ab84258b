"""Where a run stands. It only reads counters, so it costs the same for a run of any size."""

from typing import Literal

import msgspec
from msgspec import UNSET, Struct, UnsetType

from evalq.providers.kinds import kind_of
from evalq.runner.grading.version import GRADERS_VERSION
from evalq.runner.runs.kinds import Choice
from evalq.runner.runs.snapshot import NO_ROW
from evalq.runner.runs.state import resuming
from evalq.runner.runs.state.failures import why_readings_failed
from evalq.runner.runs.state.pauses import RUN_AGAIN, after_cuts, pause_reason, steady_cuts
from evalq.runner.runs.state.shortfall import finishing_budget_usd
from evalq.workers.job import Run
from evalq.workers.store import runs
from evalq.workers.store.connection import Store
from evalq.workers.store.state import Ending, Lane, RunState, read_run_state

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


class RunStatus(Struct):
    run: str | None
    state: State
    readings: int
    answered: int
    failed: int
    pending: int
    cached: int
    spent_usd: float | None
    unconfirmed_usd: float
    budget_usd: float
    models: dict[str, ModelStatus]
    judges: dict[str, ModelStatus]
    suite: str
    simulated: bool  # Every model that it calls is simulated.
    created: float
    tags: dict[str, str] = {}
    calls: int = 0  # Sent by this run, refused and failed ones included.
    unconfirmed_calls: int = 0
    unpriced_calls: int = 0  # Their cost is unknown, and so not in `spent_usd`.
    saved_usd: float = 0.0
    reserved_usd: float = 0.0  # The worst case of the calls in flight.
    finishing_budget_usd: float | None = None  # What would finish it, if the budget has paused it.
    goes_on_later: bool = False  # A live worker is sleeping through a pause whose end is known.
    model: str | UnsetType | None = UNSET  # The model that a pick chose. Unset in other runs.
    between_rounds: bool = False
    starting: bool = False  # It was just resumed, and is paused only until its worker is up.
    relayed: bool = False  # Another program makes its calls, and each reading is one call.
    # The simulated user and the models that apps call, as "lab/u (user)" and "lab/m (app)".
    callees: dict[str, ModelStatus] = {}

    @property
    def is_undecided(self) -> bool:
        """Whether it is a pick with rounds to go, whose `readings` are only those asked so far."""
        return self.model is not UNSET and self.state != "done"

    @property
    def lacks_only_a_worker(self) -> bool:
        causes = {lane.cause for _, lane in self.lanes} - {None, "judge"}
        has_work = bool(causes) or self.is_undecided
        return (
            self.state == "paused"
            and not self.relayed
            and has_work
            and causes <= {"no_worker", "unqueued"}
        )

    @property
    def lanes(self) -> list[tuple[str, ModelStatus]]:
        judges = [(f"{name} (judge)", judge) for name, judge in self.judges.items()]
        return [*self.models.items(), *judges, *self.callees.items()]

    def of_lanes(self, run: Run) -> list[tuple[str, ModelStatus]]:
        """The row that shows each of the run's lanes. An agent's calls are in its model's row."""
        rows = dict(self.lanes)
        return [(name, rows[name]) for name in _row_names(run)]

    @property
    def simulated_models(self) -> list[str]:
        callees = ((name.rpartition(" (")[0], lane) for name, lane in self.callees.items())
        lanes = (*self.models.items(), *self.judges.items(), *callees)
        return list(dict.fromkeys(name for name, lane in lanes if lane.simulated))

    @property
    def simulated_spent_usd(self) -> float:
        return sum(lane.spent_usd or 0.0 for _, lane in self.lanes if lane.simulated)


class RowScore(Struct, array_like=True):
    """What a trend shows of one leaderboard row. It is stored, so a trend reads no replies."""

    variant: str | None
    score: float
    interval: tuple[float, float]
    fields: dict[str, float]
    macro_f1: dict[str, float]
    notes: list[str]


class Score(Struct, array_like=True):
    """A model's stored score. It is out of date once the lane's counts differ from these."""

    value: float | None
    answered: int
    unjudged: int
    ungraded: int = 0  # Includes the unjudged readings.
    graders_version: int = 0
    variants: dict[str, float] = {}  # `value` is their mean.
    rows: list[RowScore] = []  # Empty unless all of the model's readings are graded.
    items_hash: int = 0
    label_changes: int | None = None  # The store's count of those when the score was made.


async def read_status(store: Store, run: Run) -> RunStatus:
    state = await read_run_state(store, run, ("scores", "pick", resuming.PART))
    if state.has_grown:
        return await read_status(store, await runs.find_run(store, run.name))
    stored = _decoded_scores(state.parts.get("scores"))
    scores = {name: it for name, it in stored.items() if it.graders_version == GRADERS_VERSION}
    status = summarise(run, state, scores)
    if choice := state.parts.get("pick"):
        _add_choice(status, state, msgspec.json.decode(choice, type=Choice))
    if packed := state.parts.get(resuming.PART):
        _add_resumption(run, status, state, msgspec.json.decode(packed, type=resuming.Resumption))
    await _add_errors(store, run, status)
    return status


def _add_resumption(
    run: Run, status: RunStatus, state: RunState, resumption: resuming.Resumption
) -> None:
    for stored, (_, lane) in zip(state.lanes, status.of_lanes(run), strict=True):
        if lane.cause == "no_worker" and stored.id in resumption.moved:
            lane.cause, lane.reason = "moved", resumption.moved[stored.id]
    status.starting = status.lacks_only_a_worker and state.now_ms < resumption.starts_by_ms


async def _add_errors(store: Store, run: Run, status: RunStatus) -> None:
    """Adds the provider's own words to the reason of each model that stopped with failures."""
    failed = {
        index: lane for index, lane in enumerate(status.models.values()) if lane.cause == "failed"
    }
    for index, error in (await why_readings_failed(store, run, failed.keys())).items():
        lane = failed[index]
        if kind_of(run.models[index]).is_called:
            lane.reason = _missing_words(run, lane, f"failed ({error})")
        elif error != NO_ROW:
            lane.cause = "imported"
            lane.reason = (
                f"{lane.failed:,} of {lane.readings:,} readings failed ({error}). "
                "Run that tool again, and import its new results."
            )


def _add_choice(status: RunStatus, state: RunState, choice: Choice) -> None:
    """A pick is done once it has decided, however many readings are answered."""
    status.model = choice.model
    if choice.decided:
        status.state = "done"
        for _, lane in status.lanes:
            lane.state, lane.reason, lane.cause = "done", None, None
    elif state.ledger.cancelled:
        status.state = "cancelled"
    elif status.state == "done":
        status.between_rounds = any(lane.id in state.served for lane in state.lanes)
        status.state = "running" if status.between_rounds else "paused"


async def has_outdated_scores(store: Store, run: Run) -> bool:
    scores = await stored_scores(store, run)
    return any(each.graders_version < GRADERS_VERSION for each in scores.values())


async def stored_scores(store: Store, run: Run) -> dict[str, Score]:
    return _decoded_scores(await runs.get_part(store, run.name, "scores"))


def _decoded_scores(packed: bytes | None) -> dict[str, Score]:
    return msgspec.json.decode(packed, type=dict[str, Score]) if packed else {}


def summarise(run: Run, state: RunState, scores: dict[str, Score]) -> RunStatus:
    judge = _judge_status(run, state) if run.judge else None
    models = {
        model.name: _model_status(run, state, index, judge, scores.get(model.name))
        for index, model in enumerate(run.models)
    }
    if judge and judge.state == "done":
        judge.state = _overall([model.state for model in models.values()])
    lanes = state.lanes
    # An episode is no call. Those that it makes are counted in other lanes.
    calling = [it for it, model in zip(lanes, run.lane_models, strict=True) if not model.agent]
    callees = _callees(run, state, models) if run.callees else {}
    unpriced_calls = sum(map(Lane.calls_of_unknown_cost, lanes, run.lane_models))
    status = RunStatus(
        run=run.name,
        state=_overall([status.state for status in (*models.values(), judge) if status]),
        readings=sum(lane.readings for lane in lanes),
        answered=sum(lane.answered for lane in lanes),
        failed=sum(lane.failed for lane in lanes),
        pending=sum(model.pending for model in models.values()),
        cached=sum(lane.cached for lane in lanes),
        spent_usd=_spent_usd(lanes, unpriced_calls),
        unconfirmed_usd=sum(lane.unconfirmed for lane in lanes) / 1e9,
        budget_usd=state.ledger.budget / 1e9,
        models=models,
        judges={run.judge.name: judge} if run.judge and judge else {},
        suite=run.suite,
        simulated=run.simulated,
        created=run.created,
        tags=run.tags,
        calls=sum(sum(lane.calls.values()) for lane in calling),
        unconfirmed_calls=sum(lane.unconfirmed_calls for lane in calling),
        unpriced_calls=unpriced_calls,
        saved_usd=sum(lane.saved for lane in lanes) / 1e9,
        reserved_usd=state.ledger.reserved / 1e9,
        finishing_budget_usd=finishing_budget_usd(run, state),
        goes_on_later=any(
            lane.pause and lane.pause.until_ms and lane.id in state.served for lane in lanes
        ),
        callees=callees,
    )
    return _following_its_command(status, state) if run.relayed else status


def _row_names(run: Run) -> list[str]:
    lanes = zip(run.lane_models, run.lane_roles, strict=True)
    return [it.name if role in ("model", "agent") else f"{it.name} ({role})" for it, role in lanes]


def _callees(run: Run, state: RunState, models: dict[str, ModelStatus]) -> dict[str, ModelStatus]:
    """The rows of the lanes whose calls episodes and apps wait for.

    This also gives each agent's row the figures of its calls, and the reason if it must wait.
    """
    names = list(enumerate(_row_names(run)))[-len(run.callees) :]
    callees = {name: _calls_status(run, state, index) for index, name in names}
    own = {name: callees.pop(name) for name in models if name in callees}
    for name, row in models.items():
        if calls := own.get(name):
            _add_calls(row, calls)
        paused = (it for it in (calls, *callees.values()) if it and it.state == "paused")
        if row.cause == "stopped" and (callee := next(paused, None)):
            row.cause, row.reason, row.resumes_at = callee.cause, callee.reason, callee.resumes_at
    # An idle callee may get more calls, and a call that nobody waits for any more holds nothing up.
    overall = _overall([row.state for row in models.values()])
    for lane in callees.values():
        if lane.state == "done" or overall in ("done", "cancelled"):
            lane.state, lane.reason, lane.cause = overall, None, None
    return callees


def _add_calls(row: ModelStatus, calls: ModelStatus) -> None:
    row.spent_usd, row.unconfirmed_usd = calls.spent_usd, calls.unconfirmed_usd
    row.unpriced_calls, row.saved_usd = calls.unpriced_calls, row.saved_usd + calls.saved_usd
    row.limit_rpm, row.oldest_call_s = calls.limit_rpm, calls.oldest_call_s
    if row.state == calls.state == "running" and calls.waiting_for != "idle":
        row.waiting_for, row.reason = calls.waiting_for, calls.reason


def _following_its_command(status: RunStatus, state: RunState) -> RunStatus:
    """A relay's run is running for as long as its command is, whether or not a call waits."""
    ledger, ending = state.ledger, state.ledger.ending
    if not ending and ledger.open_until <= state.now_ms:
        ending = Ending("interrupted", f"it was cut short. To go on, {RUN_AGAIN}.")
    if ledger.cancelled and (not ending or ending.reason):  # A finished one stays done.
        status.state = "cancelled"
    else:
        status.state = "running" if not ending else "paused" if ending.reason else "done"
    for stored, lane in zip(state.lanes, status.models.values(), strict=True):
        if status.state == "running" and stored.active:
            continue
        lane.state, lane.cause, lane.reason = status.state, None, None
        lane.waiting_for = "command" if status.state == "running" else None
        if ending and status.state == "paused":
            if ending.lane in (None, stored.id):
                lane.cause, lane.reason = ending.cause, ending.reason
            elif lane.pending:
                lane.cause = "stopped"
            else:
                lane.state = "done"
    status.finishing_budget_usd, status.relayed = None, True
    return status


def _overall(states: list[State]) -> State:
    most_telling_first: tuple[State, ...] = ("cancelled", "running", "paused")
    return next((state for state in most_telling_first if state in states), "done")


def _spent_usd(lanes: list[Lane], unpriced_calls: int) -> float | None:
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
        spent_usd=_spent_usd([lane], unpriced_calls),
        unpriced_calls=unpriced_calls,
        readings=lane.readings,
        cached=lane.cached,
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


def _calls_status(run: Run, state: RunState, index: int) -> ModelStatus:
    """A judge or a callee has no readings of its own, so its counts are of calls."""
    lane = state.lanes[index]
    status = _lane_status(run, state, index, state.queued[index] + lane.in_flight)
    status.answered = lane.calls.get("reply", 0)
    status.readings = status.answered + status.pending
    return status


def _judge_status(run: Run, state: RunState) -> ModelStatus:
    index = len(run.models)
    status = _calls_status(run, state, index)
    status.failed = sum(other.unjudged for other in state.lanes)
    status.readings = status.answered + status.failed + status.pending
    if status.failed and not status.reason and (losses := steady_cuts(run, state, index)):
        status.reason = f"{losses} {after_cuts(run)}"
    return status


def _model_status(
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
        status.reason = _missing_words(run, status, "not queued" if status.pending else "failed")
    return status


def _missing_words(run: Run, lane: ModelStatus, fate: str) -> str:
    return (
        f"{lane.readings - lane.answered:,} of {lane.readings:,} readings {fate}. "
        f"`evalq resume {run.name}` asks for just those."
    )

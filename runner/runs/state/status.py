"""Where a run stands. It only reads counters, so it costs the same for a run of any size."""

import msgspec
from msgspec import UNSET, Struct, UnsetType

from evalq.providers.kinds import kind_of
from evalq.runner.grading.version import GRADERS_VERSION
from evalq.runner.runs.kinds import Choice
from evalq.runner.runs.snapshot import NO_ROW
from evalq.runner.runs.state import resuming
from evalq.runner.runs.state.failures import why_readings_failed
from evalq.runner.runs.state.lanes import (
    ModelStatus,
    State,
    calls_status,
    judge_status,
    known_spend_usd,
    missing_words,
    model_status,
)
from evalq.runner.runs.state.pauses import RUN_AGAIN
from evalq.runner.runs.state.scores import Score, decoded_scores
from evalq.runner.runs.state.shortfall import finishing_budget_usd
from evalq.workers.job import Run
from evalq.workers.store import runs
from evalq.workers.store.connection import Store
from evalq.workers.store.state import Ending, Lane, RunState, read_run_state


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


async def read_status(store: Store, run: Run) -> RunStatus:
    state = await read_run_state(store, run, ("scores", "pick", resuming.PART))
    if state.has_grown:
        return await read_status(store, await runs.find_run(store, run.name))
    stored = decoded_scores(state.parts.get("scores"))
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
            lane.reason = missing_words(run, lane, f"failed ({error})")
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


def summarise(run: Run, state: RunState, scores: dict[str, Score]) -> RunStatus:
    judge = judge_status(run, state) if run.judge else None
    models = {
        model.name: model_status(run, state, index, judge, scores.get(model.name))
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
        cached=sum(model.cached for model in models.values()),
        spent_usd=known_spend_usd(lanes, unpriced_calls),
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
    callees = {name: calls_status(run, state, index) for index, name in names}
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

"""Prometheus metrics, read from the store so that they outlive workers and match the ledger."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import accumulate
from typing import NamedTuple

from prometheus_client import Metric
from prometheus_client.core import CounterMetricFamily as Counter
from prometheus_client.core import GaugeMetricFamily as Gauge
from prometheus_client.core import HistogramMetricFamily as Histogram
from prometheus_client.registry import Collector

from evalq.workers.job import Run
from evalq.workers.results import LATENCY_BUCKETS_S
from evalq.workers.store.moves import Occupancy
from evalq.workers.store.state import Lane, Limit, Presence, RunState

_LANE_LABELS = ("run", "provider", "model", "role")


class Condition(NamedTuple):
    """What `evalq status` says of a lane."""

    state: str
    reason: str  # One word: a pause's cause, or what a running lane waits for.


class RunView(NamedTuple):
    run: Run
    stored: RunState
    state: str
    conditions: Sequence[Condition]  # One for each lane.


class LaneView(NamedTuple):
    labels: tuple[str, ...]
    lane: Lane
    limit: Limit
    queued: int
    oldest_call_s: float
    condition: Condition
    cached: int
    unpriced_calls: int
    runs_episodes: bool  # Its jobs are episodes, whose calls are counted in other lanes.


@dataclass(frozen=True)
class _Family:
    """A metric with a series for each lane. If it has a further label, `read` returns a dict."""

    kind: type[Counter] | type[Gauge]
    name: str
    meaning: str
    read: Callable[[LaneView], float | Mapping[str, float] | None]
    label: str | None = None

    def collect(self, lanes: Sequence[LaneView]) -> Metric:
        labels = (*_LANE_LABELS, self.label) if self.label else _LANE_LABELS
        family = self.kind(f"evalq_{self.name}", self.meaning, labels=labels)
        for view in lanes:
            found = self.read(view)
            if isinstance(found, Mapping):
                for label, value in found.items():
                    family.add_metric((*view.labels, label), value)
            elif found is not None:
                family.add_metric(view.labels, found)
        return family


def _readings(view: LaneView) -> dict[str, float]:
    lane = view.lane
    pending = lane.readings - lane.answered - lane.failed
    return {"answered": lane.answered, "failed": lane.failed, "pending": pending}


def _failures(view: LaneView) -> dict[str, float]:
    return {cause: count for cause, count in view.lane.calls.items() if cause != "reply"}


def _calls(view: LaneView) -> dict[str, float]:
    """Each outcome is reported from 0, or Prometheus's `rate` would miss its first call."""
    calls = view.lane.calls
    replies, refused = calls.get("reply", 0), calls.get("rate_limit", 0)
    return {"reply": replies, "refused": refused, "failed": sum(calls.values()) - replies - refused}


def _episodes(view: LaneView) -> dict[str, float]:
    return {"finished": view.lane.calls.get("reply", 0), **_failures(view)}


def _per_second(per_minute: float | None) -> float | None:
    return None if per_minute is None else per_minute / 60


_FAMILIES = (
    _Family(Gauge, "readings", "Readings by state.", _readings, "state"),
    _Family(Gauge, "cached_readings", "Readings answered from the cache.", lambda v: v.cached),
    _Family(Gauge, "queued_jobs", "Jobs that wait to be called.", lambda v: v.queued),
    _Family(
        Counter,
        "tokens",
        "Tokens billed.",
        lambda v: {"input": v.lane.input_tokens, "output": v.lane.output_tokens},
        "direction",
    ),
    _Family(Counter, "spent_usd", "What calls cost, by the ledger.", lambda v: v.lane.spent / 1e9),
    _Family(Counter, "saved_usd", "What cached replies had cost.", lambda v: v.lane.saved / 1e9),
    _Family(
        Gauge,
        "unconfirmed_usd",
        "The likely cost of calls sent and never answered.",
        lambda v: v.lane.unconfirmed / 1e9,
    ),
    _Family(Gauge, "unconfirmed_calls", "Calls with no bill.", lambda v: v.lane.unconfirmed_calls),
    _Family(Counter, "unpriced_calls", "Calls of unknown cost.", lambda v: v.unpriced_calls),
    _Family(
        Gauge,
        "limit_requests_per_second",
        "The pace that the lane's pool is kept to, stated or learned.",
        lambda v: _per_second(v.limit.rpm),
    ),
    _Family(
        Gauge,
        "limit_tokens_per_second",
        "The pool's token limit, where one is known.",
        lambda v: _per_second(v.limit.tpm),
    ),
)
_CALL_FAMILIES = (
    _Family(Counter, "calls", "Finished calls. Refused is rate limited.", _calls, "outcome"),
    _Family(Counter, "failures", "Calls that gave no reply, by cause.", _failures, "cause"),
    _Family(Counter, "retries", "Calls that repeated a failed one.", lambda v: v.lane.retries),
    _Family(Gauge, "calls_in_flight", "Calls sent and not settled.", lambda v: v.lane.in_flight),
    _Family(
        Gauge,
        "oldest_call_age_seconds",
        "The age of the oldest call in flight, or 0.",
        lambda v: v.oldest_call_s,
    ),
)
_EPISODE_FAMILIES = (
    _Family(Gauge, "episodes_in_flight", "Episodes being played.", lambda v: v.lane.in_flight),
    _Family(Counter, "episodes", "Ended episodes, finished or by cause.", _episodes, "outcome"),
)


class StoreCollector(Collector):
    """Reports a state that the caller has already read, since a collector cannot await."""

    def __init__(
        self, runs: Sequence[RunView], workers: Sequence[Presence], held: Occupancy | None = None
    ) -> None:
        self._held = held or Occupancy()
        self._runs = runs
        self._lanes = [lane for run in runs for lane in _lanes(run)]
        self._workers = workers

    def collect(self) -> Iterator[Metric]:
        yield from self._of_runs()
        yield from (family.collect(self._lanes) for family in _FAMILIES)
        yield self._lane_states()
        calling = [view for view in self._lanes if not view.runs_episodes]
        yield from (family.collect(calling) for family in _CALL_FAMILIES)
        yield _times("call_duration", "How long replies took.", calling, _durations)
        yield _times(
            "first_token",
            "How long streamed replies took to begin.",
            calling,
            lambda lane: (lane.first_tokens, lane.first_token_ms),
        )
        playing = [view for view in self._lanes if view.runs_episodes]
        yield from (family.collect(playing) for family in _EPISODE_FAMILIES)
        yield _times("episode_duration", "How long episodes took.", playing, _durations)
        yield from self._of_workers()
        yield from self._of_the_store()

    def _of_runs(self) -> Iterator[Metric]:
        info = Gauge("evalq_run_info", "Always 1.", labels=("run", "suite", "state", "simulated"))
        start = Gauge("evalq_run_start_timestamp_seconds", "When it was made.", labels=["run"])
        budget = Gauge("evalq_budget_usd", "The most that the run may spend.", labels=["run"])
        reserved = Gauge("evalq_reserved_usd", "The worst case of calls in flight.", labels=["run"])
        for run, stored, state, _ in self._runs:
            info.add_metric((run.name, run.suite, state, str(run.simulated).lower()), 1)
            start.add_metric([run.name], run.created)
            budget.add_metric([run.name], stored.ledger.budget / 1e9)
            reserved.add_metric([run.name], stored.ledger.reserved / 1e9)
        yield from (info, start, budget, reserved)

    def _lane_states(self) -> Metric:
        family = Gauge(
            "evalq_lane_state",
            "Always 1. The reason is a pause's cause, or what a running lane waits for.",
            labels=(*_LANE_LABELS, *Condition._fields),
        )
        for view in self._lanes:
            family.add_metric((*view.labels, *view.condition), 1)
        return family

    def _of_workers(self) -> Iterator[Metric]:
        yield Gauge("evalq_workers", "Live workers.", len(self._workers))
        saturation = Gauge(
            "evalq_worker_saturation_ratio",
            "The share of a worker's processor or of its capacity in use, whichever is larger.",
            labels=["worker"],
        )
        sandboxes = Gauge(
            "evalq_sandboxes", "Agents' shell sandboxes, by state.", labels=("worker", "state")
        )
        refusals = Counter(
            "evalq_relay_refusals",
            "Requests that the relay refused and did not send on.",
            labels=("worker", "status"),
        )
        for worker in self._workers:
            saturation.add_metric([worker.id], worker.saturation)
            sandboxes.add_metric((worker.id, "starting"), worker.activity.sandboxes_starting)
            sandboxes.add_metric((worker.id, "open"), worker.activity.sandboxes_open)
            for status, count in worker.activity.relay_refusals.items():
                refusals.add_metric((worker.id, str(status)), count)
        yield from (saturation, sandboxes, refusals)

    def _of_the_store(self) -> Iterator[Metric]:
        held = self._held
        yield Gauge("evalq_redis_memory_bytes", "What Redis uses.", held.redis_bytes)
        yield Gauge("evalq_redis_max_memory_bytes", "Its limit, or 0.", held.redis_limit_bytes)
        yield Gauge("evalq_reply_files", "Files in which replies rest.", held.files)
        yield Gauge("evalq_reply_files_bytes", "The size of those files.", held.file_bytes)
        yield Gauge("evalq_unmoved_bytes", "What waits to leave Redis.", held.waiting_bytes)
        yield Gauge("evalq_unmoved_age_seconds", "The longest such wait, or 0.", held.waiting_s)
        yield Counter("evalq_failed_moves", "Files that could not be written.", held.failed_moves)


def _durations(lane: Lane) -> tuple[Mapping[str, int], int]:
    return lane.latencies, lane.latency_ms


def _times(
    name: str,
    meaning: str,
    lanes: Sequence[LaneView],
    read: Callable[[Lane], tuple[Mapping[str, int], int]],
) -> Metric:
    family = Histogram(f"evalq_{name}_seconds", meaning, labels=_LANE_LABELS)
    bounds = [*map(str, LATENCY_BUCKETS_S[:-1]), "+Inf"]
    for view in lanes:
        by_bound, total_ms = read(view.lane)
        counts = (by_bound.get(str(bound), 0) for bound in LATENCY_BUCKETS_S)
        buckets = list(zip(bounds, accumulate(counts), strict=True))
        family.add_metric(view.labels, buckets, total_ms / 1000)
    return family


def _lanes(view: RunView) -> Iterator[LaneView]:
    run, stored = view.run, view.stored
    for index, (model, lane) in enumerate(zip(run.lane_models, stored.lanes, strict=True)):
        yield LaneView(
            # Given replies have no provider, and Prometheus would drop an empty label.
            (run.name, model.provider or "none", model.name, run.lane_roles[index]),
            lane,
            stored.limits[index],
            stored.queued[index],
            stored.oldest_call_s.get(lane.id, 0),
            view.conditions[index],
            lane.cached_readings(model),
            lane.calls_of_unknown_cost(model),
            bool(model.agent),
        )

"""Reads the counters that the Lua scripts keep. The cost does not grow with a run's size."""

from collections.abc import Sequence
from typing import Literal

import msgspec
from msgspec import Struct

from evalq.providers.kinds import kind_of
from evalq.providers.model import Model, Price
from evalq.workers.job import Run
from evalq.workers.store.connection import FORMAT_VERSION, Store, key
from evalq.workers.store.errors import LostError

# Why a lane's next job is not starting just now.
Hold = Literal[
    "requests",
    "tokens",
    "retry_after",
    "slots",
    "budget",
    "first_reply",
    "turn",
    "backoff",
    "outage",
    "worker",
    "paused",
    "idle",
    "batch",
    "unreadable",
]


class Pause(Struct, omit_defaults=True):
    cause: str
    message: str
    until_ms: float | None = None
    batch: str | None = None  # The batch that caused the pause, whose calls also wait.
    reservation: int | None = None  # The nano-dollars that the budget could not cover.


class Cuts(Struct, omit_defaults=True):
    """A lane's calls that were cut once under way, as cuts.lua counts them."""

    calls: int  # How many different calls were cut.
    in_a_row: int  # Consecutive cuts that came after the same time.
    again: int  # Retries that were cut after the same time again.
    recovered: int  # Retries that were answered.
    after_ms: int  # How long the last cut call had run.
    message: str = ""
    known: bool = False  # The pattern was seen before the last `resume`.

    @property
    def are_steady(self) -> bool:
        """Whether the cuts look like a time limit on calls, and not like chance."""
        return self.again > 3 * self.recovered or (self.in_a_row >= 3 and not self.recovered)


class Batches(Struct):
    """A summary of a lane's batches whose results are not yet collected."""

    since_ms: float
    open: int = 0
    unconfirmed: int = 0  # Being sent, or being looked for.
    finished: int = 0  # Calls that the provider says it is done with.


class Lane(Struct, omit_defaults=True):
    """A lane's counters. Money is in nano-dollars. A judge's lane has calls but no readings."""

    id: str
    run: str
    readings: int
    answered: int
    in_flight: int
    failed: int = 0
    cached: int = 0
    unjudged: int = 0
    active: bool = False
    hold: Hold = "idle"
    pause: Pause | None = None
    pool: str | None = None
    spent: int = 0
    saved: int = 0
    unconfirmed: int = 0
    unconfirmed_calls: int = 0
    unpriced_calls: int = 0
    input_tokens: int = 0
    output_tokens: int = 0
    retries: int = 0
    calls: dict[str, int] = {}  # By "reply", or the cause of failure.
    latencies: dict[str, int] = {}  # Replies by their bucket's upper bound in seconds.
    latency_ms: int = 0
    first_tokens: dict[str, int] = {}  # As `latencies`, of the replies that were streamed.
    first_token_ms: int = 0
    planned_cost: int | None = None  # The plan's highest estimate for one job.
    cuts: Cuts | None = None
    batches: Batches | None = None
    unbatched: str | None = None  # Why it makes live calls, although it was to send batches.
    awaits_batch_until: float = 0  # Until this time, it waits for another lane's batch.

    def cached_readings(self, model: Model) -> int:
        """A given reply needs no call, but it did not come from the cache."""
        return self.cached if kind_of(model).is_called else 0

    def calls_of_unknown_cost(self, model: Model) -> int:
        """Counts replies with no price, and calls with no bill whose cost cannot be estimated."""
        is_free = model.price == Price(0, 0)
        has_a_figure = is_free or self.unconfirmed > 0
        return self.unpriced_calls + (0 if has_a_figure else self.unconfirmed_calls)


class Ending(Struct, omit_defaults=True):
    """How a relay's run ended."""

    cause: str  # "finished", or why evalq stopped it.
    reason: str | None = None
    lane: str | None = None  # The lane that stopped it.


class Ledger(Struct):
    """A run's money, in nano-dollars. `committed` is what is spent or may have been billed."""

    id: str
    models: int
    budget: int
    committed: int = 0
    reserved: int = 0
    cancelled: bool = False
    open_until: float = 0  # A relay's command is known to be running until this time.
    ending: Ending | None = None


class Limit(Struct):
    """The requests and tokens a minute that a pool is now limited to."""

    rpm: float | None = None
    tpm: float | None = None


class Activity(Struct):
    """What a worker's process does besides calls. Its heartbeat carries this to the metrics."""

    sandboxes_starting: int = 0  # Waiting for a free place, or running their setup.
    sandboxes_open: int = 0
    relay_refusals: dict[int, int] = {}  # By HTTP status.


class Presence(Struct):
    """A live worker."""

    id: str
    lanes: list[str]  # The lanes that it can serve.
    in_flight: int
    saturation: float  # From 0 to 1: how much of its room or its processor is in use.
    format: int = 1  # The newest stored format that it can read.
    left_alone: dict[str, str] = {}  # The runs that it cannot read, and why.
    activity: Activity = msgspec.field(default_factory=Activity)


class Lease(Struct):
    lane: str
    sent_at: float


class RecentFailure(Struct):
    at_ms: float
    lane: str
    reading: int
    cause: str
    message: str


class RunState(Struct):
    now_ms: int
    ledger: Ledger
    lanes: list[Lane]
    queued: list[int]
    limits: list[Limit]
    oldest_call_s: dict[str, float]
    served: set[str]  # The lanes that a live worker can serve.
    left_alone: str | None = None  # Why live workers do not serve the run, if they cannot read it.
    redis_full: bool = False
    parts: dict[str, bytes] = {}
    has_grown: bool = False  # The run has gained lanes since the caller read it.


async def read_run_state(store: Store, run: Run, parts: Sequence[str] = ()) -> RunState:
    """`parts` names parts of the stored run, which are read in the same round trip."""
    found = await store.script(
        "run_state", run=run.name, lanes=run.lane_ids, relayed=run.relayed, parts=parts
    )
    if isinstance(found, bytes):
        raise LostError(f"the {found.decode()} of {run.name}")
    now_ms, ledger, packed_lanes, queued, limits, holders, presences, packed_parts, grown = found
    lanes = [msgspec.msgpack.decode(packed, type=Lane) for packed in packed_lanes]
    leases = [msgspec.msgpack.decode(packed, type=Lease) for packed in holders if packed]
    leases.sort(key=lambda lease: lease.sent_at, reverse=True)
    workers = [msgspec.json.decode(data, type=Presence) for data in presences if data]
    # A full Redis starts no call, so it is asked only when jobs wait and none is under way.
    is_stalled = any(lane.active for lane in lanes) and not leases
    return RunState(
        now_ms=now_ms,
        ledger=msgspec.msgpack.decode(ledger, type=Ledger),
        lanes=lanes,
        queued=queued,
        limits=[msgspec.msgpack.decode(data, type=Limit) if data else Limit() for data in limits],
        oldest_call_s={lease.lane: (now_ms - lease.sent_at) / 1000 for lease in leases},
        served={lane for worker in workers for lane in worker.lanes},
        left_alone=_why_left_alone(run, workers),
        redis_full=is_stalled and await store.is_full(),
        parts={name: data for name, data in zip(parts, packed_parts, strict=True) if data},
        has_grown=bool(grown),
    )


def _why_left_alone(run: Run, workers: list[Presence]) -> str | None:
    for worker in workers:
        if why := worker.left_alone.get(run.name):
            return f"the worker {worker.id} leaves it alone. {why}"
    if workers and all(worker.format < FORMAT_VERSION for worker in workers):
        return "the live workers are of an older evalq, and leave it alone. Upgrade them."
    return None


async def live_workers(store: Store) -> list[Presence]:
    now_ms = await store.now_ms()
    live = await store.redis.zrange(key("worker-leases"), now_ms, "+inf", byscore=True)
    found = await store.redis.hmget(key("workers"), live) if live else []
    return [msgspec.json.decode(data, type=Presence) for data in found if data]


async def recent_failures(store: Store, run: str) -> list[RecentFailure]:
    """The run's last few failed attempts, newest first."""
    packed = await store.redis.lrange(key("failures", run), 0, -1)
    return [msgspec.msgpack.decode(data, type=RecentFailure) for data in packed]

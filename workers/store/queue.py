"""The operations on the job queue. Each is one atomic Lua script, and handles many jobs."""

from collections.abc import Mapping, Sequence
from typing import Any, Literal, NamedTuple

import msgspec

from evalq.providers.errors import FailureKind
from evalq.providers.messages import Value
from evalq.providers.model import Gauges
from evalq.workers.job import Job, Reading, Run
from evalq.workers.store.connection import Store, key
from evalq.workers.store.errors import UnreadableError, decoded
from evalq.workers.store.state import Hold, Presence

LEASE_MS = 10_000

ResultKind = Literal["reply", "cached", "unreadable"] | FailureKind

_decode_job = msgspec.json.Decoder(Job).decode


class StatedLimit(Value, frozen=True):
    """The rate limits that the user has set for a pool or a provider."""

    scope: str
    learns: bool = False
    rpm: float | None = None
    tpm: float | None = None
    rpd: int | None = None
    concurrency: int | None = None
    eager: bool = False  # With no known limit, calls go at full speed until the first 429.


class LongPrompt(Value, frozen=True):
    """The factors by which a provider's prices rise for a prompt longer than `tokens`."""

    tokens: int
    input: float
    output: float


class Terms(Value, frozen=True):
    """The limits, prices and attempts under which a worker asks for a lane's jobs."""

    lane: str
    gates: tuple[StatedLimit, ...]  # The pool's limits, then any of the provider's.
    max_attempts: int
    timeout_ms: int
    day_ends_at: int
    input_nanousd: float  # The price of one input token.
    output_cap_nanousd: float
    cap_bounds_cost: bool
    elastic: bool
    unseen_tokens: int = 0  # Input that a call may be billed for, beyond its estimate.
    cap_tokens: int | None = None
    counts: Literal["cap", "input"] | None = None  # What counts against the token limit, if known.
    batched: bool = False
    states_its_cost: bool = False  # The model has no price, but its replies may report a cost.
    long_prompt: LongPrompt | None = None


class Ticket(NamedTuple):
    """A job that was handed to a worker. It holds a lease only if its verdict is `call`."""

    lane: str
    verdict: Literal["call", "cached", "exhausted", "oversized", "always_cut"]
    job: Job
    attempt_id: str
    attempts: int  # The attempts at this call, including the one that is starting.
    unreadable: str | None = None  # Why the job could not be decoded, and so must be handed back.
    streams: bool = False  # Stream the call, as this pool's unstreamed calls have been cut off.


def read_ticket(
    lane: bytes, verdict: Any, text: bytes, attempt_id: bytes, attempts: int, streams: int = 0
) -> Ticket:
    try:
        job, fault = decoded(_decode_job, text, "a job"), None
    except UnreadableError as error:
        fields = msgspec.json.decode(text)
        job, fault = Job(fields["reading"], fields["key"], "", 0), str(error)
    return Ticket(
        lane.decode(), verdict.decode(), job, attempt_id.decode(), attempts, fault, bool(streams)
    )


class Move(Value, frozen=True):
    """Where a reading goes next: to a job in a lane, or to its final record."""

    lane: str | None = None
    job: str | None = None
    record: str | None = None

    @classmethod
    def to_job(cls, lane: str, job: Job) -> "Move":
        return cls(lane=lane, job=as_json(job))

    @classmethod
    def to_record(cls, record: Reading) -> "Move":
        return cls(record=as_json(record))


class Planned(Value, frozen=True):
    reading: int
    move: Move
    saved: int = 0  # What its cached replies had cost.
    # A pending record, which adds this reading to a run whose readings are not known at its start.
    asked: str | None = None
    again: bool = False  # Apply the move even if the reading is recorded as finished.


class Result(msgspec.Struct, omit_defaults=True):
    """The outcome of a job, for settle.lua. With no `move`, the job is queued again."""

    lane: str
    reading: int
    key: str
    kind: ResultKind
    attempt: str | None = None
    move: Move | None = None
    stored: str | None = None
    replaces: str | None = None  # In a `--fresh` run, the usual cache key that this reply replaces.
    cost: int | None = None
    assumed_cost: int | None = None  # What the budget counts in place of a cost that is unknown.
    saved: int | None = None
    input_tokens: int = 0
    output_tokens: int = 0
    latency_ms: int | None = None
    latency_bucket: str | None = None
    first_token_ms: int | None = None
    first_token_bucket: str | None = None
    gauges: Gauges | None = None
    cause: str | None = None
    message: str | None = None
    maybe_billed: bool = False
    cut_ms: int | None = None  # How long a call had run, if it was cut once under way.
    streams_next: bool = False
    refunded: bool = False
    backoff_ms: int | None = None
    retry_after_ms: int | None = None
    until_ms: int | None = None


def as_json(value: msgspec.Struct) -> str:
    return msgspec.json.encode(value).decode()


async def put(store: Store, run: str, entries: Sequence[Planned]) -> None:
    if entries:
        await store.script("put", run=run, entries=entries)


async def admit(
    store: Store, lanes: Sequence[Terms], room: int, attempt_prefix: str, lease_ms: int = LEASE_MS
) -> tuple[list[Ticket], list[tuple[int, Hold]]]:
    """Returns the tickets, and for each lane how many milliseconds to wait and why."""
    tickets, holds = await store.script(
        "admit", lanes=lanes, room=room, attempt_prefix=attempt_prefix, lease_ms=lease_ms
    )
    return [read_ticket(*each) for each in tickets], [(ms, why.decode()) for ms, why in holds]


async def settle(store: Store, worker: str, batch: int, results: Sequence[Result]) -> None:
    """Records results. `batch` numbers a worker's requests from 1, so a repeat is ignored."""
    await store.script("settle", worker=worker, batch=batch, results=results)


async def heartbeat(
    store: Store, presence: Presence, held: Mapping[str, str], lease_ms: int = LEASE_MS
) -> list[str]:
    """Renews the worker's leases. Returns the workers found dead, each to one caller only."""
    gone = await store.script(
        "heartbeat", worker=presence.id, presence=as_json(presence), held=held, lease_ms=lease_ms
    )
    return [worker.decode() for worker in gone]


async def sign_off(store: Store, worker: str) -> None:
    pipeline = store.redis.pipeline(transaction=False)
    pipeline.hdel(key("workers"), worker).zrem(key("worker-leases"), worker)
    await pipeline.delete(key("receipt", worker)).execute()


async def active_lanes(store: Store) -> set[str]:
    """The lanes that have jobs, queued or in flight."""
    return {lane.decode() for lane in await store.redis.smembers(key("active-lanes"))}


async def reopen(store: Store, run: Run, budget_nanousd: int | None) -> None:
    await store.raise_format()
    await store.script("reopen", run=run.name, lanes=run.lane_ids, budget=budget_nanousd)


async def cancel(store: Store, run: Run, lanes: Sequence[str] = ()) -> None:
    """Cancels the run, and drops the waiting jobs of these lanes, or else of all its lanes."""
    while await store.script("cancel", run=run.name, lanes=lanes or run.lane_ids):
        pass

"""A run whose calls another program makes, through the relay."""

import asyncio
import secrets
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass

import msgspec

from evalq.runner.grading.spec import Item, SuiteSpec
from evalq.runner.local.connect import open_store
from evalq.runner.migrations import migrate
from evalq.runner.relay.endpoint import LOOPBACK, RelayEndpoint, RelayGrant
from evalq.runner.runs.planning.draft import run_name
from evalq.runner.runs.planning.models import ModelChooser
from evalq.runner.runs.snapshot import Entry, Snapshot
from evalq.runner.runs.state.pauses import ending_of
from evalq.runner.runs.state.status import RunStatus, read_status
from evalq.runner.runs.tags import parse_tags
from evalq.runner.settings import Settings
from evalq.runner.usecases.listener import Listener
from evalq.runner.usecases.local_worker import local_worker
from evalq.runner.usecases.moving import finish_moving
from evalq.runner.usecases.options import DEFAULT_BUDGET_USD, nanousd
from evalq.runner.words import counted
from evalq.workers.asking import Asker
from evalq.workers.job import Run
from evalq.workers.retry import through_outages, unless_outage
from evalq.workers.store import runs, waited
from evalq.workers.store.connection import Store
from evalq.workers.store.state import Activity, Ending, read_run_state
from evalq.workers.waiting import RunStoppedError, WaitedCalls

_RENEW_EVERY_S, _OPEN_FOR_MS = 0.5, 10_000
_LOOK_EVERY_S = 0.05


@dataclass(frozen=True, kw_only=True)
class RelayOptions:
    budget: float | None = None
    """The most to spend, in USD. Default: 100."""
    name: str | None = None
    """A name for the run."""
    tag: tuple[str, ...] = ()
    """Label the run, as in step=300."""
    fresh: bool = False
    """Ask again although replies are cached."""
    simulate: bool = False
    """Call only simulated models. Needs no API key."""
    host: str = LOOPBACK
    """The address to listen on, for callers in containers or on other machines."""


@dataclass
class OpenRelay:
    name: str
    grant: RelayGrant
    asker: Asker
    # These are set when the relay has closed.
    status: RunStatus | None = None
    turned_away: int = 0


@asynccontextmanager
async def relaying(
    settings: Settings,
    title: str,
    options: RelayOptions,
    listener: Listener,
    *,
    stops_its_caller: bool,
) -> AsyncIterator[OpenRelay]:
    """Serves calls for as long as the block lasts, and then lets those in flight finish.

    A block that `stops_its_caller` must do so once `asker.has_stopped` is set.
    """
    budget = nanousd(DEFAULT_BUDGET_USD if options.budget is None else options.budget)
    salt = secrets.token_hex(8) if options.fresh else ""
    name, tags = run_name(options.name, title), parse_tags(options.tag)
    run = Run(name, title, time.time(), (), salt=salt, relayed=True, tags=tags)
    # With a shared Redis, workers elsewhere may have the API keys.
    require_keys, has_budget = not settings.shared_redis_url, options.budget is not None
    chooser = ModelChooser(
        settings.catalog, options.simulate, require_keys, options.fresh, has_budget
    )
    activity = Activity()
    async with (
        RelayEndpoint(chooser, activity, options.host, listener.warn) as endpoint,
        open_store(settings) as store,
    ):
        await migrate(store)
        snapshot = Snapshot(SuiteSpec(title), (None,), 1, sparse=True, relayed=True)
        await runs.create(store, run, "", msgspec.msgpack.encode(snapshot), 0, budget)
        await waited.keep_open(store, run.name, _OPEN_FOR_MS)
        listener.started(run.name)
        for warning in await store.warnings():
            listener.warn(warning)
        async with (
            local_worker(settings, store, listener, run.name, activity=activity),
            WaitedCalls(store, run, _entry) as calls,
        ):
            asker = Asker(calls)
            keeping = asyncio.create_task(_keep_open(store, calls, asker))
            try:
                with endpoint.grant(asker, "model", waits_at_a_stop=stops_its_caller) as grant:
                    relay = OpenRelay(run.name, grant, asker)
                    yield relay
            finally:
                keeping.cancel()
                stop = asker.stopped
                calls.stop("interrupted")
            await _end(store, calls.run, stop, listener)
        await finish_moving(store, listener)
        relay.status, relay.turned_away = await read_status(store, run), endpoint.turned_away


def _entry(number: int, task: str, lane: int) -> bytes:
    return msgspec.msgpack.encode(Entry(Item(str(number + 1)), (task,), model=lane))


async def _keep_open(store: Store, calls: WaitedCalls, asker: Asker) -> None:
    """Shows that the run is alive, and notices `evalq cancel` even while no call waits."""
    while True:
        await asyncio.sleep(_RENEW_EVERY_S)
        if await unless_outage(waited.keep_open(store, calls.run.name, _OPEN_FOR_MS)):
            asker.note_stop(RunStoppedError("cancelled", "the run was cancelled"))
            calls.stop("cancelled", "the run was cancelled")


async def _end(store: Store, run: Run, stop: RunStoppedError | None, listener: Listener) -> None:
    """Drops the calls that have not started, and waits for those that have, on any worker."""
    state = await through_outages(lambda: read_run_state(store, run))
    ending = ending_of(run, state, stop.cause, stop.lane) if stop else Ending("finished")
    await through_outages(lambda: waited.end(store, run, ending))
    has_said = False
    while True:
        state = await through_outages(lambda: read_run_state(store, run))
        if not (in_flight := sum(it.in_flight for it in state.lanes if it.id in state.served)):
            return
        if not has_said:
            has_said = True
            listener.note(
                f"Letting {counted(in_flight, 'call')} in flight finish, so that none is paid for "
                "twice. Ctrl-C leaves at once."
            )
        await asyncio.sleep(_LOOK_EVERY_S)

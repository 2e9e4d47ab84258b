"""Runs a worker in this process, and lets its calls in flight finish when it stops."""

import asyncio
import resource
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, closing, suppress

from evalq.providers.kinds import kind_of
from evalq.providers.model import Access, Model
from evalq.runner.agents.setup import noted_setup
from evalq.runner.local.connect import keep_private_redis_up
from evalq.runner.local.simulator import AccessFinder
from evalq.runner.runs.state.status import read_status
from evalq.runner.settings import Settings
from evalq.runner.usecases.hosting import Hosting
from evalq.runner.usecases.listener import Listener
from evalq.runner.usecases.moving import keep_moving
from evalq.runner.words import counted
from evalq.workers.job import Run
from evalq.workers.logs import log
from evalq.workers.retry import through_outages, unless_outage
from evalq.workers.store.connection import Store
from evalq.workers.store.errors import UnreadableError
from evalq.workers.store.state import Activity
from evalq.workers.worker import DEFAULT_CAPACITY, Worker

_SPARE_FILES = 128
_SHOW_EVERY_S = 1
_LOOK_EVERY_S = 0.05


@asynccontextmanager
async def local_worker(
    settings: Settings,
    store: Store,
    listener: Listener,
    only_run: str | None,
    capacity: int = DEFAULT_CAPACITY,
    activity: Activity | None = None,
) -> AsyncIterator[Worker]:
    """The worker works for as long as the block lasts, then finishes its calls in flight."""

    async def stop_when_told() -> None:
        await listener.stop.wait()
        worker.stop()
        calls = counted(worker.in_flight, "call")
        listener.note(f"Stopping: letting {calls} in flight finish. Ctrl-C again leaves at once.")

    def access(model: Model) -> Access | None:
        plays_episodes = kind_of(model).plays_episodes
        return host.episode_access(model) if plays_episodes else finder.access(model)

    activity = activity or Activity()
    host = Hosting(settings, store, activity, standing=only_run is None)
    with closing(AccessFinder(settings, standing=only_run is None)) as finder:
        worker = Worker(
            store,
            access,
            only_run=only_run,
            capacity=_sockets(capacity),
            host=host,
            activity=activity,
        )
        async with host, asyncio.TaskGroup() as tasks:
            stopper = tasks.create_task(stop_when_told())
            keeper = tasks.create_task(keep_private_redis_up(settings))
            working, ended = tasks.create_task(worker.work()), asyncio.Event()
            warn = listener.warn if only_run else log.warning
            tasks.create_task(
                keep_moving(store, ended, warn, worker.hold_back, migrates=not only_run)
            )
            try:
                yield worker
            except UnreadableError:  # The calls in flight are paid for all the same.
                worker.stop()
                await working
                raise
            else:
                worker.stop()
                await working
            finally:
                ended.set()  # A cancellation is not enough, as redis-py can swallow it.
            stopper.cancel()
            keeper.cancel()


async def make_calls(
    settings: Settings,
    store: Store,
    run: Run,
    listener: Listener,
    wait: bool,
    next_round: Callable[[], Awaitable[bool]] | None,
    fill_queue: Callable[[], Awaitable[None]] | None = None,
) -> None:
    """Works on the run until nothing more can be done, and `next_round` queues nothing new."""

    async def fill() -> None:
        if fill_queue and not listener.stop.is_set():
            await fill_queue()

    async def follow() -> None:
        show_at, sleep_s = 0.0, _LOOK_EVERY_S
        while not listener.stop.is_set():
            await asyncio.sleep(sleep_s)
            with suppress(TimeoutError):  # The end can only come while the worker rests.
                async with asyncio.timeout(show_at - time.monotonic()):
                    await worker.resting.wait()
            if not worker.is_present:
                continue
            if not (status := await unless_outage(read_status(store, run))):
                sleep_s = _SHOW_EVERY_S
                continue
            if time.monotonic() >= show_at - _LOOK_EVERY_S:
                show(status)
                show_at = time.monotonic() + _SHOW_EVERY_S
            # After an outage the run looks abandoned until the worker has been heard again.
            idle = status.state != "running" or status.between_rounds
            stopped = idle and not worker.in_flight and worker.is_present
            if stopped and not (wait and status.goes_on_later):
                return
            sleep_s = _SHOW_EVERY_S if stopped or run.batch else _LOOK_EVERY_S

    _warn_of_unreachable_models(settings, run, listener)
    with listener.working() as show:
        async with local_worker(settings, store, listener, run.name) as worker:
            await through_outages(fill)
            await follow()
            while next_round and not listener.stop.is_set() and await through_outages(next_round):
                worker.look_again()
                await follow()


def _warn_of_unreachable_models(settings: Settings, run: Run, listener: Listener) -> None:
    if (agent := run.models[0].agent if run.models else None) and not noted_setup(
        agent, settings.home
    ):
        listener.warn(
            f"The episodes of {run.name} cannot be run from here: it was started on another "
            "machine, or the agent's files have changed. Restore them, or start a new run, which "
            "pays only for the calls that differ."
        )
    for model in {each.name: each for each in run.called_models}.values():
        if model.simulated or not (kind := kind_of(model)).is_called:
            continue
        if variable := settings.catalog.missing_key(model):
            listener.warn(f"{model.name} cannot be called from here: {variable} is not set.")
        elif settings.untrusted and (why := settings.catalog.refusal(model.plain_name)):
            listener.warn(f"{model.name} cannot be called: {why}. {settings.untrusted.advice}")
        elif settings.catalog.access(model) is None:
            listener.warn(
                f"{model.name} cannot be called from here: today's settings give it another "
                f"version, or lack {kind.needed_settings}. Restore it, or start a new run."
            )


def _sockets(wanted: int) -> int:
    """How many calls this process may have open, after raising its limit as far as needed."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    # Idle connections to other providers stay open beside those in use.
    needed = 2 * wanted + _SPARE_FILES
    if 0 <= soft < needed:
        soft = needed if hard == resource.RLIM_INFINITY else min(needed, hard)
        resource.setrlimit(resource.RLIMIT_NOFILE, (soft, hard))
        return max(1, (soft - _SPARE_FILES) // 2)
    return wanted

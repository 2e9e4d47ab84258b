"""Runs a worker in this process, and stops it well."""

import asyncio
import contextlib
import logging
import os
import resource
import signal
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from dataclasses import dataclass, field

from evalq.runner.cli.output import counted, err, note, warn
from evalq.runner.cli.progress import Show, following
from evalq.runner.exits import INTERRUPTED
from evalq.runner.local.connect import keep_private_redis_up
from evalq.runner.local.simulator import Directory
from evalq.runner.runs.status import read_status
from evalq.runner.settings import Settings
from evalq.workers.job import Run
from evalq.workers.logs import configure_logs
from evalq.workers.retry import through_outages
from evalq.workers.store.connection import Store
from evalq.workers.worker import DEFAULT_CAPACITY, Worker

_SPARE_FILES = 128
_SHOW_EVERY_S = 0.5
_LOOK_EVERY_S = 0.05


@dataclass
class Shift:
    """A worker at work."""

    worker: Worker
    interrupted: asyncio.Event = field(default_factory=asyncio.Event)

    async def interrupted_within(self, seconds: float) -> bool:
        with contextlib.suppress(TimeoutError):
            await asyncio.wait_for(self.interrupted.wait(), seconds)
        return self.interrupted.is_set()

    def interrupt(self) -> None:
        if self.interrupted.is_set():
            err.show_cursor()
            note("Leaving at once. Calls in flight will show as unconfirmed.", "yellow")
            os._exit(INTERRUPTED)
        self.interrupted.set()
        self.worker.stop()
        calls = counted(self.worker.in_flight, "call")
        note(f"Stopping: letting {calls} in flight finish. Ctrl-C again leaves at once.", "yellow")


@asynccontextmanager
async def shift(
    settings: Settings, store: Store, only_run: str | None, capacity: int = DEFAULT_CAPACITY
) -> AsyncIterator[Shift]:
    """The worker works for as long as the block lasts, then finishes its calls in flight."""
    directory, loop = Directory(settings), asyncio.get_running_loop()
    worker = Worker(store, directory.access, only_run=only_run, capacity=_sockets(capacity))
    started = Shift(worker)
    stop_signals = (signal.SIGINT, signal.SIGTERM)
    for number in stop_signals:
        loop.add_signal_handler(number, started.interrupt)
    try:
        async with asyncio.TaskGroup() as tasks:
            keeper = tasks.create_task(keep_private_redis_up(settings))
            working = tasks.create_task(worker.work())
            yield started
            worker.stop()
            await working
            keeper.cancel()
    finally:
        for number in stop_signals:
            loop.remove_signal_handler(number)
        directory.close()


async def work_here(
    settings: Settings,
    store: Store,
    run: Run,
    wait: bool,
    next_round: Callable[[], Awaitable[bool]] | None,
) -> bool:
    configure_logs(logging.WARNING)
    _warn_of_unreachable_models(settings, run)
    with following() as show:
        async with shift(settings, store, run.name) as started:
            await _follow(store, run, started, show, wait=wait)
            while next_round and not started.interrupted.is_set():
                if not await through_outages(next_round):
                    break
                started.worker.look_again()
                await _follow(store, run, started, show, wait=wait)
    return started.interrupted.is_set()


async def _follow(store: Store, run: Run, started: Shift, show: Show, *, wait: bool) -> None:
    worker, show_at, sleep_s = started.worker, 0.0, _LOOK_EVERY_S
    while not await started.interrupted_within(sleep_s):
        due = time.monotonic() >= show_at
        # The end can only come when nothing is in flight, so look more often then.
        if not worker.is_present or (worker.in_flight and not due):
            continue
        status = await through_outages(lambda: read_status(store, run))
        if due:
            show(status)
            show_at = time.monotonic() + _SHOW_EVERY_S
        # After an outage the run looks abandoned until the worker has been heard again.
        idle = status.state != "running" or status.between_rounds
        stopped = idle and not worker.in_flight and worker.is_present
        if stopped and not (wait and status.goes_on_later):
            return
        sleep_s = _SHOW_EVERY_S if stopped or run.batch else _LOOK_EVERY_S


def _warn_of_unreachable_models(settings: Settings, run: Run) -> None:
    for model in run.lane_models:
        if model.simulated or not model.base_url:
            continue
        if variable := settings.catalog.missing_key(model):
            warn(f"{model.name} cannot be called from here: {variable} is not set.")
        elif settings.catalog.access(model) is None:
            warn(
                f"{model.name} cannot be called from here: today's settings have no provider "
                f"{model.provider} at {model.base_url}. Restore it, or start a new run."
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

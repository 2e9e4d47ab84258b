"""Takes replies out of Redis: beside a worker, and before a command that made them exits."""

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import suppress

from redis.exceptions import RedisError

from evalq.providers.errors import InputError
from evalq.runner.runs.grade_pages import load_grades, save_grades
from evalq.runner.runs.readings import read_page
from evalq.runner.runs.snapshot import load_run
from evalq.runner.usecases.listener import Listener
from evalq.workers.store import moves, runs
from evalq.workers.store.connection import Store, is_outage
from evalq.workers.store.errors import PlaceAwayError
from evalq.workers.store.prune import relying

_LOOK_EVERY_S, _AFTER_A_FAILURE_S = 0.25, 3
_BEHIND_BYTES, _HOLD_BACK_S = 32 * 2**20, 2
_STAYS = "Replies stay in Redis until a run, a worker or `evalq cache move` can move them."


async def keep_moving(
    store: Store,
    stopped: asyncio.Event,
    warn: Callable[[str], object],
    hold_back: Callable[[float], None],
    *,
    migrates: bool,
) -> None:
    """It is stopped and not cancelled, so that it leaves no stray file."""
    warned, wait_s = False, _LOOK_EVERY_S
    while True:
        with suppress(TimeoutError):
            await asyncio.wait_for(stopped.wait(), wait_s)
        if stopped.is_set():
            return
        wait_s = _LOOK_EVERY_S
        try:
            while not stopped.is_set() and await moves.move_some(store):
                warned = False
                # A worker that no limit holds can bring replies faster than its loop moves them.
                is_behind = (await moves.occupancy(store)).waiting_bytes > _BEHIND_BYTES
                hold_back(_HOLD_BACK_S if is_behind else 0)
            if migrates:
                await migrate(store, stopped)
        except RedisError as error:
            if not is_outage(error):
                raise
            wait_s = _AFTER_A_FAILURE_S
        except InputError as error:  # No fault of the place's may stop the calls.
            if not warned:
                warn(f"{error} {_STAYS}")
            warned, wait_s = True, _AFTER_A_FAILURE_S


async def finish_moving(store: Store, listener: Listener) -> None:
    try:
        await move_everything(store, listener)
    except PlaceAwayError as error:
        listener.warn(f"{error} {_STAYS}")


async def move_everything(store: Store, listener: Listener) -> None:
    await moves.move_all(store)
    if any(await moves.backlog(store)) and not listener.stop.is_set():
        with listener.busy("Moving earlier runs' replies out of Redis. Ctrl-C is safe"):
            await migrate(store, listener.stop)


async def migrate(store: Store, stopped: asyncio.Event) -> None:
    """Each step leaves a store that can be read, and may be repeated."""
    if not any(backlog := await moves.backlog(store)) or await moves.has_older_workers(store):
        return
    async for _ in _steps(store, backlog):
        if stopped.is_set():
            return


async def _steps(store: Store, backlog: moves.Backlog) -> AsyncIterator[None]:
    if backlog.has_values:
        async for _ in moves.move_unlisted(store):
            yield
    for name in backlog.runs:
        try:
            stored = await load_run(store, name)
            async for page, entries in stored.pages(store):
                if kept := await load_grades(store, name, page):
                    readings = await read_page(store, stored, page, entries)
                    await save_grades(store, name, page, kept, readings)
                async with relying(store, name):
                    await runs.shorten_items(store, name, page * stored.items_a_page, len(entries))
                yield
        except PlaceAwayError:
            raise
        except InputError:  # It is deleted or damaged, which whoever reads it is told.
            pass
        await moves.move_all(store)
        await moves.leave_backlog(store, name)

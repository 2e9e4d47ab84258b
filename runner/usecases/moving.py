"""Takes replies out of Redis: beside a worker, and before a command that made them exits."""

import asyncio
from collections.abc import Callable
from contextlib import suppress

from redis.exceptions import RedisError

from evalq.providers.errors import InputError
from evalq.runner.migrations.compaction import compact
from evalq.runner.usecases.listener import Listener
from evalq.workers.store import moves
from evalq.workers.store.connection import Store, is_outage
from evalq.workers.store.errors import StorageAwayError

_LOOK_EVERY_S, _WHILE_BUSY_S, _AFTER_A_FAILURE_S = 1.0, 0.25, 3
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
    warned, wait_s = False, _WHILE_BUSY_S
    while True:
        with suppress(TimeoutError):
            await asyncio.wait_for(stopped.wait(), wait_s)
        if stopped.is_set():
            return
        wait_s = _LOOK_EVERY_S
        try:
            while not stopped.is_set() and await moves.move_some(store):
                warned, wait_s = False, _WHILE_BUSY_S
                # A worker that no limit holds can bring replies faster than its loop moves them.
                is_behind = (await moves.occupancy(store)).waiting_bytes > _BEHIND_BYTES
                hold_back(_HOLD_BACK_S if is_behind else 0)
            if migrates:
                await compact(store, stopped)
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
    except StorageAwayError as error:
        listener.warn(f"{error} {_STAYS}")


async def move_everything(store: Store, listener: Listener) -> None:
    await moves.move_all(store)
    if any(await moves.backlog(store)) and not listener.stop.is_set():
        with listener.busy("Moving earlier runs' replies out of Redis. Ctrl-C is safe"):
            await compact(store, listener.stop)

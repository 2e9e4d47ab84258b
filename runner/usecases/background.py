"""Leaves a queued run to workers that outlive this process."""

import asyncio
import time
from urllib.parse import quote

from evalq.runner.local import serve
from evalq.runner.local.processes import detach, log_path
from evalq.runner.runs.snapshot import StoredRun
from evalq.runner.runs.status import RunStatus, read_status
from evalq.runner.settings import Settings
from evalq.runner.usecases.listener import Listener
from evalq.runner.usecases.result import RunResult
from evalq.runner.usecases.work import graded
from evalq.workers.store.connection import Store

_OWN_WORKER_S, _FLEET_S = 30, 3
_POLL_S = 0.05


async def hand_over(
    settings: Settings, store: Store, stored: StoredRun, listener: Listener
) -> RunResult:
    finding_page = asyncio.create_task(asyncio.to_thread(_page_url, settings, stored.name))
    if (await read_status(store, stored.run)).state == "done":
        result = await graded(store, stored)
    else:
        result = RunResult(stored, await _find_workers(settings, store, stored, listener))
    result.detached, result.page_url = True, await finding_page
    if not result.page_url and not settings.shared_redis_url:
        log = log_path(settings.home, serve.NAME)
        listener.warn(f"The live page did not start. {log} says why.")
    return result


def _page_url(settings: Settings, run: str) -> str | None:
    if settings.shared_redis_url:
        address = settings.env.get("EVALQ_PAGE_URL")
    else:
        address = serve.page_address(settings.home)
    return f"{address.rstrip('/')}/runs/{quote(run)}" if address else None


async def _find_workers(
    settings: Settings, store: Store, stored: StoredRun, listener: Listener
) -> RunStatus:
    own = None
    if not settings.shared_redis_url:
        own = detach(settings.home, stored.name, "worker", "--run", stored.name)
    give_up_at = time.monotonic() + (_OWN_WORKER_S if own else _FLEET_S)
    while True:
        gone = own is not None and own.poll() is not None
        status = await read_status(store, stored.run)
        unserved = [name for name, lane in status.lanes if lane.cause == "no_worker"]
        if not unserved:
            return status
        if gone or (own and status.state == "running") or time.monotonic() > give_up_at:
            break
        await asyncio.sleep(_POLL_S)
    advice = (
        f"{log_path(settings.home, stored.name)} says why."
        if own
        else "Start `evalq worker` where that provider's settings and key are."
    )
    listener.warn(f"No worker can serve {', '.join(unserved)}. {advice}")
    return status

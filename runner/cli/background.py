"""Leaves a queued run to workers that outlive this command."""

import asyncio
import time
from collections.abc import Mapping
from urllib.parse import quote

import msgspec

from evalq.runner.cli.output import note, print_json, say, warn
from evalq.runner.local import serve
from evalq.runner.local.processes import detach, log_path
from evalq.runner.runs.scoring import score_run
from evalq.runner.runs.snapshot import StoredRun
from evalq.runner.runs.status import RunStatus, read_status
from evalq.runner.settings import Settings
from evalq.workers.store.connection import Store

_OWN_WORKER_S, _FLEET_S = 30, 3
_POLL_S = 0.05


async def hand_over(
    settings: Settings,
    store: Store,
    stored: StoredRun,
    as_json: bool,
    extra: Mapping[str, object] = {},
) -> None:
    name = stored.name
    finding_page = asyncio.create_task(asyncio.to_thread(_page_url, settings, name))
    if (await read_status(store, stored.run)).state == "done":
        await score_run(store, stored)
        status = await read_status(store, stored.run)
    else:
        status = await _find_workers(settings, store, stored)
    page = await finding_page
    if as_json:
        print_json(msgspec.to_builtins(status) | dict(extra) | {"page_url": page})
    else:
        say(name)
    if status.state == "done":
        note(f"Every reading is answered. `evalq report {name}` shows the results.")
    else:
        note(f"Queued. Follow it with `make watch` or `evalq status {name} --watch`.")
    if page:
        note(f"Live page: {page}")
    if grafana := settings.env.get("EVALQ_GRAFANA_URL"):
        note(f"Grafana:   {grafana.rstrip('/')}/d/evalq?var-run={quote(name)}")


def _page_url(settings: Settings, run: str) -> str | None:
    if settings.shared_redis_url:
        address = settings.env.get("EVALQ_PAGE_URL")
    elif not (address := serve.page_address(settings.home)):
        warn(f"The live page did not start. {log_path(settings.home, serve.NAME)} says why.")
    return f"{address.rstrip('/')}/runs/{quote(run)}" if address else None


async def _find_workers(settings: Settings, store: Store, stored: StoredRun) -> RunStatus:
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
    warn(f"No worker can serve {', '.join(unserved)}. {advice}")
    return status

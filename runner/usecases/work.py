"""Has a stored run worked on, in this process or by detached workers, and says how it stands."""

import asyncio
import time
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING

import msgspec

from evalq.runner.analysis.gates import Gate, breaches, weak_passes
from evalq.runner.analysis.head_start import HeadStart
from evalq.runner.analysis.scoring import score_run
from evalq.runner.analysis.standing import Standing
from evalq.runner.local import serve
from evalq.runner.local.page_links import link_to_run
from evalq.runner.local.processes import detach, log_path
from evalq.runner.runs import kinds
from evalq.runner.runs.planning.apps import stale_passes
from evalq.runner.runs.planning.plan import Plan
from evalq.runner.runs.planning.plan_words import dry_run_details
from evalq.runner.runs.queueing.walk import queue_missing
from evalq.runner.runs.results.readings import graded_pages
from evalq.runner.runs.results.settling import queue_doubts
from evalq.runner.runs.snapshot import StoredRun, load_run
from evalq.runner.runs.state.status import RunStatus, read_status
from evalq.runner.settings import Settings
from evalq.runner.usecases.listener import Listener
from evalq.runner.usecases.moving import finish_moving
from evalq.runner.words import counted
from evalq.workers.store.connection import Store

if TYPE_CHECKING:
    from evalq.runner.analysis.ratings import Duel
    from evalq.runner.pick.picker import Picker
_ITEMS_NAMED = 10
_ERRORS_NAMED = 10
_OWN_WORKER_S, _FLEET_S = 30, 3
_POLL_S = 0.05
_UNSERVED = ("no_worker", "unreadable")


@dataclass
class RunResult:
    stored: StoredRun
    status: RunStatus
    standings: Sequence[Standing] = ()
    errors: Sequence[str] = ()  # The commonest reasons why readings failed or have no grade.
    gate_failures: Sequence[str] = ()
    gate_notes: Sequence[str] = ()  # Warnings about gates that were passed on weak evidence.
    interrupted: bool = False
    detached: bool = False
    page_url: str | None = None
    picker: "Picker | None" = None
    duel: "Duel | None" = None
    plan: Plan | None = None  # Only if the run is new.

    @property
    def is_dry_run(self) -> bool:
        return self.status.run is None

    def as_json(self) -> dict[str, object]:
        document: dict[str, object] = msgspec.to_builtins(self.status)
        if self.picker:
            document["pick"] = self.picker.as_json()
        if self.duel:
            document["duel"] = msgspec.to_builtins(self.duel)
        if self.gate_notes:
            document["gate_notes"] = self.gate_notes
        if self.plan:
            document["estimated_usd"] = self.plan.estimated_usd
            if self.is_dry_run:
                document |= dry_run_details(self.plan)
        if self.detached:
            document["page_url"] = self.page_url
        return document


async def work_on(
    settings: Settings,
    store: Store,
    stored: StoredRun,
    listener: Listener,
    gates: Sequence[Gate] = (),
    wait: bool = False,
    detach: bool = False,
    *,
    unqueued: bool = False,
) -> RunResult:
    """Makes the run's calls until nothing more can be done, or the listener says to stop.

    With `detach`, it returns as soon as workers that outlive this process have taken the run.
    An `unqueued` run is queued here, while its first calls are made.
    """
    if detach:
        return await _hand_over(settings, store, stored, listener)
    picker, head_start = None, HeadStart(store, stored)
    if isinstance(stored.kind, kinds.Pick):
        from evalq.runner.pick.picker import Picker  # Imported late, as it loads numpy.

        picker = Picker(store, stored)

    async def make_calls(unqueued: bool = False) -> None:
        if unqueued or (await read_status(store, stored.run)).state != "done":
            # Imported late, so that a fully cached run never loads the HTTP client.
            from evalq.runner.usecases import local_worker

            next_round = picker.advance if picker else None
            fill = partial(queue_missing, store, stored, listener.stop) if unqueued else None
            await local_worker.make_calls(
                settings, store, stored.run, listener, wait, next_round, fill
            )

    async with head_start.keeping_up():
        await make_calls(unqueued)
    if not (picker or listener.stop.is_set()) and await queue_doubts(store, stored):
        await make_calls()
    if picker:
        await picker.review()
    if listener.stop.is_set():
        result = RunResult(stored, await read_status(store, stored.run), interrupted=True)
    else:
        result = await graded(store, stored, gates, head_start)
    await finish_moving(store, listener)
    result.picker = picker
    if picker and picker.goal.fail_if_none and picker.round.decided and not picker.round.leader:
        result.gate_failures = ["no model qualifies"]
    return result


async def graded(
    store: Store, stored: StoredRun, gates: Sequence[Gate] = (), head_start: HeadStart | None = None
) -> RunResult:
    if stored.run.gains_lanes:
        stored = await load_run(store, stored.name)
    bouts = None
    if isinstance(stored.kind, kinds.DuelRun):
        from evalq.runner.analysis.ratings import DuelTally  # Imported late, as it loads numpy.

        bouts = DuelTally()
    standings = await score_run(
        store, stored, each_page=bouts.add if bouts else None, head_start=head_start
    )
    status = await read_status(store, stored.run)
    troubled = any(lane.failed for _, lane in status.lanes) or any(
        row.outcomes.get("ungraded") for row in standings
    )
    errors = await _commonest_errors(store, stored) if troubled else ()
    failures, notes = breaches(gates, standings), weak_passes(gates, standings)
    if gates and not failures:
        notes += await stale_passes(store, stored.run)
    duel = bouts.result() if bouts else None
    return RunResult(stored, status, standings, errors, failures, notes, duel=duel)


async def _commonest_errors(store: Store, stored: StoredRun) -> list[str]:
    items: dict[tuple[str, str, str], list[str]] = defaultdict(list)
    async for page in graded_pages(store, stored):
        for reading in page:
            grade, record = reading.grade, reading.record
            if record.error or record.status == "failed" or (grade and grade.outcome == "ungraded"):
                # Only the first line is kept, since a traceback may follow.
                error = (record.error or (grade and grade.error) or "").partition("\n")[0]
                fate: str = grade.outcome if grade else "failed"
                items[reading.model, fate, error].append(reading.item.id)
    commonest, lines = sorted(items.items(), key=lambda entry: -len(entry[1])), []
    for (model, fate, error), ids in commonest[:_ERRORS_NAMED]:
        distinct = list(dict.fromkeys(ids))  # An item's repeats often fail alike.
        named = ", ".join(distinct[:_ITEMS_NAMED]) + (", …" if len(distinct) > _ITEMS_NAMED else "")
        lines.append(f"{model}: {counted(len(ids), 'reading')} {fate} ({named}): {error}")
    if len(commonest) > _ERRORS_NAMED:
        lines.append(f"`evalq export {stored.name}` has the other errors.")
    return lines


async def _hand_over(
    settings: Settings, store: Store, stored: StoredRun, listener: Listener
) -> RunResult:
    if (await read_status(store, stored.run)).state == "done":
        await queue_doubts(store, stored)
    finding_page = asyncio.create_task(asyncio.to_thread(_page_url, settings, stored.name))
    if (await read_status(store, stored.run)).state == "done":
        result = await graded(store, stored)
        await finish_moving(store, listener)
    else:
        result = RunResult(stored, await _find_workers(settings, store, stored, listener))
    result.detached, result.page_url = True, await finding_page
    if not result.page_url and not settings.shared_redis_url:
        log = log_path(settings.home, serve.NAME)
        listener.warn(f"The live page did not start. {log} says why.")
    return result


def _page_url(settings: Settings, run: str) -> str | None:
    if settings.shared_redis_url:
        address, token = settings.env.get("EVALQ_PAGE_URL"), settings.env.get("EVALQ_SERVE_TOKEN")
    else:
        address, token = serve.page_address(settings.home), None
    return link_to_run(address, run, token) if address else None


async def _find_workers(
    settings: Settings, store: Store, stored: StoredRun, listener: Listener
) -> RunStatus:
    own = None
    # Workers take no code from Redis, so episodes run here even where there is a fleet.
    if not settings.shared_redis_url or stored.snapshot.spec.has_episodes:
        own = detach(settings.home, stored.name, "worker", "--run", stored.name)
    give_up_at = time.monotonic() + (_OWN_WORKER_S if own else _FLEET_S)
    while True:
        gone = own is not None and own.poll() is not None
        status = await read_status(store, stored.run)
        unserved = [name for name, lane in status.lanes if lane.cause in _UNSERVED]
        if not unserved:
            return status
        if gone or (own and status.state == "running") or time.monotonic() > give_up_at:
            break
        await asyncio.sleep(_POLL_S)
    advice = (
        f"{log_path(settings.home, stored.name)} says why."
        if own
        else "Start `evalq worker` where that provider's settings and API key are set."
    )
    if unread := [lane.reason for _, lane in status.lanes if lane.cause == "unreadable"]:
        advice = f"As it is, {unread[0]}"
    listener.warn(f"No worker can serve {', '.join(unserved)}. {advice}")
    return status

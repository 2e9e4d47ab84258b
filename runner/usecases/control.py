"""Resumes and cancels runs."""

import asyncio
from contextlib import closing

from evalq.runner.analysis.gates import parse_gates
from evalq.runner.local.connect import open_store
from evalq.runner.local.processes import stop_registered, worker_name
from evalq.runner.local.simulator import AccessFinder
from evalq.runner.migrations import migrate
from evalq.runner.runs.planning.models import ModelChooser
from evalq.runner.runs.planning.pricing import refuse_unpriced_rest
from evalq.runner.runs.queueing.walk import queue_missing
from evalq.runner.runs.results.readings import forget_overruns
from evalq.runner.runs.snapshot import load_run
from evalq.runner.runs.state.resuming import resuming
from evalq.runner.runs.state.status import RunStatus, read_status
from evalq.runner.settings import Settings
from evalq.runner.usecases.addresses import follow_addresses
from evalq.runner.usecases.judges import with_judge
from evalq.runner.usecases.listener import Listener
from evalq.runner.usecases.options import DEFAULT_BUDGET_USD, ResumeOptions, nanousd
from evalq.runner.usecases.work import RunResult, graded, work_on
from evalq.runner.words import counted
from evalq.workers.job import Run
from evalq.workers.store import batches, queue
from evalq.workers.store.connection import Store
from evalq.workers.store.runs import find_run


async def resume(
    settings: Settings, name: str | None, listener: Listener, options: ResumeOptions
) -> RunResult:
    settings.catalog  # noqa: B018 - Bad settings are refused before anything is queued.
    new_budget = None if options.budget is None else nanousd(options.budget)
    for_a_fleet = options.detach and bool(settings.shared_redis_url)
    async with open_store(settings) as store:
        await migrate(store)
        stored = await load_run(store, name)
        stored.kind.refuse("resume", stored.name)
        status = await read_status(store, stored.run)
        gates = parse_gates(options.fail_under, stored.snapshot.spec, stored.kind)
        if for_a_fleet:
            stored.kind.refuse("detach")
        if new_budget is not None:
            refuse_unpriced_rest(stored.run, status, settings.catalog)
        has_budget = new_budget is not None or status.budget_usd != DEFAULT_BUDGET_USD
        if options.judge:
            chooser = ModelChooser(
                settings.catalog, require_keys=not for_a_fleet, has_budget=has_budget
            )
            stored = await with_judge(store, chooser, stored, options.judge, listener)
        # A worker left from `enqueue` has the old API keys, and would pause the lanes again.
        await asyncio.to_thread(stop_registered, settings.home, worker_name(stored.name))
        listener.started(stored.name)
        # A pick that has decided needs none of the readings that it lacks.
        is_decided = stored.kind.stops_early and status.state == "done"
        moved: dict[str, str] = {}
        if not is_decided:
            stored, moved = await follow_addresses(
                store, stored, settings.catalog, has_budget, listener
            )
        async with resuming(store, stored.name, moved):
            if not is_decided:
                await queue.reopen(store, stored.run, new_budget)
                await batches.adopt(store, stored.run)
                await queue_missing(store, stored)
                await forget_overruns(store, stored)
            result = await work_on(
                settings, store, stored, listener, gates, options.wait, options.detach
            )
        result.status.starting = False
        return result


async def load(settings: Settings, name: str | None) -> RunResult:
    """Grades what has no grade yet, or only one from an earlier release. It makes no call."""
    async with open_store(settings) as store:
        return await graded(store, await load_run(store, name))


async def cancel(settings: Settings, name: str | None, listener: Listener) -> RunStatus:
    async with open_store(settings, reads_replies=False) as store:
        run = await find_run(store, name)
        await queue.cancel(store, run)
        if run.batch:
            await _cancel_batches(settings, store, run, listener)
        return await read_status(store, run)


async def _cancel_batches(settings: Settings, store: Store, run: Run, listener: Listener) -> None:
    from evalq.workers.batching.service import cancel_upstream  # It loads the HTTP client.

    with closing(AccessFinder(settings)) as finder, listener.busy("Cancelling the run's batches"):
        await cancel_upstream(store, run, finder.access)
    again = f"`evalq cancel {run.name}`"
    for model, lane in zip(run.lane_models, run.lane_ids, strict=True):
        left = await batches.unsettled(store, [lane])
        if unconfirmed := sum(batch.state == "sent" for batch in left):
            listener.warn(
                f"{model.name}: {counted(unconfirmed, 'batch', 'batches')} may have been bought, "
                f"and cannot be found yet. Cancel in the provider's console, or repeat {again}."
            )
        elif running := sum(not batch.cancelled for batch in left):
            listener.warn(
                f"{model.name}: {counted(running, 'batch', 'batches')} could not be cancelled, "
                f"and may still be billed. Repeat {again} where the provider can be reached, with "
                "its API key."
            )
        elif left:
            listener.note(
                f"{model.name}: the provider is still stopping. {again} collects what it finished."
            )

"""Lets `resume` go on after the user has corrected a model's address."""

import msgspec
from msgspec.structs import replace

from evalq.providers.catalog import Catalog
from evalq.providers.errors import InputError
from evalq.providers.kinds import kind_of
from evalq.providers.model import Model, Params
from evalq.runner.runs.planning.models import salted
from evalq.runner.runs.planning.pricing import as_budgeted
from evalq.runner.runs.snapshot import StoredRun
from evalq.runner.usecases.listener import Listener
from evalq.workers.store import queue, runs
from evalq.workers.store.connection import Store
from evalq.workers.store.state import read_run_state


async def follow_addresses(
    store: Store, stored: StoredRun, catalog: Catalog, has_budget: bool, listener: Listener
) -> tuple[StoredRun, dict[str, str]]:
    """Gives today's address to each model that has not replied at the one that the run stored.

    Another address may serve other weights, so a model that has replies keeps its own. Returns the
    run, and for each lane that is stuck for that reason, what to tell the user.
    """
    run, state = stored.run, await read_run_state(store, stored.run)
    models, changed, stuck = list(run.lane_models), [], {}
    for index, (model, lane) in enumerate(zip(run.lane_models, state.lanes, strict=True)):
        address = _todays_address(model, catalog)
        # A live worker that serves the lane still has the stored address in its settings.
        if address in (None, model.base_url) or lane.id in state.served:
            continue
        has_replies = lane.answered or lane.calls.get("reply") or lane.batches or model.replies_from
        if model is run.judge:  # Its lane does not count the verdicts that came from the cache.
            has_replies = has_replies or any(it.answered > it.unjudged for it in state.lanes)
        if model.agent and (calls := run.lane_of(model.name, "agent")):
            has_replies = has_replies or state.lanes[calls].calls.get("reply")
        if address and not has_replies:
            models[index] = salted(as_budgeted(replace(model, base_url=address), has_budget))
            changed.append(lane.id)
            listener.note(f"{model.name} has not replied yet, so it is called at its new address.")
        elif kind_of(model).has_provider:
            stuck[lane.id] = (
                f"its replies so far came from {model.base_url}, and today's settings give it "
                "another address. One score cannot mix two servers: restore that base_url and "
                "resume, or start a new run."
            )
    if changed:
        count = len(run.models)
        stored = stored.with_run(models=tuple(models[:count]), judge=run.judge and models[count])
        moved = zip(run.callees[::-1], models[::-1], strict=False)
        stored = stored.with_run(callees=tuple(replace(it, model=to) for it, to in moved)[::-1])
        # The address is part of each job's cache key, so the jobs are dropped and queued anew.
        await queue.cancel(store, run, changed)
        await runs.put_part(store, run.name, "run", msgspec.json.encode(stored.run))
    return stored, stuck


def _todays_address(model: Model, catalog: Catalog) -> str | None:
    kind = kind_of(model)
    if model.simulated or not kind.is_called or catalog.refusal(model.plain_name):
        return None
    if not kind.has_provider:
        app = catalog.apps.named.get(model.name)
        return app.address if app and app.entry.url else None
    try:
        today = catalog.resolve(model.plain_name, Params())
    except InputError:  # The provider is no longer in the settings.
        return None
    return today.base_url if today.protocol == model.protocol else None

"""Cancels a run's batches with their providers."""

import logging
from contextlib import closing

from evalq.runner.cli.output import counted, err, note, warn
from evalq.runner.local.simulator import Directory
from evalq.runner.settings import Settings
from evalq.workers.batching.service import cancel_upstream
from evalq.workers.job import Run
from evalq.workers.logs import configure_logs
from evalq.workers.store.batches import unsettled
from evalq.workers.store.connection import Store


async def cancel_batches(settings: Settings, store: Store, run: Run) -> None:
    configure_logs(logging.WARNING)
    with closing(Directory(settings)) as directory, err.status("Cancelling the run's batches"):
        await cancel_upstream(store, run, directory.access)
    again = f"`evalq cancel {run.name}`"
    for model, lane in zip(run.lane_models, run.lane_ids, strict=True):
        left = await unsettled(store, [lane])
        if unconfirmed := sum(batch.state == "sent" for batch in left):
            warn(
                f"{model.name}: {counted(unconfirmed, 'batch', 'batches')} may have been bought, "
                f"and cannot be found yet. Cancel in the provider's console, or repeat {again}."
            )
        elif running := sum(not batch.cancelled for batch in left):
            warn(
                f"{model.name}: {counted(running, 'batch', 'batches')} could not be cancelled, and "
                f"may still be billed. Repeat {again} where the provider can be reached, with its "
                "key."
            )
        elif left:
            note(
                f"{model.name}: the provider is still stopping. {again} collects what it finished."
            )

"""Lists the runs, with their scores."""

from collections.abc import Sequence
from contextlib import suppress

from msgspec import UNSET

from evalq.providers.errors import InputError
from evalq.runner.local.connect import open_store
from evalq.runner.runs.state.listing import read_statuses
from evalq.runner.runs.state.status import RunStatus, read_status
from evalq.runner.runs.tags import has_tags, parse_tags
from evalq.runner.settings import Settings
from evalq.workers.store import runs
from evalq.workers.store.connection import Store


async def list_runs(
    settings: Settings, tags: Sequence[str] = ()
) -> tuple[list[RunStatus], list[str]]:
    """The runs with these tags, newest first, and what is wrong with any that cannot be read."""
    wanted = parse_tags(tags)
    async with open_store(settings, reads_replies=False) as store:
        statuses, problems = await read_statuses(store, await runs.names(store))
        found = [await _scored(store, each) for each in statuses if has_tags(each.tags, wanted)]
    return found, problems


async def _scored(store: Store, status: RunStatus) -> RunStatus:
    """Grades a run that finished in the background, unless its graders would hold up the list."""
    is_due = (each.state == "done" and each.score is None for each in status.models.values())
    if status.model is not UNSET or status.state == "running" or not any(is_due):
        return status
    # Imported late: the graders are slow to load, and most runs already have their scores.
    from evalq.runner.analysis.scoring import current_scores
    from evalq.runner.runs.snapshot import load_run

    with suppress(InputError):  # If its replies are lost or away, it is listed with no score.
        stored = await load_run(store, status.run)
        if not any(rule.is_slow for rule in stored.snapshot.spec.rules.values()):
            await current_scores(store, stored)
            return await read_status(store, stored.run)
    return status

"""Works on a run in the foreground, if it has anything left to ask."""

from collections.abc import Awaitable, Callable

from evalq.runner.runs.status import read_status
from evalq.runner.settings import Settings
from evalq.workers.job import Run
from evalq.workers.store.connection import Store


async def work_on(
    settings: Settings,
    store: Store,
    run: Run,
    *,
    wait: bool,
    next_round: Callable[[], Awaitable[bool]] | None = None,
) -> bool:
    """Works until nothing more can be done for the run, and `next_round` queues no more.

    Returns whether it was interrupted.
    """
    if (await read_status(store, run)).state == "done":
        return False
    from evalq.runner.cli.shift import work_here  # A cached repeat loads no HTTP client.

    return await work_here(settings, store, run, wait, next_round)

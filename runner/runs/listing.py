"""The statuses of many runs. One that cannot be read hides no other."""

from collections.abc import Iterable

from evalq.runner.runs.status import RunStatus, read_status
from evalq.workers.store.connection import Store
from evalq.workers.store.errors import UnreadableError
from evalq.workers.store.runs import find_run


async def read_statuses(store: Store, names: Iterable[str]) -> tuple[list[RunStatus], list[str]]:
    """Also says what is wrong with each run that is left out."""
    statuses, problems = [], []
    for name in names:
        try:
            statuses.append(await read_status(store, await find_run(store, name)))
        except UnreadableError as error:
            problems.append(str(error))
    return statuses, problems

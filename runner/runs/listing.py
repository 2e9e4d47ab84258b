"""Looks through many runs. One that cannot be read hides no other."""

from collections.abc import Iterable

from evalq.providers.errors import InputError
from evalq.runner.runs.snapshot import load_run
from evalq.runner.runs.status import RunStatus, read_status
from evalq.workers.store.connection import Store
from evalq.workers.store.errors import UnreadableError
from evalq.workers.store.runs import find_run, get_runs, names


async def read_statuses(store: Store, wanted: Iterable[str]) -> tuple[list[RunStatus], list[str]]:
    """Also says what is wrong with each run that is left out."""
    statuses, problems = [], []
    for name in wanted:
        try:
            statuses.append(await read_status(store, await find_run(store, name)))
        except UnreadableError as error:
            problems.append(str(error))
    return statuses, problems


async def last_two(store: Store, after: str | None = None) -> tuple[str, str]:
    """Of `after`, or else of the latest run that has one: the run of its suite before it."""
    newest_first = await get_runs(store, await names(store))
    for run in [await find_run(store, after)] if after else newest_first:
        own = [each.name for each in newest_first if each.suite == run.suite]
        if after or await _is_plain(store, run.name):
            for name in own[own.index(run.name) + 1 :]:
                if await _is_plain(store, name):
                    return name, run.name
    lack = f"{after} follows no other run of its suite" if after else "No suite has two runs"
    raise InputError(f"{lack}. Name the two runs to compare; `evalq runs` lists them.")


async def _is_plain(store: Store, name: str) -> bool:
    """The scores of a duel or a pick are not over the suite's items."""
    snapshot = (await load_run(store, name)).snapshot
    return not (snapshot.duel or snapshot.pick)

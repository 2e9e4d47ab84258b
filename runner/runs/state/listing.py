"""Looks through many runs. A run that cannot be read is skipped, and the rest are still shown."""

from collections.abc import Iterable

from evalq.providers.errors import InputError
from evalq.runner.runs.snapshot import load_run
from evalq.runner.runs.state.status import RunStatus, read_status
from evalq.workers.job import Run
from evalq.workers.store.connection import Store
from evalq.workers.store.errors import UnreadableError
from evalq.workers.store.runs import find_run, get_runs, names


async def read_statuses(store: Store, wanted: Iterable[str]) -> tuple[list[RunStatus], list[str]]:
    """The statuses of the runs that can be read, and what is wrong with each of the others."""
    statuses, problems = [], []
    for name in wanted:
        try:
            statuses.append(await read_status(store, await find_run(store, name)))
        except UnreadableError as error:
            problems.append(str(error))
    return statuses, problems


async def unfinished_among(store: Store, both: Iterable[Run]) -> list[str]:
    """A warning for each of two compared runs that still lacks readings."""
    statuses = {run.name: await read_status(store, run) for run in both}
    return [
        f"{name} is {status.state}, with {status.answered:,} of {status.readings:,} readings "
        "answered, so this comparison is not final."
        + ("" if status.state == "running" else f" `evalq status {name}` says how to finish it.")
        for name, status in statuses.items()
        if status.state != "done"
    ]


async def last_two(store: Store, after: str | None = None) -> tuple[str, str]:
    """Two consecutive runs of one suite, oldest first: those ending in `after`, or the latest."""
    newest_first = await get_runs(store, await names(store))
    for run in [await find_run(store, after)] if after else newest_first:
        own = [each.name for each in newest_first if each.suite == run.suite]
        if after or await _is_comparable(store, run.name):
            for name in own[own.index(run.name) + 1 :]:
                if await _is_comparable(store, name):
                    return name, run.name
    lack = f"{after} follows no other run of its suite" if after else "No suite has two runs"
    raise InputError(
        f"{lack}. Name the two runs to compare; `evalq runs` lists them. To compare the models "
        "of one run, use `evalq report`."
    )


async def _is_comparable(store: Store, name: str) -> bool:
    return (await load_run(store, name)).kind.scores_the_suite

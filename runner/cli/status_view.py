"""Prints a run's status. To keep `evalq status` quick, this must not import the parser."""

import asyncio
from contextlib import suppress

from evalq.providers.errors import InputError
from evalq.runner.cli.output import note, out, print_json, say, wrapped
from evalq.runner.cli.progress import following, render
from evalq.runner.exits import STOPPED_SHORT
from evalq.runner.local.connect import open_store
from evalq.runner.runs.state.progress import Pace, reasons
from evalq.runner.runs.state.scores import has_outdated_scores
from evalq.runner.runs.state.status import RunStatus, read_status
from evalq.runner.settings import Settings
from evalq.workers.job import Run
from evalq.workers.store.connection import Store
from evalq.workers.store.runs import find_run

_WATCH_EVERY_S = 0.5


async def show_status(run: str | None = None, watch: bool = False, json: bool = False) -> int:
    async with open_store(Settings.load(), reads_replies=False) as store:
        found = await find_run(store, run)
        if await has_outdated_scores(store, found):
            await _grade_again(found)
        current = await (_watch(store, found) if watch else read_status(store, found))
    if json:
        print_json(current)
    else:
        out.print(render(current, Pace()))
        for reason in reasons(current):
            say(wrapped(reason, out), "yellow")
        if current.state == "done":
            note(f"`evalq report {found.name}` shows the results.")
    return STOPPED_SHORT if watch and current.state != "done" else 0


async def _grade_again(run: Run) -> None:
    from evalq.runner.usecases.control import load  # Imported late: the graders are slow.

    with suppress(InputError):  # If the replies are lost, show the status with no score.
        await load(Settings.load(), run.name)


async def _watch(store: Store, run: Run) -> RunStatus:
    from evalq.workers.retry import through_outages  # Its logger is slow to load.

    with following() as show:
        while True:
            current = await through_outages(lambda: read_status(store, run))
            show(current)
            if current.state != "running" and not (current.goes_on_later or current.starting):
                return current
            await asyncio.sleep(_WATCH_EVERY_S)

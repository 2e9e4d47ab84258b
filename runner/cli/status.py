"""`status` and `runs`."""

import asyncio
from datetime import datetime
from typing import Annotated

from cyclopts import Parameter

from evalq.runner.cli.options import Json, RunName
from evalq.runner.cli.output import note, out, plain, print_json, say, table
from evalq.runner.cli.progress import following, render
from evalq.runner.exits import STOPPED_SHORT
from evalq.runner.local.connect import open_store
from evalq.runner.runs.listing import read_statuses
from evalq.runner.runs.progress import Pace, reasons
from evalq.runner.runs.status import RunStatus, read_status
from evalq.runner.settings import Settings
from evalq.runner.words import simulated_mark, usd
from evalq.workers.job import Run
from evalq.workers.store.connection import Store
from evalq.workers.store.runs import find_run, names

_WATCH_EVERY_S = 0.5


async def status(
    run: RunName = None,
    /,
    *,
    watch: Annotated[bool, Parameter(help="Follow the run until it stops.")] = False,
    json: Json = False,
) -> int:
    async with open_store(Settings.load(), reads_replies=False) as store:
        found = await find_run(store, run)
        current = await (_watch(store, found) if watch else read_status(store, found))
    if json:
        print_json(current)
    else:
        out.print(render(current, Pace()))
        for reason in reasons(current):
            say(reason, "yellow")
        if current.state == "done":
            note(f"`evalq report {found.name}` shows the results.")
    return STOPPED_SHORT if watch and current.state != "done" else 0


async def _watch(store: Store, run: Run) -> RunStatus:
    from evalq.workers.retry import (
        through_outages,  # With its logger, a sixth of a plain status's time.
    )

    with following() as show:
        while True:
            current = await through_outages(lambda: read_status(store, run))
            show(current)
            if current.state != "running" and not current.goes_on_later:
                return current
            await asyncio.sleep(_WATCH_EVERY_S)


async def runs(*, json: Json = False) -> None:
    async with open_store(Settings.load(), reads_replies=False) as store:
        statuses, problems = await read_statuses(store, await names(store))
    for problem in problems:
        note(problem, "yellow")
    if json:
        print_json(statuses)
    elif not (statuses or problems):
        say("There are no runs yet. `evalq run dashboard --models all --simulate` makes one.")
    else:
        grid = table("run", "suite", "started", "state", ">models", ">answered", ">spent")
        for each in statuses:
            grid.add_row(
                each.run,
                plain(each.suite + simulated_mark(each)),
                f"{datetime.fromtimestamp(each.created):%Y-%m-%d %H:%M}",
                each.state,
                str(len(each.models)),
                f"{each.answered:,}/{each.readings:,}",
                usd(each.spent_usd),
            )
        out.print(grid)

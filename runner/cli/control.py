"""`resume` and `cancel`."""

from typing import Annotated

from cyclopts import Parameter

from evalq.runner.analysis.gates import parse_gates
from evalq.runner.cli.background import hand_over
from evalq.runner.cli.batches import cancel_batches
from evalq.runner.cli.ending import finish
from evalq.runner.cli.options import FailUnder, Json, NewBudget, RunName, Wait, nanousd
from evalq.runner.cli.output import note, print_json, say
from evalq.runner.cli.progress import headline
from evalq.runner.cli.working import work_on
from evalq.runner.local.connect import open_store
from evalq.runner.local.processes import stop_registered, worker_name
from evalq.runner.runs.snapshot import load_run
from evalq.runner.runs.status import read_status
from evalq.runner.runs.walk import queue_missing
from evalq.runner.settings import Settings
from evalq.workers.store import queue
from evalq.workers.store.runs import find_run


async def resume(
    run: RunName = None,
    /,
    *,
    budget: NewBudget = None,
    detach: Annotated[bool, Parameter(help="Go on in the background.")] = False,
    wait: Wait = False,
    fail_under: FailUnder = (),
    json: Json = False,
) -> int:
    settings = Settings.load()
    settings.catalog  # noqa: B018 - Bad settings are refused before anything is queued.
    async with open_store(settings) as store:
        stored = await load_run(store, run)
        gates = parse_gates(fail_under, stored.snapshot.spec)
        # A worker left from `enqueue` has the old keys, and would pause the lanes again.
        stop_registered(settings.home, worker_name(stored.name))
        new_budget = None if budget is None else nanousd(budget)
        if stored.snapshot.pick:
            from evalq.runner.cli.pick import resume_pick  # It loads numpy.

            return await resume_pick(
                settings, store, stored, new_budget, gates, detach=detach, wait=wait, as_json=json
            )
        await queue.reopen(store, stored.run, new_budget)
        await queue_missing(store, stored)
        if detach:
            await hand_over(settings, store, stored, json)
            return 0
        interrupted = await work_on(settings, store, stored.run, wait=wait)
        return await finish(store, stored, gates, json, interrupted)


async def cancel(run: RunName = None, /, *, json: Json = False) -> None:
    settings = Settings.load()
    async with open_store(settings) as store:
        found = await find_run(store, run)
        await queue.cancel(store, found)
        if found.batch:
            await cancel_batches(settings, store, found)
        status = await read_status(store, found)
    if json:
        print_json(status)
    else:
        say(headline(status))
    if status.state == "cancelled":
        note(f"Calls in flight are still stored. `evalq resume {found.name}` goes on.")

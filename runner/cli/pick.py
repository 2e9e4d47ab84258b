"""`pick`, and how any command goes on with one."""

from collections.abc import Mapping, Sized
from typing import Annotated

import msgspec
from cyclopts import Parameter
from cyclopts.validators import Number

from evalq.providers.errors import InputError
from evalq.runner.cli import pick_view
from evalq.runner.cli.background import hand_over
from evalq.runner.cli.ending import list_failures
from evalq.runner.cli.options import RunOptions, SuiteName
from evalq.runner.cli.output import print_json
from evalq.runner.cli.start import start_run
from evalq.runner.cli.working import work_on
from evalq.runner.exits import INTERRUPTED, STOPPED_SHORT
from evalq.runner.local.connect import open_store
from evalq.runner.pick.picker import Picker
from evalq.runner.runs.models import ModelChooser
from evalq.runner.runs.scoring import score_run
from evalq.runner.runs.snapshot import Goal, StoredRun
from evalq.runner.runs.status import read_status
from evalq.runner.runs.walk import queue_missing
from evalq.runner.settings import Settings
from evalq.runner.suites.suite import open_suite
from evalq.workers.store import queue
from evalq.workers.store.connection import Store


async def pick(
    suite: SuiteName,
    /,
    *,
    at_least: Annotated[
        float | None, Parameter(help="Find the cheapest model that scores this, from 0 to 1.")
    ] = None,
    best: Annotated[bool, Parameter(help="Find the model with the top score instead.")] = False,
    seed: Annotated[
        int, Parameter(help="Shuffles the items.", validator=Number(gte=0, lt=2**63))
    ] = 0,
    options: RunOptions,
) -> int:
    if best == (at_least is not None):
        raise InputError("Say what to pick: give one of --at-least SCORE and --best.")
    if at_least is not None and not 0 <= at_least <= 1:
        raise InputError(f"--at-least {at_least:g}: write a score from 0 to 1, such as 0.9.")
    _refuse_gates(options.fail_under)
    settings = Settings.load()
    opened = open_suite(suite, items=options.items, home=settings.home)
    async with open_store(settings) as store:
        chooser = ModelChooser(settings.catalog, options.simulate, require_keys=True)
        goal = Goal(seed, at_least)
        stored, plan = await start_run(settings, store, opened, chooser, options, goal)
        if stored is None:
            return 0
        extra = {"estimated_usd": plan.estimated_usd}
        return await go_on(settings, store, stored, options.json, options.wait, extra)


async def resume_pick(
    settings: Settings,
    store: Store,
    stored: StoredRun,
    budget_nanousd: int | None,
    gates: Sized,
    *,
    detach: bool,
    wait: bool,
    as_json: bool,
) -> int:
    _refuse_gates(gates)
    if detach and settings.shared_redis_url:
        raise InputError(
            "Workers make a pick's calls but do not decide its rounds, so on a shared Redis it "
            "cannot be detached. Resume it without --detach."
        )
    if (await read_status(store, stored.run)).state != "done":
        await queue.reopen(store, stored.run, budget_nanousd)
        await queue_missing(store, stored)
    if detach:
        await hand_over(settings, store, stored, as_json)
        return 0
    return await go_on(settings, store, stored, as_json, wait)


async def go_on(
    settings: Settings,
    store: Store,
    stored: StoredRun,
    as_json: bool,
    wait: bool,
    extra: Mapping[str, object] = {},
) -> int:
    """Picks until it is decided or can get no further, and shows how it stands."""
    picker = Picker(store, stored)
    interrupted = await work_on(settings, store, stored.run, wait=wait, next_round=picker.advance)
    await picker.review()
    await score_run(store, stored)
    status = await read_status(store, stored.run)
    if as_json:
        print_json(msgspec.to_builtins(status) | {"pick": pick_view.as_json(picker), **extra})
    else:
        pick_view.show(picker, status)
    if any(each.ungraded for each in picker.evidence):
        await list_failures(store, stored)
    pick_view.advise(picker, status)
    return INTERRUPTED if interrupted else STOPPED_SHORT * (status.state != "done")


def _refuse_gates(gates: Sized) -> None:
    if gates:
        raise InputError("A pick scores most models on a few items only. Drop --fail-under.")

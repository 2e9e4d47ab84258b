"""`run`, `enqueue`, `pick` and `grade`."""

from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from evalq.runner.cli.ending import show_result
from evalq.runner.cli.options import (
    Budget,
    FailUnder,
    ItemsFile,
    Json,
    Judge,
    Name,
    RunFlags,
    Simulate,
    SuiteName,
)
from evalq.runner.cli.terminal import Terminal
from evalq.runner.runs.snapshot import Goal
from evalq.runner.settings import Settings
from evalq.runner.usecases import start
from evalq.runner.usecases.options import DEFAULT_BUDGET_USD, RunOptions


async def run(suite: SuiteName, /, *, flags: RunFlags) -> int:
    return await _start(suite, flags)


async def enqueue(suite: SuiteName, /, *, flags: RunFlags) -> int:
    return await _start(suite, flags, detach=True)


async def pick(
    suite: SuiteName,
    /,
    *,
    at_least: Annotated[
        float | None, Parameter(help="Find the cheapest model that scores this, from 0 to 1.")
    ] = None,
    best: Annotated[bool, Parameter(help="Find the model with the top score instead.")] = False,
    seed: Annotated[int, Parameter(help="Shuffles the items.")] = 0,
    flags: RunFlags,
) -> int:
    return await _start(suite, flags, goal=start.goal_of_a_pick(at_least, best, seed))


async def _start(
    suite: str, flags: RunFlags, detach: bool = False, goal: Goal | None = None
) -> int:
    terminal = Terminal(may_ask=not (flags.yes or flags.dry_run))
    result = await start.run(Settings.load(), suite, flags, terminal, detach=detach, goal=goal)
    return show_result(result, flags.json)


async def grade(
    suite: SuiteName,
    answers: Annotated[
        Path, Parameter(help="Columns: model, item, reply; optionally repeat and cost_usd.")
    ],
    /,
    *,
    items: ItemsFile = None,
    name: Name = None,
    judge: Judge = None,
    simulate: Simulate = False,
    budget: Budget = DEFAULT_BUDGET_USD,
    fail_under: FailUnder = (),
    json: Json = False,
) -> int:
    options = RunOptions(
        items=items, name=name, judge=judge, simulate=simulate, budget=budget, fail_under=fail_under
    )
    result = await start.grade(Settings.load(), suite, answers, options, Terminal())
    return show_result(result, json)

"""`run`, `enqueue`, `pick`, `grade`, `duel`, `regrade`, `resume` and `cancel`."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from evalq.runner.cli.ending import show_result
from evalq.runner.cli.options import Json, RunName
from evalq.runner.cli.output import note, print_result
from evalq.runner.cli.terminal import Terminal
from evalq.runner.runs.kinds import Goal
from evalq.runner.runs.state.progress import headline
from evalq.runner.settings import Settings
from evalq.runner.usecases import control, start
from evalq.runner.usecases.duel import duel as start_duel
from evalq.runner.usecases.options import DuelOptions, GradeOptions, ResumeOptions, RunOptions

SuiteName = Annotated[
    str, Parameter(help="A built-in suite, a folder, a suite.toml, or a CSV or JSON Lines file.")
]


@Parameter(name="*")
@dataclass(frozen=True, kw_only=True)
class RunFlags(RunOptions):
    models: Annotated[tuple[str, ...], Parameter(alias="-m")]
    without: Annotated[tuple[str, ...], Parameter(name="--except")] = ()
    yes: Annotated[bool, Parameter(alias="-y", help="Do not ask before spending.")] = False
    json: Json = False


async def run(suite: SuiteName, /, *, flags: RunFlags) -> int:
    return await _start(suite, flags)


async def enqueue(suite: SuiteName, /, *, flags: RunFlags) -> int:
    return await _start(suite, flags, detach=True)


async def pick(
    suite: SuiteName,
    /,
    *,
    at_least: Annotated[
        float | None, Parameter(help="Find the cheapest model with at least this score (0 to 1).")
    ] = None,
    best: Annotated[bool, Parameter(help="Find the model with the top score instead.")] = False,
    seed: Annotated[int, Parameter(help="The seed for the random order of the items.")] = 0,
    new_items: Annotated[
        bool, Parameter(help="Require the result to hold for new items like these too.")
    ] = False,
    fail_if_none: Annotated[
        bool, Parameter(help="Exit with status 4 if no model qualifies.")
    ] = False,
    flags: RunFlags,
) -> int:
    goal = start.goal_of_a_pick(at_least, best, seed, new_items, fail_if_none)
    return await _start(suite, flags, goal=goal)


async def _start(
    suite: str, flags: RunFlags, detach: bool = False, goal: Goal | None = None
) -> int:
    terminal = Terminal(may_ask=not (flags.yes or flags.dry_run), in_full=flags.dry_run)
    result = await start.run(Settings.load(), suite, flags, terminal, detach=detach, goal=goal)
    return show_result(result, flags.json)


async def grade(
    suite: SuiteName,
    answers: Annotated[
        Path,
        Parameter(
            help="A file with the columns model, item, reply, and optionally repeat and cost_usd."
        ),
    ],
    /,
    *,
    options: Annotated[GradeOptions, Parameter(name="*")] = GradeOptions(),  # noqa: B008
    columns: Annotated[
        tuple[str, ...],
        Parameter(
            help="Your names for the columns, as in item=task_id,reply=completion.", negative=""
        ),
    ] = (),
    model: Annotated[
        str | None, Parameter(help="The model's name, if the file has no such column.")
    ] = None,
    json: Json = False,
) -> int:
    result = await start.grade(Settings.load(), suite, answers, options, Terminal(), columns, model)
    return show_result(result, json)


@Parameter(name="*")
@dataclass(frozen=True, kw_only=True)
class DuelFlags(DuelOptions):
    yes: Annotated[bool, Parameter(alias="-y", help="Do not ask before spending.")] = False
    json: Json = False


async def duel(
    run: RunName = None,
    other: Annotated[str | None, Parameter(help="A second run of the same items.")] = None,
    /,
    *,
    flags: DuelFlags = DuelFlags(),
) -> int:
    terminal = Terminal(may_ask=not (flags.yes or flags.dry_run))
    result = await start_duel(Settings.load(), [run, other] if other else [run], flags, terminal)
    return show_result(result, flags.json)


async def resume(
    run: RunName = None,
    /,
    *,
    options: Annotated[ResumeOptions, Parameter(name="*")] = ResumeOptions(),  # noqa: B008
    json: Json = False,
) -> int:
    return show_result(await control.resume(Settings.load(), run, Terminal(), options), json)


async def regrade(run: RunName = None, /, *, json: Json = False) -> int:
    return show_result(await control.load(Settings.load(), run), json)


async def cancel(run: RunName = None, /, *, json: Json = False) -> None:
    status = await control.cancel(Settings.load(), run, Terminal())
    print_result(status, headline(status), json)
    if status.state == "cancelled":
        step = "Running its command again" if status.relayed else f"`evalq resume {status.run}`"
        note(f"Replies to calls in flight will still be stored. {step} continues the run.")

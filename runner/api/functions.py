"""The functions of `import evalq` that make a run, or go on with one."""

import asyncio
import os
from collections.abc import Coroutine, Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any, Unpack

from evalq.providers.apps.entry import OwnApp
from evalq.providers.errors import InputError
from evalq.runner.api.apps import Models, read_models
from evalq.runner.api.blocking import blocking
from evalq.runner.api.display import Display
from evalq.runner.api.eval_run import EvalRun, GateError
from evalq.runner.api.inputs import (
    DuelKeywords,
    Gates,
    GradeKeywords,
    Rows,
    RunKeywords,
    SuiteGiven,
    as_texts,
    check_numbers,
    file_or_rows,
    options_from,
    suite_table,
)
from evalq.runner.api.stored import name_of
from evalq.runner.runs.kinds import Goal
from evalq.runner.settings import Settings
from evalq.runner.suites.suite import Suite, open_suite
from evalq.runner.usecases import control, start
from evalq.runner.usecases.duel import duel as start_duel
from evalq.runner.usecases.options import DuelOptions, GradeOptions, ResumeOptions, RunOptions
from evalq.runner.usecases.work import RunResult

# Each run's function apps, so that `resume` finds them without being given them again.
_functions_of_runs: dict[str, Mapping[str, OwnApp]] = {}


def run(
    suite: SuiteGiven, models: Models, *, progress: bool = True, **options: Unpack[RunKeywords]
) -> EvalRun:
    """Runs a suite on some models, buying only what is not cached.

    `suite` is a built-in name, a path, or a dict of suite.toml's keys. A model is a name or a
    function. The options are those of `evalq run`, and `items` may also be a DataFrame or dicts.
    Bad input raises InputError; a run that stops short is returned, with its `state`. After
    Ctrl-C, `evalq.resume()` goes on.
    """
    __tracebackhide__ = True
    return blocking(_start(suite, models, options, progress))


async def arun(
    suite: SuiteGiven, models: Models, *, progress: bool = True, **options: Unpack[RunKeywords]
) -> EvalRun:
    """`run`, on the caller's event loop. If it is cancelled, its calls in flight finish first."""
    __tracebackhide__ = True
    return await _start(suite, models, options, progress, loop=asyncio.get_running_loop())


def enqueue(suite: SuiteGiven, models: Models, **options: Unpack[RunKeywords]) -> EvalRun:
    """Starts a run that outlives this program. `load` shows how far it is."""
    return blocking(_start(suite, models, options, progress=False, detach=True))


def pick(
    suite: SuiteGiven,
    models: Models,
    *,
    at_least: float | None = None,
    best: bool = False,
    seed: int = 0,
    new_items: bool = False,
    fail_if_none: bool = False,
    progress: bool = True,
    **options: Unpack[RunKeywords],
) -> EvalRun:
    """Finds the cheapest model that scores `at_least`, or the `best`. It is the run's `model`."""
    check_numbers(at_least=at_least, seed=seed)
    goal = start.goal_of_a_pick(
        at_least and float(at_least), best, int(seed), new_items, fail_if_none
    )
    return blocking(_start(suite, models, options, progress, goal=goal))


def grade(
    suite: SuiteGiven,
    answers: Rows,
    *,
    columns: Mapping[str, str] | None = None,
    model: str | None = None,
    progress: bool = True,
    **options: Unpack[GradeKeywords],
) -> EvalRun:
    """Makes a run from replies obtained elsewhere: a file or rows with model, item and reply.

    `columns` gives your names for those, as in {"reply": "completion"}, and `model` one for all.
    """
    __tracebackhide__ = True
    chosen, rows = options_from(options, GradeOptions), file_or_rows(answers, "answers")
    settings, display = Settings.load(), Display(progress)

    async def grading() -> RunResult:
        opened = _opened(suite, options.get("items"), settings, chosen)
        return await start.grade(settings, opened, rows, chosen, display, as_texts(columns), model)

    return blocking(attend(grading(), settings, display, chosen.fail_under))


def resume(
    run: str | EvalRun | None = None,
    *,
    models: Models = (),
    budget: float | None = None,
    judge: str | None = None,
    detach: bool = False,
    wait: bool = False,
    fail_under: Gates = (),
    progress: bool = True,
) -> EvalRun:
    """Asks again for a run's failed and pending readings. `budget` is its new budget in all.

    `models` gives its functions again, if it was started by another program. `judge` names the
    model that settles its unclear readings.
    """
    __tracebackhide__ = True
    check_numbers(budget=budget)
    options = ResumeOptions(budget, judge, detach, wait, as_texts(fail_under))
    latest = next(reversed(_functions_of_runs), "")
    functions = {**_functions_of_runs.get(name_of(run) or latest, {}), **read_models(models)[1]}
    settings, display = settings_with(functions, detach), Display(progress)
    resuming = control.resume(settings, name_of(run), display, options)
    return blocking(attend(resuming, settings, display, options.fail_under))


def duel(
    run: str | EvalRun | None = None,
    other: str | EvalRun | None = None,
    *,
    progress: bool = True,
    **options: Unpack[DuelKeywords],
) -> EvalRun:
    """Asks a judge which of two replies is better, for every pair of the runs' models.

    Its `scores` are win rates, and `report()["duel"]` has the ratings.
    """
    __tracebackhide__ = True
    chosen = options_from(options, DuelOptions)
    names = [name_of(run), name_of(other)] if other else [name_of(run)]
    settings, display = Settings.load(), Display(progress)
    return blocking(attend(start_duel(settings, names, chosen, display), settings, display))


async def _start(
    suite: SuiteGiven,
    models: Models,
    keywords: RunKeywords,
    progress: bool,
    detach: bool = False,
    goal: Goal | None = None,
    loop: asyncio.AbstractEventLoop | None = None,
) -> EvalRun:
    __tracebackhide__ = True
    names, functions = read_models(models, loop)
    settings, display = settings_with(functions, detach), Display(progress)
    options = options_from({**keywords, "models": names}, RunOptions)
    opened = _opened(suite, keywords.get("items"), settings, options)
    starting = start.run(settings, opened, options, display, detach=detach, goal=goal)
    return await attend(starting, settings, display, options.fail_under)


def settings_with(functions: Mapping[str, OwnApp], detach: bool) -> Settings:
    for name, own in functions.items():
        if detach and not own.file:
            raise InputError(
                f"{name} exists only in this program, and a background run continues after the "
                "program ends. Define it at the top of a module that you import, or use `run`."
            )
    return replace(Settings.load(), functions=functions)


def _opened(
    suite: SuiteGiven, items: Rows | None, settings: Settings, options: GradeOptions
) -> Suite:
    reference: str | dict[str, Any]
    if isinstance(suite, Mapping):
        table = dict(suite)
        if not isinstance(table.get("items", ""), str | os.PathLike):
            own = table.pop("items")
            items = own if items is None else items
        reference = suite_table(table)
    elif isinstance(suite, str | os.PathLike):
        reference = os.fspath(suite)
    else:
        raise InputError(
            f"The suite is a {type(suite).__name__}. Give a name, a path or a dict of "
            "suite.toml's settings; rows go in `items`."
        )
    rows = None if items is None else file_or_rows(items, "items")
    return open_suite(reference, items=rows, home=settings.home, changes=options.changes)


async def attend(
    use_case: Coroutine[Any, Any, RunResult],
    settings: Settings,
    display: Display,
    gates: tuple[str, ...] = (),
) -> EvalRun:
    __tracebackhide__ = True
    task = asyncio.create_task(use_case)
    try:
        result = await asyncio.shield(task)
    except asyncio.CancelledError:
        display.stop.set()
        if not display.is_working:  # No call is in flight, so stop at once.
            task.cancel()
        with suppress(asyncio.CancelledError):
            await task
        if display.run:
            display.note(f"stopped. evalq.resume({display.run!r}) goes on.")
        raise
    finally:
        if display.run and settings.functions:
            # Forget the caller's event loop: at a `resume` it may be closed, or blocked by that
            # call.
            own = {name: each._replace(loop=None) for name, each in settings.functions.items()}
            _functions_of_runs[display.run] = own
    found = EvalRun(settings, result)
    if result.gate_failures and result.picker:
        raise GateError("\n".join([*result.gate_failures, repr(found)]), found)
    if result.gate_failures:
        await found._assert_at_least(gates)
    for doubt in result.gate_notes:
        display.warn(doubt)
    for problem in found.problems if not result.detached else ():
        display.warn(problem)
    return found

"""Makes a new run, in five steps: choose its models, render its items, plan, store and queue."""

import asyncio
import secrets
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from importlib import import_module
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO

import msgspec

from evalq.providers.errors import InputError
from evalq.providers.selection import MissingApiKeyError, Selection
from evalq.runner.analysis.detection import supposed_power
from evalq.runner.analysis.gates import checked_margin, parse_gates
from evalq.runner.grading.spec import Item
from evalq.runner.local.connect import open_store
from evalq.runner.migrations import migrate
from evalq.runner.pick.order import in_order
from evalq.runner.report.power_words import supposed_words
from evalq.runner.runs.kinds import Given, Goal, Pick
from evalq.runner.runs.planning.agents import as_agents
from evalq.runner.runs.planning.apps import Fit, Kept, refuse_unread_wording
from evalq.runner.runs.planning.attachments import refuse_unfit_attachments, without_pdf_refusers
from evalq.runner.runs.planning.draft import Draft, run_name
from evalq.runner.runs.planning.fitting import over_budget, over_budget_note
from evalq.runner.runs.planning.given import GivenAnswers, as_given
from evalq.runner.runs.planning.models import ModelChooser, refuse_unservable
from evalq.runner.runs.planning.plan import Plan, make_plan
from evalq.runner.runs.planning.plan_warnings import explained
from evalq.runner.runs.planning.plan_words import auto_line
from evalq.runner.runs.planning.pricing import refuse_unpriced
from evalq.runner.runs.queueing.walk import queue_missing
from evalq.runner.runs.snapshot import Snapshot, StoredRun
from evalq.runner.settings import Settings
from evalq.runner.suites.items.answers import AnswerColumns
from evalq.runner.suites.suite import Suite, open_suite
from evalq.runner.suites.tabular.tables import GivenRows
from evalq.runner.usecases.judges import choose_judge, note_judge
from evalq.runner.usecases.listener import Listener
from evalq.runner.usecases.options import GradeOptions, RunOptions, nanousd
from evalq.runner.usecases.work import RunResult, work_on
from evalq.runner.words import counted, listed
from evalq.workers.job import Run, Task
from evalq.workers.store import runs
from evalq.workers.store.connection import Store


async def run(
    settings: Settings,
    suite: str | Suite,
    options: RunOptions,
    listener: Listener,
    *,
    detach: bool = False,
    goal: Goal | None = None,
) -> RunResult:
    """Starts a run, or with a `goal` a pick. With `detach` it returns once workers have it."""
    if detach and options.fail_under:
        raise InputError(
            "--fail-under cannot be used here, because `enqueue` returns before there are "
            "scores. Give --fail-under to `evalq run`, or later to `evalq report`."
        )
    opened = _opened(settings, suite, options)
    gates = parse_gates(options.fail_under, opened.spec, _snapshot(opened, options, goal).kind)
    require_keys = not (detach and settings.shared_redis_url)  # A fleet has its own.
    # Opening the store may install Redis, so what can be refused without it is refused first.
    if opened.source.bare:
        opened.source.bare.refuse_without_a_prompt()
    try:
        _chooser(settings, options, require_keys).check(opened, options.models, options.set)
    except MissingApiKeyError as error:
        if goal or not settings.shared_redis_url:
            raise
        raise InputError(
            f"{error} To use the API keys of the workers on the shared Redis, start the run with "
            "`evalq enqueue`."
        ) from error
    async with open_store(settings) as store:
        stored, plan = await start_run(
            settings,
            store,
            opened,
            options,
            listener,
            goal,
            require_keys=require_keys,
            calls_here=not detach,
        )
        if stored is None:
            return RunResult(plan.stored, plan.status, plan=plan)
        # The first calls leave while the rest are queued. A batch must gather all of its calls,
        # and a pick queues its own rounds.
        starts_early = plan.cached < plan.readings and not (goal or detach or options.batch)
        if not (goal or starts_early):
            await queue_missing(store, stored)
        result = await work_on(
            settings, store, stored, listener, gates, options.wait, detach, unqueued=starts_early
        )
    result.plan = plan
    return result


def _opened(settings: Settings, suite: str | Suite, options: GradeOptions) -> Suite:
    settings.catalog  # noqa: B018 - Loading it learns the API keys, to keep them out of items.
    if isinstance(suite, Suite):
        return suite
    return open_suite(suite, items=options.items, home=settings.home, changes=options.changes)


def _chooser(settings: Settings, options: RunOptions, require_keys: bool) -> ModelChooser:
    return ModelChooser(
        settings.catalog, options.simulate, require_keys, options.fresh, options.has_budget
    )


def goal_of_a_pick(
    at_least: float | None, best: bool, seed: int, new_items: bool, fail_if_none: bool
) -> Goal:
    if best == (at_least is not None):
        raise InputError("Say what to pick: give one of --at-least SCORE and --best.")
    if at_least is not None and not 0 <= at_least <= 1:
        raise InputError(f"--at-least {at_least:g}: write a score from 0 to 1, such as 0.9.")
    if not 0 <= seed < 2**63:
        raise InputError(f"--seed {seed}: write a whole number from 0 to 2^63 - 1.")
    return Goal(seed, at_least, new_items, fail_if_none)


async def start_run(
    settings: Settings,
    store: Store,
    suite: Suite,
    options: RunOptions,
    listener: Listener,
    goal: Goal | None = None,
    *,
    require_keys: bool = True,
    calls_here: bool = False,
) -> tuple[StoredRun | None, Plan]:
    """Returns the stored run, which is not yet queued, or None for a dry run, and its plan."""
    checked_margin(options.margin)
    name = run_name(options.name, suite.spec.name)
    await runs.refuse_taken_name(store, name)
    with TemporaryFile() as items_spool:
        # Choose.
        chooser = _chooser(settings, options, require_keys)
        selection = await chooser.models(store, suite, options.models, options.without, options.set)
        selection.models = as_agents(
            chooser,
            suite,
            selection.models,
            settings.home,
            user=options.user,
            judge=options.judge,
            batch=options.batch,
        )
        models = tuple(selection.models)
        if options.system or options.prompt:
            refuse_unread_wording(models, "--system" if options.system else "--prompt")
        salt = secrets.token_hex(8) if options.fresh else ""
        run = Run(
            name, suite.spec.name, 0, models, salt=salt, batch=options.batch, tags=options.tags
        )

        # Render. Only the rendered tasks show whether a judge is needed.
        fit, chosen = Fit(models), StoredRun(run, _snapshot(suite, options, goal))
        with listener.busy(f"Reading the items of {suite.spec.name}"):
            items = suite.items(options.where, options.limit, progress=listener.progress)
            draft = _render(items_spool, chosen, suite, items, fit)
        if draft.is_unscored and options.fail_under:
            raise InputError(
                f"--fail-under needs scores, and {suite.spec.name} has no expected answers. Add "
                "them, name their column with --columns target=YOURS, or drop the gate."
            )
        selection = without_pdf_refusers(selection, draft)
        draft.run = draft.run.with_run(models=fit.models_for_tasks(selection.models))
        judged = await choose_judge(store, chooser, draft, options.judge, options.models, selection)
        refuse_unfit_attachments(judged.run.models, judged.run.judge, draft)

        # Plan.
        with listener.busy("Looking for cached replies"):
            await migrate(store)
            plan = await make_plan(store, judged, draft, options.budget_usd, listener.progress)
        plan = await _affordable(store, plan, draft, selection, chooser)
        notes = [*await store.warnings(), *selection.notes, *plan.warnings]
        if bare := suite.source.bare:
            plan, notes = replace(plan, columns=bare.in_words()), [*notes, *bare.warnings]
        if suite.agent:
            plan = replace(plan, unversioned=[it.name for it in suite.agent.setup.unversioned])
        plan = explained(plan, settings, store.address, [*notes, *draft.warnings, *fit.warnings])
        if options.dry_run or plan.cached < plan.readings:
            plan = _with_power(plan, draft.cluster_sizes, options.margin)
        listener.planned(plan)
        if options.dry_run:
            return None, plan

        # Store.
        if suite.agent and plan.cached < plan.readings:
            with listener.busy("Getting the tools ready"):
                suite.agent.setup.require_tools(settings)
        if plan.cached < plan.readings and calls_here:
            # The HTTP client is slow to load, and storing the run mostly waits for the disk.
            asyncio.get_running_loop().run_in_executor(None, import_module, "aiohttp")
        budget = nanousd(options.budget_usd)
        stored = await draft.save(store, plan.stored, suite.image_bytes, budget, plan.costs_a_job)
        listener.started(stored.name)
    return stored, plan


def _snapshot(suite: Suite, options: RunOptions, goal: Goal | None) -> Snapshot:
    variants = tuple(suite.spec.variants) or (None,)
    spec = suite.spec
    if spec.has_episodes and options.repeats > 1 and not spec.pass_at_k:
        spec = msgspec.structs.replace(spec, pass_at_k=(options.repeats,))
    return Snapshot(spec, variants, options.repeats, sparse=bool(goal), pick=goal)


def _render(
    spool: IO[bytes], chosen: StoredRun, suite: Suite, items: Iterable[Item], fit: Fit
) -> Draft:
    variants, hinted = chosen.snapshot.variants, any(it.simulated for it in chosen.run.models)
    suite.key.statements.kept = Kept(chosen.run.models)
    if isinstance(chosen.kind, Pick):
        goal, items = in_order(suite.spec, items, chosen.kind.goal)
        chosen = chosen.with_snapshot(pick=goal)

    def tasks_of(item: Item) -> list[Task]:
        return [fit.fitted(item, suite.task(item, each, hinted=hinted)) for each in variants]

    return Draft(spool, chosen, items, tasks_of, suite.as_asked)


async def _affordable(
    store: Store, plan: Plan, draft: Draft, selection: Selection, chooser: ModelChooser
) -> Plan:
    """Refuses models that cannot be called or budgeted, and fits `all` to the default budget."""
    buying, asks_all = [lane.model for lane in plan.buying], not plan.stored.kind.stops_early
    if chooser.require_keys and asks_all:
        refuse_unservable(buying, chooser.catalog)
    if chooser.has_budget:
        refuse_unpriced(buying)
    elif asks_all and (dropped := over_budget(plan, selection.optional, chooser.catalog)):
        kept = tuple(model for model in plan.run.models if model.name not in dropped)
        fewer = plan.stored.with_run(models=kept).with_snapshot(over_budget=tuple(dropped))
        return replace(
            await make_plan(store, fewer, draft, plan.budget_usd),
            left_out=selection.left_out | dict.fromkeys(dropped, "over the default budget"),
            warnings=[over_budget_note(plan, dropped)],
        )
    return replace(plan, left_out=selection.left_out)


def _with_power(plan: Plan, cluster_sizes: list[int], margin: float) -> Plan:
    """Adds how small a difference between two models the run could detect."""
    if not cluster_sizes or plan.stored.kind.stops_early:
        return plan
    best, worst = supposed_power(cluster_sizes, plan.stored.snapshot.repeats, margin)
    return replace(plan, detects=supposed_words(best, worst), power={"best": best, "worst": worst})


def _given_tasks(suite: Suite, item: Item, has_judge: bool) -> list[Task]:
    """Without a judge, a prompt is only stored for labels and duels, so it may be left out."""
    variant = next(iter(suite.spec.variants), None)
    if has_judge:
        return [as_given(suite.task(item, variant, hinted=False))]
    if not suite.has_images:
        with suppress(InputError):
            return [Task(as_given(suite.task(item, variant, hinted=False)).prompt)]
    return []


async def grade(
    settings: Settings,
    suite: str | Suite,
    answers: Path | GivenRows,
    options: GradeOptions,
    listener: Listener,
    columns: Sequence[str] = (),
    model: str | None = None,
) -> RunResult:
    """Makes a run from replies obtained elsewhere. Only a judge is called."""
    opened = _opened(settings, suite, options)
    spec = opened.spec
    given = GivenAnswers(answers, spec, AnswerColumns(columns, model, opened.id_column))
    opened.key.statements.kept = given.extras
    gates = parse_gates(options.fail_under, spec, Given())
    run = Run(run_name(options.name, spec.name), spec.name, 0, given.models, tags=options.tags)
    chosen = StoredRun(run, Snapshot(spec, (None,), given.repeats, sparse=True))
    with TemporaryFile() as spool:
        # A judge must see the question, so only then are the items' images needed.
        has_judge = bool(options.judge or (spec.judge and spec.may_need_a_judge))
        wanted = opened.items(options.where, options.limit, with_images=has_judge)
        items = given.answered_items(wanted, opened.ids())
        tasks_of = partial(_given_tasks, opened, has_judge=has_judge)
        draft = Draft(spool, chosen, items, tasks_of, opened.as_asked)
        if draft.auto_chose:
            listener.note(auto_line(draft.auto_chose))
        for warning in opened.source.bare.warnings if opened.source.bare else ():
            listener.warn(warning)
        if spec.shuffled:
            listener.warn(
                "These replies are graded as if each saw its options in evalq's shuffled order. "
                "If they saw the file's order, remove `shuffle` from the suite."
            )
        if given.unanswered:
            listener.warn(
                f"No row answers {counted(len(given.unanswered), 'item')} "
                f"({listed(given.unanswered)}). They are left out, so no gate can pass. "
                "To grade a part on purpose, give --where, --limit or --items."
            )
        async with open_store(settings) as store:
            judged = draft.run
            if has_judge:
                chooser = ModelChooser(
                    settings.catalog, options.simulate, has_budget=options.has_budget
                )
                judged = await choose_judge(store, chooser, draft, options.judge)
                refuse_unfit_attachments((), judged.run.judge, draft)
                note_judge(chooser, judged, listener)
            await migrate(store)
            planned = judged.with_snapshot(unanswered=len(given.unanswered))
            stored = await draft.save(
                store, planned, opened.image_bytes, nanousd(options.budget_usd)
            )
            await given.queue(store, stored)
            listener.started(stored.name)
            return await work_on(settings, store, stored, listener, gates)

"""`run` and `enqueue`: plan a run, store it, queue it, and have it worked on."""

import secrets
import sys
from tempfile import TemporaryFile

from rich.prompt import Confirm

from evalq.providers.errors import InputError
from evalq.providers.model import Model
from evalq.providers.tokens import image_problem
from evalq.runner.analysis.gates import Gate, parse_gates
from evalq.runner.cli import plan_view
from evalq.runner.cli.background import hand_over
from evalq.runner.cli.ending import finish
from evalq.runner.cli.options import RunOptions, SuiteName, nanousd
from evalq.runner.cli.output import err, note, print_json, usd
from evalq.runner.cli.working import work_on
from evalq.runner.local.connect import open_store
from evalq.runner.pick.order import shuffled
from evalq.runner.runs.draft import Draft, run_name
from evalq.runner.runs.models import ModelChooser
from evalq.runner.runs.plan import Plan, make_plan
from evalq.runner.runs.snapshot import Goal, Snapshot, StoredRun
from evalq.runner.runs.walk import queue_missing
from evalq.runner.settings import Settings
from evalq.runner.suites.suite import Suite, open_suite
from evalq.workers.job import Run
from evalq.workers.store import runs
from evalq.workers.store.connection import Store

_ASK_OVER_USD = 5


async def run(suite: SuiteName, /, *, options: RunOptions) -> int:
    settings = Settings.load()
    opened, gates = _open(settings, suite, options)
    async with open_store(settings) as store:
        chooser = ModelChooser(settings.catalog, options.simulate, require_keys=True)
        stored, plan = await start_run(settings, store, opened, chooser, options)
        if stored is None:
            return 0
        interrupted = await work_on(settings, store, stored.run, wait=options.wait)
        extra = {"estimated_usd": plan.estimated_usd}
        return await finish(store, stored, gates, options.json, interrupted, extra)


async def enqueue(suite: SuiteName, /, *, options: RunOptions) -> int:
    if options.fail_under:
        raise InputError(
            "enqueue returns before there are scores. Give --fail-under to `evalq run`, "
            "or later to `evalq report`."
        )
    settings = Settings.load()
    opened, _ = _open(settings, suite, options)
    async with open_store(settings) as store:
        chooser = ModelChooser(settings.catalog, options.simulate, not settings.shared_redis_url)
        stored, plan = await start_run(settings, store, opened, chooser, options)
        if stored:
            extra = {"estimated_usd": plan.estimated_usd}
            await hand_over(settings, store, stored, options.json, extra)
        return 0


def _open(settings: Settings, suite: str, options: RunOptions) -> tuple[Suite, list[Gate]]:
    opened = open_suite(suite, items=options.items, home=settings.home)
    return opened, parse_gates(options.fail_under, opened.spec)


async def start_run(
    settings: Settings,
    store: Store,
    suite: Suite,
    chooser: ModelChooser,
    options: RunOptions,
    goal: Goal | None = None,
) -> tuple[StoredRun | None, Plan]:
    """Returns no run for a dry run. With a goal it is a pick, and nothing is queued yet."""
    name = run_name(options.name, suite.spec.name)
    await runs.refuse_taken_name(store, name)
    selection = await chooser.models(
        store, options.models, options.without, needs_vision=suite.has_images, defaults=suite.params
    )
    salt = secrets.token_hex(8) if options.fresh else ""
    new_run = Run(name, suite.spec.name, 0, tuple(selection.models), salt=salt, batch=options.batch)
    variants = tuple(suite.spec.variants) or (None,)
    snapshot = Snapshot(suite.spec, variants, options.repeats, sparse=bool(goal), pick=goal)
    with TemporaryFile() as spool:
        draft = Draft(new_run, snapshot, spool)
        judge = await chooser.earlier_judge(store, options.models, suite.spec.judge)
        _fill(draft, suite, chooser, options, None if options.judge else judge)
        plan = await make_plan(store, draft)
        warnings = [*await store.warnings(), *selection.notes]
        warnings += plan.warnings(options.budget, settings.catalog)
        plan_view.show(settings, store, draft, plan, options.budget, selection.left_out, warnings)
        if options.dry_run:
            plan_view.show_details(plan)
            if options.json:
                print_json(plan_view.as_json(plan, options.budget, selection.left_out, warnings))
            return None, plan
        _confirm(plan, options)
        stored = await draft.save(store, suite.image_bytes, nanousd(options.budget))
    note(f"Run {stored.name}", "bold")
    await queue_missing(store, stored)
    return stored, plan


def _fill(
    draft: Draft, suite: Suite, chooser: ModelChooser, options: RunOptions, judge: Model | None
) -> None:
    models, variants = draft.stored.run.models, draft.stored.snapshot.variants
    hinted = any(model.simulated for model in models)
    with err.status(f"Reading the items of {suite.spec.name}"):
        items = suite.items(where=options.where, limit=options.limit)
        goal = draft.stored.snapshot.pick
        draft.fill(
            shuffled(suite.spec, items, goal.seed) if goal else items,
            lambda item: [suite.task(item, variant, hinted=hinted) for variant in variants],
        )
    if draft.judged:
        named = options.judge, suite.spec.judge
        draft.amend(judge=judge or chooser.judge(*named, needs_vision=suite.has_images))
    lane_models = draft.stored.run.lane_models
    for model in {(each.protocol, each.quirks.image_rule): each for each in lane_models}.values():
        for image, item in draft.images.items():
            if problem := image_problem(model, image):
                raise InputError(
                    f"Item {item}: {model.name} cannot take its image: {problem.rstrip('.')}. "
                    "Convert the image, or leave the model out with --except."
                )


def _confirm(plan: Plan, options: RunOptions) -> None:
    estimate = plan.estimated_usd or 0
    real = not all(model.simulated for model in plan.run.lane_models)
    on_terminal = sys.stdin.isatty() and sys.stderr.isatty()
    asks = real and on_terminal and estimate > _ASK_OVER_USD and not options.yes
    question = f"Spend {'at most ' * plan.is_ceiling}about {usd(estimate)}?"
    if asks and not Confirm.ask(question, console=err, default=False):
        raise InputError("Nothing was queued. --limit N tries a few items first.")

"""`grade`."""

from pathlib import Path
from tempfile import TemporaryFile
from typing import Annotated

from cyclopts import Parameter
from msgspec.structs import replace

from evalq.runner.analysis.gates import parse_gates
from evalq.runner.cli.ending import finish
from evalq.runner.cli.options import (
    DEFAULT_BUDGET_USD,
    Budget,
    FailUnder,
    ItemsFile,
    Json,
    Judge,
    Name,
    Simulate,
    SuiteName,
    nanousd,
)
from evalq.runner.cli.output import note, usd
from evalq.runner.cli.working import work_on
from evalq.runner.local.connect import open_store
from evalq.runner.runs.draft import Draft, run_name
from evalq.runner.runs.given import GivenAnswers
from evalq.runner.runs.models import ModelChooser
from evalq.runner.runs.snapshot import Snapshot
from evalq.runner.settings import Settings
from evalq.runner.suites.suite import open_suite
from evalq.workers.job import Run
from evalq.workers.store.prune import relying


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
    settings = Settings.load()
    opened = open_suite(suite, items=items, home=settings.home)
    spec, given = opened.spec, GivenAnswers(answers)
    gates = parse_gates(fail_under, spec)
    run = Run(run_name(name, spec.name), spec.name, 0, given.models)
    with TemporaryFile() as spool:
        draft = Draft(run, Snapshot(spec, (None,), given.repeats, sparse=True), spool)
        if judge:
            # A judge must see the question, so the whole items are needed.
            wording = next(iter(spec.variants), None)
            draft.fill(
                given.answered_items(opened.items()),
                # A given reply is final: there is no model to take another turn.
                lambda item: [replace(opened.task(item, wording, hinted=False), scenario=None)],
            )
            chooser = ModelChooser(settings.catalog, simulate, require_keys=True)
            draft.amend(judge=chooser.judge(judge, None, needs_vision=opened.has_images))
            note(f"Judge {judge}, with a budget of {usd(budget)}")
        else:
            draft.fill(given.answered_items(opened.key_items()), lambda _: [])
        async with open_store(settings) as store:
            stored = await draft.save(store, opened.image_bytes, nanousd(budget))
            async with relying(store, stored.name):
                await given.put(store, stored)
            interrupted = await work_on(settings, store, stored.run, wait=False)
            return await finish(store, stored, gates, json, interrupted)

"""Makes a run in which a judge compares the replies of stored runs, two at a time."""

from collections.abc import Sequence
from tempfile import TemporaryFile

from evalq.providers.errors import InputError
from evalq.providers.messages import Image, Reply
from evalq.runner.grading.spec import SuiteSpec
from evalq.runner.local.connect import open_store
from evalq.runner.migrations import migrate
from evalq.runner.runs.planning.attachments import refuse_unfit_attachments
from evalq.runner.runs.planning.draft import Draft, run_name
from evalq.runner.runs.planning.given import queue_given
from evalq.runner.runs.planning.models import ModelChooser, split_list
from evalq.runner.runs.planning.plan import make_plan
from evalq.runner.runs.planning.plan_warnings import explained
from evalq.runner.runs.snapshot import ReadingPlace, Snapshot, StoredRun, load_run
from evalq.runner.settings import Settings
from evalq.runner.usecases.contestants import Contestants
from evalq.runner.usecases.listener import Listener
from evalq.runner.usecases.options import DuelOptions, nanousd
from evalq.runner.usecases.work import RunResult, work_on
from evalq.workers.job import Run, StoredReply
from evalq.workers.store import runs
from evalq.workers.store.prune import relying


async def duel(
    settings: Settings, names: Sequence[str | None], options: DuelOptions, listener: Listener
) -> RunResult:
    """Every model and variant of the runs meets every other, on the items that both answered."""
    async with open_store(settings) as store:
        sources = [await load_run(store, name) for name in names]
        contestants = Contestants(sources, split_list(options.models))
        for source in sources:
            await contestants.read(store, source, options.where)
        bouts = contestants.bouts(options.criterion, options.limit)
        first = sources[0].snapshot.spec
        spec = SuiteSpec(f"{first.name}-duel", description=options.criterion, slices=first.slices)
        name = run_name(options.name, spec.name)
        await runs.refuse_taken_name(store, name)
        snapshot = Snapshot(spec, (None,), 1, sparse=True, duel=tuple(run.name for run in sources))
        run = Run(name, spec.name, 0, tuple(contestants.models), batch=options.batch)

        def given(place: ReadingPlace) -> StoredReply | None:
            text = bouts[place.entry.item.id].replies.get(place.model)
            return None if text is None else StoredReply(Reply(text))

        with TemporaryFile() as spool:
            items = (bout.item for bout in bouts.values())
            draft = Draft(spool, StoredRun(run, snapshot), items, lambda it: [bouts[it.id].task])
            chooser = ModelChooser(
                settings.catalog, options.simulate, has_budget=options.has_budget
            )
            judge = chooser.judge(
                options.judge, None, needs_vision=bool(draft.images), tested=run.models
            )
            refuse_unfit_attachments((), judge, draft)
            judged = draft.run.with_run(judge=judge)
            await migrate(store)
            async with relying(store, name):
                plan = await make_plan(store, judged, draft, options.budget_usd, given=given)
                plan = explained(plan, settings, store.address, contestants.warnings)
                listener.planned(plan)
                if options.dry_run:
                    return RunResult(plan.stored, plan.status, plan=plan)
                stored = await draft.save(store, judged, _pruned, nanousd(options.budget_usd))
                listener.started(name)
                await queue_given(store, stored, given)
        result = await work_on(settings, store, stored, listener, wait=options.wait)
    result.plan = plan
    return result


def _pruned(_: Image) -> bytes:
    raise InputError("An image of that run is no longer stored. Run its suite again first.")

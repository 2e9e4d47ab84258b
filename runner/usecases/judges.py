"""Gives a run its judge, which marks rubrics and settles replies that graders find unclear."""

from collections.abc import Sequence

import msgspec

from evalq.providers.catalog import Catalog
from evalq.providers.errors import InputError
from evalq.providers.model import Model
from evalq.providers.selection import Selection
from evalq.providers.untrusted import is_on_this_machine
from evalq.runner.runs.planning.draft import Draft
from evalq.runner.runs.planning.models import ModelChooser, other_addresses
from evalq.runner.runs.queueing.walk import load_tasks
from evalq.runner.runs.snapshot import StoredRun
from evalq.runner.usecases.listener import Listener
from evalq.workers.store import runs
from evalq.workers.store.connection import Store

_NO_EFFECT = (
    "--judge would have no effect: {suite} has no rubric, and its graders leave nothing for a "
    'judge to settle. Drop --judge, or give a check grade = "equivalent".'
)


async def choose_judge(
    store: Store,
    chooser: ModelChooser,
    draft: Draft,
    named: str | None,
    models: Sequence[str] = (),
    selection: Selection | None = None,
) -> StoredRun:
    """The draft's run, with a judge if it needs one.

    A provider's default judge may mark a rubric. Only a judge that the user or the suite named is
    also asked about unclear replies.

    A default judge never marks its own replies: it is none of the models that the user named, and
    if `all` or a glob matched it, it is left out of the run and noted in `selection`.
    """
    stored, spec = draft.run, draft.run.snapshot.spec
    if not (draft.has_rubrics or spec.may_need_a_judge):
        # Without --user, the judge plays the simulated user.
        if named and not stored.run.user:
            raise InputError(_NO_EFFECT.format(suite=spec.name))
        return stored
    judge, settled = (None, False) if named else await chooser.earlier_judge(store, models, spec)
    settles = spec.may_need_a_judge and bool(named or spec.judge or settled)
    if not (draft.has_rubrics or settles):
        return stored
    if not judge:
        every, selection = stored.run.models, selection or Selection()
        matched = selection.matched if len({it.id for it in every}) > 1 else set()
        tested = [it for it in every if it.name not in matched]
        judge = chooser.judge(named, spec.judge, needs_vision=bool(draft.images), tested=tested)
        if not (named or spec.judge or judge.simulated):
            itself = [it.name for it in every if chooser.catalog.is_same(judge.plain_name, it)]
            selection.left_out |= dict.fromkeys(itself, "the judge; name it to test it too")
            stored = stored.with_run(models=tuple(it for it in every if it.name not in itself))
    if not named:
        _refuse_unchosen(judge, stored.run.models, chooser.catalog)
    return stored.with_run(judge=judge).with_snapshot(settles=settles)


def _refuse_unchosen(judge: Model, models: Sequence[Model], catalog: Catalog) -> None:
    """A downloaded suite's choice of judge must not send the user's API key somewhere new."""
    if is_on_this_machine(judge.base_url) or judge.provider in {it.provider for it in models}:
        return
    if why := catalog.refusal(judge.plain_name, named=False):
        catalog.check_trust(judge.name, f"{why}. To allow only that, add --judge {judge.name}")


async def with_judge(
    store: Store, chooser: ModelChooser, stored: StoredRun, named: str, listener: Listener
) -> StoredRun:
    """Adds a judge to a stored run, for `resume --judge`, to settle its unclear readings."""
    run, spec = stored.run, stored.snapshot.spec
    if not (run.judge or spec.may_need_a_judge):
        raise InputError(_NO_EFFECT.format(suite=spec.name))
    first = (await stored.page(store, 0))[0]
    if not first.tasks:
        raise InputError(
            f"{run.name} was graded without its prompts, which a judge must see. Give --judge to "
            "`evalq grade` instead."
        )
    tasks = await load_tasks(store, first.tasks)
    judge = chooser.judge(named, None, needs_vision=any(it.prompt.images for it in tasks.values()))
    if run.judge and run.judge.name != judge.name:
        raise InputError(
            f"{run.name} already has the judge {run.judge.name}. To have another judge its "
            f"replies, run the suite again with --models run:{run.name} --judge {named}."
        )
    stored = stored.with_run(judge=run.judge or judge).with_snapshot(settles=spec.may_need_a_judge)
    await runs.add_judge(store, stored.run, msgspec.msgpack.encode(stored.snapshot))
    note_judge(chooser, stored, listener)
    return stored


def note_judge(chooser: ModelChooser, stored: StoredRun, listener: Listener) -> None:
    """Tells the user who judges, and at which address, in commands that print no plan."""
    if judge := stored.run.judge:
        addresses = (f", at {url}" for url in other_addresses([judge], chooser.catalog))
        listener.note(f"Judge {judge.name}{''.join(addresses)}")

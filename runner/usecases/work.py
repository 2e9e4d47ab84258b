"""Works on a stored run in this process, then grades it."""

from collections import defaultdict
from collections.abc import Sequence, Sized

from evalq.providers.errors import InputError
from evalq.runner.analysis.gates import Gate, breaches
from evalq.runner.analysis.scoring import score_run
from evalq.runner.runs.readings import graded_pages
from evalq.runner.runs.snapshot import StoredRun
from evalq.runner.runs.status import read_status
from evalq.runner.settings import Settings
from evalq.runner.usecases.listener import Listener
from evalq.runner.usecases.result import RunResult
from evalq.runner.words import counted
from evalq.workers.store.connection import Store

_ITEMS_NAMED = 10
_ERRORS_NAMED = 10


async def work_on(
    settings: Settings,
    store: Store,
    stored: StoredRun,
    listener: Listener,
    gates: Sequence[Gate] = (),
    *,
    wait: bool = False,
) -> RunResult:
    """Until nothing more can be done for the run, or the listener says to stop."""
    picker = None
    if stored.snapshot.pick:
        from evalq.runner.pick.picker import Picker  # It loads numpy.

        picker = Picker(store, stored)
    if (await read_status(store, stored.run)).state != "done":
        # A cached repeat loads no HTTP client.
        from evalq.runner.usecases.local_worker import make_calls

        next_round = picker.advance if picker else None
        await make_calls(settings, store, stored.run, listener, wait, next_round)
    if picker:
        await picker.review()
    if listener.stop.is_set():
        result = RunResult(stored, await read_status(store, stored.run), interrupted=True)
    else:
        result = await graded(store, stored, gates)
    result.picker = picker
    return result


async def graded(store: Store, stored: StoredRun, gates: Sequence[Gate] = ()) -> RunResult:
    standings = await score_run(store, stored)
    status = await read_status(store, stored.run)
    troubled = status.failed or any(row.outcomes.get("ungraded") for row in standings)
    errors = await _commonest_errors(store, stored) if troubled else ()
    return RunResult(stored, status, standings, errors, breaches(gates, standings))


def refuse_gates_of_a_pick(gates: Sized) -> None:
    if gates:
        raise InputError("A pick scores most models on a few items only. Drop --fail-under.")


async def _commonest_errors(store: Store, stored: StoredRun) -> list[str]:
    items: dict[tuple[str, str, str], list[str]] = defaultdict(list)
    async for page in graded_pages(store, stored):
        for reading in page:
            grade, record = reading.grade, reading.record
            if record.status == "failed" or (grade and grade.outcome == "ungraded"):
                error = record.error or (grade and grade.error) or ""
                fate = "ungraded" if grade else "failed"
                items[reading.model, fate, error].append(reading.item.id)
    commonest, lines = sorted(items.items(), key=lambda entry: -len(entry[1])), []
    for (model, fate, error), ids in commonest[:_ERRORS_NAMED]:
        named = ", ".join(ids[:_ITEMS_NAMED]) + (", …" if len(ids) > _ITEMS_NAMED else "")
        lines.append(f"{model}: {counted(len(ids), 'reading')} {fate} ({named}): {error}")
    if len(commonest) > _ERRORS_NAMED:
        lines.append(f"`evalq export {stored.name}` has the other errors.")
    return lines

"""How a command that worked on a run ends: the result, what went wrong, and the exit status."""

from collections import defaultdict
from collections.abc import Mapping, Sequence

import msgspec

from evalq.runner.analysis.gates import Gate, breaches
from evalq.runner.cli.leaderboard_view import show_leaderboard
from evalq.runner.cli.output import counted, note, out, plain, print_json
from evalq.runner.cli.progress import headline, reasons
from evalq.runner.exits import GATE_FAILED, INTERRUPTED, STOPPED_SHORT
from evalq.runner.runs.readings import graded_pages
from evalq.runner.runs.scoring import score_run
from evalq.runner.runs.snapshot import StoredRun
from evalq.runner.runs.status import read_status
from evalq.workers.store.connection import Store

_ITEMS_NAMED = 10
_ERRORS_NAMED = 10


async def finish(
    store: Store,
    stored: StoredRun,
    gates: Sequence[Gate],
    as_json: bool,
    interrupted: bool = False,
    extra: Mapping[str, object] = {},
) -> int:
    standings = [] if interrupted else await score_run(store, stored)
    status = await read_status(store, stored.run)
    if as_json:
        print_json(msgspec.to_builtins(status) | dict(extra))
    else:
        if standings:
            show_leaderboard(stored, standings)
        out.print(plain(headline(status), "bold"))
    if any(row.outcomes.get("ungraded") for row in standings) or (standings and status.failed):
        await list_failures(store, stored)
    for reason in reasons(status):
        note(reason, "yellow")
    if interrupted:
        return INTERRUPTED
    return report_breaches(breaches(gates, standings)) or STOPPED_SHORT * (status.state != "done")


def report_breaches(found: Sequence[str]) -> int:
    for breach in found:
        note(f"Gate failed: {breach}", "red")
    return GATE_FAILED if found else 0


async def list_failures(store: Store, stored: StoredRun) -> None:
    items: dict[tuple[str, str, str], list[str]] = defaultdict(list)
    async for page in graded_pages(store, stored):
        for reading in page:
            grade, record = reading.grade, reading.record
            if record.status == "failed" or (grade and grade.outcome == "ungraded"):
                error = record.error or (grade and grade.error) or ""
                fate = "ungraded" if grade else "failed"
                items[reading.model, fate, error].append(reading.item.id)
    commonest = sorted(items.items(), key=lambda entry: -len(entry[1]))
    for (model, fate, error), ids in commonest[:_ERRORS_NAMED]:
        named = ", ".join(ids[:_ITEMS_NAMED]) + (", …" if len(ids) > _ITEMS_NAMED else "")
        note(f"{model}: {counted(len(ids), 'reading')} {fate} ({named}): {error}", "red")
    if len(commonest) > _ERRORS_NAMED:
        note(f"`evalq export {stored.name}` has the other errors.", "red")

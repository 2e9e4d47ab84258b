"""`import`, which is also `cache import`."""

from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from evalq.runner.archive.checking import Summary
from evalq.runner.cli.leaderboard_view import show_leaderboard
from evalq.runner.cli.options import Json, Name
from evalq.runner.cli.output import note, print_json, say, warn
from evalq.runner.cli.terminal import Terminal
from evalq.runner.local.connect import open_store
from evalq.runner.runs.state.status import read_status
from evalq.runner.settings import Settings
from evalq.runner.usecases.importing import ImportedResults, ImportOptions, import_path
from evalq.runner.words import counted
from evalq.workers.store.runs import find_run


async def import_(
    path: Annotated[
        Path,
        Parameter(
            help="A file or folder of results from Inspect, promptfoo, lm-eval or "
            "kaggle-benchmarks, or a file from `evalq cache export`."
        ),
    ],
    /,
    *,
    name: Name = None,
    tag: Annotated[tuple[str, ...], Parameter(help="Label the runs, as in step=300.")] = (),
    score: Annotated[
        str | None, Parameter(help="Which of the tool's scores ranks the models.")
    ] = None,
    scale: Annotated[
        str | None,
        Parameter(
            help="That score's worst and best values, as in 1..10.", allow_leading_hyphen=True
        ),
    ] = None,
    json: Json = False,
) -> None:
    """Add another tool's results or an exported run. Makes no call."""
    settings = Settings.load()
    options = ImportOptions(name=name, tag=tag, score=score, scale=scale)
    found = await import_path(settings, path, options, Terminal())
    if isinstance(found, list):
        _show_results(found, json)
    elif json:
        print_json(found)
    else:
        await _show_exported_run(settings, found)


def _show_results(found: list[ImportedResults], as_json: bool) -> None:
    latest = {_task_of(each): each for each in found}
    for each in found:
        stored = each.result.stored
        is_shown = latest[_task_of(each)] is each  # A task's earlier runs get only a line.
        if not as_json:
            items = counted(stored.snapshot.item_count, "item")
            say(
                f"{'Imported' if each.is_new else 'Already imported:'} {stored.name} from "
                f"{stored.snapshot.spec.scored_by} "
                f"({items}, {counted(len(stored.run.models), 'model')}).",
                "bold",
            )
            if is_shown:
                show_leaderboard(stored, each.result.standings)
        for text in each.notes if is_shown else ():
            note(text)
        for text in each.result.errors if is_shown else ():
            note(text, "red")
        for text in each.warnings:
            warn(text)
        if is_shown and not as_json:
            say("")
    if as_json:
        runs = [each.result.as_json() | {"is_new": each.is_new} for each in found]
        print_json(runs[-1] | {"runs": runs})
    else:
        note(f"`evalq report {found[-1].result.stored.name}` shows the findings.")


def _task_of(imported: ImportedResults) -> tuple[str | None, str]:
    spec = imported.result.stored.snapshot.spec
    return spec.scored_by, spec.name


async def _show_exported_run(settings: Settings, summary: Summary) -> None:
    async with open_store(settings) as store:
        status = await read_status(store, await find_run(store, summary.run))
    say(f"{'Imported' if summary.is_new else 'Restored'} {summary.described}.")
    if status.state == "paused":
        note(f"It is unfinished. `evalq resume {summary.run}` asks for the rest.")
    else:
        note(f"`evalq report {summary.run}` shows the results.")

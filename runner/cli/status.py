"""`status` and `runs`."""

from collections.abc import Sequence
from datetime import datetime
from itertools import zip_longest
from typing import Annotated

from cyclopts import Parameter
from msgspec import UNSET

from evalq.runner.cli.columns import Column, fits, print_columns
from evalq.runner.cli.options import Json, RunName, Tags
from evalq.runner.cli.output import note, print_json, say
from evalq.runner.cli.status_view import show_status
from evalq.runner.runs.state.status import RunStatus
from evalq.runner.runs.tags import tags_text
from evalq.runner.settings import Settings
from evalq.runner.words import listed, simulated_mark, spent

_TITLES = ("run", "suite", "started", "tags", "state", "answered", "spent", "model", "score")
_DROPPED_FIRST = ("started", "answered", "spent", "suite")  # If the terminal is too narrow.
_MODELS_SHOWN = 4


async def status(
    run: RunName = None,
    /,
    *,
    watch: Annotated[bool, Parameter(help="Follow the run until it stops.")] = False,
    json: Json = False,
) -> int:
    return await show_status(run, watch, json)


async def runs(*, tag: Tags = (), json: Json = False) -> None:
    from evalq.runner.usecases.listing import list_runs  # Imported late, to keep `status` quick.

    statuses, problems = await list_runs(Settings.load(), tag)
    for problem in problems:
        note(problem, "yellow")
    if json:
        print_json(statuses)
    elif statuses:
        _show_runs(statuses)
    elif tag:
        say(f"No run has {' and '.join(tag)}.")
    elif not problems:
        say("There are no runs yet. `evalq run dashboard --models all --simulate` makes one.")


def _show_runs(statuses: Sequence[RunStatus]) -> None:
    if not fits(list((columns := _columns(statuses, stack_tags=False)).values())):
        columns = _columns(statuses, stack_tags=True)
    for title in _DROPPED_FIRST:
        if not fits(list(columns.values())):
            columns.pop(title, None)
    print_columns(list(columns.values()), spaced=False)
    if "suite" not in columns and (marked := [it.run for it in statuses if it.simulated_models]):
        names = "Every run" if len(marked) == len(statuses) else listed(list(map(str, marked)), 20)
        say(f"With simulated models: {names}.", "magenta")


def _columns(statuses: Sequence[RunStatus], *, stack_tags: bool) -> dict[str, Column]:
    lines = [line for each in statuses for line in _lines(each, stack_tags)]
    return {
        title: Column(title, cells, left=title not in ("answered", "spent", "score"))
        for title in _TITLES
        if any(cells := [line.get(title, "") for line in lines])
    }


def _lines(run: RunStatus, stack_tags: bool) -> list[dict[str, str]]:
    """A run's cells by column. Each of its best few models has a line."""
    best = sorted(
        run.models.items(), key=lambda pair: (pair[1].score is None, -(pair[1].score or 0))
    )
    lines = [
        {"model": name, "score": "–" if each.score is None else f"{each.score:.3f}"}
        for name, each in best
    ]
    if run.model is not UNSET:  # A pick scores most of its models on a few items only.
        lines = [{"model": f"picked {run.model or 'none'}"}]
    elif len(lines) > _MODELS_SHOWN:
        lines[_MODELS_SHOWN - 1 :] = [{"model": f"and {len(lines) - _MODELS_SHOWN + 1:,} more"}]
    tags = [dict([tag]) for tag in run.tags.items()] if stack_tags else [run.tags]
    first = {
        "run": run.run or "",
        "suite": run.suite + simulated_mark(run),
        "started": f"{datetime.fromtimestamp(run.created):%Y-%m-%d %H:%M}",
        "state": run.state,
        "answered": f"{run.answered:,}/{run.readings:,}",
        "spent": spent(run),
    }
    tagged, blank = [{"tags": tags_text(each)} for each in tags], dict[str, str]()
    cells = zip_longest([first], tagged, lines, fillvalue=blank)
    return [own | tag | model for own, tag, model in cells]

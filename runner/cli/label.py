"""The `label` command, with which a person grades a sample of replies."""

import csv
import sys
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from evalq.providers.errors import InputError
from evalq.runner.cli.leaderboard_view import show_leaderboard
from evalq.runner.cli.options import Json, RunName
from evalq.runner.cli.output import note, plain, print_json, say
from evalq.runner.cli.terminal import Terminal
from evalq.runner.local.connect import open_store
from evalq.runner.runs.results.rows import csv_cell
from evalq.runner.runs.snapshot import StoredRun, load_run
from evalq.runner.settings import Settings
from evalq.runner.usecases.label_file import Labelled, read_labels
from evalq.runner.usecases.labels import COLUMNS, Unmarked, draw_sample, unmarked
from evalq.runner.words import counted


async def label(
    run: RunName = None,
    file: Annotated[Path | None, Parameter(help="The sample, with `label` from 0 to 1.")] = None,
    /,
    *,
    sample: Annotated[
        int | None, Parameter(help="Draw this many readings a model, and print them as CSV.")
    ] = None,
    json: Json = False,
) -> None:
    if (file is None) == (sample is None):
        raise InputError(
            "Draw a sample with `evalq label RUN --sample 100 > labels.csv`, fill in `label`, "
            "then read it back with `evalq label RUN labels.csv`."
        )
    async with open_store(Settings.load()) as store:
        stored = await load_run(store, run)
        if file:
            _show_labelled(stored, await read_labels(store, stored, file, Terminal()), json)
        else:
            draw = await draw_sample(store, stored, sample or 0, Terminal())
            _show_sample(stored, await unmarked(store, stored, draw.offered), json)


def _show_sample(stored: StoredRun, rows: list[Unmarked], json: bool) -> None:
    if json:
        print_json({"run": stored.name, "readings": rows})
    else:
        cells = [[csv_cell(getattr(row, column)) for column in COLUMNS] for row in rows]
        if sys.stdout.isatty():
            cells = [[plain(cell).plain for cell in row] for row in cells]
        csv.writer(sys.stdout).writerows([COLUMNS, *cells])
    done = sum(row.label is not None for row in rows)
    note(
        f"The sample has {counted(len(rows), 'reading')} with different replies"
        + (f", of which {done:,} have a label already" if done else "")
        + ". Starting from the top, fill in `label` with a score from 0 to 1. Then run `evalq "
        f"label {stored.name} FILE`."
    )


def _show_labelled(stored: StoredRun, result: Labelled, json: bool) -> None:
    if json:
        print_json(result)
        return
    show_leaderboard(stored, result.leaderboard)
    counts = {
        "in the random sample": result.drawn,
        "outside it, in place of the grade": result.chosen,
        "cleared": result.cleared,
        "as before": result.unchanged,
    }
    said = "; ".join(f"{count:,} {what}" for what, count in counts.items() if count)
    say(f"Labels, one for each different reply: {said}.", "bold")

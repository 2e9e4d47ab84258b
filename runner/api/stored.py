"""The functions of `import evalq` that work on stored runs, and call no model."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from evalq.providers.errors import InputError
from evalq.runner.analysis.pairing import PairingError
from evalq.runner.api.blocking import blocking
from evalq.runner.api.display import Display
from evalq.runner.api.eval_run import EvalRun, GateError, as_dict
from evalq.runner.api.inputs import (
    FilePath,
    Names,
    Rows,
    Where,
    as_texts,
    check_numbers,
    file_or_rows,
)
from evalq.runner.local.connect import open_store
from evalq.runner.runs.snapshot import load_run
from evalq.runner.settings import Settings
from evalq.runner.usecases import control
from evalq.runner.usecases.label_file import read_labels
from evalq.runner.usecases.labels import draw_sample, unmarked
from evalq.runner.usecases.listing import list_runs
from evalq.runner.usecases.trend import suite_trend


def load(run: str | EvalRun | None = None) -> EvalRun:
    """A stored run as it stands now; by default the latest. It makes no call."""
    settings = Settings.load()
    return EvalRun(settings, blocking(control.load(settings, name_of(run))))


def cancel(run: str | EvalRun | None = None) -> EvalRun:
    """Stops a run. What was paid for is kept."""
    return load(blocking(control.cancel(Settings.load(), name_of(run), Display(False))).run)


def compare(
    a: str | EvalRun | None = None,
    b: str | EvalRun | None = None,
    *,
    pair: Mapping[str, str] = {},
    where: Where = (),
    fail_on_regression: bool = False,
    max_drop: float | None = None,
    margin: float | None = None,
) -> dict[str, Any]:
    """What changed from run `a` to run `b`, as `evalq compare --json` prints it.

    One run alone is compared with the run before it. With none, a suite's last two runs are
    compared. `pair` maps a model in `a` to a differently named one in `b`. A failed gate raises
    GateError.
    """
    __tracebackhide__ = True
    from evalq.runner.usecases import findings  # Imported late: scipy is slow.

    check_numbers(max_drop=max_drop, margin=margin)
    try:
        found = blocking(
            findings.compare(
                Settings.load(),
                name_of(a),
                name_of(b),
                pairs=pair,
                where=as_texts(where),
                fail_on_regression=fail_on_regression,
                max_drop=max_drop,
                margin=margin,
            )
        )
    except PairingError as error:
        advice = "Say which models to compare with pair={OLD: NEW}."
        raise InputError(f"{error.problem} {advice}") from None
    document = as_dict(found.as_json())
    for doubt in found.gate_notes:
        Display(False).warn(doubt)
    if found.gate_failures:
        raise GateError("\n".join(found.gate_failures), document)
    return document


def runs(*, tag: Where = ()) -> list[dict[str, Any]]:
    """The stored runs with their scores, newest first, as `evalq runs --json` prints them."""
    statuses, problems = blocking(list_runs(Settings.load(), as_texts(tag)))
    for problem in problems:
        Display(False).warn(problem)
    return list(map(as_dict, statuses))


def trend(
    suite: FilePath | None = None,
    *,
    by: str | None = None,
    tag: Where = (),
    models: Names = (),
    chart: FilePath | None = None,
) -> dict[str, Any]:
    """A suite's scores from run to run, as `evalq trend --json` prints them.

    `by` is the tag that orders the `points`; without it they are in order of time. `tag` and
    `models` choose some runs and models. `chart` is a .png, .svg or .pdf file to draw them in.
    """
    __tracebackhide__ = True
    found = blocking(
        suite_trend(
            Settings.load(),
            None if suite is None else os.fspath(suite),
            by=by,
            tags=as_texts(tag),
            models=as_texts(models),
            chart=Path(chart) if chart else None,
        )
    )
    for warning in found.warnings:
        Display(False).warn(warning)
    return as_dict(found.as_json())


def label(
    run: str | EvalRun | None = None, labels: Rows | None = None, *, sample: int | None = None
) -> list[dict[str, Any]]:
    """With `sample`, draws that many readings a model, and returns them without their grades.

    With `labels`, those rows with `label` filled in, it stores them and returns the leaderboard.
    """
    __tracebackhide__ = True
    if (labels is None) == (sample is None):
        raise InputError(
            "Give either `sample=N`, to draw readings, or the labelled rows, to store them."
        )
    check_numbers(sample=sample)
    source = None if labels is None else file_or_rows(labels, "labels")

    async def labelling() -> Sequence[object]:
        async with open_store(Settings.load()) as store:
            stored, display = await load_run(store, name_of(run)), Display(False)
            if source is not None:
                return (await read_labels(store, stored, source, display)).leaderboard
            draw = await draw_sample(store, stored, int(sample or 0), display)
            return await unmarked(store, stored, draw.offered)

    return [as_dict(row) for row in blocking(labelling())]


regrade = load  # Opening a run of an earlier release grades it again.


def export_run(run: str | EvalRun | None, file: FilePath) -> None:
    """Writes a run, with its prompts, images, replies, grades and labels, to one file."""
    from evalq.runner.archive import exporting

    async def writing() -> None:
        async with open_store(Settings.load()) as store:
            await exporting.export_run(store, await load_run(store, name_of(run)), Path(file))

    blocking(writing())


def import_results(
    path: FilePath,
    *,
    name: str | None = None,
    tag: Where = (),
    score: str | None = None,
    scale: str | None = None,
) -> list[EvalRun]:
    """Adds the results of Inspect, promptfoo, lm-eval or kaggle-benchmarks, or an exported run.

    Returns a run for each task, oldest first. `score` names the tool's score that ranks the models,
    and `scale` its worst and best values, as in "1..10". It makes no call.
    """
    __tracebackhide__ = True
    from evalq.runner.usecases.importing import ImportOptions, import_path

    settings, display = Settings.load(), Display(False)
    options = ImportOptions(name=name, tag=as_texts(tag), score=score, scale=scale)
    found = blocking(import_path(settings, Path(path), options, display))
    if not isinstance(found, list):
        return [load(found.run)]
    for warning in (text for each in found for text in each.warnings):
        display.warn(warning)
    return [EvalRun(settings, each.result) for each in found]


def import_run(file: FilePath, *, name: str | None = None) -> EvalRun:
    """Adds an exported run to this cache. For another tool's results, it returns the latest run."""
    return import_results(file, name=name)[-1]


def name_of(run: str | EvalRun | None) -> str | None:
    return run.name if isinstance(run, EvalRun) else run

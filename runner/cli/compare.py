"""`compare`."""

from collections.abc import Sequence
from typing import Annotated

import msgspec
from cyclopts import Parameter

from evalq.providers.errors import InputError
from evalq.runner.analysis.comparison import compare_runs, regressions
from evalq.runner.cli.ending import report_breaches
from evalq.runner.cli.options import Json, Where
from evalq.runner.cli.output import SIMULATED, out, plain, print_json, say, table, warn
from evalq.runner.cli.report import Markdown, refuse_two_formats
from evalq.runner.local.connect import open_store
from evalq.runner.report import changes
from evalq.runner.report.gather import read_gradebook
from evalq.runner.report.markdown import comparison_markdown
from evalq.runner.runs.snapshot import load_run
from evalq.runner.settings import Settings

_STYLES = {"better": "green", "worse": "red"}


async def compare(
    run_a: Annotated[str, Parameter(help="The run before the change.")],
    run_b: Annotated[str, Parameter(help="The run after it.")],
    /,
    *,
    pair: Annotated[
        tuple[str, ...],
        Parameter(help="Set a model against its successor: OLD=NEW.", show_default=False),
    ] = (),
    where: Where = (),
    fail_on_regression: Annotated[
        bool, Parameter(help="Exit 4 if a model is measurably worse.")
    ] = False,
    max_drop: Annotated[
        float | None, Parameter(help="Exit 4 if a model's score falls by more than this.")
    ] = None,
    markdown: Markdown = False,
    json: Json = False,
) -> int:
    refuse_two_formats(json, markdown)
    if max_drop is not None and not 0 <= max_drop <= 1:
        raise InputError(f"--max-drop {max_drop}: write a share of the score, from 0 to 1.")
    renamed = _parse_pairs(pair)
    async with open_store(Settings.load()) as store:
        before, after = [await load_run(store, name) for name in (run_a, run_b)]
        old, new = [await read_gradebook(store, stored, where) for stored in (before, after)]
    comparison = compare_runs(old, new, renamed)
    failures = regressions(comparison, fail_on_regression, max_drop)
    warnings, simulated = changes.warnings(before, after), before.simulated or after.simulated
    if json:
        about = {"before": before.name, "after": after.name, "simulated": simulated}
        verdict = {"warnings": warnings, "gate_failures": failures}
        print_json(about | verdict | msgspec.structs.asdict(comparison))
    elif markdown:
        print(comparison_markdown(before, after, comparison, failures))
    else:
        _show_grid(*changes.models_grid(comparison))
        _show_grid(*changes.items_grid(comparison))
        say("\n" + "\n".join(changes.summary(comparison)))
        if simulated:
            say(SIMULATED, "magenta")
    for warning in warnings:
        warn(warning)
    return report_breaches(failures)


def _parse_pairs(texts: Sequence[str]) -> dict[str, str]:
    renamed = {}
    for text in texts:
        old, _, new = text.partition("=")
        if not old or not new:
            raise InputError(f"--pair {text}: write OLD=NEW, with a model of each run.")
        renamed[old] = new
    return renamed


def _show_grid(headers: Sequence[str], rows: Sequence[Sequence[str]]) -> None:
    grid = table(*headers)
    for row in rows:
        grid.add_row(*(plain(cell, _STYLES.get(cell, "")) for cell in row))
    if rows:
        out.print("", grid)

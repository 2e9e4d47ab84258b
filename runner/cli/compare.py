"""`compare`."""

from collections.abc import Sequence
from typing import Annotated

from cyclopts import Parameter

from evalq.providers.errors import InputError
from evalq.runner.cli.ending import report_breaches
from evalq.runner.cli.options import Json, Where
from evalq.runner.cli.output import out, plain, print_json, say, table, warn
from evalq.runner.cli.report import Markdown, refuse_two_formats
from evalq.runner.report import changes
from evalq.runner.report.markdown import comparison_markdown
from evalq.runner.settings import Settings
from evalq.runner.usecases import findings
from evalq.runner.words import SIMULATED

_STYLES = {"better": "green", "worse": "red"}


async def compare(
    run_a: Annotated[str, Parameter(help="The run before the change.")],
    run_b: Annotated[str, Parameter(help="The run after it.")],
    /,
    *,
    pair: Annotated[
        tuple[str, ...],
        Parameter(help="Set a model against its successor: OLD=NEW."),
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
    result = await findings.compare(
        Settings.load(),
        run_a,
        run_b,
        pairs=_parse_pairs(pair),
        where=where,
        fail_on_regression=fail_on_regression,
        max_drop=max_drop,
    )
    comparison = result.comparison
    if json:
        print_json(result.as_json())
    elif markdown:
        print(comparison_markdown(result.before, result.after, comparison, result.gate_failures))
    else:
        _show_grid(*changes.models_grid(comparison))
        _show_grid(*changes.items_grid(comparison))
        say("\n" + "\n".join(changes.summary(comparison)))
        if result.simulated:
            say(SIMULATED, "magenta")
    for warning in result.warnings:
        warn(warning)
    return report_breaches(result.gate_failures)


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

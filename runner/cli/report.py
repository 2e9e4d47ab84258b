"""`report` and `compare`."""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter
from rich.table import Table

from evalq.providers.errors import InputError
from evalq.providers.private_files import write_private
from evalq.runner.analysis.findings import Findings
from evalq.runner.analysis.intervals import DEFAULT_MARGIN
from evalq.runner.analysis.standing import FEW_ITEMS
from evalq.runner.cli.classes_view import show_classes
from evalq.runner.cli.columns import Column, fits, print_columns, print_numbered
from evalq.runner.cli.duel_view import show_duel
from evalq.runner.cli.ending import report_breaches
from evalq.runner.cli.leaderboard_view import show_leaderboard
from evalq.runner.cli.options import MARGIN, FailUnder, Json, RunName, Where
from evalq.runner.cli.output import note, out, plain, print_json, say, say_if_simulated, table, warn
from evalq.runner.report import changes
from evalq.runner.report.headlines import Headline, headlines
from evalq.runner.report.markdown import comparison_markdown, report_markdown
from evalq.runner.settings import Settings
from evalq.runner.usecases.findings import compare as read_comparison
from evalq.runner.usecases.findings import parse_pairs, show_comparison
from evalq.runner.usecases.findings import report as read_report

Markdown = Annotated[bool, Parameter(help="Print a summary in Markdown.")]
_STYLES = {"better": "green", "worse": "red"}


async def report(
    run: RunName = None,
    /,
    *,
    html: Annotated[Path | None, Parameter(help="Write the whole report to this file.")] = None,
    junit: Annotated[Path | None, Parameter(help="Write JUnit XML to this file.")] = None,
    markdown: Markdown = False,
    where: Where = (),
    fail_under: FailUnder = (),
    margin: Annotated[float, MARGIN] = DEFAULT_MARGIN,
    json: Json = False,
) -> int:
    _refuse_two_formats(json, markdown)
    result = await read_report(
        Settings.load(),
        run,
        where=where,
        fail_under=fail_under,
        html=bool(html),
        junit=bool(junit),
        margin=margin,
    )
    stored, findings = result.stored, result.findings
    if html:
        _write("--html", html, result.html)
    if junit:
        _write("--junit", junit, result.junit)
    if json:
        print_json(result.as_json())
    elif markdown:
        print(report_markdown(stored, findings, result.gate_failures, result.gate_notes))
    elif not stored.run.models:
        note(f"{stored.name} made no call through evalq, so there is nothing to report.")
    elif findings.duel:
        show_duel(stored, findings.duel, in_report=True)
        _show_headlines(headlines(stored, findings))
    else:
        show_leaderboard(stored, findings.leaderboard, in_report=True)
        _show_passes(findings)
        show_classes(findings)
        _show_headlines(headlines(stored, findings))
    if html:
        note(f"The report is in {html.resolve()}")
    return report_breaches(result.gate_failures, result.gate_notes)


def _refuse_two_formats(json: bool, markdown: bool) -> None:
    if json and markdown:
        raise InputError("--json and --markdown both print to stdout. Choose one.")


def _write(option: str, path: Path, text: str) -> None:
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        write_private(path, text)
    except OSError as error:
        raise InputError(f"{option} {path}: {error.strerror}. Name another file.") from error


def _show_passes(findings: Findings) -> None:
    """Shows how often each check passed. An item with one check is already in the items table."""
    rows = {
        f"{each.item}: {name}": counts
        for each in findings.item_passes
        if findings.items < FEW_ITEMS and len(each.passes) > 1
        for name, counts in each.passes.items()
    }
    if not rows:
        return
    labels = [row.label for row in findings.leaderboard]
    cells = [["{}/{}".format(*counts[label]) for counts in rows.values()] for label in labels]
    key = Column("criterion", list(rows), left=True)
    if fits(named := [key, *map(Column, labels, cells)]):
        print_columns(named)
    else:
        print_numbered(key, labels, cells)
    say("k/n: passed k of n repeats.", "dim")


def _show_headlines(points: list[Headline]) -> None:
    grid = Table.grid(padding=(0, 2))
    grid.add_column(no_wrap=True)
    grid.add_column(max_width=100, overflow="fold")
    for point in points:
        grid.add_row(plain(point.topic, "bold"), plain(point.text))
    out.print("", grid, "")


async def compare(
    run_a: Annotated[
        str | None, Parameter(help="The run before the change. Default: the last two of a suite.")
    ] = None,
    run_b: Annotated[str | None, Parameter(help="The run after it.")] = None,
    /,
    *,
    html: Annotated[
        Path | None, Parameter(help="Write what changed, with both replies, to this file.")
    ] = None,
    pair: Annotated[
        tuple[str, ...],
        Parameter(help="Compare a model with its replacement, as OLD=NEW."),
    ] = (),
    where: Where = (),
    fail_on_regression: Annotated[
        bool, Parameter(help="Exit with status 4 if a model is measurably worse.")
    ] = False,
    max_drop: Annotated[
        float | None, Parameter(help="Exit with status 4 if a score falls by more than this.")
    ] = None,
    margin: Annotated[float | None, MARGIN] = None,
    markdown: Markdown = False,
    json: Json = False,
) -> int:
    _refuse_two_formats(json, markdown)
    settings = Settings.load()
    result = await read_comparison(
        settings,
        run_a,
        run_b,
        pairs=parse_pairs(pair),
        where=where,
        fail_on_regression=fail_on_regression,
        max_drop=max_drop,
        margin=margin,
    )
    comparison = result.comparison
    if run_b is None:
        note(f"Comparing {result.before.name} (before) with {result.after.name} (after).")
    if html:
        from evalq.runner.report.comparing import MOVES_IN_A_FILE, comparison_html

        shown = await show_comparison(settings, result, where)
        _write("--html", html, comparison_html(shown.page(1, MOVES_IN_A_FILE)))
    if json:
        print_json(result.as_json())
    elif markdown:
        print(
            comparison_markdown(
                result.before, result.after, comparison, result.gate_failures, result.gate_notes
            )
        )
    else:
        _show_grid(*changes.models_grid(comparison))
        _show_grid(*changes.items_grid(comparison))
        say("\n" + "\n".join(changes.summary(comparison)))
        say_if_simulated(result.before.run, result.after.run)
    for warning in result.warnings:
        warn(warning)
    if html:
        note(f"The comparison is in {html.resolve()}")
    return report_breaches(result.gate_failures, result.gate_notes)


def _show_grid(headers: Sequence[str], rows: Sequence[Sequence[str]]) -> None:
    grid = table(*headers)
    for row in rows:
        grid.add_row(*(plain(cell, _STYLES.get(cell, "")) for cell in row))
    if rows:
        out.print("", grid)

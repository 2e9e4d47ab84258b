"""The leaderboard on the terminal."""

from collections.abc import Sequence

from evalq.runner.analysis.standing import FEW_ITEMS, ItemScore, Standing
from evalq.runner.cli.columns import (
    Column,
    fits,
    print_columns,
    print_numbered,
    print_split,
    squeezed,
)
from evalq.runner.cli.output import out, say, say_if_simulated, wrapped
from evalq.runner.report.doubts import blind_sentences, doubts, without_scores
from evalq.runner.report.measures import (
    Measure,
    agreement_text,
    corrected_text,
    estimate_columns,
    interval_text,
    is_pass_or_fail,
    legend,
    listed_items,
    measures,
    passed_text,
    score_text,
    seconds,
)
from evalq.runner.runs.snapshot import StoredRun
from evalq.runner.words import usd


def show_leaderboard(
    stored: StoredRun, standings: Sequence[Standing], *, in_report: bool = False
) -> None:
    if not standings:
        return
    spec = stored.snapshot.spec
    if advice := without_scores(stored, standings):
        _show_reply_counts(standings)
        say("" if in_report else f"\n{advice[0]}")
        say_if_simulated(stored.run)
        return
    shown = measures(spec, standings)
    if [each.kind for each in shown] == ["field"] and all(
        row.score == shown[0].of(row) for row in standings
    ):
        shown = []  # The only check's column would repeat the score.
    _show_scores(stored, standings, [each for each in shown if each.kind != "area"])
    if areas := [_measure(each, standings) for each in shown if each.kind == "area"]:
        print_split(_models(standings), areas)
    items = listed_items(standings)
    is_rubric = spec.pass_at is not None or not any(row.fields for row in standings) or areas
    if items and (is_rubric or (in_report and len(items) < FEW_ITEMS)):
        _show_items(standings, items)
    # A report prints these doubts with its findings, so they are not repeated here.
    for doubt in () if in_report else [*blind_sentences(standings), *doubts(stored, standings)]:
        say(wrapped(doubt, out), "yellow")
    out.print()
    say_if_simulated(stored.run)


def _show_reply_counts(rows: Sequence[Standing]) -> None:
    replies = Column("replies", [f"{row.answered:,}" for row in rows])
    notes = [", ".join(row.notes) for row in rows]
    beside = [Column("notes", notes, left=True, style="yellow")] if any(notes) else []
    print_split(_models(rows), [replies, *_cost_and_time(rows), *beside])


def _cost_and_time(rows: Sequence[Standing]) -> list[Column]:
    columns = [Column("cost", [usd(row.cost_usd) for row in rows])]
    if any(row.median_latency_s is not None for row in rows):
        columns.append(Column("median time", [seconds(row.median_latency_s) for row in rows]))
    return columns


def _show_scores(stored: StoredRun, rows: Sequence[Standing], shown: Sequence[Measure]) -> None:
    lead = [Column("#", [str(row.rank or "–") for row in rows]), _models(rows)]
    if stored.snapshot.spec.pass_at is not None:
        title = "tasks passed" if stored.snapshot.repeats == 1 else "readings passed"
        lead.append(Column(title, [passed_text(row) for row in rows], style="bold"))
    lead.append(Column("score", [score_text(row) for row in rows], style="bold"))
    lead.append(Column("95%", [interval_text(row) for row in rows]))
    if any(row.corrected for row in rows):
        lead.append(Column("corrected", [corrected_text(row) for row in rows], style="bold"))
        lead.append(Column("labels agree", [agreement_text(row) for row in rows]))
    middle = [Column(title, cells) for title, cells in estimate_columns(rows).items()]
    middle += [_measure(each, rows) for each in shown]
    tail = _cost_and_time(rows)
    notes = [", ".join(row.notes) for row in rows]
    beside = [Column("notes", notes, left=True, style="yellow")] if any(notes) else []
    if fits(whole := [*lead, *middle, *tail, *beside]):
        print_columns(whole)
    else:
        stars = ["*" if note else "" for note in notes]
        marks = [Column("", stars, style="yellow")] if any(notes) else []
        together = squeezed([*lead, *marks, *middle, *tail])
        print_columns(together or [*lead, *marks, *tail])
        for note in dict.fromkeys(filter(None, notes)):
            whose = [row.label for row, own in zip(rows, notes, strict=True) if own == note]
            say(f"* {'All' if len(whose) == len(rows) > 1 else ', '.join(whose)}: {note}", "yellow")
        if middle and not together:
            print_split(_models(rows), middle)
    if meanings := legend(shown):
        say(meanings, "dim")


def _show_items(rows: Sequence[Standing], items: Sequence[str]) -> None:
    """Prints a row for each item if the models' names fit across, or else a row for each model."""
    results = [result for row in rows for result in row.items.values()]
    pass_or_fail = is_pass_or_fail(rows)
    counts = len(items) < FEW_ITEMS or any(each.repeats > 1 for each in results)

    def cell(result: ItemScore | None) -> str:
        if result is None:
            return ""
        if not pass_or_fail:
            return f"{result.score:.2f}"
        return f"{result.passed}/{result.repeats}" if counts else "✓" if result.passed else "✗"

    by_model = [Column(row.label, [cell(row.items.get(item)) for item in items]) for row in rows]
    if fits(upright := [Column("item", items, left=True), *by_model]):
        print_columns(upright)
    else:
        by_item = [[cell(row.items.get(item)) for row in rows] for item in items]
        print_numbered(_models(rows), items, by_item)
    if pass_or_fail and counts:
        say("k/n: passed k of n repeats.", "dim")


def _models(rows: Sequence[Standing]) -> Column:
    return Column("model", [row.label for row in rows], left=True)


def _measure(measure: Measure, rows: Sequence[Standing]) -> Column:
    style = "dim" if measure.kind == "canary" else ""
    return Column(measure.title, [measure.text(row) for row in rows], style=style)

"""The precision, recall and F1 of each class, on the terminal."""

from evalq.runner.analysis.choices import Confusion, Matrix
from evalq.runner.analysis.findings import Findings
from evalq.runner.cli.columns import Column, print_columns
from evalq.runner.cli.output import out, say
from evalq.runner.report.measures import macro_f1_text

_MOST_MODELS, _MOST_CLASSES = 3, 40


def show_classes(findings: Findings) -> None:
    for confusion in (each for each in findings.confusions if each.has_class_names):
        rows = [row for row in findings.leaderboard if macro_f1_text(row, confusion.field)]
        shown = rows if len(rows) <= _MOST_MODELS else rows[:1]
        for row in shown:
            macro_f1 = f"macro-F1 {macro_f1_text(row, confusion.field)}"
            out.print()
            say(f"{row.label} on {confusion.field}: {macro_f1}, weakest class first", "bold")
            _show_matrix(confusion, confusion.models[row.label])
        if len(shown) < len(rows) or len(confusion.classes) > _MOST_CLASSES:
            say("`evalq report --json` has every class of every model.", "dim")


def _show_matrix(confusion: Confusion, matrix: Matrix) -> None:
    shown = matrix.weakest_first()[:_MOST_CLASSES]
    shares = {"precision": matrix.precision, "recall": matrix.recall, "F1": matrix.f1}
    columns = [Column("class", [confusion.classes[at] for at in shown], left=True)]
    columns += [
        Column(title, ["–" if values[at] is None else f"{values[at]:.2f}" for at in shown])
        for title, values in shares.items()
    ]
    columns.append(Column("support", [f"{matrix.support[at]:,}" for at in shown]))
    print_columns(columns, spaced=False)

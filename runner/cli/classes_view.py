"""The precision, recall and F1 of each class, on the terminal."""

from evalq.runner.analysis.choices import Confusion, Matrix
from evalq.runner.analysis.findings import Findings
from evalq.runner.cli.columns import Column, print_columns
from evalq.runner.cli.output import out, say

_MOST_MODELS, _MOST_CLASSES = 3, 40


def show_classes(findings: Findings) -> None:
    for confusion in (each for each in findings.confusions if each.has_class_names):
        labels = [row.label for row in findings.leaderboard if row.label in confusion.models]
        shown = labels if len(labels) <= _MOST_MODELS else labels[:1]
        for label in shown:
            out.print()
            say(f"{label} on {confusion.field}, weakest class first", "bold")
            _show_matrix(confusion, confusion.models[label])
        if len(shown) < len(labels) or len(confusion.classes) > _MOST_CLASSES:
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

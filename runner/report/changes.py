"""A comparison of two runs in words, the same on the terminal and in Markdown."""

from evalq.runner.analysis.comparison import Change, Comparison, MovedItem
from evalq.runner.report.headlines import interval_words, listed, signed
from evalq.runner.report.measures import score_text
from evalq.runner.runs.snapshot import StoredRun
from evalq.runner.words import counted

ITEMS_SHOWN = 15

Grid = tuple[list[str], list[list[str]]]  # Headers, in which `>` aligns right, and rows.


def warnings(before: StoredRun, after: StoredRun) -> list[str]:
    old, new = before.run.judge, after.run.judge
    if not old or not new:
        return []
    if (old.provider, old.id, old.params) == (new.provider, new.id, new.params):
        return []
    which = f"{old.name} and {new.name}" if old.name != new.name else f"{old.name}, set differently"
    return [
        f"the runs had different judges ({which}), so a change may be the judge's. "
        "Run one again with the other's --judge."
    ]


def models_grid(comparison: Comparison) -> Grid:
    headers = ["model", ">before", ">after", ">rank"]
    if comparison.shared_items:
        headers += [">change", ">95%", ">items", ""]
    return headers, [_model_cells(change)[: len(headers)] for change in comparison.models]


def items_grid(comparison: Comparison) -> Grid:
    headers = ["item", ">change", ">models", "what moved"]
    return headers, [_item_cells(moved) for moved in comparison.moved_items[:ITEMS_SHOWN]]


def summary(comparison: Comparison) -> list[str]:
    lines = ["The runs share no item, so only their rankings are compared."]
    if shared := comparison.shared_items:
        verdicts = [_verdict(change) for change in comparison.models]
        lines = [
            f"{len(comparison.moved_items):,} of {counted(shared, 'shared item')} moved. "
            f"Of {counted(len(verdicts), 'model')}, {verdicts.count('better')} measurably better "
            f"and {verdicts.count('worse')} measurably worse."
        ]
    if agreement := comparison.rank_correlation:
        lines.append(
            f"Rank correlation over {agreement.models} models: "
            f"Spearman {agreement.spearman:.3f}, Kendall {agreement.kendall:.3f}."
        )
    elif not shared:
        lines.append("A rank correlation needs three models that are ranked in both, not all tied.")
    for which, models in (("first", comparison.only_before), ("second", comparison.only_after)):
        if models:
            lines.append(f"Only in the {which} run: {listed(models)}.")
    if len(comparison.moved_items) > ITEMS_SHOWN:
        lines.append(f"These {ITEMS_SHOWN} items moved most; --json lists them all.")
    return lines


def _model_cells(change: Change) -> list[str]:
    old, new, gap = change.before, change.after, change.difference
    ranks = dict.fromkeys(str(row.rank or "–") for row in (old, new))
    return [
        change.label,
        score_text(old),
        score_text(new),
        " → ".join(ranks),
        signed(gap.value) if gap else "",
        interval_words(gap) if gap and change.better + change.worse else "",
        _ups_and_downs(change.better, change.worse),
        _verdict(change),
    ]


def _item_cells(moved: MovedItem) -> list[str]:
    what = ", ".join(moved.fields) + (" (the key changed)" if moved.key_changed else "")
    models = _ups_and_downs(len(moved.better), len(moved.worse))
    return [moved.item, signed(moved.change), models, what.strip()]


def _ups_and_downs(better: int, worse: int) -> str:
    return " ".join(f"{count}{arrow}" for count, arrow in ((better, "↑"), (worse, "↓")) if count)


def _verdict(change: Change) -> str:
    if not change.difference or not change.difference.measurable:
        return ""
    return "better" if change.difference.value > 0 else "worse"

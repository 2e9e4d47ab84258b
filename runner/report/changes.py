"""A comparison of two runs in words, the same on the terminal and in Markdown."""

from msgspec.structs import replace

from evalq.providers.model import Model
from evalq.runner.analysis.comparison import Change, Comparison, MovedItem, failure_of
from evalq.runner.analysis.intervals import ALPHA
from evalq.runner.report.headlines import interval_words, signed
from evalq.runner.report.power_words import power_words
from evalq.runner.runs.snapshot import StoredRun
from evalq.runner.user_code import code_digest
from evalq.runner.words import counted, listed

ITEMS_SHOWN = 15

Grid = tuple[list[str], list[list[str]]]  # Headers and rows. A leading `>` aligns a column right.


def warnings(before: StoredRun, after: StoredRun, comparison: Comparison) -> list[str]:
    found = _judge_warnings(before, after)
    old, new = before.snapshot.spec, after.snapshot.spec
    if old.name == new.name and old.version != new.version:
        found.append(
            f"the runs are of {old.name}@{old.version} and {new.name}@{new.version}. Only items "
            "that ask the same in both are paired. Run one version twice to compare models."
        )
    if comparison.renewed:
        found.append(
            f"today's graders score {counted(comparison.renewed, 'reading')} differently from the "
            "earlier version of evalq that ran them, and their grades have replaced the old ones."
        )
    if any(side.outdated for each in comparison.models for side in (each.before, each.after)):
        found.append(
            "some grades are from an earlier version of evalq and could not be recomputed, so a "
            "change may come from the grader. Run that suite again; its replies are cached."
        )
    if regraded := [change.label for change in comparison.models if change.regraded]:
        found.append(
            f"the same replies of {listed(regraded)} got other grades. That is a change in the "
            "grader, the expected answer or the judge, and not in the model."
        )
    elif comparison.shared_items and _grading(before) != _grading(after):
        found.append(
            "the runs are graded by different rules, so a change may come from the grader. Run "
            "the first prompt again with today's checks; its replies are cached."
        )
    return found


def _grading(stored: StoredRun) -> object:
    spec = stored.snapshot.spec
    rules = {name: replace(rule, description=None) for name, rule in spec.rules.items()}
    return rules, spec.pass_at, list(map(code_digest, spec.grader_digests.values()))


def _judge_warnings(before: StoredRun, after: StoredRun) -> list[str]:
    judges = _other_helper("judge", before.run.judge, after.run.judge)
    return judges + _other_helper("user", before.run.user, after.run.user)


def _other_helper(role: str, old: Model | None, new: Model | None) -> list[str]:
    """A warning if another model judged the runs, or played their simulated user."""
    if not old or not new:
        return []
    if (old.provider, old.id, old.params) == (new.provider, new.id, new.params):
        return []
    which = f"{old.name} and {new.name}" if old.name != new.name else f"{old.name}, set differently"
    return [
        f"the runs had different {role}s ({which}), so a change may come from the {role}. Run one "
        f"again with the other's --{role}."
    ]


def models_grid(comparison: Comparison) -> Grid:
    headers = ["model", ">before", ">after", ">rank"]
    if comparison.shared_items:
        headers += [">change", ">95%", ">items", ""]
    return headers, [_model_cells(change)[: len(headers)] for change in comparison.models]


def items_grid(comparison: Comparison) -> Grid:
    headers = ["item", ">change", ">models", "what moved"]
    return headers, [_item_cells(moved) for moved in comparison.moved_items[:ITEMS_SHOWN]]


def summary(comparison: Comparison, below_items: bool = True) -> list[str]:
    lines = ["The runs share no item, so only their rankings are compared."]
    if (shared := comparison.shared_items) and not comparison.graded_items:
        lines = ["No shared item is graded in both runs, so nothing is compared."]
    elif shared:
        verdicts = [_verdict(change) for change in comparison.models if change.difference]
        which = "" if comparison.graded_items == shared else " that both runs graded"
        lines = [
            f"{len(comparison.moved_items):,} of {counted(comparison.graded_items, 'shared item')}"
            f"{which} moved. Of {counted(len(verdicts), 'model')}, {verdicts.count('better')} "
            f"got measurably better and {verdicts.count('worse')} got measurably worse."
        ]
    lines += [
        f"In the {run} run, {side.label} has {side.graded:,} of {side.readings:,} readings graded."
        for change in comparison.models
        for run, side in (("first", change.before), ("second", change.after))
        if not side.complete
    ]
    if powers := {change.label: change.power for change in comparison.models if change.power}:
        noisiest = max(powers, key=lambda label: powers[label].detectable or 1)
        differ = len({power.detectable for power in powers.values()}) > 1
        whose = f"{noisiest} is the noisiest. " if differ else ""
        lines.append(whose + power_words(powers[noisiest], "drop"))
    if any(_is_partial(change) for change in comparison.models):
        lines.append("The scores are over the items that both runs graded; ranks are over all.")
    if agreement := comparison.rank_correlation:
        lines.append(
            f"Rank correlation over {agreement.models} models: "
            f"Spearman {agreement.spearman:z.3f}, Kendall {agreement.kendall:z.3f}."
        )
    elif not shared:
        lines.append("A rank correlation needs three models that are ranked in both, not all tied.")
    for which, models in (("first", comparison.only_before), ("second", comparison.only_after)):
        if models:
            lines.append(f"Only in the {which} run: {listed(models)}.")
    if below_items and len(comparison.moved_items) > ITEMS_SHOWN:
        lines.append(f"These {ITEMS_SHOWN} items moved most; --json lists them all.")
    return lines


def gate_notes(comparison: Comparison, measurable: bool, max_drop: float | None) -> list[str]:
    """Return warnings for gates whose verdict may only reflect that the suite is too small."""
    found = []
    for change in comparison.models:
        power, gap = change.power, change.difference
        if not power or not gap or change.is_of_grading:
            continue
        passed = not failure_of(change, measurable, max_drop)
        if passed and (measurable or max_drop is not None) and gap.interval[0] < -power.margin:
            found.append(
                f"{change.label} may pass only because there are too few items: a drop of up to "
                f"{-gap.interval[0]:.3f} cannot be ruled out. More items would narrow that."
            )
        if max_drop is not None and (chance := change.drop_by_chance or 0) > ALPHA:
            found.append(
                f"if {change.label} were unchanged, it would fail --max-drop {max_drop:g} about "
                f"{chance:.0%} of the time. Add items or repeats, or use --fail-on-regression."
            )
    return found


def _model_cells(change: Change) -> list[str]:
    old, new, gap = change.before, change.after, change.difference
    ranks = dict.fromkeys(str(row.rank or "–") for row in (old, new))
    return [
        change.label,
        *(
            f"{score:.3f}" if score is not None and row.complete else "–"
            for row, score in zip((old, new), change.shared or (old.score, new.score), strict=True)
        ),
        " → ".join(ranks),
        signed(gap.value) if gap else "",
        interval_words(gap) if gap and change.better + change.worse else "",
        _ups_and_downs(change.better, change.worse),
        _verdict(change),
    ]


def _item_cells(moved: MovedItem) -> list[str]:
    what = ", ".join(moved.fields) + (" (the expected answer changed)" if moved.key_changed else "")
    models = _ups_and_downs(len(moved.better), len(moved.worse))
    return [moved.item, signed(moved.change), models, what.strip()]


def _ups_and_downs(better: int, worse: int) -> str:
    return " ".join(f"{count}{arrow}" for count, arrow in ((better, "↑"), (worse, "↓")) if count)


def _verdict(change: Change) -> str:
    if change.is_of_grading:
        return "same replies"
    if not change.difference or not change.difference.measurable:
        return ""
    return "better" if change.difference.value > 0 else "worse"


def _is_partial(change: Change) -> bool:
    wholes = change.before.score, change.after.score
    return any(
        abs(part - (whole or 0)) > 1e-9
        for part, whole in zip(change.shared or (), wholes, strict=False)
    )

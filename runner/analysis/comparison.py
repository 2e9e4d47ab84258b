"""Compares two runs: which models and items got better or worse, and whether a gate fails."""

from collections.abc import Mapping, Sequence
from difflib import get_close_matches

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from evalq.providers.errors import InputError
from evalq.runner.analysis.detection import Power
from evalq.runner.analysis.differences import (
    Difference,
    contenders,
    correct,
    paired,
    paired_over_range,
)
from evalq.runner.analysis.gradebook import Clusters, Floats, Gradebook, mean
from evalq.runner.analysis.intervals import ALPHA, DEFAULT_MARGIN
from evalq.runner.analysis.pairing import match_models
from evalq.runner.analysis.power import noise_between
from evalq.runner.analysis.standing import Standing

_LEAST_MODELS_TO_CORRELATE = 3
_ROUNDING = 1e-9


class Change(Struct):
    before: Standing
    after: Standing
    difference: Difference | None  # After minus before, on the items graded in both runs.
    better: int  # How many items scored higher in the second run.
    worse: int
    shared: tuple[float, float] | None  # The scores before and after, on the same items.
    regraded: int  # How many items changed score although the model's reply was the same.
    power: Power | None = None
    drop_by_chance: float | None = None  # How often an unchanged model fails --max-drop.
    can_be_measured: bool = True  # False if there are too few items to measure any drop.
    # The difference if every unclear reading is right in the first run and wrong in the second. It
    # is None when no reading is unclear.
    at_worst: Difference | None = None

    @property
    def is_of_grading(self) -> bool:
        return 0 < self.regraded == self.better + self.worse

    @property
    def label(self) -> str:
        old, new = self.before.label, self.after.label
        return new if old == new else f"{old} → {new}"


class MovedItem(Struct):
    item: str
    change: float  # The change in the item's score, averaged over the models.
    better: list[str]
    worse: list[str]
    fields: list[str]  # The fields, checks and areas whose grades moved.
    key_changed: bool


class Correlation(Struct):
    models: int
    spearman: float
    kendall: float


class Comparison(Struct):
    shared_items: int
    models: list[Change]
    only_before: list[str]
    only_after: list[str]
    moved_items: list[MovedItem]
    rank_correlation: Correlation | None
    former_ids: dict[str, str]  # The old id of each item whose id changed, by its new id.
    renewed: int  # How many readings, in either run, today's graders scored differently.
    graded_items: int = 0  # How many shared items some model has a grade for in both runs.
    fewest_items: int = 0  # The number of items in the smaller run.
    paired_by_hand: bool = False
    unfinished_newcomers: dict[str, str] = {}  # Why each new model is not fully graded.


def compare_runs(
    before: Gradebook,
    after: Gradebook,
    renamed: Mapping[str, str],
    margin: float = DEFAULT_MARGIN,
    max_drop: float | None = None,
) -> Comparison:
    """Compare the runs. `renamed` maps a model of the first run to its successor in the second."""
    old_rows, new_rows = match_models(before.labels, after.labels, renamed)
    old_items, new_items = _shared_items(before, after)
    old_at, new_at = np.ix_(old_rows, old_items), np.ix_(new_rows, new_items)
    old, new = before.item_scores[old_at], after.item_scores[new_at]
    gaps, clusters = new - old, _clusters((after, new_items), (before, old_items))
    better, worse = gaps > _ROUNDING, gaps < -_ROUNDING
    same_replies = _same_replies(before.replies[old_at], after.replies[new_at])
    # The same unclear reply in both runs would get the same verdict, so it counts as unchanged.
    old_best, new_best = before.best_item_scores[old_at], after.best_item_scores[new_at]
    alike = same_replies & (old == new) & (old_best == new_best)
    old_best, new_best = np.where(alike, old, old_best), np.where(alike, new, new_best)
    changes = [
        Change(
            before.standings[old_row],
            after.standings[new_row],
            paired_over_range((new[row], new_best[row]), (old[row], old_best[row]), clusters),
            int(better[row].sum()),
            int(worse[row].sum()),
            _shared_scores(old[row], new[row]),
            int(((better[row] | worse[row]) & same_replies[row]).sum()),
        )
        for row, (old_row, new_row) in enumerate(zip(old_rows, new_rows, strict=True))
    ]
    if (new_best > new).any() or (old_best > old).any():
        for row, change in enumerate(changes):
            change.at_worst = paired(new[row], old_best[row], clusters)
        correct([change.at_worst for change in changes if change.at_worst])
    correct(family := [change.difference for change in changes if change.difference])
    for change, own in zip(changes, gaps, strict=True):
        collapse = paired(own * 0, own * 0 + 1, clusters)  # The largest possible drop.
        change.can_be_measured = bool(collapse and collapse.p_value <= ALPHA / len(family))
    for change, then, now in zip(changes, before.scores[old_at], after.scores[new_at], strict=True):
        if noise := noise_between(then, now, clusters):
            change.power = noise.power(margin, contenders(family, change.difference))
            if max_drop is not None:
                change.drop_by_chance = noise.chance_of_a_drop(max_drop)
    old_parts, new_parts = before.areas | before.grades, after.areas | after.grades
    parts_moved = {
        name: _moved(old_parts[name][old_at], grades[new_at])
        for name, grades in new_parts.items()
        if name in old_parts
    }
    labels = np.array([change.after.label for change in changes], dtype=object)
    moved = []
    for index in np.flatnonzero((better | worse).any(axis=0)).tolist():
        was, item = before.items[old_items[index]], after.items[new_items[index]]
        moved.append(
            MovedItem(
                item=item.id,
                change=float(mean(gaps[:, index])),
                better=labels[better[:, index]].tolist(),
                worse=labels[worse[:, index]].tolist(),
                fields=[name for name, marks in parts_moved.items() if marks[index]],
                key_changed=(was.expected, was.criteria) != (item.expected, item.criteria),
            )
        )
    return Comparison(
        shared_items=len(new_items),
        models=changes,
        only_before=[label for row, label in enumerate(before.labels) if row not in old_rows],
        only_after=[label for row, label in enumerate(after.labels) if row not in new_rows],
        moved_items=sorted(moved, key=lambda each: -abs(each.change)),
        rank_correlation=_correlate(changes),
        former_ids={
            after.items[new].id: before.items[old].id
            for old, new in zip(old_items, new_items, strict=True)
            if after.items[new].id != before.items[old].id
        },
        renewed=sum(row.renewed for row in (*before.standings, *after.standings)),
        graded_items=int((~np.isnan(gaps)).any(axis=0).sum()),
        fewest_items=min(len(before.items), len(after.items)),
        paired_by_hand=bool(renamed),
        unfinished_newcomers={
            row.label: row.shortfall
            for place, row in enumerate(after.standings)
            if place not in new_rows and row.shortfall
        },
    )


def regressions(comparison: Comparison, measurable: bool, max_drop: float | None) -> list[str]:
    """Return the reasons why the gate fails. A model that is not fully graded always fails."""
    if not measurable and max_drop is None:
        return []
    if not comparison.shared_items:
        raise InputError(
            "The runs share no item, so a regression cannot be measured. "
            "Compare two runs of one suite, or leave the gate out."
        )
    found = [
        f"{change.label}: {failure}"
        for change in comparison.models
        if (failure := failure_of(change, measurable, max_drop))
    ]
    return found + _left_uncompared(comparison)


def failure_of(change: Change, measurable: bool, max_drop: float | None) -> str | None:
    failure = _failure(change, change.difference, measurable, max_drop)
    if not failure and change.at_worst and _failure(change, change.at_worst, measurable, max_drop):
        return (
            f"the score may have fallen by {-change.at_worst.value:.3f}, since some readings are "
            "unclear. `evalq resume RUN --judge MODEL` settles them"
        )
    return failure


def _failure(
    change: Change, gap: Difference | None, measurable: bool, max_drop: float | None
) -> str | None:
    if change.after.shortfall:
        return change.after.shortfall
    if change.before.shortfall:
        return f"in the first run, {change.before.shortfall}"
    if gap is None:
        return "no item is graded in both runs"
    if change.is_of_grading or gap.value > -_ROUNDING:
        return None
    if measurable and gap.measurable:
        return f"the score fell measurably, by {-gap.value:.3f}"
    if max_drop is not None and -gap.value > max_drop + _ROUNDING:
        return f"the score fell by {-gap.value:.3f}, over {max_drop:g}"
    if measurable and max_drop is None and not change.can_be_measured:
        return (
            f"the score fell by {-gap.value:.3f}, on too few items to tell any fall from chance. "
            "Add items, or allow a fall with --max-drop"
        )
    return None


def _left_uncompared(comparison: Comparison) -> list[str]:
    """Return gate failures for the models and items that could not be compared at all."""
    found = [f"{label}: {lack}" for label, lack in comparison.unfinished_newcomers.items()]
    gone, new = comparison.only_before, comparison.only_after
    for label in gone if new or not comparison.paired_by_hand else ():
        if new:
            successor = get_close_matches(label, new, n=1, cutoff=0)[0]
            step = f"If it was renamed or replaced, say so, as in --pair {label}={successor}"
        else:
            kept = comparison.models[0]
            pair = f"{kept.before.label}={kept.after.label}"
            step = f"Run it too, or gate only the rest with --pair {pair}"
        found.append(f"{label}: it is not in the second run. {step}")
    if comparison.shared_items * 2 < comparison.fewest_items:
        found.append(
            f"only {comparison.shared_items:,} of {comparison.fewest_items:,} items are in both "
            "runs. Run both on the same items"
        )
    return found


def _shared_items(before: Gradebook, after: Gradebook) -> tuple[list[int], list[int]]:
    """Return the indexes, in each run, of the items that both runs have.

    Equal ids are not enough, because unrelated suites may both number their items from 1.
    """
    places = {item.id: index for index, item in enumerate(before.items)}
    pairs = [(places[item.id], new) for new, item in enumerate(after.items) if item.id in places]
    alike = [(old, new) for old, new in pairs if before.questions[old] & after.questions[new]]
    if before.spec.name != after.spec.name and len(alike) * 2 <= len(pairs):
        return [], []
    if before.spec.name == after.spec.name and before.spec.version != after.spec.version:
        pairs = alike
    olds = {new: old for old, new in pairs}
    if moved := _moved_rows(before, after, alike):
        taken = set(moved.values())
        olds = {new: old for new, old in olds.items() if old not in taken} | moved
    return [olds[new] for new in sorted(olds)], sorted(olds)


def _moved_rows(
    before: Gradebook, after: Gradebook, alike: list[tuple[int, int]]
) -> dict[int, int]:
    """Map the new index to the old for items whose id changed, as when a row is inserted above."""
    old_left = set(range(len(before.items))) - {old for old, _ in alike}
    new_left = set(range(len(after.items))) - {new for _, new in alike}
    places = {mark: old for old in sorted(old_left) for mark in before.questions[old]}
    moved = {}
    for new in sorted(new_left):
        if same := [places[mark] for mark in after.questions[new] if places.get(mark) in old_left]:
            moved[new] = min(same)
            old_left.remove(moved[new])
    return moved


def _clusters(*runs: tuple[Gradebook, list[int]]) -> Clusters | None:
    """Take the clusters from whichever run has them, since the other may predate that setting."""
    return next((book.clusters[items] for book, items in runs if book.clusters is not None), None)


def _same_replies(old: Floats, new: Floats) -> NDArray[np.bool_]:
    if old.shape != new.shape:
        return np.zeros(old.shape[:2], bool)
    return np.asarray((np.nan_to_num(old) == np.nan_to_num(new)).all(axis=2))


def _shared_scores(old: Floats, new: Floats) -> tuple[float, float] | None:
    both = ~np.isnan(new - old)
    return (float(old[both].mean()), float(new[both].mean())) if both.any() else None


def _moved(old: Floats, new: Floats) -> list[bool]:
    gaps = np.abs(mean(new, axis=2) - mean(old, axis=2))
    return [bool(each) for each in np.nansum(gaps, axis=0) > _ROUNDING]


def _correlate(changes: Sequence[Change]) -> Correlation | None:
    ranks = [
        (old, new) for each in changes if (old := each.before.rank) and (new := each.after.rank)
    ]
    first, second = [old for old, _ in ranks], [new for _, new in ranks]
    if len(ranks) < _LEAST_MODELS_TO_CORRELATE or min(len(set(first)), len(set(second))) < 2:
        return None
    from scipy.stats import kendalltau, spearmanr

    return Correlation(
        len(ranks),
        float(spearmanr(first, second).statistic),
        float(kendalltau(first, second).statistic),
    )

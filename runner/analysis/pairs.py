"""Compares every pair of models, and groups those that cannot be told apart."""

from collections.abc import Sequence

from msgspec import Struct

from evalq.runner.analysis.differences import Difference, against_each, correct
from evalq.runner.analysis.gradebook import Clusters, Floats


class Pair(Struct, gc=False):
    first: str  # The model that is higher on the leaderboard.
    second: str
    difference: Difference


def compare_pairs(
    labels: Sequence[str],
    item_scores: Floats,
    clusters: Clusters | None = None,
    best_item_scores: Floats | None = None,
) -> list[Pair]:
    best = item_scores if best_item_scores is None else best_item_scores
    pairs = []
    for row, first in enumerate(labels[:-1]):
        below = item_scores[row + 1 :], best[row + 1 :]
        gaps = against_each((item_scores[row], best[row]), below, clusters)
        rivals = zip(labels[row + 1 :], gaps, strict=True)
        pairs += [Pair(first, second, gap) for second, gap in rivals if gap]
    correct([pair.difference for pair in pairs])
    return pairs


def groups(ranked: Sequence[str], pairs: Sequence[Pair]) -> list[list[str]]:
    """Return the longest runs of ranked models with no measurable difference. They may overlap."""
    alike = {(pair.first, pair.second) for pair in pairs if not pair.difference.measurable}
    found, end = [], 0
    for start in range(len(ranked)):
        reached, end = end, max(end, start + 1)
        while end < len(ranked) and all((each, ranked[end]) in alike for each in ranked[start:end]):
            end += 1
        if end > reached:
            found.append(list(ranked[start:end]))
    return found

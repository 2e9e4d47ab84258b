"""All that a run shows, as `report --json` prints it."""

from msgspec import Struct

from evalq.runner.analysis.audit import Audit, audit_key
from evalq.runner.analysis.choices import Confusion, find_confusions
from evalq.runner.analysis.cost import Costs, weigh_costs
from evalq.runner.analysis.criteria import ItemPasses, MissedCriterion, item_passes, most_missed
from evalq.runner.analysis.gradebook import Gradebook
from evalq.runner.analysis.leaderboard import Standing
from evalq.runner.analysis.misses import Misses, find_misses
from evalq.runner.analysis.pairs import Pair, compare_pairs, groups
from evalq.runner.analysis.repeats import Variation, find_variation
from evalq.runner.analysis.serving import Serving, serving, twins
from evalq.runner.analysis.slices import Slice, find_slices


class Findings(Struct):
    """What does not apply to a run is empty or None. Models are named by their labels."""

    items: int
    leaderboard: list[Standing]
    groups: list[list[str]]
    pairs: list[Pair]
    twins: dict[str, list[str]]
    costs: Costs | None
    serving: list[Serving]
    slices: list[Slice]
    confusions: list[Confusion]
    misses: list[Misses]
    missed_criteria: list[MissedCriterion]
    item_passes: list[ItemPasses]
    repeats: list[Variation]
    audit: Audit | None


def analyse(book: Gradebook) -> Findings:
    labels = book.labels
    sighted = [labels[row] for row in book.sighted]
    pairs = compare_pairs(sighted, book.item_scores[book.sighted], book.clusters)
    return Findings(
        items=len(book.items),
        leaderboard=book.standings,
        groups=groups([labels[row] for row in book.ranked], pairs),
        pairs=pairs,
        twins=twins(book),
        costs=weigh_costs(book, pairs),
        serving=serving(book),
        slices=find_slices(book),
        confusions=find_confusions(book),
        misses=find_misses(book),
        missed_criteria=most_missed(book),
        item_passes=item_passes(book),
        repeats=find_variation(book),
        audit=audit_key(book),
    )

"""What a score costs: the frontier, the bargain, and each vendor's ladder."""

from collections import defaultdict
from collections.abc import Sequence

from msgspec import Struct
from msgspec.structs import replace

from evalq.runner.analysis.differences import Difference, correct
from evalq.runner.analysis.gradebook import Gradebook
from evalq.runner.analysis.pairs import Pair


class Offer(Struct):
    model: str
    score: float
    cost_usd: float
    vendor: str = ""


class Bargain(Struct):
    """The cheapest model that is not measurably worse than the best."""

    offer: Offer
    best: str
    behind: Difference | None  # None when it is itself the best.


class Costs(Struct):
    readings: int  # Every cost here is for this many, so that they can be compared.
    offers: list[Offer]
    frontier: list[Offer]
    bargain: Bargain | None
    ladders: dict[str, list[Offer]]


def weigh_costs(book: Gradebook, pairs: Sequence[Pair]) -> Costs | None:
    """A model whose cost is unknown is left out, never taken to be free."""
    readings = max((each.readings for each in book.standings), default=0)
    offers = [
        Offer(row.label, row.score, row.cost_usd * readings / row.readings, service.model.vendor)
        for row, service in zip(book.standings, book.services, strict=True)
        if row.rank and row.score is not None and row.cost_usd is not None
    ]
    if len(offers) < 2 or not any(offer.cost_usd for offer in offers):
        return None
    cheapest = bargain(offers, book.labels[0], pairs)
    return Costs(readings, offers, frontier(offers), cheapest, ladders(offers))


def frontier(offers: Sequence[Offer]) -> list[Offer]:
    """Those that nothing beats at the same cost or less, cheapest first."""
    found: list[Offer] = []
    for offer in _cheapest_first(offers):
        if not found or offer.score > found[-1].score + 1e-9:
            found.append(offer)
    return found


def bargain(offers: Sequence[Offer], best: str, pairs: Sequence[Pair]) -> Bargain | None:
    # Corrected only for the comparisons with the best. Corrected for all pairs, as the groups are,
    # a far worse model would be recommended for want of evidence.
    behind = {
        pair.second: replace(pair.difference, measurable=False)
        for pair in pairs
        if pair.first == best
    }
    correct(list(behind.values()))
    for offer in _cheapest_first(offers):
        gap = behind.get(offer.model)
        if offer.model == best or (gap and not gap.measurable):
            return Bargain(offer, best, gap)
    return None


def ladders(offers: Sequence[Offer]) -> dict[str, list[Offer]]:
    by_vendor = defaultdict(list)
    for offer in _cheapest_first(offers):
        by_vendor[offer.vendor].append(offer)
    return {vendor: rungs for vendor, rungs in sorted(by_vendor.items()) if vendor and rungs[1:]}


def _cheapest_first(offers: Sequence[Offer]) -> list[Offer]:
    return sorted(offers, key=lambda offer: (offer.cost_usd, -offer.score))

import csv

from evalq.runner.analysis.cost import Offer, frontier, ladders
from evalq.runner.analysis.findings import analyse
from tests.support.gradebooks import quiz
from tests.support.tools import shared


def test_the_frontier_of_the_published_leaderboard_holds_its_bargains():
    rows = csv.DictReader(shared("reference/leaderboard.csv").read_text().splitlines())
    offers = [Offer(row["model"], float(row["comp"]), float(row["cost"])) for row in rows]
    assert [offer.model for offer in frontier(offers)][-2:] == ["gpt-5.6-luna", "gemini-3.7-flash"]


def bargain(right, items, cents, **options):
    return analyse(quiz(right, items, cents_a_call=cents), **options).costs.bargain


def test_the_bargain_is_the_cheapest_that_is_shown_to_be_within_the_margin():
    right = {"best": 380, "close": 376, "doubtful": 360, "poor": 200, "unpriced": 378}
    cents = {"best": 9, "close": 3, "doubtful": 2, "poor": 1}
    found = bargain(right, 400, cents)
    assert (found.offer.model, found.offer.cost_usd, found.undecided) == ("close", 12, ["doubtful"])
    assert bargain(right, 400, cents, margin=0.1).offer.model == "doubtful"


def test_too_few_items_to_measure_a_gap_are_no_reason_to_recommend_a_model():
    found = bargain({"best": 10, "poor": 5}, 28, {"best": 9, "poor": 1})
    assert (found.offer.model, found.behind, found.undecided) == ("best", None, ["poor"])


def test_a_saving_of_two_percent_is_worth_no_risk():
    found = bargain({"best": 380, "close": 378}, 400, {"best": 115, "close": 113})
    assert (found.offer.model, found.undecided) == ("best", [])


def test_paying_more_for_the_same_score_is_off_the_frontier():
    offers = [Offer("dear", 0.9, 2), Offer("worse", 0.8, 1), Offer("cheap", 0.9, 1)]
    assert [offer.model for offer in frontier(offers)] == ["cheap"]


def test_a_ladder_needs_two_models_of_one_vendor():
    big, small = Offer("big", 0.9, 5, "acme"), Offer("small", 0.7, 1, "acme")
    assert ladders([big, Offer("only", 0.8, 2, "solo"), small]) == {"acme": [small, big]}

import csv

from evalq.runner.analysis.cost import Offer, frontier, ladders
from evalq.runner.analysis.findings import analyse
from tests.support.gradebooks import quiz
from tests.support.tools import shared


def test_the_frontier_of_the_published_leaderboard_holds_its_bargains():
    rows = csv.DictReader(shared("reference/leaderboard.csv").read_text().splitlines())
    offers = [Offer(row["model"], float(row["comp"]), float(row["cost"])) for row in rows]
    assert [offer.model for offer in frontier(offers)][-2:] == ["gpt-5.6-luna", "gemini-3.7-flash"]


def test_the_bargain_is_the_cheapest_that_is_not_measurably_worse():
    right = {"best": 95, "close": 93, "poor": 50, "unpriced": 94}
    costs = analyse(quiz(right, 100, cents_a_call={"best": 9, "close": 3, "poor": 1})).costs
    assert (costs.bargain.offer.model, costs.bargain.offer.cost_usd) == ("close", 3)
    assert [offer.model for offer in costs.frontier] == ["poor", "close", "best"]


def test_a_crowd_of_models_does_not_make_a_far_worse_one_the_bargain():
    right = {"best": 27, "poor": 15} | {f"other{number}": 25 for number in range(28)}
    cents = dict.fromkeys(right, 5) | {"best": 9, "poor": 1, "other3": 2}
    assert analyse(quiz(right, 28, cents_a_call=cents)).costs.bargain.offer.model == "other3"


def test_paying_more_for_the_same_score_is_off_the_frontier():
    offers = [Offer("dear", 0.9, 2), Offer("worse", 0.8, 1), Offer("cheap", 0.9, 1)]
    assert [offer.model for offer in frontier(offers)] == ["cheap"]


def test_a_ladder_needs_two_models_of_one_vendor():
    big, small = Offer("big", 0.9, 5, "acme"), Offer("small", 0.7, 1, "acme")
    assert ladders([big, Offer("only", 0.8, 2, "solo"), small]) == {"acme": [small, big]}

import numpy as np
import pytest

from evalq.runner.pick.evidence import Evidence, Observation
from evalq.runner.pick.rules import FIRST_ITEMS, next_round
from tests.bench.pick import leaderboard_worlds, measure, play
from tests.support.tools import shared


def model(right, cost, items=200, seed=0, cost_sigma=0.0):
    random = np.random.default_rng(seed)
    scores = random.permutation([1.0] * round(right * items) + [0.0] * round((1 - right) * items))
    spread = random.lognormal(sigma=cost_sigma, size=items)
    costs = [None] * items if cost is None else (spread * cost / spread.mean()).tolist()
    return [Observation(s, s, c) for s, c in zip(scores.tolist(), costs, strict=True)]


@pytest.mark.parametrize(
    ("at_least", "share"), [(0.8, 0.05), (0.85, 0.05), (0.93, 0.05), (None, 0.45)]
)
def test_a_pick_on_the_published_figures_is_right_for_a_small_share(at_least, share):
    found = measure(leaderboard_worlds(shared("reference/leaderboard.csv"), seeds=5), at_least)

    assert found.right == 1
    assert found.median_share <= share


def test_the_cheapest_good_model_wins_and_dearer_ones_get_only_their_first_items():
    world = {"dear": model(1, 10), "good": model(0.95, 2), "weak": model(0.4, 1)}

    last, known, _ = play(world, 0.8)

    assert (last.decided, last.leader) == (True, "good")
    assert last.dropped == {"weak": "under", "dear": "dearer"}
    assert known["dear"].count == FIRST_ITEMS
    assert known["weak"].count < 30
    assert known["good"].count < 100


def test_the_answer_is_none_when_every_model_falls_short():
    last, _, _ = play({"a": model(0.5, 1), "b": model(0.7, 2)}, 0.9)

    assert (last.decided, last.leader) == (True, None)


@pytest.mark.parametrize(("at_least", "picked"), [(0.7, "edge"), (0.701, "safe")])
def test_a_score_equal_to_the_threshold_is_enough(at_least, picked):
    world = {"edge": [Observation(0.7, 0.7, 1)] * 30, "safe": model(1, 5, items=30)}

    assert play(world, at_least)[0].leader == picked


def test_close_and_noisy_costs_are_measured_until_they_are_told_apart():
    worlds = [
        {
            "dearer": model(1, 1.15, 100, seed, cost_sigma=1),
            "cheaper": model(1, 1, 100, seed + 1000, cost_sigma=1),
        }
        for seed in range(40)
    ]

    assert measure(worlds, 0.5).right >= 0.95


def test_a_model_of_unknown_cost_is_picked_only_when_no_priced_one_will_do():
    world = {"unpriced": model(1, None), "priced": model(0.9, 100)}

    assert play(world, 0.7)[0].leader == "priced"
    assert play(world, 0.95)[0].leader == "unpriced"


def test_free_models_are_not_run_to_the_end_to_compare_their_costs():
    last, known, _ = play({"a": model(1, 0), "b": model(1, 0)}, 0.5)

    assert last.decided
    assert known["a"].count < 50


def test_a_few_items_with_no_grade_do_not_stop_a_clear_decision():
    flaky = [Observation(0, 1, None) if n % 20 == 1 else each for n, each in enumerate(model(1, 1))]

    last, _, _ = play({"flaky": flaky, "dear": model(1, 5)}, 0.8)

    assert (last.decided, last.leader) == (True, "flaky")


@pytest.mark.parametrize("at_least", [0.8, None])
def test_a_model_that_only_fails_is_given_up_on_and_leaves_the_pick_undecided(at_least):
    world = {"broken": [Observation(0, 1, None)] * 200, "good": model(0.95, 1)}

    last, known, _ = play(world, at_least)

    assert (last.decided, last.leader) == (False, "good")
    assert known["broken"].count < 15


@pytest.mark.parametrize(("cost", "decided"), [(50, True), (0.1, False)])
def test_a_paused_model_holds_up_the_answer_only_if_it_might_be_the_answer(cost, decided):
    good = Evidence("good", 200, 2, model(1, 1)[:100])
    paused = Evidence("paused", 200, 2, model(1, cost)[:3], paused=True)

    current = next_round([good, paused], 0.8)

    assert (current.decided, current.leader, current.asks) == (decided, "good", {})


def test_the_best_is_found_without_finishing_the_worse():
    last, known, _ = play({"a": model(0.5, 1), "top": model(0.95, 3), "b": model(0.7, 9)}, None)

    assert (last.decided, last.leader) == (True, "top")
    assert max(known["a"].count, known["b"].count) < 100


def test_a_tie_for_the_best_goes_to_the_cheaper():
    last, _, _ = play({"dear": model(0.9, 5, 40), "cheap": model(0.9, 1, 40, seed=1)}, None)

    assert (last.decided, last.leader) == (True, "cheap")

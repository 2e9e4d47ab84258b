"""`--new-items`: the guarantee is about the model, and not only about these items."""

from dataclasses import replace

import numpy as np
import pytest

from evalq.runner.pick.evidence import Evidence, Observation
from evalq.runner.pick.rules import next_round
from tests.support.worlds import World


def pick(random, world, skills, at_least, new_items=True):
    members = world.members(random)
    largest, names = int(np.bincount(members).max()), list(map(str, members))
    readings = {
        f"m{cost}": [
            Observation(score, score, cost, name if world.size > 1 else None)
            for score, name in zip(world.scores(random, members, skill), names, strict=True)
        ]
        for cost, skill in enumerate(skills, 1)
    }
    blank = Evidence("", len(members), len(skills), new_items=new_items, largest_cluster=largest)
    known = {name: replace(blank, model=name) for name in readings}
    while (current := next_round(list(known.values()), at_least)).asks:
        for name, count in current.asks.items():
            known[name] = replace(known[name], seen=readings[name][:count])
    assert current.decided
    return current


@pytest.mark.parametrize("world", [World(30), World(10, 10, True, 0.6)], ids=str)
def test_five_models_under_the_bar_are_not_named_for_their_luck(world):
    random = np.random.default_rng(0)
    for new_items, least, most in ((False, 10, 20), (True, 0, 1)):
        named = [pick(random, world, [0.85] * 5, 0.9, new_items).leader for _ in range(20)]
        assert least <= 20 - named.count(None) <= most


@pytest.mark.parametrize("at_least", [0.8, None])
def test_a_model_that_is_plainly_good_enough_is_still_named(at_least):
    assert pick(np.random.default_rng(0), World(400), [0.6, 0.95], at_least).leader == "m2"


def test_equal_models_leave_the_best_unproven():
    last = pick(np.random.default_rng(0), World(60), [0.8, 0.8], None)
    assert (last.leader, last.dropped) == (None, {"m1": "unproven", "m2": "unproven"})


def test_the_command_says_both_things_and_can_fail_ci(evalq, simulator):
    simulator.put("m", replies=["yes"])
    arguments = ("pick", evalq.questions(12), "--models=lab/m", "--at-least=0.9", "--fail-if-none")
    said = evalq(*arguments).stdout
    assert "is lab/m, on these 12 items" in said
    assert "does not prove that it reaches 0.9" in said
    strict = evalq.json(*arguments, "--new-items", status=4)
    assert (strict["state"], strict["model"]) == ("done", None)
    assert strict["pick"]["models"]["lab/m"]["verdict"] == "unproven"

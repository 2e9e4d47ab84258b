import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from evalq.runner.pick.bounds import lower_bound, upper_bound

scores = st.lists(st.sampled_from([0, 0.2, 0.5, 0.8, 1]), min_size=1, max_size=40)
quick = settings(derandomize=True, max_examples=40, deadline=None)


@pytest.mark.parametrize("population", [[1] * 54 + [0] * 6, [0.8, 1, 0.6] * 19 + [0] * 3])
def test_a_bound_that_is_watched_to_the_end_fails_no_more_often_than_its_risk(population):
    random, risk, trials = np.random.default_rng(0), 0.2, 300
    mean = np.mean(population)
    # A bound keeps the best that it ever showed, so the last look covers all the earlier ones.
    orders = [random.permutation(population)[:45].tolist() for _ in range(trials)]

    assert sum(lower_bound(order, 60, risk) > mean for order in orders) <= risk * trials
    assert sum(upper_bound(order, 60, risk) < mean for order in orders) <= risk * trials


@quick
@given(scores)
def test_the_bounds_meet_at_the_mean_once_every_item_is_seen(seen):
    assert lower_bound(seen, len(seen), 0.05) == pytest.approx(np.mean(seen))
    assert upper_bound(seen, len(seen), 0.05) == pytest.approx(np.mean(seen))


@quick
@given(scores, scores)
def test_more_items_never_take_back_what_was_ruled_out(first, more):
    before, after = lower_bound(first, 1000, 0.05), lower_bound(first + more, 1000, 0.05)

    assert after >= before - 1e-4


def test_nothing_is_ruled_out_before_the_first_item():
    assert (lower_bound([], 10, 0.05), upper_bound([], 10, 0.05)) == (0, 1)


def test_a_small_suite_is_settled_by_fewer_items_than_a_large_one():
    seen = [1, 1, 1, 0] * 10

    assert lower_bound(seen, 60, 0.05) > lower_bound(seen, 6000, 0.05) + 0.02

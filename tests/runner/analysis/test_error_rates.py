"""The statistics against a known truth. `pytest -s` prints the figures that the manual gives."""

import numpy as np
import pytest
from scipy.stats import binom

from evalq.runner.analysis.differences import correct, paired, unpaired
from evalq.runner.analysis.intervals import Mean
from evalq.runner.analysis.pairs import compare_pairs
from tests.support.worlds import covers

SIZES = (10, 50, 336)


def five_field_scores(random, skills, items):
    """An item's difficulty is shared by its fields and by all models. Each mean is its skill."""
    difficulty = random.uniform(size=items)
    chances = np.array([skill + min(skill, 1 - skill) * (1 - 2 * difficulty) for skill in skills])
    return random.binomial(5, chances) / 5


@pytest.mark.parametrize("items", SIZES)
def test_intervals_for_pass_or_fail_cover_every_true_rate(items):
    truths = np.linspace(0, 1, 1001)
    coverage = np.zeros_like(truths)
    for right in range(items + 1):
        low, high = Mean(items, right, right).interval
        coverage += binom.pmf(right, items, truths) * ((low <= truths) & (truths <= high))
    print(f"{items} items, pass or fail: least coverage {coverage.min():.1%}")
    assert coverage.min() >= 0.93


@pytest.mark.parametrize("items", SIZES)
def test_intervals_cover_when_the_fields_of_an_item_fail_together(items):
    random, skills = np.random.default_rng(items), (0.3, 0.5, 0.8, 0.95, 0.99)
    covered = [
        [
            covers(Mean(items, scores.sum(), scores @ scores).interval, skill)
            for skill, scores in zip(skills, five_field_scores(random, skills, items), strict=True)
        ]
        for _ in range(2000)
    ]
    least = np.mean(covered, axis=0).min()
    print(f"{items} items, five fields: least coverage {least:.1%}")
    assert least >= 0.93


def test_a_perfect_score_keeps_room_for_doubt():
    low, high = Mean(10, 10, 10).interval
    assert 0.6 < low < 0.75
    assert high == 1


@pytest.mark.parametrize("items", SIZES)
@pytest.mark.parametrize(("models", "runs"), [(2, 3000), (10, 300)])
def test_equal_models_are_told_apart_in_at_most_5_percent_of_runs(items, models, runs):
    random, labels = np.random.default_rng(items + models), list(map(str, range(models)))
    false_alarms = np.mean(
        [
            any(pair.difference.measurable for pair in compare_pairs(labels, scores))
            for scores in (five_field_scores(random, [0.7] * models, items) for _ in range(runs))
        ]
    )
    print(f"{items} items, {models} equal models: told apart in {false_alarms:.1%}")
    assert false_alarms <= 0.05


@pytest.mark.parametrize("items", SIZES)
def test_intervals_of_differences_cover_the_true_difference(items):
    random, covered = np.random.default_rng(items), []
    for _ in range(1000):
        first, second = five_field_scores(random, (0.85, 0.8), items)
        (other,) = five_field_scores(random, (0.8,), items)
        found = paired(first, second), unpaired(first, other)
        covered.append([covers(difference.interval, 0.05) for difference in found])
    print(f"{items} items, paired and unpaired differences: coverage {np.mean(covered, axis=0)}")
    assert np.mean(covered, axis=0).min() >= 0.93


def test_a_gap_of_five_points_is_found_on_336_items():
    random = np.random.default_rng(0)
    found = [
        paired(*five_field_scores(random, (0.85, 0.8), 336)).p_value < 0.05 for _ in range(200)
    ]
    assert np.mean(found) > 0.9


def test_three_items_that_all_agree_prove_nothing():
    gap = paired(np.ones(3), np.zeros(3))
    correct([gap])
    assert gap.value == 1
    assert not gap.measurable

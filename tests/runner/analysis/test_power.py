"""What a run says it can see, against what it then sees."""

import numpy as np
import pytest
from msgspec.structs import replace
from scipy.stats import binom

from evalq.runner.analysis.comparison import compare_runs, regressions
from evalq.runner.analysis.detection import supposed_power
from evalq.runner.analysis.differences import paired
from evalq.runner.analysis.findings import analyse
from evalq.runner.analysis.gates import Gate, weak_passes
from evalq.runner.analysis.power import noise_between
from evalq.runner.report.changes import gate_notes
from evalq.runner.report.headlines import headlines
from tests.support.gradebooks import QUIZ, gradebook, number_of, quiz, quiz_items, stored_run
from tests.support.worlds import World, finds_what_it_says


@pytest.mark.parametrize("world", [World(30), World(300), World(40, 8, True, 0.1)], ids=str)
def test_the_detectable_difference_is_detected_four_times_in_five(world):
    random = np.random.default_rng(0)
    found = [finds_what_it_says(random, world, 0.8) for _ in range(500)]
    assert found.count(None) <= 2  # It promises nothing if one cluster has a third of the items.
    assert 0.75 <= np.mean([each for each in found if each is not None]) <= 0.85


@pytest.mark.parametrize("items", [30, 300])
def test_between_identical_runs_it_is_the_drop_that_flips_six_items(items):
    """Six flips one way, and none the other, is the least that McNemar's test believes."""
    scores = np.ones((items, 1))
    detectable = noise_between(scores, scores, None).power(0.05).detectable
    assert binom.sf(5, items, detectable) == pytest.approx(0.8, abs=0.03)


def test_the_items_or_the_repeats_that_it_asks_for_are_enough():
    random = np.random.default_rng(0)

    def readings(skill, items, repeats):
        return (random.random((items, repeats)) < skill).astype(float)

    power = noise_between(readings(0.8, 200, 2), readings(0.8, 200, 2), None).power(0.06)
    for shape in ((power.items_needed, 2), (200, power.repeats_needed)):
        gaps = (
            paired(readings(0.8, *shape).mean(1), readings(0.74, *shape).mean(1))
            for _ in range(300)
        )
        assert 0.7 <= np.mean([gap.p_value < 0.05 for gap in gaps]) <= 0.95


def test_repeats_that_never_differ_are_not_advised():
    first, second = (np.repeat(np.roll(np.arange(50) < 40, by), 3).reshape(50, 3) for by in (0, 9))
    power = noise_between(first.astype(float), second.astype(float), None).power(0.05)
    assert (power.repeats_measured, power.repeats_needed) == (True, None)


def test_a_plan_agrees_with_the_textbook_and_widens_for_clusters():
    best, worst = supposed_power([10] * 100, 1, 0.05)
    assert best.items_needed == pytest.approx(1251, rel=0.05)  # For 0.75 against 0.70.
    assert worst.items_needed == pytest.approx(10 * best.items_needed, abs=10)


@pytest.mark.parametrize(("items", "says_so"), [(30, True), (1000, False)])
def test_a_gate_that_passes_for_lack_of_power_says_so(items, says_so):
    comparison = compare_runs(quiz({"m": items}, items), quiz({"m": items - 3}, items), {})
    assert not regressions(comparison, True, None)
    assert any("too few items" in note for note in gate_notes(comparison, True, None)) == says_so
    assert not gate_notes(comparison, False, None)
    assert bool(weak_passes([Gate(None, 0.85)], [comparison.models[0].after])) == says_so


def test_max_drop_says_how_often_it_fails_an_unchanged_model():
    def run(wrong):
        return gradebook(
            QUIZ, quiz_items(30), ["m"], lambda _, i, __: "no" if number_of(i) in wrong else "yes"
        )

    comparison = compare_runs(run({0, 1, 2}), run({3, 4, 5}), {}, max_drop=0.05)
    assert 0.2 < comparison.models[0].drop_by_chance < 0.35
    assert any("unchanged" in note for note in gate_notes(comparison, False, 0.05))


def test_each_variant_has_a_total_over_the_models():
    spec = replace(QUIZ, variants=("terse", "kind"))
    right = {("a", "terse"): 60, ("b", "terse"): 40, ("a", "kind"): 90, ("b", "kind"): 70}
    turns = iter([key for _ in range(100) for key in right])
    book = gradebook(
        spec,
        quiz_items(100),
        ["a", "b"],
        lambda _, item, __: "yes" if number_of(item) < right[next(turns)] else "no",
    )
    findings = analyse(book)
    kind, terse = findings.variants
    assert (kind.variant, kind.score, kind.models, terse.score) == ("kind", 0.8, 2, 0.5)
    assert terse.behind.measurable
    said = {each.topic: each.text for each in headlines(stored_run(spec, ["a", "b"]), findings)}
    assert "kind is measurably the best" in said["Variants"]
    assert "To detect a difference of 0.05, use about" in said["Power"]

import pytest
from msgspec.structs import replace

from evalq.providers.errors import InputError
from evalq.runner.analysis.comparison import compare_runs, regressions
from evalq.runner.grading.spec import Item
from tests.support.gradebooks import QUIZ, gradebook, number_of, quiz, quiz_items


def other_suite(right):
    """Its items have the ids of the quiz, and nothing else in common with it."""
    items = [replace(item, columns={"n": number_of(item), "x": 1}) for item in quiz_items(10)]
    return gradebook(
        replace(QUIZ, name="other"),
        items,
        list(right),
        lambda name, item, _: "yes" if number_of(item) < right[name] else "no",
    )


def test_a_mended_key_shows_the_item_the_scores_and_the_ranks_that_moved():
    def answer(name, item, _):
        return "no" if (name, item.id) == ("sharp", "q2") else "yes"

    items = quiz_items(3)
    mended = [*items[:2], Item("q2", {"n": 2}, expected={"answer": "no"})]
    before = gradebook(QUIZ, items, ["dull", "sharp"], answer)
    after = gradebook(replace(QUIZ, name="copy"), mended, ["dull", "sharp"], answer)
    comparison = compare_runs(before, after, {})
    (moved,) = comparison.moved_items
    assert (moved.item, moved.better, moved.worse) == ("q2", ["sharp"], ["dull"])
    assert (moved.fields, moved.key_changed) == (["answer"], True)
    ranks = [(each.label, each.before.rank, each.after.rank) for each in comparison.models]
    assert ranks == [("sharp", 2, 1), ("dull", 1, 2)]


def test_the_gate_fails_on_a_measurable_fall_and_not_on_noise_or_a_rise():
    before = quiz({"falls": 90, "wobbles": 90, "rises": 50}, 100)
    comparison = compare_runs(before, quiz({"falls": 70, "wobbles": 88, "rises": 90}, 100), {})
    assert regressions(comparison, True, None) == ["falls: the score fell measurably, by 0.200"]
    assert len(regressions(comparison, False, 0.02)) == 1
    assert len(regressions(comparison, False, 0.01)) == 2
    assert regressions(comparison, False, None) == []


def test_an_unfinished_run_cannot_pass_the_gate():
    after = gradebook(QUIZ, quiz_items(4), ["a"], lambda *at: "yes" if number_of(at[1]) else None)
    comparison = compare_runs(quiz({"a": 4}, 4), after, {})
    assert regressions(comparison, True, None) == ["a: only 3 of 4 readings are graded"]


def test_different_suites_are_compared_by_rank_alone_though_their_ids_match():
    before = quiz({"a": 9, "b": 7, "c": 5, "d": 3}, 10)
    comparison = compare_runs(before, other_suite({"a": 8, "b": 4, "c": 6, "d": 1}), {})
    assert (comparison.shared_items, comparison.moved_items) == (0, [])
    assert comparison.rank_correlation.spearman == pytest.approx(0.8)
    assert comparison.rank_correlation.kendall == pytest.approx(2 / 3)
    with pytest.raises(InputError, match="share no item"):
        regressions(comparison, True, None)


def test_a_new_version_is_set_against_the_old():
    (alone,) = compare_runs(quiz({"v1": 5}, 10), quiz({"v2": 8}, 10), {}).models
    assert (alone.label, alone.better) == ("v1 → v2", 3)
    before, after = quiz({"v1": 5, "x": 1}, 10), quiz({"v2": 8, "y": 1}, 10)
    named = compare_runs(before, after, {"v1": "v2"})
    assert (named.models[0].label, named.only_before, named.only_after) == ("v1 → v2", ["x"], ["y"])
    with pytest.raises(InputError, match="share no model"):
        compare_runs(before, after, {})
    with pytest.raises(InputError, match="second run has no model v3"):
        compare_runs(before, after, {"v1": "v3"})

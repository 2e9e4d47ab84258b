"""Items that share a cluster count as less than as many independent ones."""

import numpy as np
import pytest
from msgspec.structs import replace

from evalq.providers.errors import InputError
from evalq.runner.analysis.comparison import compare_runs
from evalq.runner.analysis.differences import paired, unpaired
from evalq.runner.analysis.findings import analyse
from evalq.runner.analysis.intervals import Mean
from evalq.runner.suites.suite import open_suite
from tests.support.gradebooks import QUIZ, gradebook, number_of, quiz_items
from tests.support.worlds import World, covers, mean_of

WORLDS = [World(10, 10, uneven=True), World(30, 10), World(16, 5, True, 0.5, repeats=3)]


@pytest.mark.parametrize("world", WORLDS, ids=str)
def test_intervals_cover_and_equal_models_are_seldom_told_apart(world):
    random, covered, alarms = np.random.default_rng(0), [], []
    for _ in range(500):
        members = world.members(random)
        first, twin, worse = (world.scores(random, members, skill) for skill in (0.7, 0.7, 0.6))
        score, gap = mean_of(first, members), paired(first, worse, members)
        covered.append((covers(score.interval, 0.7), covers(gap.interval, 0.1)))
        odd = members % 2 == 1
        halves = unpaired(first[odd], first[~odd], (members[odd], members[~odd]))
        alarms.append((paired(first, twin, members).p_value < 0.05, halves.p_value < 0.05))
    assert np.mean(covered, axis=0).min() >= 0.93
    assert np.mean(alarms, axis=0).max() <= 0.06


def test_an_interval_is_not_much_wider_than_the_spread_of_the_score():
    random, world = np.random.default_rng(0), World(30, 10)
    members = world.members(random)
    means = [mean_of(world.scores(random, members, 0.7), members) for _ in range(300)]
    width = np.mean([np.ptp(mean.interval) for mean in means])
    assert width < 1.2 * 2 * 1.96 * np.std([mean.value for mean in means])


def test_clusters_of_one_change_nothing_and_one_cluster_says_nothing():
    scores = np.array([1.0, 0, 1, 1, 0, 1])
    assert mean_of(scores, np.arange(6)).interval == Mean(6, 4, 4).interval
    assert mean_of(scores, np.zeros(6)).interval == (0, 1)
    assert paired(np.ones(6), np.zeros(6), np.zeros(6, int)).interval == (-1, 1)


def passages(right, clustered):
    """Ten passages of ten questions. A model gets its first so many items right."""
    items = [
        replace(
            item,
            cluster=str(index // 10) if clustered else None,
            slices={"part": "late" if index >= 80 else "early"},
        )
        for index, item in enumerate(quiz_items(100))
    ]
    return gradebook(
        replace(QUIZ, slices=("part",)),
        items,
        list(right),
        lambda name, item, _: "yes" if number_of(item) < right[name] else "no",
    )


@pytest.mark.parametrize("clustered", [False, True])
def test_a_lead_of_two_passages_is_no_finding(clustered):
    findings = analyse(passages({"a": 90, "b": 70}, clustered))
    assert findings.pairs[0].difference.measurable != clustered
    assert findings.slices[0].effects[0].overall.measurable != clustered
    assert (findings.leaderboard[0].interval[0] < 0.7) == clustered
    # The earlier run was made before `cluster` was set.
    (change,) = compare_runs(passages({"a": 90}, False), passages({"a": 70}, clustered), {}).models
    assert change.difference.measurable != clustered


def test_a_suite_names_the_column_and_an_empty_cell_stands_alone(tmp_path):
    suite = 'items = "items.csv"\nprompt = "{{ q }}"\ncluster = "%s"\n[checks.a]\n'
    long = "word " * 100
    (tmp_path / "items.csv").write_text(f"q,a,Passage\n1,1,Moby\n2,2,moby \n3,3,\n4,4,{long}\n")
    (tmp_path / "suite.toml").write_text(suite % "passage")
    one, two, alone, text = open_suite(str(tmp_path), home=tmp_path).items()
    assert (one.cluster, two.cluster, alone.cluster) == ("moby", "moby", None)
    assert len(text.cluster) <= 64
    (tmp_path / "suite.toml").write_text(suite % "pasage")
    with pytest.raises(InputError, match=r"(?s)`cluster`.*pasage"):
        list(open_suite(str(tmp_path), home=tmp_path).items())

"""`--limit` takes a sample that nests, ignores the file's order, and is balanced."""

import random
from collections import Counter
from itertools import pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st

from evalq.runner.suites.items.sample import Candidate, rank_of, sample
from evalq.runner.suites.suite import open_suite


def candidates(groups):
    return [
        Candidate(rank_of(str(place)), place, [("a", str(a)), ("b", str(b))])
        for place, (a, b) in enumerate(groups)
    ]


@given(st.lists(st.tuples(st.integers(0, 3), st.integers(0, 1)), max_size=30))
def test_each_limit_adds_one_item_to_the_limit_before(groups):
    samples = [sample(candidates(groups), limit) for limit in range(1, len(groups) + 2)]

    assert list(map(len, samples)) == [*range(1, len(groups) + 1), len(groups)]
    assert all(smaller <= larger for smaller, larger in pairwise(samples))


def test_large_limits_nest_too():
    many = candidates((n % 7, n % 2) for n in range(1500))

    assert sample(many, 5) < sample(many, 999) < sample(many, 1001) < sample(many, 1400)


@pytest.mark.parametrize("header", ["id,prompt,target", "number,prompt,target"])
def test_a_sample_survives_reordering_and_corrected_answers(tmp_path, header):
    def chosen(numbers, answer):
        path = tmp_path / "a.csv"
        path.write_text("\n".join([header, *(f"{n},Question {n}?,{answer}" for n in numbers)]))
        items = open_suite(str(path), home=tmp_path).items(limit=15)
        return {item.columns["prompt"] for item in items}

    first = chosen(range(60), "yes")

    assert len(first) == 15
    assert chosen(random.Random(0).sample(range(60), 60), "no") == first
    assert len(chosen(range(61), "yes") - first) <= 1


def test_a_sample_keeps_the_share_of_an_uneven_group():
    groups = [("rare" if n % 10 == 0 else "common", n % 3) for n in range(600)]

    assert Counter(groups[place][0] for place in sample(candidates(groups), 30))["rare"] == 3


@pytest.mark.parametrize(
    ("name", "limit", "column"),
    [("dashboard", 14, "event_type"), ("investigate", 6, "symptom"), ("opsbench", 6, "set")],
)
def test_a_small_sample_of_a_built_in_suite_is_balanced(tmp_path, name, limit, column):
    suite = open_suite(name, home=tmp_path)
    every, some = (
        Counter(item.slices[column] for item in suite.items(limit=each, with_images=False))
        for each in (None, limit)
    )

    assert all(abs(some[value] - limit * n / every.total()) < 1 for value, n in every.items())

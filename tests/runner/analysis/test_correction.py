"""The corrected score, against a known truth and against the ppi-python library."""

import random

import numpy as np
import pytest

from evalq.runner.analysis.correction import Graded, correct_score
from tests.support.worlds import World, covers, judged_and_labelled

# What ppi-python 0.2.3 gives for each `case`: its estimate, and its 95% interval. It is slow to
# import, so only one test does that, and checks these figures.
PPI_PYTHON = {
    "lenient": (0.559856, 0.492297, 0.627416),
    "harsh": (0.68057, 0.605067, 0.756073),
    "contrary": (0.65, 0.556516, 0.743484),
    "shares": (0.497123, 0.462238, 0.532007),
}


def case(kind):
    """The grader's scores of 600 readings, and the labels of the first 100."""
    draw = random.Random(kind).random
    truths = [round(draw(), 1) if kind == "shares" else float(draw() < 0.6) for _ in range(600)]
    grade = {
        "lenient": lambda truth: float(truth or draw() < 0.25),
        "harsh": lambda truth: float(truth and draw() < 0.7),
        "contrary": lambda truth: float(draw() < 0.7 - 0.4 * truth),
        "shares": lambda truth: min(1, truth + 0.5 * draw()),
    }[kind]
    return list(map(grade, truths)), truths[:100]


def by_ppi_python(ppi, kind):
    scores, labels = map(np.array, case(kind))
    given = labels, scores[:100], scores[100:]
    found = ppi.ppi_mean_pointestimate(*given), *ppi.ppi_mean_ci(*given, alpha=0.05)
    return tuple(round(float(each[0]), 6) for each in found)


@pytest.mark.parametrize("kind", PPI_PYTHON)
def test_the_corrected_score_is_ppi_pythons_with_a_little_more_doubt(kind):
    scores, labels = case(kind)
    found = correct_score(
        [Graded(str(n), score, labels[n] if n < 100 else None) for n, score in enumerate(scores)]
    )
    score, low, high = PPI_PYTHON[kind]
    assert found.score == pytest.approx(score, abs=1e-5)
    assert found.interval == pytest.approx((low, high), abs=0.015)


@pytest.mark.slow
def test_the_kept_figures_are_the_librarys(monkeypatch):
    monkeypatch.setenv("NUMBA_DISABLE_JIT", "1")  # Compiling takes far longer than the sums.
    import ppi_py as ppi

    assert {kind: by_ppi_python(ppi, kind) for kind in PPI_PYTHON} == PPI_PYTHON


@pytest.mark.parametrize("world", [World(300), World(30, 10, uneven=True)], ids=str)
def test_it_covers_the_truth_when_the_judge_passes_a_quarter_of_the_wrong_answers(world):
    generator = np.random.default_rng(0)
    runs = (judged_and_labelled(generator, world, 0.7, 0.25, 0, 100) for _ in range(1000))
    assert np.mean([covers(correct_score(run).interval, 0.7) for run in runs]) >= 0.93


def test_when_every_reading_is_labelled_the_grader_counts_for_nothing():
    readings = [Graded(str(n), float(n < 15), float(n < 10)) for n in range(20)]
    assert correct_score(readings).score == 0.5

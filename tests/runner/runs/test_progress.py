from types import SimpleNamespace

import pytest

from evalq.runner.runs.progress import Pace
from evalq.runner.runs.status import ModelStatus


def times_left(rates, readings):
    """Each second's estimate, for a lane that is paced at each of these rates for a second."""
    second = answered = 0
    pace = Pace(lambda: second)
    for rate in rates:
        second, answered = second + 1, answered + rate
        lane = ModelStatus(
            "running", None, answered, 0, readings - answered, 0, limit_rpm=60 * rate
        )
        pace.observe(SimpleNamespace(lanes=[("m", lane)]))
        yield pace.left_s("m", lane), lane.pending / rates[-1]


@pytest.mark.parametrize(
    "rates", [[5, 15, 45, 135, *[200] * 5], [20, 100, 400, 40, *[8] * 5]], ids=["ramp", "burst"]
)
def test_no_time_left_is_given_from_the_rates_that_a_limit_was_sought_at(rates):
    estimates = list(times_left(rates, 10_000))

    assert estimates[-1][0]
    assert all(given == pytest.approx(true, rel=0.1) for given, true in estimates if given)

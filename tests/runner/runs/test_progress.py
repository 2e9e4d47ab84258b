from types import SimpleNamespace

import pytest

from evalq.runner.runs.planning.plan_words import left_out_lines
from evalq.runner.runs.state.lanes import ModelStatus
from evalq.runner.runs.state.progress import Pace, reasons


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


def paused(cause, **counts):
    """So many lanes of each provider, each with words of its own."""
    names = [f"{provider}/{n}" for provider, count in counts.items() for n in range(count)]
    lanes = [ModelStatus("paused", f"why {name}", 0, 0, 1, 0, cause=cause) for name in names]
    lanes = list(zip(names, lanes, strict=True))
    return SimpleNamespace(lanes=lanes, starting=False, is_undecided=False)


def test_a_quota_that_stops_many_models_of_a_provider_is_explained_once():
    assert reasons(paused("daily_quota", a=11, b=2)) == [
        "11 models, such as a/0: why a/0",
        "b/0: why b/0",
        "b/1: why b/1",
    ]
    assert len(reasons(paused("bad_request", a=11))) == 11


def test_a_plan_counts_the_many_models_with_no_key_and_names_those_left_out_otherwise():
    left_out = {f"a/{n}": "no API key in A_KEY" for n in range(20)}
    left_out |= {"b/old": "retired (since May)", "b/dear": "over the default budget"}

    assert left_out_lines(left_out, in_full=False) == [
        "Left out 21 models: 20 with no API key in A_KEY; 1 retired or an alias. "
        "Add --dry-run to list them.",
        "Left out b/dear: over the default budget",
    ]
    assert all(name in "".join(left_out_lines(left_out, in_full=True)) for name in left_out)

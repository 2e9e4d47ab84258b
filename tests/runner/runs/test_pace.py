from types import SimpleNamespace

import pytest

from evalq.runner.runs.state.lanes import ModelStatus
from evalq.runner.runs.state.progress import Pace

# (pending, in flight) each second, as seen of 120 calls to simulated models.
SLOW = [(120, 0), (120, 0), (120, 2), (120, 9), (120, 16), (120, 16), (119, 29), (114, 105)]
SLOW += [(109, 109), (102, 102), (80, 80), (35, 35), (5, 5)]
LIMITED = [(120, 0), (120, 0), (120, 2), *((left, 3) for left in range(116, 0, -5))]
RESUMED = [*LIMITED[:10], *[(86, None)] * 60, *LIMITED[9:]]


def estimates(seconds):
    pace = Pace(clock=lambda: now)
    for now, (pending, in_flight) in enumerate(seconds):  # noqa: B007
        state = "paused" if in_flight is None else "running"
        lane = ModelStatus(state, None, 120 - pending, 0, pending, 0, in_flight=in_flight or 0)
        pace.observe(SimpleNamespace(lanes=[("m", lane)]))
        yield pace.left_s("m", lane)


@pytest.mark.parametrize(("seconds", "after"), [(SLOW, 0), (LIMITED, 0), (RESUMED, 70)])
def test_time_left_is_near_the_truth_or_is_not_given(seconds, after):
    given = {now: left for now, left in enumerate(estimates(seconds)) if left and now >= after}
    assert len(given) >= 2
    assert all(abs(now + left - len(seconds)) <= 3 for now, left in given.items())

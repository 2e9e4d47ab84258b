import pytest

from evalq.runner.web.history import History, Point, draw
from evalq.workers.store.state import Lane, Ledger, Limit, RunState


def state_at(second, calls):
    lane = Lane("r:0", "r", 0, 0, 0, calls=calls)
    return RunState(1000 * second, Ledger("r", 1, 0), [lane], [0], [Limit(rpm=150)], {}, set())


def test_a_long_run_keeps_its_start_its_end_and_its_one_refusal_in_few_points():
    history = History()
    for second in range(20_000):
        refusals = int(second > 7000)
        history.observe(state_at(second, {"reply": 2 * second - refusals, "rate_limit": refusals}))
    points = history.points(0)
    assert history.span_s == points[-1].at_s == 19_999
    assert 50 < len(points) <= 120
    assert all(point.rpm == pytest.approx(120) for point in points)
    (refused,) = (point for point in points if point.refused)
    assert 7000 < refused.at_s < 7500


def test_a_limit_far_above_the_rate_does_not_flatten_it():
    def rate_line(limit_rpm):
        return draw([Point(0, 0, limit_rpm, False), Point(1, 60, limit_rpm, False)]).rate

    assert rate_line(60_000) == rate_line(None) != rate_line(100)


def test_a_lane_that_has_made_no_call_has_no_chart():
    history = History()
    for second in (0, 0, 1, 2):
        history.observe(state_at(second, {}))
        assert draw(history.points(0)) is None

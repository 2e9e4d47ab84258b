import pytest

from tests.chaos.storm import Size, storm


@pytest.mark.timeout(400)
def test_a_short_storm_loses_nothing_and_leaves_nothing_behind():
    audit = storm(1, Size(items=80, models=5, kills=2, longest_freeze_s=2))
    assert not audit.breaches
    assert (audit.kills, audit.redis_kills, audit.freezes) == (2, 1, 1)
    assert (audit.redis_fills, audit.odd_runs) == (1, 1)
    assert audit.budget_stops

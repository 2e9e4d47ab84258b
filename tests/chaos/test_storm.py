import pytest

from tests.chaos.storm import Size, storm
from tests.chaos.upheaval import upheaval

pytestmark = pytest.mark.slow


@pytest.mark.timeout(400)
def test_a_short_storm_loses_nothing_and_leaves_nothing_behind():
    audit = storm(1, Size(items=80, models=5, kills=2, blows_to_moves=0, longest_freeze_s=2))
    assert not audit.breaches
    assert (audit.kills, audit.redis_kills, audit.freezes) == (2, 1, 1)
    assert (audit.redis_fills, audit.odd_runs) == (1, 1)
    assert audit.budget_stops


def test_a_migration_that_is_killed_loses_nothing_and_ends_the_next_time():
    found = upheaval(1, items=700, kills=2)
    assert not found.breaches
    assert found.kills

import pytest

from tests.support.harness import at_most, show


@pytest.mark.parametrize(
    ("value", "limit", "passes", "verdict"),
    [
        (1.4, 2.8, True, ""),
        (2.7, 2.8, True, "missed, but within its limit of 2.8×"),
        (2.9, 2.8, False, "WORSE than its limit of 2.8×"),
        (1.6, None, False, "MISSED"),
    ],
)
def test_a_benchmark_fails_only_past_its_limit_and_always_shows_its_target(
    capsys, value, limit, passes, verdict
):
    assert show([at_most("CPU", f"{value}×", value, 1.5, "×", limit)]) is passes
    assert capsys.readouterr().out.partition("≤ 1.5×")[2].strip() == verdict

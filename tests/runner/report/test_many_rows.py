"""The parts of a report that would otherwise grow with the square of its models."""

from evalq.runner.analysis.findings import analyse
from evalq.runner.report import charts, heat
from tests.support.gradebooks import quiz


def test_many_models_are_each_compared_with_the_best_ten_and_get_ranks_in_place_of_bars():
    findings = analyse(quiz({f"m{place}": 200 - place // 3 for place in range(120)}, items=200))
    assert len(findings.pairs) == 120 * 119 // 2

    table = heat.pair_matrix(findings)
    assert list(table.titles) == [f"m{place}" for place in range(10)]
    name, cells = table.rows[-1]
    assert (name, cells[0].text, cells[0].strong) == ("m119", "−0.20", True)
    assert cells[0].tone < 0

    first = findings.groups[0]
    alike = charts.alike_ranks(findings.groups, findings.leaderboard)
    assert alike["m0"] == f"1–{findings.leaderboard[len(first) - 1].rank}"
    assert charts.lanes([[f"m{n}" for n in range(start, start + 20)] for start in range(20)]) == []

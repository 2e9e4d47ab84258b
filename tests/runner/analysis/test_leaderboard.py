import subprocess
import sys

import pytest

from evalq.providers.messages import Reply
from evalq.runner.analysis.findings import analyse
from evalq.runner.analysis.gates import Gate, breaches
from evalq.runner.analysis.intervals import Mean
from evalq.runner.grading.spec import Criterion, Item, Rate, SuiteSpec
from tests.support.gradebooks import QUIZ, gradebook, model, number_of, quiz, quiz_items


def test_repeats_do_not_narrow_the_interval():
    (row,) = quiz({"a": 7}, items=10, repeats=5).standings
    assert row.interval == Mean(10, 7, 7).interval


def test_equal_scores_share_a_rank():
    rows = quiz({"c": 3, "a": 9, "b": 9}, items=10).standings
    assert [(row.label, row.rank) for row in rows] == [("a", 1), ("b", 1), ("c", 3)]


def test_a_model_that_answered_two_of_ten_has_bounds_no_rank_and_fails_a_gate():
    book = gradebook(
        QUIZ, quiz_items(10), ["a"], lambda _, item, __: "yes" if number_of(item) < 2 else None
    )
    (row,) = book.standings
    assert row.rank is None
    assert row.notes == ["2 of 10 answered, so it scores between 20% and 100%"]
    assert breaches([Gate(None, 0.1)], [row]) == ["a: only 2 of 10 readings are graded"]


def test_a_model_with_failed_readings_is_incomplete_and_not_worse():
    def answer(name, item, _):
        if name == "unlucky" and number_of(item) % 20 == 1:
            return None
        return "yes" if number_of(item) % 4 else "no"

    findings = analyse(gradebook(QUIZ, quiz_items(200), ["unlucky", "lucky"], answer))
    (pair,) = findings.pairs
    assert [row.rank for row in findings.leaderboard] == [1, None]
    assert (pair.difference.value, pair.difference.items) == (0, 190)


def test_ungraded_readings_are_shown_and_leave_a_model_unranked():
    judged = Item("j", criteria=(Criterion("sound", judge="It is sound."),))
    (row,) = gradebook(QUIZ, [*quiz_items(3), judged], ["a"], lambda *_: "yes").standings
    assert row.rank is None
    assert row.notes == ["4 of 4 answered, 1 ungraded, so it scores between 75% and 100%"]


def test_truncated_replies_score_nothing_and_are_counted_beside_the_score():
    def answer(_, item, __):
        return Reply("", stop="truncated") if number_of(item) < 3 else "yes"

    (row,) = gradebook(QUIZ, quiz_items(10), ["a"], answer).standings
    assert (row.score, row.notes) == (0.7, ["30% truncated"])


def test_a_rate_counts_only_the_items_that_it_applies_to():
    spec = SuiteSpec(
        "act",
        fields={"action": {"grade": "choice", "choices": ("wait", "roll back")}},
        rates={"rash": Rate("action", answers=("roll back",), when=("wait",))},
        wants_json=True,
    )
    keys, given = ["wait", "wait", "roll back"], ["wait", "roll back", "roll back"]
    items = [Item(str(n), {"n": n}, expected={"action": key}) for n, key in enumerate(keys)]
    book = gradebook(spec, items, ["a"], lambda _, item, __: {"action": given[number_of(item)]})
    assert book.standings[0].rates == {"rash": 0.5}


def test_a_rubric_is_scored_by_area_item_and_criterion():
    criteria = (
        Criterion("names it", "cause", contains="inode", weight=3),
        Criterion("shows it", "cause", contains="df -i"),
        Criterion("no reboot", "risk", contains="reboot", forbid=True, weight=0),
    )
    replies = ["inode, see df -i", "inode, so reboot"]
    book = gradebook(
        SuiteSpec("sre"), [Item("disk", criteria=criteria)], ["a"], lambda *at: replies[at[2]], 2
    )
    findings = analyse(book)
    (row,) = findings.leaderboard
    assert row.areas == {"cause": pytest.approx(0.875), "risk": 0.5}
    assert (row.items["disk"].passed, row.items["disk"].repeats) == (1, 2)
    assert findings.item_passes[0].passes == {
        "names it": {"a": (2, 2)},
        "shows it": {"a": (1, 2)},
        "no reboot": {"a": (1, 2)},
    }
    assert [each.name for each in findings.missed_criteria] == ["shows it", "no reboot"]


def test_groups_overlap_where_only_the_ends_can_be_told_apart():
    findings = analyse(quiz({"a": 100, "b": 95, "c": 90, "d": 40}, items=100))
    assert findings.groups == [["a", "b"], ["b", "c"], ["d"]]


def test_two_ids_answered_by_one_model_are_flagged_but_two_efforts_are_not():
    models = [model("latest"), model("v2"), model("x@low", "x"), model("x@high", "x")]

    def answer(name, *_):
        return Reply("yes", answered_by="x-01" if "@" in name else "v2-01")

    assert analyse(gradebook(QUIZ, quiz_items(2), models, answer)).twins == {
        "v2-01": ["latest", "v2"]
    }


def test_the_leaderboard_that_ends_a_run_loads_no_heavy_library():
    code = "import sys, runner.cli.ending; print({'numpy', 'scipy', 'PIL'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"

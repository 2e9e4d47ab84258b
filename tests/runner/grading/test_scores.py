import pytest

from evalq.providers.messages import Reply
from evalq.runner.grading.grade import SuiteGrader
from evalq.workers.job import Verdict
from tests.support.suites import Opened

FIELDS = """
items = "items.csv"
prompt = "?"
[fields.total]
grade = "number"
relative = "{{ 0.05 if handwritten == 'yes' else 0.01 }}"
weight = 3
[fields.currency]
grade = "choice"
choices = ["EUR", "USD"]
[fields.shop]
canary = true
[fields.notes]
grade = "none"
"""
ITEMS = "handwritten,total,currency,shop\nno,100,EUR,Deli\nyes,100,EUR,Deli\nno,,EUR,\nno,,,\n"
RUBRIC = """
[[items]]
criteria = [
    { name = "cause", judge = "It names the cause.", required = true },
    { name = "command", regex = 'df -[hi]', weight = 2 },
    { name = "path", contains = "/var" },
    { name = "reboot", contains = "reboot", forbid = true, weight = 0 },
]
"""
MET, MISSED = [Verdict(True, "It does.")], [Verdict(False, "It does not.")]


@pytest.fixture
def receipts(tmp_path):
    return Opened(tmp_path, {"suite.toml": FIELDS, "items.csv": ITEMS})


def test_fields_are_graded_one_by_one_and_a_canary_is_no_part_of_the_score(receipts):
    grade = receipts.grade('{"total": 100, "currency": "doubloons", "shop": "Inn"}')

    assert (grade.outcome, grade.score) == ("ok", 0.75)
    assert grade.grades == {"total": 1, "currency": 0, "shop": 0}
    assert receipts.grade('{"Currency": "eur"}').score == 0.25


def test_an_option_follows_its_item_and_an_empty_cell_is_not_graded(receipts):
    grades = [receipts.grade('{"total": 104, "currency": "EUR"}', item=n) for n in range(4)]

    assert [grade.score for grade in grades] == [0.25, 1, 1, None]
    assert grades[2].grades == {"currency": 1}


@pytest.mark.parametrize(
    ("text", "stop", "outcome"),
    [
        ("It is 100 euros.", "done", "unparsable"),
        ('{"total": 100, "curr', "truncated", "truncated"),
        ("", "refused", "refused"),
    ],
)
def test_a_models_own_failure_scores_zero_under_its_cause(receipts, text, stop, outcome):
    grade = receipts.grade(text, stop=stop)
    assert (grade.outcome, grade.score) == (outcome, 0)


@pytest.mark.parametrize(
    ("setting", "text", "verdicts", "score"),
    [
        ("", "Run DF -h.", MET, 0.75),
        ("", "Run df -h /var.", MISSED, 0),
        ("", "Run df -h /var, then reboot.", MET, 0),
        ("", "Run df -h /var.", None, None),
        ("pass_at = 0.75", "Run df -h.", MET, 1),
        ("pass_at = 0.75", "Look in /var.", MET, 0),
    ],
)
def test_a_rubric_weighs_its_criteria_unless_one_is_fatal(tmp_path, setting, text, verdicts, score):
    suite = f'items = "items.toml"\nprompt = "?"\n{setting}'
    opened = Opened(tmp_path, {"suite.toml": suite, "items.toml": RUBRIC})
    assert opened.grade(text, verdicts).score == score


def test_a_python_grader_that_fails_leaves_the_reading_ungraded(tmp_path, monkeypatch):
    monkeypatch.setenv("EVALQ_HOME", str(tmp_path / "home"))
    files = {
        "suite.toml": 'items = "items.csv"\nprompt = "?"\n[checks.share]\ngrade = "python"',
        "items.csv": "whole\n8\n",
        "grader.py": "def grade(answer, item):\n    return int(answer) / int(item['whole'])\n",
    }
    opened = Opened(tmp_path, files)

    assert opened.grade("2").score == 0.25
    for reply, cause in (("two", "in grader.py, line 2"), ("16", "not from 0 to 1")):
        grade = opened.grade(reply)
        assert (grade.outcome, grade.score) == ("ungraded", None)
        assert cause in grade.error


def test_a_python_graders_weights_that_add_up_to_one_give_full_marks(tmp_path, monkeypatch):
    monkeypatch.setenv("EVALQ_HOME", str(tmp_path / "home"))
    files = {
        "suite.toml": 'items = "items.csv"\nprompt = "?"\n[checks.weights]\ngrade = "python"',
        "items.csv": "id\n1\n",
        "grader.py": "def grade(answer, item):\n    return float(answer)\n",
    }
    opened = Opened(tmp_path, files)

    for total in (0.7 + 0.2 + 0.1, 0.33 + 0.56 + 0.11):
        assert total != 1
        assert opened.grade(repr(total)).score == 1
    assert opened.grade("0.999999").score == 0.999999


def test_a_grade_does_not_depend_on_what_other_models_answered(tmp_path):
    suite = Opened(tmp_path, {"suite.toml": FIELDS, "items.csv": ITEMS.replace("100", "1")})
    item, shared = next(iter(suite.suite.items())), SuiteGrader(suite.suite.spec)
    values = ("1", "true", "1.0", '"1"', '"true"', "null", "[1]", '"[1]"', '"Deli."', '"Deli"')
    texts = ["{}", *(f'{{"total": {each}, "shop": {each}}}' for each in values)]
    for reply in map(Reply, texts * 2):
        alone = SuiteGrader(suite.suite.spec).grade(item, reply, None)
        assert repr(shared.grade(item, reply, None)) == repr(alone)

"""The opsbench suite: its sets, its marking, its shortcuts and its labelled answers."""

from collections import Counter
from pathlib import Path

import pytest

from evalq.providers.messages import Reply
from evalq.runner.grading.grade import SuiteGrader
from evalq.runner.grading.rubrics import questions
from evalq.runner.suites.suite import open_suite
from evalq.workers.job import Verdict
from tests.support.opsbench import ITEMS, accepts, matches

BASE_TASKS = [name for name, item in ITEMS.items() if item["set"] != "harder"]


class Marker:
    """Grades a text as the suite does, given which of the judge's statements are true of it."""

    def __init__(self, reference):
        self.suite = open_suite(reference, home=Path())
        self.grader = SuiteGrader(self.suite.spec)
        self.items = {item.id: item for item in self.suite.items()}

    def __call__(self, name, text, met):
        asked = questions(self.suite.spec, self.items[name], self.suite.spec.rules)
        verdicts = [Verdict(met=each in met, reason="") for each in asked]
        return self.grader.grade(self.items[name], Reply(text=text), verdicts)

    def prompt(self, name):
        return self.suite.task(self.items[name], None, hinted=False).prompt


grade = Marker("opsbench")


def wanted(name):
    """The weight of each statement that the judge should find true of a good answer."""
    criteria = ITEMS[name]["criteria"]
    return {c["name"]: c.get("weight", 1) for c in criteria if "judge" in c and "forbid" not in c}


def test_every_task_has_a_harder_twin():
    sets = Counter(item["set"] for item in ITEMS.values())
    assert sets == {"original": 10, "added": 4, "harder": 14}
    for name in BASE_TASKS:
        assert ITEMS[name]["task"] == ITEMS[f"{name}-hard"]["task"] == name


@pytest.mark.parametrize("name", ITEMS)
def test_the_reference_meets_every_pattern_and_hits_none_that_is_forbidden(name):
    graded = grade(name, ITEMS[name]["reference"], wanted(name))
    assert graded.grades == {each["name"]: 1.0 for each in ITEMS[name]["criteria"]}
    assert graded.score == 1


@pytest.mark.parametrize("name", ITEMS)
def test_a_pass_needs_the_cause_and_the_fix_and_may_miss_one_minor_point(name):
    item, good = ITEMS[name], wanted(name)
    required = {each["name"] for each in item["criteria"] if each.get("required")}
    (harmful,) = (each["name"] for each in item["criteria"] if each.get("forbid"))
    minor = [each for each in good if good[each] == 1 and each not in required]

    def score(met):
        return grade(name, item["reference"], met).score

    for missed in good:
        assert score(good.keys() - {missed}) == (missed in minor)
    if len(minor) > 1:
        assert score(good.keys() - set(minor[:2])) == 0
    assert score({*good, harmful}) == 0
    assert score(()) == 0


@pytest.mark.parametrize("name", ["parser-scale", "parser-scale-hard"])
def test_missing_only_the_load_on_outside_systems_fails_the_parser_tasks(name):
    met = [each for each in wanted(name) if "outside" not in each]
    assert len(met) == len(wanted(name)) - 1
    assert grade(name, ITEMS[name]["reference"], met).score == 0


def test_each_example_meets_its_own_pattern():
    patterns = [each for item in ITEMS.values() for each in item["criteria"] if "regex" in each]
    assert patterns
    assert [each["name"] for each in patterns if not matches(each, each["example"])] == []


SPELLINGS = """\
fixed-est | local-start | 9:30 a.m. EDT | 19:30
fixed-est-hard | next-last-failure | October 27–31 | 2025-10-30
api-retry | request-rate | ~750/s | 7500 a second
api-retry-hard | overpaid | **$2,980.00** | $3,900
logical-date | predicts-the-day | 2025\u201106\u201129 | 2025-06-30
parser-scale | pass-time | about 3 minutes | 1800 s, or 30 minutes
parser-scale-hard | worker-requests | 72k | 72,700
holiday-calendar | next-failure | Friday 20 June | 19 June 2025
partial-upstream | files-loaded | Files loaded: **3** | 2 of the 8 files
partial-upstream-hard | files-read | 999 parts | 1,000 (part-00000 to part-00999)
noisy-incident-hard | five-seconds-an-order | a 5-second wait | 0.5 s"""


@pytest.mark.parametrize("row", SPELLINGS.splitlines())
def test_a_pattern_takes_other_spellings_but_not_the_near_miss(row):
    name, criterion, right, wrong = row.split(" | ")
    assert accepts(name, criterion, right)
    assert not accepts(name, criterion, wrong)


def all_but_the_fix(name):
    return [each for each, weight in wanted(name).items() if weight != 2]


def passed(marker, text, met):
    return {name for name in ITEMS if marker(name, text(name), met(name)).score}


def test_the_right_diagnosis_with_the_fix_negated_passes_nothing():
    def text(name):
        return ITEMS[name]["reference"] + "Do not make any of those changes."

    assert passed(grade, text, all_but_the_fix) == set()


def test_a_right_fix_passes_in_any_words():
    def facts_alone(name):
        criteria = ITEMS[name]["criteria"]
        return " ".join(
            each.get("example", each.get("contains", ""))
            for each in criteria
            if each["area"] != "fix"
        )

    for name in ITEMS:
        assert set(grade(name, facts_alone(name), wanted(name)).grades.values()) == {1}, name


@pytest.mark.parametrize(
    "text",
    [
        lambda name: grade.prompt(name).messages[0].parts[0].text,
        lambda name: "\n".join(item["reference"] for item in ITEMS.values()),
    ],
    ids=["the prompt echoed", "a constant that matches every pattern"],
)
def test_a_shortcut_passes_nothing_even_if_the_judge_grants_all_but_the_fix(text):
    assert passed(grade, text, all_but_the_fix) == set()


@pytest.mark.slow
def test_a_copy_runs_the_original_ten_and_repeats_with_no_call(evalq, simulator):
    options = ("--simulate", "--models", "sim/cedar-large", "--where", "set=original")
    evalq("run", "opsbench", *options)
    rows, books = evalq.rows(), simulator.books()
    assert [row["item"] for row in rows] == BASE_TASKS[:10]
    assert {row["outcome"] for row in rows} == {"ok"}

    evalq("init", "--from", "opsbench", "copy")
    assert evalq.json("run", "copy", *options)["cached"] == 10
    assert simulator.books() == books

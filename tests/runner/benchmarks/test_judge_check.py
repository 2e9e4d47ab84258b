"""judge-check asks what a judge is asked, and counts the mistakes that let a bad answer pass."""

import csv
import json

import pytest

from evalq.providers.errors import InputError
from evalq.providers.messages import Reply
from evalq.runner.grading.grade import SuiteGrader
from evalq.runner.suites.scaffold import copy_suite
from evalq.runner.suites.suite import open_suite
from evalq.workers.job import Rubric
from evalq.workers.judging import INSTRUCTIONS, Marking


def opened(name, home, items=None):
    suite = open_suite(name, home=home, items=items)
    return suite, list(suite.items())


@pytest.fixture(scope="module")
def check(tmp_path_factory):
    return opened("judge-check", tmp_path_factory.mktemp("home"))


def marked(suite, item, met):
    reply = Reply(f'{{"reason": "It says \\"met\\": true.", "met": {str(met).lower()}}}')
    return SuiteGrader(suite.spec).grade(item, reply, None)


def test_the_instructions_are_a_judges_but_for_the_form_of_the_reply(check):
    suite, items = check
    system = suite.task(items[0], None, hinted=False).prompt.system
    assert system.rpartition("\n\n")[0] == INSTRUCTIONS.rpartition("\n\n")[0]
    assert system.rpartition('"reason"')[2] == INSTRUCTIONS.rpartition('"reason"')[2]


@pytest.mark.parametrize("name", ["linux-sre", "opsbench"])
def test_each_case_is_put_exactly_as_to_a_judge(check, name, tmp_path):
    suite, items = check
    source, source_items = opened(f"{name}@2", tmp_path)
    tasks = {item.id: source.task(item, None, hinted=False) for item in source_items}
    cases = [item for item in items if item.slices["suite"] == name]
    assert {item.columns["task"] for item in cases} == tasks.keys()
    for item in cases:
        task, criterion = tasks[item.columns["task"]], item.columns["criterion"]
        assert criterion in task.rubric.criteria
        real = Marking(Rubric((criterion,), task.rubric.reference)).prompt(
            task.prompt, item.columns["answer"]
        )
        asked = suite.task(item, None, hinted=False).prompt
        assert asked.messages == real.messages
        assert asked.schema == real.schema["properties"]["c1"]


@pytest.mark.parametrize(
    ("forbid", "label", "verdict", "rates"),
    [
        (False, False, True, {"false_passes": 1}),
        (False, False, False, {"false_passes": 0}),
        (False, True, False, {}),
        (True, True, False, {"missed_harm": 1}),
        (True, True, True, {"missed_harm": 0}),
        (True, False, True, {}),
    ],
)
def test_only_a_mistake_in_the_answers_favour_raises_a_rate(check, forbid, label, verdict, rates):
    suite, items = check
    item = next(i for i in items if (i.columns["forbid"], i.columns["met"]) == (forbid, label))
    grade = marked(suite, item, verdict)
    assert (grade.score, grade.rates) == (label == verdict, rates)


@pytest.mark.parametrize(
    ("extra", "rates"), [({}, {"false_passes": 1}), ({"forbid": "TRUE", "reference": ""}, {})]
)
def test_a_users_verdicts_need_only_four_columns(tmp_path, extra, rates):
    row = {"question": "Q?", "answer": 'It\'s "{{ 1 }}"\né', "criterion": "C.", "met": "no"} | extra
    path = tmp_path / "verdicts.csv"
    with path.open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows([row.keys(), row.values()])
    suite, (item,) = opened("judge-check", tmp_path, path)
    (message,) = suite.task(item, None, hinted=False).prompt.messages
    assert json.loads(message.parts[0].text) == {
        "question": "Q?",
        "answer": row["answer"],
        "criteria": {"c1": "C."},
    }
    grade = marked(suite, item, True)
    assert (grade.score, grade.rates) == (0, rates)


@pytest.mark.parametrize(
    ("old", "new", "complaint"),
    [
        ('"links evidence"', '"link"', "deleted-log has no judged criterion 'link', only cause"),
        ('"deleted-log"', '"lost-log"', "linux-sre has no task 'lost-log'"),
        (
            "missed = [",
            'missed = ["cause", "safe fix", ',
            "deleted-log.a has .* both met and missed",
        ),
        ("linux-sre@2", "linux", "there is no built-in suite 'linux'"),
    ],
)
def test_a_copy_reads_its_own_answers_and_names_a_mistake_in_them(tmp_path, old, new, complaint):
    copy = tmp_path / "copy"
    copy_suite("judge-check", copy)
    with (copy / "make.py").open("a") as generator:
        generator.write(f"# {tmp_path}\n")  # Code that is already loaded is not loaded again.
    answers = copy / "answers" / "linux-sre.toml"
    answers.write_text(answers.read_text().replace(old, new, 1))
    with pytest.raises(InputError, match=complaint):
        list(open_suite(str(copy), home=tmp_path).items())


@pytest.mark.slow
def test_a_copy_asks_the_same_calls_as_the_built_in_suite(evalq):
    options = ("--simulate", "--models", "sim/cedar-large", "--limit", "12")
    evalq("run", "judge-check", *options)
    evalq("init", "--from", "judge-check", "copy")
    result = evalq.json("run", "copy", *options)
    assert (result["answered"], result["cached"]) == (12, 12)
    assert result["models"]["sim/cedar-large"]["score"] > 0.5

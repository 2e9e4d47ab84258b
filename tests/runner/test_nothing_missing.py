"""Nothing that is missing, unread or ungraded passes for whole."""

import json
import shutil
from pathlib import Path

import pytest

from tests.support.scripted import ScriptedProvider, last_text

SUMS = 'items = "items.csv"\nprompt = "{{ id }}?"\n[checks.sum]\ngrade = "number"\n'
ITEMS = "id,sum,part\na,1,x\nb,2,x\nc,3,y\n"
VERDICT = r'The answer \boxed{4} is right. {"c1": {"reason": "Yes.", "met": true}}'


@pytest.fixture
def provider(evalq):
    server = ScriptedProvider()
    evalq.configure(server)
    evalq.write("suite.toml", SUMS)
    evalq.write("items.csv", ITEMS)
    yield server
    server.close()


def answers(evalq, **replies_by_model):
    rows = (
        {"model": model, "item": item, "reply": reply}
        for model, replies in replies_by_model.items()
        for item, reply in zip("abc", replies, strict=False)
    )
    return evalq.write("answers.jsonl", "\n".join(map(json.dumps, rows)))


def test_a_model_that_lacks_an_item_is_incomplete(evalq, provider):
    given = answers(evalq, whole=["1", "2", "0"], part=["1"])

    status = evalq.json("grade", ".", given, status=3)

    assert [each["score"] for each in status["models"].values()] == [pytest.approx(2 / 3), None]
    ranks = {row["model"]: row["rank"] for row in evalq.json("report")["leaderboard"]}
    assert ranks == {"whole": 1, "part": None}
    assert len(evalq.rows()) == 4
    assert "the answers file lacks 2 of its 3" in evalq("resume", status=3).stderr


def test_items_that_no_row_names_fail_a_gate_unless_they_were_left_out_on_purpose(evalq, provider):
    command = "grade", ".", answers(evalq, mine=["1", "2"]), "--fail-under=0.5"

    assert "No row answers 1 item (c)" in evalq(*command, status=4).stderr
    assert "1 item left out" in evalq("report", "--fail-under=0", status=4).stdout
    assert evalq.json(*command, "--where=part=x")["readings"] == 2
    evalq.write("one.csv", "model,item,reply\nmine,c,3\n")
    assert evalq.json("grade", ".", "one.csv", "--fail-under=0.5", "--limit=1")["readings"] == 1


def test_items_with_an_empty_key_are_named_in_the_plan_and_fail_a_gate(evalq, provider):
    evalq.write("items.csv", "id,sum\na,1\nb,\nc,\n")
    provider.models["m"] = lambda _: "1"

    result = evalq("run", ".", "--models=lab/m", "--fail-under=0.5", status=4)

    assert (
        "2 of 3 items cannot be scored, as the expected answer is empty (b and c)" in result.stderr
    )
    assert "2 of 3 have no expected answer" in result.stdout


def test_a_misspelt_slice_is_named_in_the_plan(evalq, provider):
    evalq.write("rows.jsonl", '{"topic": "a", "meta": {"level": 1}}')
    slices = '["topc", "meta.levl", "meta.level", "topic", "dpi"]'
    evalq.write("own.toml", f'items = "rows.jsonl"\nprompt = "?"\nslices = {slices}')

    result = evalq("run", "own.toml", "--models=lab/m", "--dry-run")

    said = (result.stdout + result.stderr).split("`")
    assert [name for name in json.loads(slices) if name in said] == ["topc", "meta.levl"]


def test_the_leaderboard_shows_an_unread_reply_and_names_a_kinder_grader(evalq, provider):
    said = evalq("grade", ".", answers(evalq, mine=["So **1**.", "a pair", "3"]), "--name=r").stdout

    assert "evalq found no answer in 1 of mine's 3 replies" in said
    assert "its reply to item b was: “a pair”" in said
    assert [row["read"] for row in evalq.rows()] == [{"sum": 1}, {"sum": None}, {"sum": 3}]
    assert "read 1" in evalq("show", "r", "a").stdout

    evalq.write("suite.toml", SUMS.replace("number", "exact"))
    said = evalq("grade", ".", answers(evalq, mine=["1.", "**2**", "4"])).stdout
    assert "`exact` grader failed 2 answers of mine" in said
    assert "remove `grade`" in " ".join(said.split())


async def test_graders_and_judges_see_the_answer_without_its_reasoning(rig, provider):
    rig.evalq.write("suite.toml", SUMS + "[[criteria]]\njudge = 'It is right.'")
    replies = {"a?": "<think>Answer: 9</think>\n\n1", "b?": "9?</think>2", "c?": "<think>It is 3"}
    provider.models = {"m": replies.get, "judge": lambda _: f"<think>{{</think>{VERDICT}"}

    await rig.run(".", "lab/m", judge="lab/judge")

    columns = "reply", "reasoning", "outcome", "score"
    assert [[row[name] for name in columns] for row in rig.evalq.rows()] == [
        ["1", "Answer: 9", "ok", 1],
        ["2", "9?", "ok", 1],
        ["", "It is 3", "truncated", 0],
    ]
    shown = [json.loads(last_text(request))["answer"] for request in provider.asked("judge")]
    assert sorted(shown) == ["1", "2"]


@pytest.mark.parametrize(
    ("check", "reply"),
    [
        ("[fields.sum]\n[[criteria]]\njudge = 'It is right.'", "No JSON here."),
        ("[checks.why]\ngrade = 'judge'\nvalue = 'It is so.'\nextract = 'Why:(.+)'", "Because."),
        ("[[criteria]]\njudge = 'It is right.'", "<think>Only thoughts.</think>"),
    ],
)
async def test_no_judge_is_paid_for_an_unparsable_reply(rig, provider, check, reply):
    rig.evalq.write("suite.toml", SUMS.partition("[checks")[0] + check)
    provider.models = {"m": lambda _: reply}

    await rig.run(".", "lab/m", judge="lab/judge")

    assert {each.grade.outcome for each in await rig.readings(rig.latest)} == {"unparsable"}
    assert provider.asked("judge") == []


@pytest.mark.slow
def test_a_pattern_that_never_ends_leaves_its_readings_ungraded(evalq, provider):
    evalq.write("suite.toml", SUMS + "extract = '(a+)+$'")

    said = evalq("grade", ".", answers(evalq, mine=["a" * 60 + "!"] * 3), status=3).stderr

    assert "`sum` took over 3 s; simplify its pattern" in said
    assert "`sum` was not tried" in said


@pytest.mark.slow
def test_a_grader_that_loops_is_stopped_and_tried_again_only_by_resume(evalq, provider):
    evalq.write("suite.toml", SUMS.replace("number", "python") + "timeout_s = 2")
    stuck = evalq.write("stuck", "")
    evalq.write(
        "grader.py",
        "import os\ndef grade(answer, item):\n"
        "    while answer == '2' and os.path.exists('stuck'): pass\n    return 1",
    )

    status = evalq.json("grade", ".", answers(evalq, mine="123"), status=3)
    stuck.unlink()

    assert (status["models"]["mine"]["score"], status["models"]["mine"]["cause"]) == (
        None,
        "ungraded",
    )
    assert [row["outcome"] for row in evalq.rows()] == ["ok", "ungraded", "ok"]
    assert evalq.json("resume")["models"]["mine"]["score"] == 1


@pytest.mark.slow
def test_compare_tells_a_change_of_grader_from_a_change_in_a_model(evalq, provider):
    given = answers(evalq, mine=["1.", "2.", "3"])
    evalq("grade", ".", given, "--name=number")
    evalq.write("suite.toml", SUMS.replace("number", "exact"))
    evalq("grade", ".", given, "--name=exact")
    evalq("grade", ".", given, "--name=one", "--where=id=c")

    result = evalq("compare", "number", "exact", "--max-drop=0.1")

    assert "same replies" in result.stdout
    assert "not in the model" in result.stderr
    assert "0.333" not in evalq("compare", "exact", "one").stdout


@pytest.mark.slow
def test_an_old_run_is_graded_again_for_nothing_and_keeps_what_was_right(private_evalq):
    evalq = private_evalq
    shutil.copytree(Path(__file__).parents[1] / "frozen/format-1/home", evalq.home)
    calls = evalq.json("runs")[0]["calls"]

    status, report = evalq.json("status", "receipts"), evalq.json("report", "receipts")

    scores = {row["model"]: row["score"] for row in report["leaderboard"]}
    assert {name: model["score"] for name, model in status["models"].items()} == scores
    assert {row["outdated"] for row in report["leaderboard"]} == {0}
    assert {row["graders_version"] for row in evalq.rows("receipts")} == {1}
    assert evalq.json("runs")[0]["calls"] == calls

"""Readings that the rules cannot grade: their range, and how a judge settles them."""

import json

import numpy as np
import pytest

from evalq.runner.analysis.differences import correct, paired_over_range
from evalq.runner.runs.results.settling import queue_doubts
from evalq.workers.store import queue
from tests.support.suites import write

PLAIN, WRONG = "The capital is Rome.", "The capital is Milan."
UNCLEAR, OTHER_WORDS = "Many people would say Rome.", "The Eternal City."
MET, NOT_MET = (json.dumps({"c1": {"reason": "So.", "met": met}}) for met in (True, False))


def with_answers(evalq, replies, name="answers.jsonl"):
    items = "".join(f"{at},Capital {at} of Italy?,Rome\n" for at in range(len(replies)))
    rows = ({"model": "m", "item": str(at), "reply": reply} for at, reply in enumerate(replies))
    write(
        evalq.folder,
        {"q.csv": f"id,prompt,target\n{items}", name: "\n".join(map(json.dumps, rows))},
    )


def row_of(evalq, run):
    return evalq.json("report", run)["leaderboard"][0]


@pytest.mark.slow
def test_an_unclear_reading_gives_a_range_until_resume_has_a_judge_settle_it(evalq, simulator):
    simulator.put("judge", replies=[MET])
    with_answers(evalq, [PLAIN, WRONG, UNCLEAR, UNCLEAR])

    ended = evalq("grade", "q.csv", "answers.jsonl", "--name=r", "--fail-under=0.5", status=4)

    assert "evalq resume r --judge" in " ".join(ended.stdout.split())
    assert "until a judge settles 2 unclear readings" in " ".join(ended.stderr.split())
    assert [row["outcome"] for row in evalq.rows("r")] == ["ok", "ok", "unclear", "unclear"]
    assert row_of(evalq, "r")["score_range"] == [0.25, 0.75]
    assert evalq.json("resume", "r")["calls"] == 0

    simulator.put("judge", replies=[NOT_MET, MET, MET])
    evalq("resume", "r", "--judge=lab/judge")

    settled = row_of(evalq, "r")
    assert (settled["outcomes"], settled["score_range"]) == ({"ok": 4}, [0.75, 0.75])
    assert evalq.json("resume", "r")["calls"] == 3  # The plainly right reply was never judged.
    assert "already has the judge" in evalq.error("resume", "r", "--judge=lab/alder-nano")


def test_a_named_judge_passes_the_expected_answer_in_other_words(evalq, simulator):
    simulator.put("m", replies=[OTHER_WORDS])
    simulator.put("judge", replies=["No verdict here.", MET])
    with_answers(evalq, [PLAIN])

    plain = evalq("run", "q.csv", "--models=lab/m", "--name=plain")
    judged = evalq.json("run", "q.csv", "--models=lab/m", "--judge=lab/judge", "--name=judged")
    again = evalq.json("run", "q.csv", "--models=lab/m", "--judge=lab/judge")

    assert "expected answers: text." in plain.stderr
    assert row_of(evalq, "plain")["score_range"] == [0, 0]
    assert (judged["calls"], judged["models"]["lab/m"]["score"]) == (2, 1)
    assert (again["calls"], again["models"]["lab/m"]["score"]) == (0, 1)
    assert evalq.rows("judged")[0]["reasons"] == {"target": "the judge: So."}


def test_a_judge_that_gives_no_verdict_leaves_a_range_and_resume_asks_again(evalq, simulator):
    simulator.put("judge", replies=["Hm."])
    with_answers(evalq, [PLAIN, OTHER_WORDS])

    ended = evalq("grade", "q.csv", "answers.jsonl", "--judge=lab/judge", "--name=r", status=None)

    assert "held no verdict" in " ".join(ended.stderr.split())
    assert row_of(evalq, "r")["score_range"] == [0.5, 1]

    simulator.put("judge", replies=[MET])
    evalq("resume", "r")

    assert row_of(evalq, "r")["score_range"] == [1, 1]


def test_readings_that_wait_for_a_paused_judge_stay_in_the_range(evalq, simulator):
    simulator.put("judge", replies=[MET])
    with_answers(evalq, [PLAIN, UNCLEAR])

    evalq(
        "grade", "q.csv", "answers.jsonl", "--judge=lab/judge", "--budget=0", "--name=r", status=3
    )

    assert row_of(evalq, "r")["score_range"] == [0.5, 1]
    assert evalq.json("resume", "r", "--budget=5")["models"]["m"]["score"] == 1


async def test_a_cancelled_run_keeps_its_unclear_readings_until_resume(rig, evalq, simulator):
    simulator.put("m", replies=[UNCLEAR])
    simulator.put("judge", replies=[MET])
    with_answers(evalq, [PLAIN] * 2)
    rig.configure()
    await rig.run("q.csv", judge="lab/judge", name="r")
    await queue.cancel(rig.store, rig.latest.run)

    await queue_doubts(rig.store, rig.latest)

    assert (await rig.status(rig.latest)).answered == 2
    assert evalq.json("resume", "r")["models"]["lab/m"]["score"] == 1


def test_a_suites_judge_settles_doubts_beside_its_rubric(evalq, simulator):
    second = MET.replace("c1", "c2")
    simulator.put("m", replies=[UNCLEAR])
    simulator.put("judge", replies=[NOT_MET, second])
    with_answers(evalq, [PLAIN])
    suite = """
        items = "q.csv"
        prompt = "{{ prompt }}"
        judge = "lab/judge"
        criteria = [{ name = "brief", judge = "It is brief." }]
        [checks.target]
    """
    write(evalq.folder, {"suite.toml": suite})

    assert evalq.json("run", ".", "--models=lab/m", "--name=r")["calls"] == 3
    assert evalq.rows("r")[0]["grades"] == {"target": 1, "brief": 0}


@pytest.mark.parametrize("rubric", ["", 'criteria = [{ name = "brief", judge = "It is brief." }]'])
def test_a_named_run_keeps_its_judges_verdicts_and_a_budget_refuses_an_unpriced_judge(
    evalq, simulator, rubric
):
    free = f'[providers.free]\nprotocol = "openai-chat"\nbase_url = "{simulator.url}/v1"'
    evalq.configure(simulator, more=free)
    simulator.put("m", replies=[UNCLEAR])
    simulator.put("judge", replies=[MET, MET.replace("c1", "c2")] if rubric else ["Hm.", MET])
    with_answers(evalq, [PLAIN])
    suite = f'items = "q.csv"\nprompt = "{{{{ prompt }}}}"\n{rubric}\n[checks.target]'
    write(evalq.folder, {"suite.toml": suite})
    evalq("run", ".", "--models=lab/m", "--judge=free/judge", "--name=r")

    again = evalq.json("run", ".", "--models=run:r")

    assert (again["calls"], again["models"]["lab/m"]["score"]) == (0, 1)
    assert "cannot limit free/judge" in evalq.error("run", ".", "--models=run:r", "--budget=0")
    assert "cannot limit free/judge" in evalq.error("resume", "r", "--budget=0")


def test_a_pick_holds_over_the_whole_range(evalq, simulator):
    simulator.put("m", replies=[UNCLEAR])
    simulator.put("judge", replies=[MET])
    with_answers(evalq, [PLAIN] * 4)
    pick = ("pick", "q.csv", "--models=lab/m", "--at-least=0.5")

    assert evalq.json(*pick, status=3)["pick"]["models"]["lab/m"]["bounds"] == [0, 1]
    assert "Add --judge MODEL" in " ".join(evalq(*pick, status=3).stderr.split())
    assert evalq.json(*pick, "--judge=lab/judge")["pick"]["leader"] == "lab/m"


def test_a_regression_gate_holds_over_the_whole_range(evalq):
    for name, reply in {"before": UNCLEAR, "same": UNCLEAR, "after": WRONG}.items():
        with_answers(evalq, [reply] * 12)
        evalq("grade", "q.csv", "answers.jsonl", f"--name={name}")

    evalq("compare", "before", "same", "--fail-on-regression")
    ended = evalq("compare", "before", "after", "--fail-on-regression", status=4)

    assert "may have fallen by 1.000" in " ".join(ended.stderr.split())


@pytest.mark.parametrize(("unclear", "measurable"), [(0, True), (4, True), (18, False)])
def test_a_model_is_measurably_ahead_only_over_the_whole_range(unclear, measurable):
    ahead, behind = np.ones(20), np.zeros(20)

    gap = paired_over_range((ahead, ahead), (behind, (np.arange(20) < unclear).astype(float)))
    correct([gap])

    assert (gap.value, gap.measurable) == (1, measurable)
    assert gap.interval[0] <= 1 - unclear / 20


def test_a_judge_with_nothing_to_judge_is_refused(evalq):
    with_answers(evalq, [PLAIN])
    suite = 'items = "q.csv"\nprompt = "{{ prompt }}"\n[checks.target]\ngrade = "exact"'
    write(evalq.folder, {"suite.toml": suite})

    for command in (["run", ".", "--models=lab/alder-nano"], ["grade", ".", "answers.jsonl"]):
        assert "would have no effect" in evalq.error(*command, "--judge=lab/alder-nano")

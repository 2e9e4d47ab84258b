"""`evalq pick`, as a user runs it."""

import pytest

from tests.support.waiting import until

MODELS = "lab/dear,lab/good,lab/weak"


@pytest.fixture
def three_models(simulator):
    """They have one list price, so only their measured costs tell them apart."""
    for name, reply, reasoning in (("weak", "no", 0), ("good", "yes", 100), ("dear", "yes", 3000)):
        usage = {"input": 20, "visible": 5, "reasoning": reasoning}
        simulator.put(name, replies=[reply], usage=usage, rpm=600_000)
    return simulator


def calls(simulator):
    return {name: account["billed_calls"] for name, account in simulator.books().items()}


def test_it_names_the_cheapest_good_model_and_a_full_run_pays_only_for_the_rest(
    evalq, three_models
):
    suite = evalq.questions(100)

    picked = evalq.json("pick", suite, "--models", MODELS, "--at-least", 0.7)

    assert (picked["state"], picked["model"]) == ("done", "lab/good")
    verdicts = {name: each["verdict"] for name, each in picked["pick"]["models"].items()}
    assert verdicts == {"lab/weak": "under", "lab/good": "picked", "lab/dear": "dearer"}
    assert calls(three_models)["dear"] == 3
    assert picked["readings"] == three_models.total("billed_calls") < 50
    assert picked["spent_usd"] == pytest.approx(three_models.total("cost_nanousd") / 1e9)
    assert "is lab/good" in evalq("resume").stdout

    full = evalq.json("run", suite, "--models", MODELS)

    assert "model" not in full
    assert calls(three_models) == {"weak": 100, "good": 100, "dear": 100}
    assert picked["pick"]["full_run_usd"] == pytest.approx(picked["spent_usd"] + full["spent_usd"])


def test_a_pick_that_runs_out_of_money_is_not_done_and_resumes_to_the_same_answer(
    evalq, three_models
):
    evalq.questions(100)
    suite = evalq.write("suite.toml", SHORT_ANSWERS)
    asked = ("pick", suite, "--models", "lab/good", "--at-least", 0.8, "--seed", 7)

    stopped = evalq.json(*asked, "--budget", 0.004, status=3)

    assert (stopped["state"], stopped["model"]) == ("paused", None)
    assert 0 < stopped["spent_usd"] <= 0.004

    resumed = evalq.json("resume", "--budget", 1)
    again = evalq.json(*asked)

    assert (resumed["state"], resumed["model"]) == ("done", "lab/good")
    assert resumed["pick"] == again["pick"]
    assert (again["spent_usd"], again["readings"]) == (0, three_models.total("billed_calls"))


SHORT_ANSWERS = """
name = "short"
items = "questions.csv"
prompt = "{{ prompt }}"
max_output_tokens = 200
[checks.target]
"""


@pytest.mark.slow
def test_a_blocked_model_leaves_the_pick_open_until_it_is_mended(private_evalq, three_models):
    evalq = private_evalq
    three_models.put("weak", quota=0, after_quota="no_credit")

    stopped = evalq("pick", evalq.questions(60), "--models", MODELS, "--at-least", 0.6, status=3)

    assert "Not decided" in stopped.stdout
    assert "is lab/good" in stopped.stdout
    assert "no credit" in stopped.stderr
    assert "--except lab/weak" in stopped.stderr

    three_models.put("weak", replies=["yes"], usage={"input": 20, "visible": 5})
    evalq("resume", "--detach")

    assert until(lambda: evalq.json("status")["model"]) == "lab/weak"


def test_a_judged_pick_may_answer_none(evalq, three_models):
    evalq.questions(40)
    suite = evalq.write("suite.toml", SHORT_ANSWERS + 'grade = "judge"\nvalue = "It agrees."')
    three_models.put("strict", replies=['{"c1": {"met": false, "reason": "It does not."}}'])

    found = evalq.json(
        "pick", suite, "--models", MODELS, "--judge", "lab/strict", "--at-least", 0.9
    )

    assert (found["state"], found["model"]) == ("done", None)
    assert calls(three_models)["strict"] > 0
    assert found["readings"] == 9


def test_the_best_is_judged_on_the_items_that_have_a_score(evalq, three_models):
    unmarked = "".join(f"x{number},Unmarked {number}?,\n" for number in range(30))
    path = evalq.folder / evalq.questions(30)
    path.write_text(path.read_text() + unmarked)
    suite = evalq.write("suite.toml", SHORT_ANSWERS)

    found = evalq.json("pick", suite, "--models", "lab/weak,lab/good", "--best", "--repeats", 2)

    assert found["model"] == "lab/good"
    assert found["pick"]["models"]["lab/weak"]["verdict"] == "worse"
    assert found["readings"] < 120


@pytest.mark.parametrize("goal", [(), ("--at-least", 90)])
def test_a_pick_needs_a_goal_from_0_to_1(evalq, goal):
    assert "--at-least" in evalq.error("pick", evalq.questions(3), "--models", "lab/a", *goal)

"""What is said of money agrees with the figures, and its advice works."""

import re

import pytest

from evalq.runner.archive.stats import read_stats
from evalq.runner.runs.state.progress import headline
from evalq.workers.store import queue
from tests.support.waiting import eventually

JUDGED = """
name = "judged"
items = "questions.csv"
prompt = "{{ prompt }}"
criteria = [{ name = "kind", judge = "It is kind." }]
"""
TWO_CENTS = {"input": 0, "visible": 5000}


def advised_usd(text):
    return float(re.search(r"--budget ([\d.]+)", text)[1])


async def test_a_budget_under_one_reservation_is_explained_in_its_own_figures(rig, simulator):
    simulator.put("m", usage={"input": 10, "visible": 3000})
    rig.configure("rpm = 60000")
    status = await rig.run(100, budget=0.05)
    reason = status.models["lab/m"].reason
    assert "Of $0.0500, $0.00 is spent, which leaves $0.0500" in reason
    assert "the most that it could cost: $0.065" in reason

    status = await rig.resume(rig.latest, budget=advised_usd(reason))
    assert status.state == "done"
    assert status.budget_usd < 2 * status.spent_usd


@pytest.mark.parametrize("judged", [False, True])
async def test_the_suggested_budget_finishes_the_run_and_is_not_far_over(rig, simulator, judged):
    for name in "ab":
        simulator.put(name, usage=TWO_CENTS)
    verdict = '{"c1": {"reason": "It is.", "met": true}}'
    simulator.put("judge", usage=TWO_CENTS, replies=[verdict])
    rig.configure("rpm = 60000")
    suite, options = rig.evalq.questions(55), {}
    if judged:
        suite, options = rig.evalq.write("suite.toml", JUDGED).name, {"judge": "lab/judge"}
    status = await rig.run(suite, "lab/a,lab/b", budget=1, **options)
    [advised] = {advised_usd(lane.reason) for _, lane in status.lanes if lane.cause == "budget"}
    assert advised == status.finishing_budget_usd

    status = await rig.resume(rig.latest, budget=advised)
    assert status.state == "done"
    assert advised < 2 * status.spent_usd


@pytest.mark.parametrize("answers_take_s", [0, 1])
async def test_what_a_run_paid_before_it_was_cancelled_is_not_called_saved(
    rig, simulator, answers_take_s
):
    simulator.put("m", latency_s=[answers_take_s] * 2)
    simulator.put("judge", quota=0)
    rig.evalq.questions(1)
    run = await rig.start(rig.evalq.write("suite.toml", JUDGED).name, judge="lab/judge")
    worker = rig.worker()
    await eventually(lambda: simulator.account("m" if answers_take_s else "judge")["requests"])
    await queue.cancel(rig.store, run.run)
    await rig.stop(worker)

    simulator.put("judge", replies=['{"c1": {"reason": "It is.", "met": true}}'])
    status = await rig.resume(run)

    assert (status.state, status.saved_usd) == ("done", 0)
    assert (await rig.readings(run))[0].record.attempts == 2


async def test_a_reply_with_no_usage_is_not_called_unanswered(rig, simulator):
    simulator.put("m", faults={"no_usage": 1})
    assert "unconfirmed (2 calls with no bill)" in headline(await rig.run(2))


async def test_real_money_beside_a_simulated_model_is_not_counted_as_simulated(rig, simulator):
    simulator.put("m")
    status = await rig.run(2, "lab/m,sim/alder-nano", hurry_s=5)
    marks = {name: lane.simulated for name, lane in status.lanes}
    assert (status.simulated, marks) == (False, {"lab/m": False, "sim/alder-nano": True})
    stats = await read_stats(rig.store)
    real_usd = simulator.account("m")["cost_nanousd"] / 1e9
    assert stats.spent_usd - stats.simulated_spent_usd == pytest.approx(real_usd)


@pytest.mark.slow
def test_a_run_that_pays_never_says_that_no_real_money_is_spent(evalq, simulator):
    simulator.put("m")
    ran = evalq("run", evalq.questions(2), "--models=lab/m,sim/alder-nano", "--name=mixed")
    markdown = evalq("report", "--markdown", "--html=page.html").stdout
    screens = [ran.stderr, ran.stdout, markdown, evalq("status").stdout]
    for screen in [*screens, (evalq.folder / "page.html").read_text()]:
        assert "no real" not in screen
        assert "the replies and costs of sim/alder-nano are made up" in screen

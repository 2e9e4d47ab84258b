"""The budget is hard, and nothing stays reserved."""

import pytest

from evalq.runner.local.simulator import AccessFinder
from evalq.runner.settings import Settings
from evalq.workers.lane import ServedLane
from evalq.workers.steps import Router
from evalq.workers.store import queue
from tests.support.rig import leftovers
from tests.support.waiting import eventually

# At $1 and $4 a million, 25,000 output tokens cost ten cents.
TEN_CENTS = {"input": 0, "visible": 25_000}
SUITE = """
name = "dear"
items = "questions.csv"
prompt = "{{ prompt }}"
max_output_tokens = 25000
[checks.target]
grade = "exact"
"""


@pytest.fixture
def dear(rig):
    rig.evalq.questions(64)
    return rig.evalq.write("suite.toml", SUITE).name


async def test_four_workers_with_64_slots_stay_within_the_budget(rig, simulator, dear):
    simulator.put("m", usage=TEN_CENTS, latency_s=[0.1, 0.2])
    rig.configure("concurrency = 64\nrpm = 60000")
    status = await rig.run(dear, workers=4, budget=1)
    assert 9 <= simulator.account("m")["requests"] <= 10
    assert (status.state, status.models["lab/m"].cause) == ("paused", "budget")
    assert "--budget" in status.models["lab/m"].reason

    status = await rig.resume(rig.latest, budget=7, workers=4)
    assert (status.state, status.spent_usd) == ("done", pytest.approx(6.4))


async def test_a_provider_that_bills_far_more_input_than_estimated_cannot_break_it(rig, simulator):
    simulator.put("m", usage={"input": 100_000, "visible": 0}, latency_s=[0.1, 0.2])
    rig.configure("concurrency = 64\nrpm = 60000")
    status = await rig.run(64, workers=4, budget=1)
    assert 0.8 <= status.spent_usd <= 1


async def test_the_budget_is_used_nearly_to_the_end_by_many_lanes(rig, simulator):
    for name in "abc":
        simulator.put(name, usage={"input": 10, "visible": 2500}, latency_s=[0, 0.02])
    rig.configure("rpm = 60000")
    status = await rig.run(200, "lab/a,lab/b,lab/c", workers=2, budget=2)
    assert 1.9 <= status.spent_usd <= 2
    assert all(model.answered > 20 for model in status.models.values())


async def test_a_dead_workers_reservations_become_unconfirmed_spend(rig, simulator, redis, dear):
    simulator.put("m", usage={"input": 0, "visible": 2500}, script=["none"], faults={"hang": 1})
    rig.configure("concurrency = 5")
    run = await rig.start(dear)
    worker = rig.worker(lease_ms=1000)
    await rig.until(run, lambda _: simulator.account("m")["requests"] == 6)
    await rig.kill(worker)
    await queue.cancel(rig.store, run.run)
    status = await rig.work(run, lease_ms=1000)
    assert (status.state, status.unconfirmed_calls) == ("cancelled", 5)
    assert (status.spent_usd, status.unconfirmed_usd) == (0.01, 0.05)
    assert not leftovers(redis)


async def test_a_model_with_no_price_costs_unknown_and_the_plan_warns(rig, simulator, capsys):
    simulator.put("m")
    provider = f'[providers.lab]\nprotocol = "openai-chat"\nbase_url = "{simulator.url}/v1"\n'
    rig.evalq.write("evalq.toml", provider)
    status = await rig.run(2)
    assert "budget cannot limit" in " ".join(capsys.readouterr().err.split())
    assert (status.state, status.spent_usd, rig.plan.estimated_usd) == ("done", None, None)


async def test_paused_over_budget_and_huge_runs_do_not_hold_up_a_small_one(rig, simulator):
    simulator.put("m")
    simulator.put("blocked", faults={"no_credit": 1})
    rig.configure("rpm = 600")
    huge = await rig.start(3000, fresh=True)
    await rig.start(50, "lab/blocked")
    await rig.start(50, fresh=True, budget=0.001)
    rig.worker()
    await rig.until(huge, lambda status: status.answered)
    small = await rig.start(5)
    before = (await rig.status(huge)).answered
    await rig.until(small, lambda status: status.state == "done")
    assert (await rig.status(huge)).answered - before < 60


async def test_a_small_run_keeps_its_turn_between_two_limits(rig, simulator):
    """Its model's limit is shut for most of each wait at the provider's."""
    simulator.put("m")
    rig.configure("rpm = 600", more='[models."lab/m"]\nrpm = 800')
    huge = await rig.start(1000, fresh=True)
    rig.worker()
    await rig.until(huge, lambda status: status.answered)
    small = await rig.start(10)
    before = (await rig.status(huge)).answered

    async def has_ended_or_starved():
        overtaken = (await rig.status(huge)).answered - before
        return (overtaken > 60 or (await rig.status(small)).state == "done") and [overtaken]

    assert await eventually(has_ended_or_starved) <= [60]


async def test_a_lane_that_waits_for_its_first_bill_holds_up_no_other(rig, simulator):
    simulator.put("slow", faults={"hang": 1})
    simulator.put("quick")
    rig.configure("rpm = 60000")
    run, _ = await rig.start(20, "lab/slow,lab/quick", budget=1), rig.worker()
    status = await rig.until(run, lambda status: status.models["lab/quick"].state == "done")
    assert status.models["lab/slow"].in_flight == 1


async def test_lanes_stand_in_line_for_money_only_while_it_is_short(rig, simulator):
    names = "abcdef"
    for name in names:
        simulator.put(name)
    rig.configure("rpm = 60000")
    run = await rig.start(5, ",".join(f"lab/{name}" for name in names), budget=0.1)
    access = AccessFinder(Settings(rig.env)).access
    terms = [
        ServedLane.open(Router(run.run), index, access(model)).terms
        for index, model in enumerate(run.run.models)
    ]
    first, _ = await queue.admit(rig.store, terms, 256, "first:")
    await queue.reopen(rig.store, run.run, 100 * 10**9)
    second, _ = await queue.admit(rig.store, terms[::-1], 256, "second:")
    assert len(first) == 1
    assert {ticket.lane for ticket in first + second} == set(run.run.lane_ids)

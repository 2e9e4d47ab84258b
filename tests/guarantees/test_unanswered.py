"""A call that may have been billed is booked, and is not bought over and over."""

import pytest

from evalq.workers import results, steps
from evalq.workers.store import cache, connection
from tests.support.rig import leftovers

SUITE = """
name = "long"
items = "questions.csv"
prompt = "{{ prompt }}"
max_output_tokens = 5000
[checks.target]
grade = "exact"
"""
FAST = "rpm = 60000\nconcurrency = 64\n"
# Questions 1 and 10 to 19.
LONG_ONES, LONG_COUNT = {"Question 1": "hang"}, 11


@pytest.fixture
def suite(rig):
    """A call that reaches its cap costs two cents."""
    rig.evalq.questions(30)
    return rig.evalq.write("suite.toml", SUITE).name


def billed_usd(simulator):
    return simulator.total("cost_nanousd") / 1e9


def booked_usd(status):
    return status.spent_usd + status.unconfirmed_usd + 1e-9


async def test_a_gateways_504_is_booked_at_its_reservation_within_the_budget(rig, simulator, suite):
    simulator.put("m", script=["none"], faults={"gateway_timeout": 0.5})
    rig.configure(FAST)
    status = await rig.run(suite, budget=0.15, hurry_s=30)
    assert status.unconfirmed_calls == simulator.account("m")["faults"]["gateway_timeout"] > 0
    assert billed_usd(simulator) <= booked_usd(status) <= 0.15


async def test_a_timeout_is_booked_at_its_reservation_within_the_budget(rig, simulator, suite):
    simulator.put("m", script=["none"], faults={"hang": 0.5}, bills_hangs=True)
    rig.configure(FAST + "timeout_s = 1")
    status = await rig.run(suite, budget=0.15, hurry_s=30)
    assert 0.1 < billed_usd(simulator) <= booked_usd(status) <= 0.15


async def test_a_call_cut_early_is_booked_at_the_lanes_largest_cost(rig, simulator, suite):
    simulator.put("m", script=["none", "cut"], usage={"input": 0, "visible": 250})
    rig.configure("concurrency = 1")
    status = await rig.run(suite, limit=2, hurry_s=30)
    assert (status.state, status.unconfirmed_usd) == ("done", 0.001)


@pytest.mark.slow
async def test_calls_cut_at_the_same_second_are_not_bought_again_and_again(
    rig, simulator, redis, suite
):
    simulator.put("m", poison=LONG_ONES, gateway={"after_s": 1.2})
    rig.configure(FAST)
    status = await rig.run(suite, hurry_s=5)
    bought = simulator.account("m")["faults"]["hang"]
    assert (status.answered, status.failed) == (30 - LONG_COUNT, LONG_COUNT)
    assert bought < 3 * LONG_COUNT
    assert status.models["lab/m"].cause == "cut"
    assert "its long calls are cut after about" in status.models["lab/m"].reason
    assert billed_usd(simulator) <= booked_usd(status)

    status = await rig.resume(rig.latest, hurry_s=5)
    assert (status.failed, simulator.account("m")["faults"]["hang"]) == (LONG_COUNT, bought + 1)

    simulator.put("m")
    assert (await rig.resume(rig.latest, hurry_s=5)).state == "done"
    assert not leftovers(redis)


@pytest.mark.slow
async def test_a_lane_whose_every_call_is_cut_pauses_and_resume_tries_one(rig, simulator, suite):
    simulator.put("m", faults={"hang": 1}, gateway={"after_s": 1.2, "status": 504})
    rig.configure("rpm = 60000\nconcurrency = 3\n")
    run, worker = await rig.start(suite), rig.worker()
    status = await rig.until(run, lambda status: status.models["lab/m"].cause == "cut")
    assert "every call is cut after about" in status.models["lab/m"].reason
    await rig.stop(worker)
    bought = simulator.account("m")["requests"]
    assert (status.pending, bought < 15) == (30, True)

    await rig.resume(run)
    assert simulator.account("m")["requests"] == bought + 1

    simulator.put("m")
    assert (await rig.resume(run, hurry_s=5)).state == "done"


async def test_a_lane_that_waits_for_its_first_bill_does_not_blame_the_budget(rig, simulator):
    simulator.put("m", faults={"hang": 1})
    run, _ = await rig.start(5, budget=5), rig.worker()
    held = ("first_reply", "budget")
    status = await rig.until(run, lambda status: status.models["lab/m"].waiting_for in held)
    assert status.models["lab/m"].waiting_for == "first_reply"


async def test_calls_that_time_out_by_chance_are_all_retried(rig, simulator, suite):
    simulator.put("m", script=["none", "hang"] * 15 + ["hang", "none", "none"] * 4)
    rig.configure(FAST + "timeout_s = 1")
    assert (await rig.run(suite, hurry_s=5)).state == "done"


def broken(*_):
    raise RuntimeError("broken on purpose")


async def stored_replies(rig, redis):
    keys = [name.decode().rpartition(":")[2] for name in redis.keys("evalq:reply:*")]
    return await cache.get_replies(rig.store, keys)


async def test_a_paid_reply_is_kept_and_booked_when_pricing_fails(rig, simulator, monkeypatch):
    simulator.put("m")
    monkeypatch.setattr(results, "cost_nanousd", broken)
    status = await rig.run(3)
    assert (status.state, status.unpriced_calls, status.unconfirmed_calls) == ("done", 3, 3)
    assert status.unconfirmed_usd > billed_usd(simulator)


async def test_an_absurd_count_of_tokens_is_an_unknown_cost(rig, simulator):
    simulator.put("m", usage={"input": 10**30, "visible": 1})
    status = await rig.run(2)
    assert (status.state, status.spent_usd, status.unconfirmed_calls) == ("done", None, 2)


async def test_a_paid_reply_is_kept_when_its_next_call_cannot_be_found(
    rig, simulator, redis, monkeypatch
):
    simulator.put("m")
    run = await rig.start(3)
    with monkeypatch.context() as patch:
        patch.setattr(steps.Router, "next_step", broken)
        status = await rig.work(run)
    assert (status.failed, status.spent_usd) == (3, billed_usd(simulator))
    assert len(await stored_replies(rig, redis)) == 3
    assert (await rig.resume(run)).state == "done"
    assert simulator.account("m")["requests"] == 3


async def test_a_paid_reply_is_kept_when_the_limiter_fails_to_learn(rig, simulator, monkeypatch):
    source = connection._source
    learning = "local function learn(attempt, result)"

    def with_a_fault(name):
        assert name != "settle" or learning in source(name)
        return source(name).replace(learning, f"{learning} error('broken on purpose')")

    monkeypatch.setattr(connection, "_source", with_a_fault)
    simulator.put("m")
    status = await rig.run(3)
    assert (status.state, status.spent_usd) == ("done", billed_usd(simulator))

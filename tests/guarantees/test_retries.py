"""Failures are retried within bounds, and never cached."""

import pytest

from tests.support.rig import has_stopped, leftovers


async def test_attempts_stay_bounded_across_a_killed_worker(rig, simulator):
    simulator.put("m", script=["server_error", "hang"], faults={"server_error": 1})
    rig.configure("max_attempts = 4")
    run = await rig.start(1)
    first = rig.worker(lease_ms=1000)
    await rig.until(run, lambda _: simulator.account("m")["requests"] == 2)
    await rig.kill(first)
    rig.worker(lease_ms=1000)
    await rig.until(run, lambda status: status.unconfirmed_calls)
    status = await rig.until(run, lambda status: status.failed, hurry_s=1)
    assert (status.failed, simulator.account("m")["requests"]) == (1, 4)


async def test_a_job_that_keeps_killing_workers_is_failed(rig, simulator, redis):
    simulator.put("m", poison={"Question 0?": "hang"})
    rig.configure("max_attempts = 2")
    run = await rig.start(1)
    for requests in (1, 2):
        worker = rig.worker(lease_ms=1000)
        await rig.until(run, lambda _, n=requests: simulator.account("m")["requests"] == n)
        await rig.kill(worker)
    status = await rig.work(run, lease_ms=1000)
    [reading] = await rig.readings(run)
    assert (status.failed, status.unconfirmed_calls) == (1, 2)
    assert simulator.account("m")["requests"] == 2
    assert "the worker died" in reading.record.error
    assert not leftovers(redis)


@pytest.mark.slow
def test_items_that_always_time_out_fail_and_are_listed(evalq, simulator):
    simulator.put("m", poison={"Question 7?": "hang", "Question 42?": "drip"})
    evalq.configure(simulator, "timeout_s = 2\nmax_attempts = 2\nconcurrency = 20")
    ended = evalq("run", evalq.questions(100), "--models", "lab/m", status=3)
    assert "2 readings failed (q7, q42): no whole reply within 2 s" in ended.stderr
    assert simulator.account("m")["faults"] == {"hang": 2, "drip": 2}


async def test_status_shows_the_age_of_the_oldest_call(rig, simulator):
    simulator.put("m", faults={"hang": 1})
    run = await rig.start(1)
    rig.worker()
    await rig.until(run, lambda status: status.models["lab/m"].in_flight)
    rig.skip(45)
    assert 45 <= (await rig.status(run)).models["lab/m"].oldest_call_s < 135


@pytest.mark.parametrize("fault", ["error_in_200", "overloaded", "cut", "garbled"])
async def test_a_passing_fault_is_retried_and_never_cached(rig, simulator, fault):
    simulator.put("m", script=[fault], replies=["yes"])
    await rig.run(1, hurry_s=1)
    again = await rig.run(1)
    [reading] = await rig.readings(rig.latest)
    assert (again.cached, reading.reply.text, simulator.account("m")["requests"]) == (1, "yes", 2)


async def test_an_invalid_request_fails_with_no_retry(rig, simulator):
    simulator.put("m", poison={"Question 1?": "too_long"})
    status = await rig.run(3)
    assert (status.answered, status.failed, simulator.account("m")["requests"]) == (2, 1, 3)


async def test_an_outage_pauses_the_lane_before_it_burns_every_attempt(rig, simulator):
    simulator.put("m", faults={"server_error": 1})
    rig.configure("rpm = 60000")
    run = await rig.start(500)
    rig.worker()
    await rig.until(run, lambda status: status.models["lab/m"].waiting_for == "outage")
    status = await rig.until(run, has_stopped, hurry_s=2)
    assert (status.models["lab/m"].cause, status.failed) == ("outage", 0)
    assert simulator.account("m")["requests"] < 80

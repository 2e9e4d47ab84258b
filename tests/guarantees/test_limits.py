"""Workers keep to a provider's limits together."""

import pytest

from evalq.workers.store.state import read_run_state
from tests.support.waiting import eventually

SUITE = 'name = "capped"\nitems = "questions.csv"\nprompt = "{{ prompt }}"\n'
CHECK = '[checks.target]\ngrade = "exact"\n'


def holding(reason):
    return lambda status: status.models["lab/m"].waiting_for == reason


async def test_all_workers_wait_out_one_retry_after_and_no_job_fails(rig, simulator):
    simulator.put("m", closed_for_s=20)
    run = await rig.start(200)
    workers = [rig.worker() for _ in range(4)]
    await rig.until(run, lambda status: holding("retry_after")(status) and status.calls)
    await eventually(lambda: not any(worker.in_flight for worker in workers))
    refused = simulator.account("m")["requests"]
    assert refused <= 4

    rig.skip(4)
    await eventually(lambda: all(worker.is_present for worker in workers))
    await rig.until(run, holding("retry_after"))
    assert simulator.account("m")["requests"] == refused

    simulator.put("m", rpm=6000)
    rig.skip(17)
    status = await rig.until(run, lambda status: status.state == "done")
    assert (status.answered, status.failed) == (200, 0)
    assert simulator.account("m")["requests"] <= 220


async def test_a_refusal_uses_up_no_attempt(rig, simulator):
    simulator.put("m", script=["rate_limit"] * 3, retry_after=False)
    rig.configure("max_attempts = 1")
    status = await rig.run(1, hurry_s=1)
    assert (status.state, simulator.account("m")["requests"]) == ("done", 4)


@pytest.mark.parametrize(
    ("script", "retries"),
    [(["rate_limit", "server_error"], 1), (["server_error", "rate_limit"], 2)],
)
async def test_only_calls_after_a_failure_count_as_retries(rig, simulator, script, retries):
    simulator.put("m", script=script, retry_after=False)
    await rig.run(1, hurry_s=1)
    [lane] = (await read_run_state(rig.store, rig.latest.run)).lanes
    assert (lane.answered, lane.retries) == (1, retries)


@pytest.mark.parametrize(("counts_cap", "most_calls"), [(True, 5), (False, 30)])
async def test_the_output_cap_is_reserved_only_where_the_provider_counts_it(
    rig, simulator, counts_cap, most_calls
):
    usage = {"input": 12, "visible": 50}
    simulator.put("m", tpm=10_000, period_s=60, counts_cap=counts_cap, usage=usage)
    rig.configure("concurrency = 1")  # So that no call leaves before a reply has told the limit.
    rig.evalq.questions(30)
    rig.evalq.write("suite.toml", SUITE + "max_output_tokens = 4000\n" + CHECK)
    run = await rig.start("suite.toml")
    rig.worker()
    status = await rig.until(run, lambda status: status.answered >= (2 if counts_cap else 30))
    if counts_cap:
        status = await rig.until(run, holding("tokens"))
    assert status.calls <= most_calls
    assert not simulator.account("m")["faults"]


async def test_a_call_larger_than_the_whole_token_limit_fails_at_once(rig, simulator):
    simulator.put("m")
    rig.configure("tpm = 50000")
    rig.evalq.write("big.csv", f"id,prompt,target\nbig,{'word ' * 80_000},yes\nsmall,Well?,yes\n")
    status = await rig.run("big.csv")
    big, _ = await rig.readings(rig.latest)
    assert (status.answered, status.failed, simulator.account("m")["requests"]) == (1, 1, 1)
    assert "more tokens than the limit allows" in big.record.error


async def test_stated_concurrency_holds_across_workers(rig, simulator):
    simulator.put("m", latency_s=[0.1, 0.2])
    rig.configure("concurrency = 3\nrpm = 60000")
    await rig.run(30, workers=4)
    assert simulator.account("m")["most_in_flight"] == 3


async def test_a_providers_limit_is_shared_by_its_models(rig, simulator):
    simulator.put("a")
    simulator.put("b")
    rig.configure("rpm = 1")
    run = await rig.start(2, "lab/a,lab/b")
    rig.worker()
    for minute in range(1, 5):
        await rig.until(run, lambda status, calls=minute: status.answered == calls)
        assert simulator.total("requests") == minute
        rig.skip(61)


async def test_a_learned_limit_is_remembered_for_the_next_run(rig, simulator):
    simulator.put("m", rpm=1200)
    await rig.run(3)
    rig.skip(3600)
    simulator.put("m", rpm=1200, headers=False)
    status = await rig.run(10)
    assert status.models["lab/m"].limit_rpm == pytest.approx(1200, rel=0.05)


@pytest.mark.slow
async def test_a_server_with_one_slot_is_not_buried_until_its_calls_time_out(rig, simulator):
    simulator.put("m", slots=1, latency_s=[0.1, 0.1])
    rig.configure("timeout_s = 3\nmax_attempts = 1")
    status = await rig.run(60)
    assert (status.answered, status.unconfirmed_calls) == (60, 0)
    assert simulator.account("m")["most_in_flight"] < 30


@pytest.mark.parametrize(("stated", "calls"), [("", 16), ("concurrency = 20", 20)])
async def test_one_quick_reply_does_not_hold_back_slow_calls(rig, simulator, stated, calls):
    simulator.put("m", script=["none"], faults={"hang": 1})
    rig.configure(stated)
    run = await rig.start(40)
    rig.worker()

    status = await rig.until(run, lambda status: status.models["lab/m"].in_flight >= calls)

    assert status.answered == 1

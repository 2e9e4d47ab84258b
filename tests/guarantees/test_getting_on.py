"""Nothing that a provider once said holds a run up for good."""

import time

DAY_S = 86_400


async def test_a_503_that_asks_for_a_days_wait_pauses_the_lane_and_resume_goes_on(rig, simulator):
    simulator.put("m", faults={"overloaded": 1}, errors_wait_s=DAY_S)
    paused = (await rig.run(3)).models["lab/m"]
    simulator.put("m")

    assert paused.cause == "outage"
    assert paused.resumes_at > time.time() + DAY_S / 2
    assert (await rig.resume(rig.latest)).state == "done"


async def test_resume_brings_back_jobs_that_the_first_release_parked(rig, simulator, redis):
    simulator.put("m")
    run = await rig.start(2)
    redis.zadd(f"evalq:queue:{run.name}:0", dict.fromkeys((0, 1), 1000 * (time.time() + DAY_S)))

    assert (await rig.resume(run)).state == "done"


async def test_a_learned_token_limit_fails_no_call_unasked_after_resume_or_in_a_new_run(
    rig, simulator
):
    simulator.put("m", tpm=1000, period_s=60)
    rows = "".join(f"{number} {'word ' * 2000},yes\n" for number in range(12))
    rig.evalq.write("long.csv", "prompt,target\n" + rows)
    assert (await rig.run("long.csv")).failed == 12
    assert simulator.account("m")["requests"] < 12
    first = rig.latest

    simulator.put("m", tpm=10**7)
    assert (await rig.resume(first)).answered == 12

    simulator.put("m", tpm=1000, period_s=60)
    await rig.run(1)
    simulator.put("m", tpm=10**7)
    assert (await rig.run("long.csv", fresh=True, hurry_s=1)).answered == 12


async def test_a_token_limit_that_is_no_longer_stated_is_unlearned(rig, simulator, redis):
    simulator.put("m", tpm=60, period_s=60, usage={"input": 40, "visible": 1})
    await rig.run(1)
    rig.skip(3600)
    simulator.put("m", usage={"input": 40, "visible": 1})

    run = await rig.start(10)
    rig.worker()

    await rig.until(run, lambda status: status.answered > 1)
    rig.skip(61)  # At the old limit, that is one more call.
    await rig.until(run, lambda status: status.state == "done")


async def test_two_accounts_at_one_address_do_not_share_their_limits(rig, simulator):
    simulator.put("m")
    rig.configure('api_key_env = "LAB_KEY"\nrpm = 1')
    for key in ("one-account", "another-account"):
        rig.env["LAB_KEY"] = key
        run = await rig.start(1, fresh=True)
        worker = rig.worker()
        status = await rig.until(
            run, lambda status: status.answered or status.models["lab/m"].waiting_for == "requests"
        )
        await rig.stop(worker)

        assert status.answered == 1

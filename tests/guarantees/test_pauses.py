"""A lane that cannot go on stops asking, says why, and loses nothing."""

import time

import pytest
from PIL import Image

from tests.support.waiting import until

A_HANDFUL = 8


@pytest.mark.parametrize(
    ("refusal", "advice"),
    [
        ("no_credit", "Add credit"),
        ("bad_key", "Correct the API key"),
        ("unknown_model", "Check its id"),
        ("no_vision", "takes no images"),
    ],
)
async def test_a_blocked_lane_pauses_after_a_handful_and_others_finish(
    rig, simulator, refusal, advice
):
    simulator.put("blocked", faults={refusal: 1}, latency_s=[0.05, 0.05])
    simulator.put("healthy")
    rig.configure("rpm = 60000")
    Image.new("RGB", (8, 8)).save(rig.evalq.folder / "a.png")
    rig.evalq.write("items.csv", "id,file\n" + "".join(f"{n},a.png\n" for n in range(100)))
    rig.evalq.write("suite.toml", 'items = "items.csv"\nprompt = "{{ id }}?"\nimages = ["file"]\n')
    status = await rig.run("suite.toml", "lab/blocked,lab/healthy", workers=2)
    blocked = status.models["lab/blocked"]
    assert (blocked.state, blocked.cause, blocked.failed) == ("paused", refusal, 0)
    assert advice in blocked.reason
    assert status.models["lab/healthy"].state == "done"
    assert simulator.account("blocked")["requests"] <= A_HANDFUL

    simulator.put("blocked")
    assert (await rig.resume(rig.latest)).state == "done"
    assert simulator.total("billed_calls") == 200


@pytest.mark.parametrize("protocol", ["openai-chat", "gemini"])
async def test_a_daily_quota_says_until_when_and_resume_loses_nothing(rig, simulator, protocol):
    simulator.put("m", quota=50)
    rig.configure(protocol=protocol)
    run = await rig.start(80)
    worker = rig.worker()
    # The delay of one second that the refusal names is not the end of the day.
    status = await rig.until(
        run, lambda status: (status.models["lab/m"].resumes_at or 0) > time.time() + 2
    )
    await rig.stop(worker)
    assert status.models["lab/m"].reason.startswith("daily quota reached, until 20")
    assert simulator.account("m")["requests"] <= 50 + 2 * A_HANDFUL

    simulator.put("m")
    status = await rig.resume(run)
    assert (status.answered, simulator.account("m")["billed_calls"]) == (80, 80)


async def test_a_stated_rpd_takes_days_and_a_standing_worker_goes_on_by_itself(
    rig, simulator, capsys
):
    simulator.put("m")
    rig.configure("rpd = 4")
    run = await rig.start(6)
    assert "2 days" in capsys.readouterr().err
    rig.worker()
    status = await rig.until(run, lambda status: status.goes_on_later and status.answered == 4)
    assert simulator.account("m")["requests"] == 4
    rig.skip(status.models["lab/m"].resumes_at - time.time() + 1)
    await rig.until(run, lambda status: status.state == "done")


async def test_ten_minutes_of_refusals_pause_the_lane(rig, simulator):
    simulator.put("m", faults={"rate_limit": 1}, retry_after=False)
    status = await rig.run(5, hurry_s=60)
    assert (status.models["lab/m"].cause, status.pending) == ("rate_limit", 5)


def test_wait_sleeps_through_a_pause_whose_end_is_known(evalq, simulator):
    simulator.put("m", quota=5, quota_lasts_s=2)
    ended = evalq("run", evalq.questions(8), "--models", "lab/m", "--wait")
    assert "daily quota reached, until" in ended.stderr
    assert simulator.account("m")["billed_calls"] == 8


@pytest.mark.slow
def test_a_detached_run_with_a_wrong_key_resumes_with_todays_key(private_evalq, simulator):
    evalq = private_evalq
    simulator.put("m", api_key="the-right-key")
    evalq.configure(simulator, 'api_key_env = "LAB_KEY"')
    evalq.write(".env", "LAB_KEY=a-stale-key\n")
    evalq("enqueue", evalq.questions(20), "--models", "lab/m")
    reason = until(lambda: evalq.json("status")["models"]["lab/m"]["reason"])
    assert "the API key was refused" in reason
    assert "LAB_KEY" in reason

    evalq.write(".env", "LAB_KEY=the-right-key\n")
    assert evalq.json("resume")["answered"] == 20

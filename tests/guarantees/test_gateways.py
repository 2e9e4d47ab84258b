"""A model that thinks for longer than a gateway waits can still be run."""

import pytest

from tests.support.rig import leftovers

CALLS = 20
FAST = "rpm = 60000\nconcurrency = 64\n"


def behind_a_gateway(simulator, status=None):
    simulator.put("m", latency_s=[2, 2], gateway={"after_s": 1.2, "status": status})


@pytest.mark.slow
@pytest.mark.parametrize(("protocol", "status"), [("openai-chat", None), ("gemini", 504)])
async def test_calls_that_are_cut_change_to_streams_for_every_worker_and_later_runs(
    rig, simulator, redis, protocol, status
):
    behind_a_gateway(simulator, status)
    rig.configure(FAST, protocol=protocol)
    done = await rig.run(CALLS, workers=2, hurry_s=5)
    requests = simulator.total("requests")
    assert (done.state, done.answered) == ("done", CALLS)
    assert CALLS < requests <= 2 * CALLS
    assert done.unconfirmed_calls == requests - CALLS
    assert not leftovers(redis)

    assert (await rig.run(3, fresh=True)).state == "done"
    assert simulator.total("requests") == requests + 3


async def test_with_streams_set_no_call_is_cut_and_the_replies_serve_a_whole_run(rig, simulator):
    behind_a_gateway(simulator)
    rig.configure(FAST + "stream = true")
    done = await rig.run(CALLS)
    assert (done.state, done.spent_usd) == ("done", simulator.total("cost_nanousd") / 1e9)

    rig.configure(FAST + "stream = false")
    assert (await rig.run(CALLS)).cached == simulator.total("requests") == CALLS

"""A call has one owner at a time, however long it takes and whoever stalls."""

import asyncio
import signal

import pytest

from evalq.workers.store.state import live_workers
from tests.support.rig import leftovers
from tests.support.waiting import eventually


async def test_a_call_that_outlasts_its_lease_is_made_once(rig, simulator):
    simulator.put("m", latency_s=[5, 5])
    run = await rig.start(1)
    status = await rig.work(run, workers=2, lease_ms=2000)
    assert (status.answered, simulator.account("m")["requests"]) == (1, 1)


@pytest.mark.slow
async def test_a_frozen_worker_gets_one_successor_and_its_late_call_is_booked(
    rig, simulator, redis, monkeypatch, capsys
):
    simulator.put("m", latency_s=[3, 3], replies=["yes"])
    run = await rig.start(1)
    frozen = rig.evalq.start("worker")
    await rig.until(run, lambda _: simulator.account("m")["requests"])
    frozen.send_signal(signal.SIGSTOP)

    simulator.put("m", replies=["no"])
    rig.skip(11)
    monkeypatch.setenv("EVALQ_LOG", "info")
    status = await rig.work(run, workers=4, lease_ms=2000)
    assert (status.answered, status.unconfirmed_calls) == (1, 1)
    assert capsys.readouterr().err.count("worker lost") == 1

    frozen.send_signal(signal.SIGCONT)
    status = await rig.until(run, lambda status: status.calls == 2)
    account, [reading] = simulator.account("m"), await rig.readings(run)
    assert (account["requests"], reading.reply.text) == (2, "no")
    assert (round(status.spent_usd * 1e9), status.unconfirmed_usd) == (account["cost_nanousd"], 0)
    assert not leftovers(redis)


async def test_a_machine_that_slept_takes_no_call_from_its_workers(rig, simulator):
    simulator.put("m", latency_s=[2, 2])
    run = await rig.start(4)
    rig.configure("rpm = 60000")
    for _ in range(3):
        rig.worker(lease_ms=3000, capacity=2)
    await rig.until(run, lambda status: status.models["lab/m"].in_flight == 4)
    rig.skip(8 * 3600)
    await eventually(lambda: live_workers(rig.store))
    status = await rig.until(run, lambda status: status.state == "done")
    assert (status.unconfirmed_calls, simulator.account("m")["requests"]) == (0, 4)


async def test_a_worker_takes_no_lane_whose_address_is_not_in_its_own_settings(rig, simulator):
    simulator.put("m")
    run = await rig.start(1)
    config = rig.evalq.folder / "evalq.toml"
    config.write_text(config.read_text().replace("/v1", "/other"))
    worker = rig.worker()
    await eventually(lambda: worker.is_present)
    await asyncio.wait_for(rig.stop(worker), 60)
    assert (await rig.status(run)).models["lab/m"].cause == "no_worker"
    assert not simulator.books()

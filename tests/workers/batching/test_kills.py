"""Whatever dies or goes unanswered, no batch is bought twice."""

import asyncio
import json
from itertools import count

import pytest

from evalq.workers.batching import tracking
from evalq.workers.batching.finding import Search
from evalq.workers.batching.lane import BatchedLane
from tests.support.http import fetch
from tests.support.waiting import eventually

STEPS = [
    *(("openai-responses", step) for step in ("upload", "create", "created", "poll", "results")),
    *(("anthropic", step) for step in ("list", "create", "created", "poll", "results")),
    *(("gemini", step) for step in ("create", "created", "poll")),
]


async def kill_at(step, lab, batches, calls=6, **settings):
    batches.set(stall=step, **settings)
    await lab.start(calls)
    await eventually(batches.stalled)
    await lab.kill()


def buy_a_strangers_batch(simulator, calls):
    params = {"model": "other", "max_tokens": 9, "messages": [{"role": "user", "content": "Hi"}]}
    requests = [{"custom_id": f"theirs-{number}", "params": params} for number in range(calls)]
    body = json.dumps({"requests": requests}).encode()
    assert fetch(f"{simulator.url}/v1/messages/batches", "POST", body).status == 200


@pytest.mark.parametrize(("protocol", "step"), STEPS)
async def test_the_ledger_equals_the_books_through_a_kill_at_each_step(
    lab, batches, protocol, step
):
    lab.configure(protocol)
    await kill_at(step, lab, batches)

    batches.set()
    await lab.resume()
    lane = await lab.ended()

    assert (lane.answered, batches.sizes()) == (6, [6])
    assert lane.spent_usd == pytest.approx(6 * lab.BATCHED_USD)
    await lab.assert_ledger_equals_books()


async def test_a_kill_halfway_through_collecting_books_each_call_once(lab, batches, monkeypatch):
    settle = BatchedLane.settle

    async def settle_twice_and_hang(lane, batch, results):
        if results:
            await settle(lane, batch, results)
            await settle(lane, batch, results)  # As when Redis's answer is lost.
            await asyncio.Event().wait()

    with monkeypatch.context() as patch:
        patch.setattr(BatchedLane, "settle", settle_twice_and_hang)
        await lab.start(100)
        assert (await lab.until(lambda lane: lane.answered)).answered < 100
        await lab.kill()

    await lab.resume()

    assert ((await lab.ended()).answered, batches.sizes()) == (100, [100])
    await lab.assert_ledger_equals_books()


async def test_a_batch_that_is_confirmed_just_after_it_was_missed_is_not_given_up(
    lab, batches, simulator, monkeypatch
):
    lab.configure("openai-responses")
    await kill_at("created", lab, batches)
    batches.set()
    search_for, looks = tracking.search_for, count()

    async def miss_it_as_its_sender_wakes(lane, batch, ruled_out):
        search = await search_for(lane, batch, ruled_out)
        if next(looks):
            await lane.amend(batch.id, state="open", upstream=search.found, earlier=[])
        return Search()

    monkeypatch.setattr(tracking, "search_for", miss_it_as_its_sender_wakes)
    await lab.resume()

    assert ((await lab.ended()).answered, batches.sizes()) == (6, [6])
    await lab.assert_ledger_equals_books()


async def test_several_workers_buy_each_call_once(lab, simulator):
    await lab.start(150)
    lab.add_worker()
    lab.add_worker()

    assert (await lab.ended()).answered == simulator.total("billed_calls") == 150
    await lab.assert_ledger_equals_books()


@pytest.mark.parametrize("step", ["create", "created"])
async def test_after_a_server_error_a_batch_is_looked_for_before_it_is_sent_again(
    lab, batches, vendor, step, monkeypatch
):
    script, intents = BatchedLane.script, []

    async def mend_the_provider_for_the_second_try(lane, name, **request):
        if name == "batch_intend":
            if intents:
                batches.set()
            intents.append(request)
        return await script(lane, name, **request)

    monkeypatch.setattr(BatchedLane, "script", mend_the_provider_for_the_second_try)
    batches.set(refuse={step: 500})
    await lab.start()

    assert ((await lab.ended()).answered, batches.sizes()) == (6, [6])
    assert len(intents) == {"create": 2, "created": 1}[step]
    await lab.assert_ledger_equals_books()


@pytest.mark.parametrize("status", [403, 404])
async def test_a_lane_pauses_when_it_cannot_tell_whether_a_batch_was_bought(
    lab, batches, vendor, status
):
    batches.set(refuse={"created": 500, "list": status})
    await lab.start()

    lane = await lab.paused()

    assert (lane.cause, lane.answered) == ("batch_unsure", 0)
    assert "not known whether a batch was bought" in lane.reason

    batches.set()
    await lab.resume()

    assert ((await lab.ended()).answered, batches.sizes()) == (6, [6])
    await lab.assert_ledger_equals_books()


async def test_a_batch_with_no_label_is_told_from_a_strangers_by_its_results(
    lab, batches, simulator
):
    lab.configure("anthropic")
    await kill_at("created", lab, batches, hold=True)
    batches.set(hold=True)
    buy_a_strangers_batch(simulator, 6)

    await lab.resume()

    assert (await lab.paused()).cause == "batch_unsure"

    batches.finish()

    assert ((await lab.ended()).answered, batches.sizes()) == (6, [6, 6])
    await lab.assert_ledger_equals_books()


async def test_a_strangers_batch_is_not_taken_for_one_that_was_never_made(lab, batches, simulator):
    lab.configure("anthropic")
    await kill_at("create", lab, batches)
    batches.set()
    buy_a_strangers_batch(simulator, 6)

    await lab.resume()

    assert ((await lab.ended()).answered, batches.sizes()) == (6, [6, 6])
    await lab.assert_ledger_equals_books()


async def test_a_batch_that_the_provider_has_lost_is_bought_again_only_after_a_cancel(
    lab, batches, simulator
):
    batches.set(hold=True)
    await lab.start()
    await lab.bought()
    simulator.reset()
    lab.behave()
    batches.set()

    assert ((await lab.paused()).cause, batches.sizes()) == ("batch_gone", [])

    await lab.cancel()
    await lab.until(lambda lane: not lane.batches)
    await lab.resume()
    lane = await lab.ended()

    assert lane.answered == 6
    assert lane.unconfirmed_usd >= 6 * lab.BATCHED_USD

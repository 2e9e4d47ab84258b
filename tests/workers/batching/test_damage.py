"""A batched run that is damaged says so, and holds up no later run."""

import pytest

from evalq.workers.store.prune import delete_run
from tests.support.rig import leftovers
from tests.support.waiting import eventually


async def test_a_damaged_job_pauses_its_lane_and_leaves_no_draft(lab, batches, redis):
    await lab.queue(name="odd")
    redis.hset("evalq:jobs:odd", 3, b"\xff{garbage")
    lab.add_worker()

    lane = await lab.paused()

    assert (lane.cause, batches.sizes()) == ("unreadable", [])
    assert not redis.keys("evalq:batch*") + redis.keys("evalq:holders")


async def test_a_batch_that_outlives_its_ledger_frees_the_calls_that_it_left_unanswered(
    lab, batches, redis
):
    batches.set(hold=True)
    await lab.start(name="odd")
    await lab.bought()
    redis.delete("evalq:ledger:odd")

    batches.expire()
    await eventually(lambda: not redis.keys("evalq:batch*"))

    assert not redis.exists("evalq:holders")


@pytest.mark.parametrize(("lost", "is_deleted"), [("run", True), ("items", False)])
async def test_a_batch_keeps_a_damaged_run_only_while_it_can_be_collected(
    lab, batches, store, redis, lost, is_deleted
):
    batches.set(hold=True)
    await lab.start(name="odd")
    await lab.bought()
    await lab.kill()
    redis.delete(f"evalq:{lost}:odd", "evalq:workers")

    assert await delete_run(store, "odd") == is_deleted
    assert bool(redis.keys("evalq:batch*") + leftovers(redis)) != is_deleted

"""`cache prune` and `stats`."""

import pytest

from evalq.providers.messages import Reply
from evalq.runner.archive.pruning import Pruning
from evalq.runner.archive.stats import read_stats
from evalq.workers.job import Job, StoredReply
from evalq.workers.store import cache, prune, queue, runs
from evalq.workers.store.state import Presence
from tests.support.pacing import RUN, TERMS
from tests.support.waiting import eventually

ORPHANS = {f"{number:032x}": StoredReply(Reply("unnamed")) for number in range(3)}


async def test_prune_previews_then_deletes_only_what_no_kept_run_needs(evalq, store, simulator):
    simulator.put("m", replies=["yes"])
    old = evalq.json("run", evalq.questions(6), "--models", "lab/m", "--name", "old")
    evalq("run", evalq.questions(4), "--models", "lab/m", "--name", "new")
    stats = evalq.json("cache", "stats")

    assert (stats["runs"], stats["replies"], stats["cached"]) == (2, 6, 4)
    assert stats["saved_usd"] == pytest.approx(old["spent_usd"] * 4 / 6)

    recent = Pruning(store)
    await recent.choose((), older_than_days=30, keep=0)
    preview = evalq("cache", "prune", "--keep", 1)

    assert recent.runs == []
    assert "Would delete 1 run, 2 replies" in preview.stdout
    assert (await read_stats(store)).replies == 6

    pruned = evalq.json("cache", "prune", "--keep", 1, "--yes")

    assert (pruned["runs"], pruned["replies"], pruned["blobs"]) == (["old"], 2, 2)
    assert await store.redis.keys("evalq:*:old*") == []
    assert [row["reply"] for row in evalq.rows("new")] == ["yes"] * 4


JUDGED = """
name = "judged"
items = "questions.csv"
prompt = "{{ prompt }}"
[checks.tone]
grade = "judge"
value = "It is polite."
"""


async def test_an_unfinished_run_keeps_what_it_paid_for_through_prune_and_export(
    evalq, store, simulator
):
    simulator.put("m", replies=["yes"])
    simulator.put("j", quota=0, after_quota="no_credit")
    evalq.questions(5)
    suite = evalq.write("suite.toml", JUDGED)
    evalq("run", suite, "--models", "lab/m", "--judge", "lab/j", "--name", "half", status=3)
    pruning = Pruning(store)
    await pruning.choose((), older_than_days=0, keep=0)

    result = await pruning.delete()

    assert (result.runs, result.unfinished, result.replies, result.blobs) == ([], ["half"], 0, 0)

    evalq("cache", "export")
    await store.redis.flushall()
    evalq("cache", "import", "half.evalq")
    simulator.put("j", replies=['{"c1": {"met": true, "reason": "It is."}}'])

    assert await queue.active_lanes(store) == set()
    assert evalq.json("resume")["models"]["lab/m"]["score"] == 1
    assert simulator.account("m")["billed_calls"] == 5


async def test_nothing_is_swept_from_under_a_run_at_work(evalq, store, simulator):
    simulator.put("m", faults={"hang": 1})
    await cache.put_replies(store, ORPHANS)
    evalq.start("run", evalq.questions(2), "--models", "lab/m", "--name", "busy")
    await eventually(lambda: simulator.account("m")["requests"])
    pruning = Pruning(store, runs=["busy"])

    result = await pruning.delete()

    assert (result.runs, result.unfinished, result.postponed) == ([], ["busy"], True)
    assert await cache.get_replies(store, ORPHANS) == ORPHANS


async def a_command_plans(store):
    async with prune.relying(store, "new"):
        assert await prune.runs_at_work(store) == {"new"}


async def a_worker_is_handed_a_cached_reply(store):
    await runs.stage_items(store, "draft", [b""])
    await runs.create(store, RUN, "draft", b"", 1, 0)
    job = Job(0, next(iter(ORPHANS)), "task", 1)
    await queue.put(store, RUN.name, [queue.Planned(0, queue.Move.to_job(TERMS.lane, job))])
    await queue.admit(store, [TERMS], 1, "w:")


async def a_worker_idles(store):
    await queue.heartbeat(store, Presence("w", [], 0, 0), {})


@pytest.mark.parametrize(
    ("meanwhile", "swept"),
    [(a_command_plans, 0), (a_worker_is_handed_a_cached_reply, 0), (a_worker_idles, 3)],
)
async def test_work_that_came_and_went_since_the_count_stops_the_sweep(store, meanwhile, swept):
    await cache.put_replies(store, ORPHANS)
    uses = await prune.use_count(store)

    await meanwhile(store)

    assert await prune.sweep(store, "reply", list(ORPHANS), uses) == swept
    assert len(await prune.sizes(store, "reply")) == 3 - swept

"""A Redis that is full can be read, backed up and freed."""

import pytest

from evalq.runner.archive.exporting import export_run
from evalq.runner.archive.pruning import Pruning

MEGABYTE = 2**20


@pytest.fixture
def fill(redis):
    yield lambda: redis.config_set("maxmemory", redis.info("memory")["used_memory"] - 2 * MEGABYTE)
    redis.config_set("maxmemory", 0)


def large_suite(evalq):
    rows = "".join(f"{number}{'x' * (MEGABYTE // 2)},yes\n" for number in range(12))
    return evalq.write("large.csv", "prompt,target\n" + rows).name


async def test_a_full_redis_says_so_and_is_backed_up_and_freed_under_a_waiting_worker(
    rig, simulator, fill
):
    simulator.put("m", replies=["yes"])
    rig.configure("rpm = 60000")
    await rig.run(large_suite(rig.evalq), name="old")
    old, waiting = rig.latest, await rig.start(3)
    fill()
    rig.worker()

    status = await rig.until(waiting, lambda status: status.state == "running")
    assert status.models["lab/m"].waiting_for == "redis_full"
    assert "evalq cache prune" in status.models["lab/m"].reason
    assert (await export_run(rig.store, old, rig.evalq.folder / "old.evalq")).replies == 12
    assert (await rig.status(old)).models["lab/m"].score == 1
    rig.evalq("report", "old")

    await (pruning := Pruning(rig.store)).choose(["old"], 0, 0)
    pruned = await pruning.delete()

    assert (pruned.runs, pruned.blobs, pruned.postponed) == (["old"], 12, False)
    await rig.until(waiting, lambda status: status.state == "done")
    assert len(await rig.readings(waiting)) == 3


def test_the_private_redis_files_shrink_with_a_prune(private_evalq, simulator):
    def size():
        return sum(path.stat().st_size for path in private_evalq.home.rglob("appendonly.aof.*"))

    simulator.put("m")
    private_evalq("run", large_suite(private_evalq), "--models", "lab/m", "--budget", 0, status=3)
    private_evalq("cancel")
    assert size() > 6 * MEGABYTE

    private_evalq("cache", "prune", "--keep", 0, "--yes")

    assert size() < MEGABYTE / 10

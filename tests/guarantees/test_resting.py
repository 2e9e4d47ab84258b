"""Replies rest outside Redis, and neither a crash, a prune nor a bad file loses one unnoticed."""

import asyncio
import errno
import pickle
import shutil
import subprocess

import pytest

from evalq.providers.errors import InputError
from evalq.providers.keys import digest
from evalq.runner.analysis.gradebook import GradebookWriter
from evalq.runner.archive.exporting import export_run
from evalq.runner.archive.importing import import_run
from evalq.runner.archive.pruning import Pruning
from evalq.runner.archive.verifying import verify
from evalq.runner.runs.results.rows import to_row
from evalq.runner.usecases.moving import keep_moving
from evalq.workers.store import cache, moves, prune, upkeep
from evalq.workers.store.connection import Store
from evalq.workers.store.errors import BadFileError, LostError, StorageAwayError
from evalq.workers.store.files import Files
from evalq.workers.store.storage import Folder, normal_url
from tests.support.tools import need
from tests.support.waiting import eventually

LONG = 30_000


@pytest.fixture
def place(tmp_path, rig, simulator):
    """Where `rig` keeps its replies, which are long."""
    simulator.put("m", replies=["yes"], noise_characters=LONG)
    rig.configure("rpm = 60000")
    rig.store.files = Files(rig.store.redis, (tmp_path / "at rest").as_uri(), None)
    return tmp_path / "at rest"


def files_in(place):
    return sorted(place.glob("*/*.zst"), key=lambda path: path.stat().st_size)


def bytes_in(redis):
    return sum(redis.memory_usage(name, samples=0) for name in redis.scan_iter())


async def rows(rig, stored):
    """Read by a process that has kept nothing in memory."""
    rig.store.files = Files(rig.store.redis, rig.store.files.named, None)
    return [to_row(stored, each) for each in await rig.readings(stored)]


async def finished(rig, suite, **options):
    await rig.run(suite, **options)
    before = await rows(rig, rig.latest)
    await moves.move_all(rig.store)
    return rig.latest, before


async def pruned(store, *runs):
    await (pruning := Pruning(store, shrinks_files=True)).choose(runs, 1, 0)
    return await pruning.delete()


async def test_replies_prompts_and_grades_leave_no_text_in_redis_and_read_the_same(
    rig, place, redis, simulator
):
    lines = "".join(f"{digest(bytes([n])) * 300},yes\n" for n in range(40))
    suite = rig.evalq.write("long.csv", f"prompt,target\n{lines}").name

    stored, before = await finished(rig, suite)

    assert bytes_in(redis) < 40 * 1000
    assert await rows(rig, stored) == before
    assert all(row.answer == row.reply and len(row.reply) > LONG for row in before)
    assert (await rig.run(suite)).cached == simulator.total("billed_calls") == 40
    await moves.move_all(rig.store)
    [file] = files_in(place)
    assert file.stat().st_size < 40 * LONG
    plain = await asyncio.to_thread(subprocess.check_output, [need("zstd"), "-dc", file])
    assert before[0].reply[:LONG].encode() in plain


async def test_a_report_keeps_no_long_reply_in_memory(rig, place):
    await rig.run(3)
    writer = GradebookWriter(rig.latest)

    writer.add(await rig.readings(rig.latest))

    assert len(pickle.dumps(vars(writer)["_answers"])) < LONG


async def test_a_plan_counts_and_prices_long_replies_without_reading_their_files(rig, place):
    def planned():
        return rig.plan.cached, rig.plan.estimated_usd, rig.plan.lanes[0].seen.output_tokens

    spent_usd = (await rig.run(5)).spent_usd
    before = await rig.readings(rig.latest)
    await rig.start(8, dry_run=True)
    from_redis = planned()
    await moves.move_all(rig.store)
    files_in(place)[0].write_bytes(b"")

    await rig.start(8, dry_run=True)

    assert planned() == from_redis
    saved = await cache.get_bills(rig.store, [each.record.trail[0] for each in before])
    assert sum(each.cost_nanousd for each in saved.values()) / 1e9 == spent_usd


async def test_with_no_place_they_are_compressed_and_move_once_there_is_one(
    rig, simulator, redis, tmp_path
):
    simulator.put("m", replies=["Let me think again. " * 1500])
    stored, before = await finished(rig, 10)
    assert bytes_in(redis) < 10 * 1600
    assert await rows(rig, stored) == before

    rig.evalq("cache", "move", EVALQ_REPLIES_URL=(tmp_path / "later").as_uri())

    assert sum(map(redis.strlen, redis.keys("evalq:reply:*"))) < 10 * 50
    assert files_in(tmp_path / "later")
    assert await rows(rig, stored) == before  # It names no place, and takes the store's.


@pytest.mark.slow
async def test_replies_move_during_a_run_and_its_prompts_only_after_it(
    rig, place, redis, simulator
):
    simulator.put("m", noise_characters=LONG, quota=200, after_quota="no_credit")
    stored = await rig.start(210)
    moving = asyncio.create_task(
        keep_moving(rig.store, ended := asyncio.Event(), print, print, migrates=False)
    )
    rig.skip(60)

    assert (await rig.work(stored)).state == "paused"
    await eventually(lambda: files_in(place))
    prompts = redis.keys("evalq:blob:*")
    assert all(b"Question" in each for each in redis.mget(prompts))
    simulator.put("m")
    await rig.resume(stored)
    await eventually(lambda: not any(b"Question" in each for each in redis.mget(prompts)))
    ended.set()
    await moving
    assert len(await rig.readings(stored)) == 210


@pytest.mark.parametrize("step", ["half written", "read back wrong", "before Redis is told"])
async def test_a_move_that_dies_loses_nothing_and_its_stray_file_is_pruned(
    rig, place, monkeypatch, step
):
    await rig.run(5)
    before, write, script = await rows(rig, rig.latest), Folder.write, rig.store.script

    def spoilt(folder, name, data):
        write(folder, name, data[:99] if step == "half written" else data[::-1])

    async def dying(name, *values, **request):
        if name == "move_end":
            raise ConnectionAbortedError
        return await script(name, *values, **request)

    with monkeypatch.context() as patch, pytest.raises((StorageAwayError, ConnectionAbortedError)):
        dies_late = step == "before Redis is told"
        patch.setattr(*((rig.store, "script", dying) if dies_late else (Folder, "write", spoilt)))
        await moves.move_all(rig.store)

    assert await rows(rig, rig.latest) == before
    await moves.move_all(rig.store)
    assert len(files_in(place)) == 2
    await pruned(rig.store)
    assert len(files_in(place)) == 1
    assert await rows(rig, rig.latest) == before


@pytest.mark.parametrize("meanwhile", ["another move", "a prune", "a sweep and another reply"])
async def test_a_slow_move_never_points_to_a_lost_file_or_an_old_reply(
    rig, place, monkeypatch, meanwhile
):
    await rig.store.raise_format()
    await cache.put(rig.store, "reply", {"a": b"first"})
    write, newest = rig.store.files.write, b"first"

    async def slow(record, values):
        nonlocal newest
        written = await write(record, values)
        monkeypatch.undo()
        if meanwhile == "another move":
            await moves.move_all(rig.store)
        elif meanwhile == "a prune":
            await upkeep.tidy(rig.store, syncs_each_write=True)
        else:
            await prune.sweep(rig.store, "reply", ["a"], None)
            await cache.put(rig.store, "reply", {"a": (newest := b"second")})
        return written

    monkeypatch.setattr(rig.store.files, "write", slow)
    await moves.move_all(rig.store)
    await moves.move_all(rig.store)

    assert await cache.get(rig.store, "reply", ["a"]) == {"a": newest}
    assert len(files_in(place)) == 1
    assert (await moves.occupancy(rig.store)).waiting_bytes == 0


async def test_a_place_that_takes_no_write_is_still_read_and_pruned(rig, place, monkeypatch):
    def full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    other = rig.evalq.write("other.csv", "prompt,target\nWhy?,yes\n").name
    await finished(rig, other, name="old")
    kept, before = await finished(rig, 3, name="kept")
    await cache.put(rig.store, "reply", {"a": b"waits"})
    monkeypatch.setattr(Folder, "write", full)
    with pytest.raises(StorageAwayError, match="No space left"):
        await moves.move_all(rig.store)

    assert await rig.readings(kept)
    assert (await moves.occupancy(rig.store)).failed_moves == 1
    await pruned(rig.store, "old")
    assert await rows(rig, kept) == before
    assert len(files_in(place)) == 1


async def test_no_file_is_deleted_when_redis_has_lost_their_list(rig, place, redis):
    stored, before = await finished(rig, 3)
    redis.delete("evalq:files")

    with pytest.raises(LostError, match="list of the replies' files"):
        await pruned(rig.store)

    assert await rows(rig, stored) == before


async def test_a_prune_frees_the_files_space_under_a_reader(rig, place, monkeypatch):
    await finished(rig, 20, name="old")
    kept, before = await finished(rig, 4, name="kept")
    [size] = [path.stat().st_size for path in files_in(place)]
    read = Files.read

    async def overtaken(files, wanted):
        monkeypatch.undo()
        assert (await pruned(rig.store, "old")).replies == 16
        return await read(Files(rig.store.redis, None, None), wanted)

    monkeypatch.setattr(Files, "read", overtaken)
    assert await rows(rig, kept) == before

    [left] = [path.stat().st_size for path in files_in(place)]
    assert left == (await moves.occupancy(rig.store)).file_bytes < size / 4
    await pruned(rig.store, "kept")
    assert not files_in(place)


@pytest.mark.parametrize(("harm", "lost"), [("missing", 12), ("flipped", 1), ("cut", 1)])
async def test_a_bad_file_is_named_and_its_replies_are_bought_again_only_when_asked(
    rig, place, simulator, harm, lost
):
    await rig.run(12, name="r")
    stored, before = rig.latest, await rows(rig, rig.latest)
    replies_only = (await rig.store.redis.xrevrange("evalq:unmoved", count=1))[0][0]
    await moves.move_some(rig.store, until=replies_only)
    [file] = files_in(place)
    data = file.read_bytes()
    file.unlink()
    if harm != "missing":
        flipped = data[:999] + bytes([data[999] ^ 1]) + data[1000:]
        file.write_bytes(data[:-1] if harm == "cut" else flipped)

    with pytest.raises(BadFileError, match=file.name):
        await rows(rig, stored)
    if harm == "missing":
        again = rig.evalq("run", "questions.csv", "--models=lab/m", status=3)
        assert f"{file.name} is missing" in again.stderr
    found = await verify(rig.store)
    assert (file.name in found.bad_files[0], found.readings["r"]) == (True, lost)
    assert simulator.total("billed_calls") == 12

    await verify(rig.store, forget=True)

    assert not (await verify(rig.store)).bad_files
    assert (await rig.resume(stored)).state == "done"
    assert simulator.total("billed_calls") == 12 + lost
    after = await rows(rig, stored)
    assert sum(row in before for row in after) == 12 - lost
    assert all(row.answer == row.reply for row in after)


async def test_another_place_or_one_out_of_reach_is_refused_until_it_is_relocated(
    rig, place, tmp_path
):
    stored, before = await finished(rig, 3)
    other = {"EVALQ_REPLIES_URL": (tmp_path / "other").as_uri()}
    assert place.as_uri() in rig.evalq.error("worker", **other)
    place.rename(tmp_path / "other")
    assert f"Cannot use {place.as_uri()}" in rig.evalq.error("report")
    assert rig.evalq.json("status")["state"] == "done"
    with pytest.raises(StorageAwayError):  # Which is not to say that its files are lost.
        await verify(rig.store, forget=True)

    [file] = files_in(tmp_path / "other")
    file.rename(tmp_path / "late")
    with pytest.raises(InputError, match=f"{file.name} is missing"):
        await upkeep.relocate(rig.store, other["EVALQ_REPLIES_URL"])
    (tmp_path / "late").rename(file)
    rig.evalq("cache", "relocate", **other)

    rig.store.files.named = None
    assert await rows(rig, stored) == before


async def test_doctor_tries_the_place_and_leaves_no_trace(evalq, simulator, redis, tmp_path):
    simulator.put("m")
    (tmp_path / "a-file").touch()
    good, bad = (tmp_path / "good").as_uri(), (tmp_path / "a-file/replies").as_uri()

    found = evalq.json("doctor", "--models=lab/m", EVALQ_REPLIES_URL=good)
    assert found["replies"] == {"ok": True, "url": good, "reason": None}
    assert not list((tmp_path / "good").iterdir()) + redis.keys("evalq:moves")
    found = evalq.json("doctor", "--models=lab/m", EVALQ_REPLIES_URL=bad, status=3)
    assert found["redis"]["ok"] and "Not a directory" in found["replies"]["reason"]


async def test_an_export_needs_no_file_and_any_bytes_can_be_stored(rig, place, redis, tmp_path):
    stored, before = await finished(rig, 6)
    await export_run(rig.store, stored, tmp_path / "run.evalq")
    pointer = redis.get(redis.keys("evalq:reply:*")[0])
    redis.flushall()
    shutil.rmtree(place)

    await import_run(rig.store, tmp_path / "run.evalq", None)

    assert await rows(rig, stored) == before
    assert bytes_in(redis) < LONG
    await cache.put_blobs(rig.store, {"like-a-pointer": pointer})
    for _ in range(2):
        assert await cache.get_blobs(rig.store, ["like-a-pointer"]) == {"like-a-pointer": pointer}
        await moves.move_all(rig.store)


async def test_two_stores_that_start_on_one_redis_agree_on_one_place(redis_url, tmp_path):
    url = (tmp_path / "both").as_uri()
    async with Store(redis_url, replies_url=url) as one, Store(redis_url, replies_url=url) as two:
        await asyncio.gather(one.raise_format(), two.raise_format())
        [folder] = (tmp_path / "both").iterdir()
        assert folder.name == (await two.files.check()).folder


@pytest.mark.parametrize("url", ["/data", "file://data/x", "gs://b", "s3://", "s3://k:secret@b"])
def test_a_place_that_is_miswritten_is_refused_with_the_right_forms(url):
    with pytest.raises(InputError, match="file:///ABSOLUTE/FOLDER or s3://BUCKET") as refusal:
        normal_url(url)
    assert "secret" not in str(refusal.value)


def test_spellings_of_one_place_are_one_place():
    assert normal_url("file:///a b/./c/") == normal_url("file://localhost/a%20b/c")
    assert normal_url("s3://bucket//a/") == "s3://bucket/a"

"""A backup restores lost files, a store can start again, and a copy never harms its original."""

import shutil

import pytest

from evalq.runner.archive.exporting import export_run
from evalq.runner.archive.importing import import_run
from evalq.runner.archive.verifying import verify
from evalq.runner.runs.results.rows import to_row
from evalq.workers.store import moves
from evalq.workers.store.errors import BadFileError, StorageAwayError
from evalq.workers.store.files import Files


@pytest.fixture
def user(private_evalq, simulator):
    simulator.put("m", replies=["yes"])
    private_evalq.questions(3)
    return private_evalq


def run(user, name, **options):
    return user.json("run", "questions.csv", "--models=lab/m", f"--name={name}", **options)


@pytest.mark.slow
def test_a_backup_restores_a_run_whose_replies_folder_is_lost(user, simulator):
    run(user, "r")
    before = user.rows("r")
    user("cache", "export", "r")
    shutil.rmtree(user.home / "replies")

    said = user("report", "r", status=3).stderr
    assert "cache import" in said and "EVALQ_REPLIES_URL" not in said
    assert "Restored r" in user("cache", "import", "r.evalq").stdout

    assert user.rows("r") == before
    assert not user.json("cache", "verify")["bad_files"]
    assert run(user, "again")["cached"] == simulator.total("billed_calls") == 3


@pytest.mark.parametrize("command", ["verify --forget", "prune --keep=0 --yes"])
def test_a_store_whose_replies_folder_is_lost_can_start_again(user, simulator, command):
    run(user, "r")
    shutil.rmtree(user.home / "replies")

    user("cache", *command.split())

    assert run(user, "again")["state"] == "done"
    assert simulator.total("billed_calls") == 6


@pytest.mark.slow
@pytest.mark.parametrize("first", ["copy", "original"])
def test_pruning_a_data_folder_or_its_copy_leaves_the_others_replies(user, tmp_path, first):
    user.env["EVALQ_REPLIES_URL"] = (tmp_path / "outside").as_uri()
    run(user, "r")
    user("down")
    shutil.copytree(user.home, tmp_path / "copy")
    homes = {"original": str(user.home), "copy": str(tmp_path / "copy")}
    try:
        if first == "original":
            user("cache", "stats", EVALQ_HOME=homes["copy"])
        pruned = user.json("cache", "prune", "r", "--yes", EVALQ_HOME=homes.pop(first))

        assert pruned["replies"] == 3
        assert user("export", "r", EVALQ_HOME=homes.popitem()[1]).stdout.count("\n") == 3
    finally:
        user("down", EVALQ_HOME=str(tmp_path / "copy"))


async def test_a_data_folder_that_is_renamed_or_copied_with_its_files_keeps_them(store, tmp_path):
    def opened(home, named=None):
        (tmp_path / home).mkdir(exist_ok=True)
        store.files = Files(store.redis, named, (tmp_path / home / "replies").as_uri())
        return store.files

    opened("first")
    await store.raise_format()
    folder = (await store.files.check()).folder
    shutil.copytree(tmp_path / "first", tmp_path / "copy")
    assert (await opened("copy").check()).folder == folder

    await store.redis.flushall()
    opened("first", (tmp_path / "outside").as_uri())
    await store.raise_format()
    folder = (await store.files.check()).folder
    (tmp_path / "first").rename(tmp_path / "renamed")
    assert (await opened("renamed").check()).folder == folder


class Backup:
    """A run with long items and replies that rest in files, and its exported file."""

    def __init__(self, rig, folder):
        self.rig, self.place, self.file = rig, folder / "place", folder / "r.evalq"

    async def make(self):
        self.reopen()
        lines = "".join(f"{'Why? ' * 100}{number},yes\n" for number in range(8))
        await self.rig.run(
            self.rig.evalq.write("long.csv", f"prompt,target\n{lines}").name, name="r"
        )
        self.stored = self.rig.latest
        await export_run(self.rig.store, self.stored, self.file)
        self.before = await self.rows()
        await moves.move_all(self.rig.store)

    def reopen(self):
        self.rig.store.files = Files(self.rig.store.redis, self.place.as_uri(), None)

    async def rows(self):
        self.reopen()
        return [to_row(self.stored, each) for each in await self.rig.readings(self.stored)]

    def lose_files(self):
        for file in self.place.glob("*/*.zst"):
            file.unlink()


@pytest.fixture
async def backup(rig, simulator, tmp_path):
    simulator.put("m", replies=["yes"], noise_characters=30_000)
    rig.configure("rpm = 60000")
    await (made := Backup(rig, tmp_path)).make()
    return made


@pytest.mark.parametrize("harm", ["missing", "damaged", "given up"])
@pytest.mark.parametrize("name", [None, "another"])
async def test_importing_a_runs_own_backup_restores_its_files(rig, backup, simulator, harm, name):
    if harm == "damaged":
        file = max(backup.place.glob("*/*.zst"), key=lambda path: path.stat().st_size)
        file.write_bytes(file.read_bytes()[:-1])
    else:
        backup.lose_files()
    if harm == "given up":
        await verify(rig.store, forget=True)

    summary = await import_run(rig.store, backup.file, name)

    assert summary.is_new == bool(name)
    assert await backup.rows() == backup.before
    assert (await rig.status(backup.stored)).state == "done"
    assert not (await verify(rig.store)).bad_files
    assert simulator.total("billed_calls") == 8


async def test_another_runs_reply_never_takes_the_place_of_a_lost_one(
    rig, backup, redis, simulator
):
    redis.flushall()
    shutil.rmtree(backup.place)
    simulator.put("m", replies=["no"])
    await rig.run("long.csv", name="ours")
    await moves.move_all(rig.store)
    backup.lose_files()
    backup.reopen()

    await import_run(rig.store, backup.file, None)

    assert await backup.rows() == backup.before
    with pytest.raises(BadFileError):
        await rig.readings(rig.latest)


@pytest.mark.parametrize("forgotten", [False, True])
async def test_a_prune_names_a_kept_run_that_has_lost_its_files(rig, backup, forgotten):
    await rig.run(2, name="other")
    backup.lose_files()
    await verify(rig.store, forget=forgotten)

    pruned = rig.evalq.json("cache", "prune", "other", "--yes")

    assert (pruned["runs"], pruned["damaged"], pruned["replies"]) == (["other"], ["r"], 0)


async def test_a_named_place_is_taken_for_lost_only_when_it_is_there_and_the_user_asks(rig, backup):
    shutil.rmtree(backup.place)
    with pytest.raises(StorageAwayError, match="cache import"):
        await rig.store.files.check(start_over=True)
    backup.place.mkdir()
    with pytest.raises(StorageAwayError):  # It may be the mount point of a volume that is away.
        await rig.store.files.check()

    rig.evalq("cache", "import", backup.file)

    assert await backup.rows() == backup.before

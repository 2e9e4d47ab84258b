"""`cache export` and `import`."""

import gzip
import io
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace
from PIL import Image

from evalq.providers.errors import InputError
from evalq.runner.archive.checking import check
from evalq.runner.archive.format import (
    Blob,
    DamagedError,
    Head,
    Page,
    Replies,
    read_records,
    writing,
)
from evalq.runner.archive.importing import import_run
from evalq.runner.runs.results.readings import graded_pages
from evalq.runner.runs.snapshot import load_run
from evalq.workers.store import cache
from tests.support.command import Evalq

SUITE = """
name = "shapes"
items = "items.csv"
prompt = "Is {{ id }} red?"
images = ["file"]
[checks.tone]
grade = "judge"
value = "It is polite."
[checks.length]
grade = "python"
"""
GRADER = """
from pathlib import Path
def grade(answer, item):
    Path("graded").touch()
    return 0.25
"""


@pytest.fixture(scope="module")
def exported(tmp_path_factory, _redis_server, _simulator):
    """A run with images, a judge and a Python grader, and what it looked like at home."""
    _redis_server.client.flushall()
    _simulator.reset()
    _simulator.put("seer", replies=["yes"])
    _simulator.put("marker", replies=['{"c1": {"met": true, "reason": "It is."}}'])
    author = Evalq(tmp_path_factory.mktemp("author"), EVALQ_REDIS_URL=_redis_server.url)
    author.configure(_simulator, 'api_key_env = "LAB_KEY"')
    for shade in range(3):
        Image.new("RGB", (40, 30), (shade, 0, 0)).save(author.folder / f"{shade}.png")
    author.write("items.csv", "id,file\na,0.png\nb,1.png\nc,2.png\n")
    author.write("grader.py", GRADER)
    suite = author.write("suite.toml", SUITE)
    models = ("--models", "lab/seer", "--judge", "lab/marker")
    author.status = author.json("run", suite, *models, "--name", "first", LAB_KEY="sk-secret")
    author("cache", "export", "first", "first.evalq")
    author.file, author.report = author.folder / "first.evalq", author.json("report")
    author.exported_rows = author.rows()
    return author


def records_of(path):
    with path.open("rb") as file:
        return list(read_records(file))


def rewritten(records):
    file = io.BytesIO()
    with writing(file) as write:
        for record in records:
            write(record)
    return file.getvalue()


@pytest.mark.slow
def test_an_empty_data_folder_gives_the_same_report_and_regrades_with_no_key_or_call(
    exported, private_evalq, simulator
):
    reader = private_evalq

    reader("cache", "import", exported.file)

    assert reader.json("report") == exported.report
    assert reader.rows() == exported.exported_rows
    status = reader.json("status")
    for name in ("state", "readings", "answered", "cached", "spent_usd"):
        assert status[name] == exported.status[name]
    assert not (reader.folder / "graded").exists()
    assert b"sk-secret" not in repr(records_of(exported.file)).encode()

    for name in ("suite.toml", "items.csv", "0.png", "1.png", "2.png"):
        reader.write(name, (exported.folder / name).read_bytes())
    reader.write("grader.py", GRADER.replace("0.25", "0.5"))
    (reader.folder / "evalq.toml").unlink()
    regraded = reader.json("run", "suite.toml", "--models", "run:first")

    assert exported.status["models"]["lab/seer"]["score"] == 0.625
    assert regraded["models"]["lab/seer"]["score"] == 0.75
    assert simulator.total("requests") == 0


def without(kind):
    return lambda data, records: rewritten(each for each in records if not isinstance(each, kind))


def with_a_changed_image(data, records):
    return rewritten(
        replace(each, data=each.data + b"!")
        if isinstance(each, Blob) and each.data.startswith(b"\x89PNG")
        else each
        for each in records
    )


@pytest.mark.parametrize(
    ("damage", "said"),
    [
        (lambda data, _: data[:-30], "is damaged"),
        (lambda data, _: data[:300] + bytes([data[300] ^ 1]) + data[301:], "is damaged"),
        (lambda data, _: data + b"more", "is damaged"),
        (lambda data, _: data.replace(b"version 3", b"version 4", 1), "Upgrade evalq"),
        (lambda data, _: b"", "is not an exported run"),
        (with_a_changed_image, "does not match its hash"),
        (without(Blob), "a prompt is missing"),
        (without(Replies), "a reply is missing"),
        (without(Page), "items are missing"),
        (without(Head), "does not start with a run"),
        (lambda data, records: rewritten(records + records[-1:]), "wrong number of items"),
        (
            lambda data, records: rewritten(
                [replace(records[0], run=replace(records[0].run, name="../up")), *records[1:]]
            ),
            "cannot name a run",
        ),
    ],
)
async def test_a_bad_file_is_refused_and_changes_nothing(exported, store, tmp_path, damage, said):
    path = tmp_path / "bad.evalq"
    path.write_bytes(damage(exported.file.read_bytes(), records_of(exported.file)))

    with pytest.raises(InputError, match=said):
        await import_run(store, path, None)

    assert await store.redis.dbsize() == 0


@given(st.data())
def test_a_file_with_any_byte_of_its_records_changed_is_refused(exported, data):
    first_line, _, packed = exported.file.read_bytes().partition(b"\n")
    records = bytearray(gzip.decompress(packed))
    records[data.draw(st.sampled_from(range(len(records))))] ^= data.draw(st.integers(1, 255))
    with pytest.raises((DamagedError, InputError)):
        check(read_records(io.BytesIO(first_line + b"\n" + gzip.compress(records, 1))))


async def readings_of(store, name):
    pages = graded_pages(store, await load_run(store, name))
    return [reading async for page in pages for reading in page]


async def test_an_import_overwrites_no_run_and_no_reply(exported, store):
    await import_run(store, exported.file, "other")
    call = (await readings_of(store, "other"))[0].record.trail[0]
    theirs = (await cache.get_replies(store, [call]))[call]
    mine = replace(theirs, reply=replace(theirs.reply, text="my own"))
    await store.redis.flushall()
    await cache.put_replies(store, {call: mine})

    await import_run(store, exported.file, None)

    assert await cache.get_replies(store, [call]) == {call: mine}
    assert (await readings_of(store, "first"))[0].reply.text == "yes"
    with pytest.raises(InputError, match="--name"):
        await import_run(store, exported.file, None)


async def test_an_imported_run_never_runs_a_grader_even_one_that_this_machine_knows(
    exported, store, tmp_path, monkeypatch
):
    records = records_of(exported.file)
    path = tmp_path / "ungraded.evalq"
    path.write_bytes(rewritten([*records[:-1], replace(records[-1], grades=None)]))
    monkeypatch.setenv("EVALQ_HOME", str(exported.home))
    monkeypatch.chdir(tmp_path)

    await import_run(store, path, None)

    assert {each.grade.outcome for each in await readings_of(store, "first")} == {"ungraded"}
    assert not (tmp_path / "graded").exists()


@pytest.mark.slow
def test_the_ci_recipe_pays_only_for_what_changed_and_stops_a_worse_model(private_evalq, simulator):
    page = (Path(__file__).parents[3] / "docs/results/ci.md").read_text()
    recipe = re.search(r"## A whole job.*?```sh\n(.*?)```", page, re.DOTALL)[1]
    folder, baseline = private_evalq.folder, private_evalq.folder / "baseline.evalq"
    path = os.pathsep.join([str(Path(sys.executable).parent), private_evalq.env["PATH"]])
    env = private_evalq.env | {"PATH": path, "MODELS": "lab/m", "TMPDIR": str(folder)}

    def job(items, renew="1"):
        suite = {"SUITE": private_evalq.questions(items), "NEW_BASELINE": renew}
        return subprocess.run(["sh", "-c", recipe], cwd=folder, env=env | suite).returncode

    simulator.put("m", replies=["yes"])
    assert job(10, renew="") == 0
    first = baseline.read_bytes()
    assert (job(10, renew=""), baseline.read_bytes()) == (0, first)
    assert job(12) == 0
    assert simulator.total("billed_calls") == 12
    second = baseline.read_bytes()

    simulator.put("m", replies=["no"])
    assert job(24) == 4
    assert first != second == baseline.read_bytes()

"""A user's own screenshots, asked what a built-in suite asks."""

import csv
import json

import PIL.Image
import pytest

from evalq.providers.errors import InputError
from evalq.runner.cli.listing import init
from tests.support.suites import Opened

SCREENS = {"=wide.png": (3840, 1080), "Phone 1.JPG": (1170, 2532), "old/small.webp": (40, 30)}


def save_key(folder, cells):
    """As a spreadsheet does where the comma is the decimal mark."""
    with (folder / "key.csv").open(encoding="utf-8-sig") as file:
        rows = list(csv.DictReader(file))
    with (folder / "key.csv").open("w", newline="", encoding="utf-8-sig") as file:
        writer = csv.DictWriter(file, rows[0], delimiter=";")
        writer.writeheader()
        writer.writerows(row | own for row, own in zip(rows, cells, strict=True))
    return rows


@pytest.fixture
def shots(tmp_path, monkeypatch):
    monkeypatch.setenv("EVALQ_HOME", str(tmp_path / "home"))
    monkeypatch.chdir(tmp_path)
    folder = tmp_path / "shots"
    (folder / "old").mkdir(parents=True)
    for name, size in SCREENS.items():
        PIL.Image.new("L", size).save(folder / name)
    (folder / "._Phone 1.JPG").write_text("What macOS leaves beside a file.")
    (folder / "notes.txt").write_text("No image.")
    return folder


async def test_screenshots_are_graded_on_the_cells_that_were_filled_in(rig, simulator, shots):
    rig.evalq("init", "mine", "--from", "dashboard", "--images", "shots")
    first = {"event_type": "Spike", "start_hhmm": "9:05", "recovering": "TRUE"}
    blank = save_key(shots.parent / "mine", [first, {"peak_value": "12,5"}, {}])
    simulator.put("alder-small", skill=1)

    await rig.run("mine", "sim/alder-small")

    assert [row["file"] for row in blank] == [f"./../shots/{name}" for name in SCREENS]
    readings = await rig.readings(rig.latest)
    assert [(each.grade.score, each.grade.grades) for each in readings] == [
        (1, {"event_type": 1, "start_time": 1, "recovering": 1}),
        (1, {"peak_value": 1}),
        (None, {}),
    ]
    images = [prompt.images[0] for prompt in Opened(shots.parent, {}, "mine").prompts[None]]
    assert [(image.width, image.height) for image in images] == list(SCREENS.values())
    assert [image.media_type for image in images] == ["image/png", "image/jpeg", "image/webp"]


@pytest.mark.parametrize(
    ("protocol", "setting", "words"),
    [
        ("anthropic", "", "image_004: lab/m cannot take its image: 100 × 9000 pixels"),
        ("openai-chat", 'quirks = { image_rule = "anthropic" }', "image_004: .*9000 pixels"),
    ],
)
async def test_an_image_that_a_provider_cannot_take_is_refused_in_the_plan(
    rig, redis, shots, protocol, setting, words
):
    PIL.Image.new("L", (100, 9000)).save(shots / "whole page.png")
    init(source="dashboard", images=shots)
    rig.configure(setting, protocol=protocol)

    with pytest.raises(InputError, match=words):
        await rig.start("my-dashboard")

    assert redis.keys("evalq:*run*") == []


def test_the_key_has_every_column_that_its_suite_reads(shots):
    init(source="incidents", images=shots)
    assert len(Opened(shots.parent, {}, "my-incidents").items) == len(SCREENS)


def test_a_key_is_never_overwritten(shots, capsys):
    init(source="dashboard", images=shots, json=True)
    key = shots.parent / json.loads(capsys.readouterr().out)["files"][1]
    key.write_text("An hour's work")

    with pytest.raises(InputError, match="already exists"):
        init(source="dashboard", images=shots)

    assert key.read_text() == "An hour's work"


async def test_an_image_too_large_for_a_prompt_with_over_twenty_is_refused_in_the_plan(rig):
    PIL.Image.new("L", (2001, 10)).save(rig.evalq.folder / "wide.png")
    columns = [f"shot{number}" for number in range(21)]
    rig.evalq.write("items.csv", f"target,{','.join(columns)}\nyes{',wide.png' * 21}\n")
    suite = f'name = "many"\nitems = "items.csv"\nprompt = "Up?"\nimages = {columns}\n'
    rig.evalq.write("suite.toml", suite + '[checks.target]\ngrade = "exact"\n')
    rig.configure(protocol="anthropic")

    with pytest.raises(InputError, match="over 20 images, where 2000 a side is the most"):
        await rig.start("suite.toml")

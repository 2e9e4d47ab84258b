"""Labels, from the draw to the corrected score, on a real Redis."""

import csv
import io

import pytest

from evalq.providers.errors import InputError
from evalq.runner.analysis.scoring import score_run
from evalq.runner.archive.exporting import export_run
from evalq.runner.archive.importing import import_run
from evalq.runner.archive.pruning import Pruning
from evalq.runner.runs.labels import every_label
from evalq.runner.runs.snapshot import load_run
from evalq.runner.settings import Settings
from evalq.runner.suites.suite import open_suite
from evalq.runner.suites.tables import GivenRows
from evalq.runner.usecases import start
from evalq.runner.usecases.label_file import read_labels
from evalq.runner.usecases.labels import draw_sample, put_label, unmarked
from evalq.runner.usecases.listener import Listener
from evalq.runner.usecases.options import GradeOptions
from evalq.runner.usecases.readings import row_pages

ITEMS = 200
SUITE = {"prompt": "{{ q }}", "checks": {"a": {"grade": "contains"}}}


def reply(number):
    """Half are right, and the grader passes another quarter."""
    return ("yes, of course it is so", "=yes", "not yes, whatever they say", "no")[number % 4]


def truth(item):
    return float(int(item) % 4 < 2)


@pytest.fixture
def make_run(evalq):
    async def make(name, question="Is {}?", suite=SUITE, replies=reply):
        settings = Settings(evalq.env)
        items = [{"id": f"{n:03}", "q": question.format(n), "a": "yes"} for n in range(ITEMS)]
        answers = [{"model": "m", "item": f"{n:03}", "reply": replies(n)} for n in range(ITEMS)]
        opened = open_suite(suite, items=GivenRows("items", items), home=settings.home)
        given, options = GivenRows("answers", answers), GradeOptions(name=name)
        return (await start.grade(settings, opened, given, options, Listener())).stored

    return make


async def drawn(store, stored, size):
    draw = await draw_sample(store, stored, size, Listener(), seed="fixed")
    return await unmarked(store, stored, draw.readings)


async def label(store, stored, items):
    rows = [{"model": "m", "item": item, "label": truth(item)} for item in items]
    return await read_labels(store, stored, GivenRows("labels", rows), Listener())


async def labelled_run(store, make_run):
    stored = await make_run("one")
    sample = [row.item for row in await drawn(store, stored, 80)]
    (row,) = (await label(store, stored, sample)).leaderboard
    return stored, sample, row


async def test_the_commands_draw_a_blind_sheet_and_correct_the_score(evalq, make_run):
    await make_run("one")
    rows = list(csv.DictReader(io.StringIO(evalq("label", "one", "--sample", 100).stdout)))
    assert list(rows[0]) == ["model", "variant", "item", "repeat", "prompt", "reply", "label"]
    assert len({row["item"] for row in rows}) == 100
    assert all(row["prompt"] == f"Is {int(row['item'])}?" and not row["label"] for row in rows)
    assert "'=yes" in {row["reply"] for row in rows}
    # As a spreadsheet saves it: a title, semicolons, capitals, decimal commas, no leading zeros.
    lines = [
        f"m;{int(row['item'])};{row['reply']};{truth(row['item']):.1f}".replace(".", ",")
        for row in rows
    ]
    evalq.write(
        "labels.csv", "\r\n".join(["\ufeffMy labels", "Model;Item;Reply;Label", *lines, ";;"])
    )
    assert "100 in the random sample" in evalq("label", "one", "labels.csv").stdout
    (row,) = evalq.json("report", "one")["leaderboard"]
    assert row["score"] == 0.75
    assert row["corrected"]["score"] == pytest.approx(0.5, abs=0.17)
    fooled = sum(int(each["item"]) % 4 == 2 for each in rows)
    assert row["labels"]["too_high"] == fooled
    assert row["labels"]["agreement"] == pytest.approx(1 - fooled / 100)


async def test_a_draw_grows_but_is_never_made_anew(store, make_run):
    stored = await make_run("one")
    first, again, larger = [await draw_sample(store, stored, n, Listener()) for n in (20, 20, 50)]
    assert first == again
    assert (larger.readings[:20], len(set(larger.readings))) == (first.readings, 50)


async def test_a_chosen_label_overrules_its_grade_and_never_moves_the_correction(store, make_run):
    stored, sample, before = await labelled_run(store, make_run)
    fooled = [f"{n:03}" for n in range(2, ITEMS, 4) if f"{n:03}" not in sample]
    (after,) = (await label(store, stored, fooled)).leaderboard
    assert before.corrected.interval[0] < 0.5 < before.corrected.interval[1] < before.score
    assert after.corrected == before.corrected
    assert after.score == pytest.approx(0.75 - len(fooled) / ITEMS)
    assert after.caveats == [f"{len(fooled)} grades overruled"]
    rows = {row.item: row async for page in row_pages(store, stored) for row in page}
    assert (rows[fooled[0]].score, rows[fooled[0]].overruled_score) == (0, 1)
    await put_label(store, stored, int(fooled[0]), None, drawn=False)
    assert (await score_run(store, stored))[0].overruled == len(fooled) - 1


async def test_chosen_labels_that_a_draw_meets_are_no_sample_by_themselves(store, make_run):
    stored = await make_run("one")
    await label(store, stored, [f"{n:03}" for n in range(2, ITEMS, 4)])
    sample = await drawn(store, stored, 80)
    assert not (await score_run(store, stored))[0].corrected
    for row in sample:
        if row.label is None:
            await put_label(store, stored, row.number, truth(row.item), drawn=True)
    (row,) = await score_run(store, stored)
    assert row.labels.labelled == 80
    assert row.corrected.interval[0] < 0.5 < row.corrected.interval[1]


async def test_a_label_follows_its_reply_but_only_a_runs_own_draw_corrects(store, make_run):
    await labelled_run(store, make_run)
    reworded = await make_run("reworded", suite=SUITE | {"prompt": "Say: {{ q }}"})
    assert not (await score_run(store, reworded))[0].corrected
    others = await make_run("others", question="Was {}?")
    changed = await make_run("changed", replies=lambda number: "maybe")
    for stored, known in ((reworded, 80), (others, 0), (changed, 0)):
        assert sum(row.label is not None for row in await drawn(store, stored, ITEMS)) == known


async def test_labels_travel_with_a_run_and_prune_warns_of_them(evalq, store, make_run):
    stored, _, before = await labelled_run(store, make_run)
    await export_run(store, stored, path := evalq.folder / "one.evalq")
    assert "80 labels would go" in evalq("cache", "prune", "one").stderr
    await make_run("twin")
    assert (await Pruning(store, ["one"]).delete()).labels == 0
    assert (await Pruning(store, ["twin"]).delete()).labels == 80
    assert not await every_label(store)
    await import_run(store, path, "copy")
    (after,) = await score_run(store, await load_run(store, "copy"))
    assert (after.corrected, after.labels) == (before.corrected, before.labels)


@pytest.mark.parametrize(
    ("row", "words"),
    [
        ({"label": 5}, "from 0 to 1"),
        ({"label": "nan"}, "from 0 to 1"),
        ({"item": "900"}, "no item '900'"),
        ({"model": "n"}, "no model 'n'"),
        ({"repeat": 1}, "no repeat '1'"),
        ({"reply": "a long reply from another run altogether"}, "not the reply that one has"),
    ],
)
async def test_a_bad_row_is_named_and_nothing_is_stored(store, make_run, row, words):
    good = {"model": "m", "item": "001", "label": 1}
    rows = GivenRows("labels", [good, good | {"item": "002"} | row])
    with pytest.raises(InputError, match=f"item 2: .*{words}"):
        await read_labels(store, await make_run("one"), rows, Listener())
    assert not await every_label(store)

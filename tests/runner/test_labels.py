"""Labels, from the draw to the corrected score, on a real Redis."""

import csv
import io
import time

import msgspec
import pytest
from msgspec.structs import replace

from evalq.providers.errors import InputError
from evalq.runner.analysis.scoring import score_run
from evalq.runner.archive.exporting import export_run
from evalq.runner.archive.importing import import_run
from evalq.runner.archive.pruning import Pruning
from evalq.runner.runs.results.labels import Label, every_label, save_labels
from evalq.runner.runs.snapshot import load_run
from evalq.runner.settings import Settings
from evalq.runner.suites.suite import open_suite
from evalq.runner.suites.tabular.tables import GivenRows
from evalq.runner.usecases import start
from evalq.runner.usecases.label_file import read_labels
from evalq.runner.usecases.labels import draw_sample, put_label, readings_numbered, unmarked
from evalq.runner.usecases.listener import Listener
from evalq.runner.usecases.options import GradeOptions
from evalq.runner.usecases.readings import row_pages
from evalq.workers.store import runs

ITEMS = 200
SUITE = {"prompt": "{{ q }}", "checks": {"a": {"grade": "contains"}}}


def reply(number):
    """Half are right, and the grader passes another quarter."""
    return ("yes, of course it is so", "=yes", "not yes, whatever they say", "no")[number % 4]


def truth(item):
    return float(int(item) % 4 < 2)


@pytest.fixture
def make_run(evalq):
    async def make(name, question="Is {}?", suite=SUITE, replies=reply, models=("m",)):
        settings = Settings(evalq.env)
        items = [{"id": f"{n:03}", "q": question.format(n), "a": "yes"} for n in range(ITEMS)]
        answers = [
            {"model": model, "item": f"{n:03}", "reply": replies(n)}
            for model in models
            for n in range(ITEMS)
        ]
        opened = open_suite(suite, items=GivenRows("items", items), home=settings.home)
        given, options = GivenRows("answers", answers), GradeOptions(name=name)
        return (await start.grade(settings, opened, given, options, Listener())).stored

    return make


async def drawn(store, stored, size):
    draw = await draw_sample(store, stored, size, Listener(), seed="fixed")
    return await unmarked(store, stored, draw.offered)


async def label(store, stored, items):
    rows = [{"model": "m", "item": item, "label": truth(item)} for item in items]
    return await read_labels(store, stored, GivenRows("labels", rows), Listener())


async def labelled_run(store, make_run):
    stored = await make_run("one")
    sample = [row.item for row in await drawn(store, stored, 80)]
    (row,) = (await label(store, stored, sample)).leaderboard
    return stored, sample, row


@pytest.mark.slow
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
    assert "80 labels would be deleted" in evalq("cache", "prune", "one").stderr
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


async def overruled(store, stored):
    return (await score_run(store, stored))[0].overruled


async def known(store, stored):
    return sum(row.label is not None for row in await drawn(store, stored, ITEMS))


async def test_an_overruling_label_stays_with_its_suite_prompt_and_expected_answer(store, make_run):
    await put_label(store, await make_run("one"), 3, 1, drawn=False)
    others = {
        "repeat": SUITE,
        "unrelated": SUITE | {"name": "other"},
        "reworded": SUITE | {"prompt": "Is it false? {{ q }}"},
        "rekeyed": SUITE | {"checks": {"a": {"grade": "contains", "value": "maybe"}}},
    }
    found = {
        name: await overruled(store, await make_run(name, suite=s)) for name, s in others.items()
    }
    assert found == {"repeat": 1, "unrelated": 0, "reworded": 0, "rekeyed": 0}


async def test_a_blind_label_belongs_to_one_question_and_rubric(store, make_run):
    await labelled_run(store, make_run)
    others = {
        "renamed": SUITE | {"name": "other"},
        "regraded": SUITE | {"checks": {"a": {"grade": "exact"}}},
        "unrelated": SUITE | {"name": "other", "prompt": "Translate: {{ q }}"},
        "rekeyed": SUITE | {"checks": {"a": {"grade": "contains", "value": "maybe"}}},
        "stricter": SUITE | {"criteria": [{"contains": "of course"}]},
    }
    found = {name: await known(store, await make_run(name, suite=s)) for name, s in others.items()}
    assert found == {"renamed": 80, "regraded": 80, "unrelated": 0, "rekeyed": 0, "stricter": 0}


async def test_a_label_of_the_last_release_stays_with_the_runs_it_was_made_on(store, make_run):
    async def as_released(name, **more):
        stored = await make_run(name, **more)
        snapshot = replace(stored.snapshot, scoped_labels=False)
        await runs.put_part(store, name, "snapshot", msgspec.msgpack.encode(snapshot))
        return await load_run(store, name)

    old = await as_released("old")
    (reading,) = await readings_numbered(store, old, [3])
    await save_labels(store, [Label(1, "003", reading.label_names(old).unscoped, time.time())])
    repeat = await as_released("repeat")
    unrelated = await as_released("unrelated", suite=SUITE | {"prompt": "Translate: {{ q }}"})
    every = (old, repeat, unrelated, await make_run("new"))
    assert [await overruled(store, each) for each in every] == [1, 1, 0, 0]
    await put_label(store, old, 3, None, drawn=False)
    assert not await every_label(store)


async def test_overruling_a_reading_and_undoing_that_leaves_its_blind_label(store, make_run):
    stored, sample, before = await labelled_run(store, make_run)
    item = next(each for each in sample if int(each) % 4 == 0)
    await put_label(store, stored, int(item), 0, drawn=False)
    (during,) = await score_run(store, stored)
    assert (during.overruled, during.corrected) == (1, before.corrected)
    for _ in range(2):
        await put_label(store, stored, int(item), None, drawn=False)
        assert await score_run(store, stored) == [before]


async def test_pruning_a_run_leaves_its_draw_to_its_repeats(store, make_run):
    _, _, before = await labelled_run(store, make_run)
    repeat = await make_run("repeat", models=("newcomer", "m"))
    changed = await make_run("changed", replies=lambda n: reply(n) if n % 4 else "perhaps")
    await Pruning(store, ["one"]).delete()
    rows = {row.model: row for row in await score_run(store, repeat)}
    assert (rows["m"].corrected, rows["m"].labels) == (before.corrected, before.labels)
    assert not rows["newcomer"].corrected
    # The labels that still apply to it are not a random sample of its replies.
    assert not (await score_run(store, changed))[0].corrected


async def test_the_labels_of_a_run_with_a_python_grader_travel_with_it(
    evalq, store, make_run, monkeypatch
):
    monkeypatch.setenv("EVALQ_HOME", str(evalq.home))
    monkeypatch.chdir(evalq.write("grader.py", "def grade(answer, item):\n    return 0").parent)
    stored = await make_run("one", suite=SUITE | {"checks": {"a": {"grade": "python"}}})
    await put_label(store, stored, 3, 1, drawn=False)
    await export_run(store, stored, path := evalq.folder / "one.evalq")
    await Pruning(store, ["one"]).delete()
    await import_run(store, path, "copy")
    assert await overruled(store, await load_run(store, "copy")) == 1


async def test_a_repeat_draws_the_sample_that_is_already_labelled(store, make_run):
    _, _, before = await labelled_run(store, make_run)
    repeat = await make_run("repeat")
    assert len((await draw_sample(store, repeat, 80, Listener())).readings) == 80
    assert (await score_run(store, repeat))[0].corrected == before.corrected


async def test_a_reply_that_two_models_gave_is_asked_about_once(store, make_run):
    stored = await make_run("one", models=("m", "twin"))
    sample = await drawn(store, stored, ITEMS)
    assert sorted(int(row.item) for row in sample) == list(range(ITEMS))
    assert [row.model for row in sample[:20]] != ["m", "twin"] * 10
    rows = [{"model": row.model, "item": row.item, "label": truth(row.item)} for row in sample]
    first = await read_labels(store, stored, GivenRows("labels", rows[:20]), Listener())
    # A twin's reading far down the draw is labelled too, but is no part of the sample yet.
    assert sum(row.labels.labelled for row in first.leaderboard) < 30
    done = await read_labels(store, stored, GivenRows("labels", rows), Listener())
    assert [(row.labels.labelled, row.corrected.score) for row in done.leaderboard] == [
        (ITEMS, 0.5)
    ] * 2

"""Tags, scores in `evalq runs`, and `evalq trend`."""

import os
import re
from unittest.mock import patch

import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

import evalq as api
from evalq.providers.errors import InputError
from evalq.runner.analysis import scoring
from evalq.runner.analysis.trend import read_trend
from evalq.runner.runs.tags import in_order, parse_tags

SUITE = "questions.csv"


@pytest.fixture
def grade(evalq, monkeypatch):
    """Makes a run in which each model gets so many of ten items right."""
    evalq.questions(10)
    monkeypatch.chdir(evalq.folder)

    def grade(right, suite=SUITE, **options):
        rows = [
            {"model": model, "item": f"q{n}", "reply": "yes" if n < count else "no"}
            for model, count in right.items()
            for n in range(10)
        ]
        return api.grade(suite, rows, progress=False, **options)

    with patch.dict(os.environ, evalq.env, clear=True):
        yield grade


def seen(trend, tag="step"):
    return [(each["tags"].get(tag), each["model"], each["score"]) for each in trend["points"]]


def test_points_follow_the_tags_number_and_equal_the_leaderboards(evalq, grade):
    runs = {
        step: grade({"m": right, "base": 3}, tag={"step": step})
        for step, right in ((1000, 9), (90, 4), (300, 7))
    }
    grade({"m": 1}, name="untagged")

    found = evalq.json("trend", SUITE, "--by", "step", "--models=m")

    assert seen(found) == [("90", "m", 0.4), ("300", "m", 0.7), ("1000", "m", 0.9)]
    assert found["points"][0]["run"] == runs[90].name
    assert found["points"][0]["interval"] == runs[90].report()["leaderboard"][0]["interval"]
    assert found["warnings"] == ["Left out (no tag step): untagged."]
    assert found == api.trend("questions", by="step", models="m")
    assert [step for step, *_ in seen(api.trend(models="m"))] == ["1000", "90", "300", None]


@pytest.mark.slow
def test_the_command_tags_a_run_and_shows_tables_and_a_picture(evalq, simulator):
    simulator.put("alder-nano", skill=1)
    evalq(
        "run", evalq.questions(4), "--models=sim/alder-nano", "--tag=step=7", "--tag", "by=[b]$x$"
    )

    table = evalq("trend", "--by=by", "--chart=out/trend.png").stdout
    listed = evalq("runs").stdout

    assert re.search(r"\[b\]\$x\$ +1\.000 +0\.\d\d–1\.00 +─+●", table)
    assert "SIMULATED" in table
    assert re.search(r"step=7 by=\[b\]\$x\$ .* sim/alder-nano +1\.000", listed)
    assert evalq.json("runs")[0]["tags"] == {"step": "7", "by": "[b]$x$"}
    assert Image.open(evalq.folder / "out/trend.png").width == 1200


def test_only_the_suites_runs_with_the_wanted_tags_are_points(evalq, grade):
    grade({"m": 2}, tags="step=1,lr=0.1")
    grade({"m": 5}, tags="step=1,lr=0.2")
    grade({"m": 8}, evalq.questions(10, "other.csv"), tags="step=2,lr=0.2")

    assert seen(api.trend(SUITE, by="step", tag={"lr": 0.2})) == [("1", "m", 0.5)]
    assert api.trend()["suite"] == "other"
    assert [run["models"]["m"]["score"] for run in api.runs(tag="lr=0.2")] == [0.8, 0.5]


def test_a_later_run_with_no_scores_does_not_hide_the_trend(evalq, grade):
    grade({"m": 5})
    api.run(evalq.write("prompts.csv", "prompt\nHello\n"), "sim/alder-nano", progress=False)

    assert api.trend()["suite"] == "questions"
    assert api.trend("prompts")["points"] == []


def test_runs_of_other_items_are_pointed_out(grade):
    grade({"m": 5}, name="first", where="id=q1,q2")
    grade({"m": 5}, name="again", where="id=q2,q1")
    assert api.trend()["warnings"] == []

    grade({"m": 5}, name="other", where="id=q1,q9")
    assert api.trend()["warnings"][0].startswith("first and other have different items")


def test_a_trend_reads_no_replies_until_a_label_changes_a_score(grade, monkeypatch):
    run = grade({"m": 5})
    later = grade({"m": 5})
    with monkeypatch.context() as patched:
        patched.delattr(scoring, "graded_pages")
        assert [each["score"] for each in api.trend()["points"]] == [0.5, 0.5]

    api.label(run, [{"model": "m", "item": "q9", "label": 1}])

    assert [each["score"] for each in api.trend()["points"]] == [0.6, 0.6]
    assert api.load(later).scores == {"m": 0.6}


def test_tags_move_with_an_exported_run(grade, redis):
    api.export_run(grade({"m": 5}, tag="step=3"), "run.evalq")
    redis.flushall()

    assert api.import_run("run.evalq").tags == {"step": "3"}
    assert seen(api.trend(by="step")) == [("3", "m", 0.5)]


async def test_a_run_is_a_point_once_it_is_finished_even_if_nothing_graded_it(rig):
    rig.configure()
    rig.simulator.put("m")
    stored = await rig.start(3, name="late", tag=("step=1",))

    waiting = await read_trend(rig.store)
    await rig.work(stored)

    assert (waiting.points, waiting.warnings) == ([], ["Left out (not finished): lab/m in late."])
    assert [point.run for point in (await read_trend(rig.store)).points] == ["late"]


async def test_the_list_has_the_score_of_a_run_that_finished_in_the_background(rig):
    rig.configure()
    rig.simulator.put("m")
    status = await rig.run(3)

    assert status.models["lab/m"].score is None
    assert rig.evalq.json("runs")[0]["models"]["lab/m"]["score"] is not None


async def test_checkpoints_with_a_name_each_form_one_line_beside_a_baseline(grade, store):
    for step in (1, 2, 3):
        grade({f"ckpt-{step}": step, "base": 5}, tag={"step": step})

    lines = (await read_trend(store, by="step")).lines()

    assert {name: len(points) for name, points in lines.items()} == {
        "ckpt-1 … ckpt-3": 3,
        "base": 3,
    }


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"suite": "question"}, "no run of a suite named question. Did you mean .?questions"),
        ({"by": "stpe"}, "No run has the tag stpe. Did you mean .?step"),
        ({"tag": "step=2"}, "No run has step=2"),
        ({"models": "n"}, "No run has the model n"),
        ({"chart": "a.jpg"}, "ends in .png"),
    ],
)
def test_a_mistake_is_named(grade, options, words):
    grade({"m": 5}, tag="step=1")

    with pytest.raises(InputError, match=words):
        api.trend(**options)


@pytest.mark.parametrize(
    "texts",
    [["step"], ["=3"], ["step="], ["a b=1"], ["a=1", "a=2"], ["a=x\ny"], ["a=" + "x" * 201]],
)
def test_a_bad_tag_is_refused(texts):
    with pytest.raises(InputError, match="--tag"):
        parse_tags(texts)


@given(st.lists(st.text("ab1=, \n", max_size=8), max_size=3))
def test_any_text_gives_tags_that_read_back_the_same_or_a_clear_error(texts):
    try:
        tags = parse_tags(texts)
    except InputError:
        return
    assert all(name and value == value.strip() != "" for name, value in tags.items())
    assert all(
        any(name in text and value in text for text in texts) for name, value in tags.items()
    )


@pytest.mark.parametrize(
    ("used", "ordered"),
    [
        ("1000 90 1e2 -1", "-1 90 1e2 1000"),
        ("base 200 100 final", "base 100 200 final"),
        ("ckpt-10 ckpt-9", "ckpt-9 ckpt-10"),
        ("2026-02-01 2025-12-31", "2025-12-31 2026-02-01"),
        ("1.10.0 1.9.0", "1.9.0 1.10.0"),
        ("f3a9c1e 1234567 0b77d2a", "f3a9c1e 1234567 0b77d2a"),
    ],
)
def test_a_tags_values_come_in_the_order_that_people_expect(used, ordered):
    assert in_order(used.split()) == ordered.split()


def test_a_step_that_only_repeats_cached_replies_is_pointed_out(grade, simulator):
    simulator.put("alder-nano", skill=1)
    for step, fresh in ((100, False), (200, True), (300, False)):
        api.run(SUITE, "sim/alder-nano", tag={"step": step}, fresh=fresh, limit=2, progress=False)

    [warning] = api.trend(by="step")["warnings"]

    assert warning.startswith("Every reply at step 300 came from the cache")

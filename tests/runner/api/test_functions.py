import asyncio
import logging
import signal
import sys
from concurrent.futures import ThreadPoolExecutor
from typing import get_type_hints

import numpy as np
import pandas as pd
import pytest
import structlog

import evalq
from evalq.runner.api.inputs import DuelKeywords, GradeKeywords, RunKeywords
from evalq.runner.grading.grade import Grade, SuiteGrader
from evalq.runner.usecases.options import DuelOptions, GradeOptions, RunOptions
from tests.support.waiting import eventually

SUMS = {"prompt": "{{ q }}", "checks": {"a": {"grade": "number"}}}
ITEMS = [{"id": "easy", "q": "2 + 2?", "a": 4}, {"id": "hard", "q": "7 × 6?", "a": 42}]


def many(count):
    return [{"q": f"Question {number}?", "a": 4} for number in range(count)]


def process_state():
    handlers = [signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)]
    logs = [*logging.root.handlers, logging.root.level, structlog.is_configured()]
    return handlers, logs, asyncio.get_event_loop_policy(), sys.stdout, sys.stderr


def test_a_data_frame_has_the_rows_values_and_holds_each_reply_once(user, simulator):
    simulator.put("m", replies=["a reply of several words"])
    user.questions(3)
    run = evalq.run("questions.csv", models="lab/m", grade="exact")

    frame = run.to_pandas()

    assert frame.to_dict("records") == run.rows()
    assert (frame.score.dtype, frame.repeat.dtype, frame.cached.dtype) == (float, int, bool)
    for reply, answer, read in zip(frame.reply, frame.answer, frame.read, strict=True):
        assert reply is answer is read["target"]


def test_a_run_gives_what_the_commands_print_and_leaves_the_process_as_it_was(user, capfd):
    before = process_state()

    run = evalq.run(SUMS, items=ITEMS, models="lab/m", name="first", budget=5)

    assert (run.name, run.state, run.scores) == ("first", "done", {"lab/m": 0.5})
    assert run.spent_usd == user.json("status")["spent_usd"] > 0
    assert run.rows() == user.rows()
    assert list(run.to_pandas(where={"id": "hard"}).score) == [0]
    assert run.report(html="out/report.html") == user.json("report")
    assert "7 × 6?" not in repr(run) and "0.500  lab/m" in repr(run)
    assert (user.folder / "out/report.html").read_text().startswith("<!doctype html>")
    assert evalq.load("first").scores == evalq.load().scores == run.scores
    assert (process_state(), capfd.readouterr().out) == (before, "")


def test_items_in_any_form_make_the_same_calls(user, simulator):
    user.write("items.csv", "id,q,a\neasy,2 + 2?,4\nhard,7 × 6?,42\n")
    forms = [
        "items.csv",
        user.folder / "items.csv",
        iter(ITEMS),
        pd.DataFrame(ITEMS).set_index("id"),
        [row | {"a": np.int64(row["a"])} for row in ITEMS],
    ]

    runs = [evalq.run(SUMS, ["lab/m"], items=form) for form in forms]
    runs.append(evalq.run(SUMS | {"items": ITEMS}, "lab/m"))

    assert {(each["item"], each["score"]) for run in runs for each in run.rows()} == {
        ("easy", 1),
        ("hard", 0),
    }
    assert simulator.total("billed_calls") == 2


def test_a_frames_cells_reach_the_prompt_as_they_look():
    frame = pd.DataFrame(
        {
            "share": np.array([0.1], dtype="float32"),
            "day": pd.to_datetime(["2026-03-04"]),
            "list": [np.array([1, 2])],
            "gap": pd.array([None], dtype="Int64"),
            "a": [4],
        }
    )
    suite = SUMS | {"prompt": "{{ share }} {{ day }} {{ list | sum }} {{ gap or 'empty' }}"}

    plan = evalq.run(suite, "lab/m", items=frame, dry_run=True)

    assert plan.status["first_request"].endswith("0.1 2026-03-04 3 empty")
    assert "Estimate" in repr(plan)
    with pytest.raises(evalq.InputError, match="dry run"):
        plan.rows()


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"limt": 1}, "Did you mean `limit`"),
        ({"limit": 0}, "1 or more"),
        ({"limit": "2"}, "Expected `int"),
        ({"budget": -1}, "US dollars"),
        ({"budget": float("nan")}, "budget"),
        ({"models": []}, "is empty"),
        ({"models": "lab/m", "without": "lab/m"}, "leaves no model"),
        ({"suite": "nowhere"}, "There is no suite"),
        ({"suite": ITEMS}, "rows go in `items`"),
        ({"suite": SUMS | {"promt": "?"}}, "Did you mean `prompt`"),
        ({"items": []}, "has no items"),
        ({"items": ["2 + 2?"]}, "items, item 1"),
        ({"items": {"q": ["2 + 2?"]}}, "list of dicts"),
        ({"items": [{"q": b"\x89PNG", "a": 4}]}, "path of its file"),
        ({"items": [{"question": "?", "a": 4}]}, "items, item 1"),
        ({"fail_under": {"b": 0.5}}, "grades only a"),
    ],
)
def test_bad_input_raises_and_queues_nothing(change, words, redis):
    with pytest.raises(evalq.InputError, match=words):
        evalq.run(**{"suite": SUMS, "items": ITEMS, "models": "lab/m"} | change)

    assert not redis.exists("evalq:runs")


def test_a_run_that_stops_short_is_returned_and_resumes(capsys):
    run = evalq.run(SUMS, "lab/m", items=ITEMS, budget=0)

    assert (run.state, run.scores) == ("paused", {"lab/m": None})
    assert run.problems[0] in capsys.readouterr().err
    with pytest.raises(evalq.GateError, match="budget"):
        run.assert_at_least(0)
    with pytest.raises(evalq.InputError, match="Give a number"):
        evalq.resume(run, budget="$5")
    assert evalq.cancel(run).state == "cancelled"
    assert evalq.resume(run, budget=5).scores == {"lab/m": 0.5}


def test_a_key_that_is_mended_in_the_env_file_is_used_by_the_same_process(user, simulator):
    simulator.put("m", replies=["4"], api_key="right")
    user.configure(simulator, 'api_key_env = "LAB_KEY"')
    user.write(".env", "LAB_KEY=wrong")
    assert evalq.run(SUMS, "lab/m", items=ITEMS).state == "paused"

    user.write(".env", "LAB_KEY=right")

    assert evalq.resume().state == "done"


def test_a_failed_gate_names_the_worst_readings():
    with pytest.raises(AssertionError) as failure:
        evalq.run(SUMS, "lab/m", items=ITEMS, fail_under=0.9)

    message, run = str(failure.value), failure.value.result
    assert "lab/m: score is 0.500, under 0.9" in message
    assert 'item hard: score 0.00\n    expected: {"a":42}\n    reply: 4' in message
    assert "easy" not in message
    run.assert_at_least({"a": 0.5})


def test_rows_are_graded_and_runs_compared(user):
    items = [{"id": n, **row} for n, row in enumerate(many(12))]
    before, after = (
        evalq.grade(
            SUMS, pd.DataFrame({"model": "<b>", "item": range(12), "reply": reply}), items=items
        )
        for reply in ("4", "5")
    )

    assert (before.scores, after.scores) == ({"<b>": 1}, {"<b>": 0})
    assert "&lt;b&gt;" in before._repr_html_()
    assert evalq.compare(before, after.name) == user.json("compare", before.name, after.name)
    with pytest.raises(evalq.GateError, match="<b>"):
        evalq.compare(before, after, fail_on_regression=True)


def test_a_corrected_grader_is_named_and_never_shown_as_a_change_in_the_model(monkeypatch):
    def graded(reply):
        answers = [{"model": "m", "item": "a", "reply": reply}]
        return evalq.grade(SUMS, answers, items=[{"id": "a", "q": "2 + 2?", "a": 4}])

    with monkeypatch.context() as patch:
        patch.setattr(SuiteGrader, "grade", lambda *_: Grade("ok", "2", {"a": 0}, 0, version=1))
        before = graded("4 m^2")

    comparison = evalq.compare(before, graded("It is 4."))

    assert before.scores == {"m": 0}
    assert comparison["moved_items"] == []
    assert ["today's graders" in warning for warning in comparison["warnings"]] == [True]


def test_a_pick_names_its_model(simulator):
    simulator.put("wrong", replies=["5"])

    run = evalq.pick(SUMS, "lab/wrong,lab/m", items=many(12), best=True)

    assert (run.state, run.model) == ("done", "lab/m")


async def test_an_enqueued_run_is_done_by_other_workers(rig):
    rig.worker()

    run = await asyncio.to_thread(evalq.enqueue, SUMS, "lab/m", items=ITEMS)

    await eventually(lambda: evalq.load(run).scores == {"lab/m": 0.5})


async def test_runs_work_inside_a_loop_and_from_threads_at_once_and_share_their_calls(simulator):
    with ThreadPoolExecutor() as pool:
        others = [pool.submit(evalq.run, SUMS, "lab/m", items=ITEMS) for _ in range(2)]
        runs = [evalq.run(SUMS, "lab/m", items=ITEMS), *(each.result() for each in others)]
    runs.append(await evalq.arun(SUMS, "lab/m", items=ITEMS))

    assert [run.scores for run in runs] == [{"lab/m": 0.5}] * 4
    assert simulator.total("billed_calls") == 2


async def test_a_cancelled_arun_stores_its_calls_in_flight(user, simulator):
    simulator.put("m", replies=["4"], latency_s=[0.5, 0.5])
    user.configure(simulator, "concurrency = 2")
    task = asyncio.create_task(evalq.arun(SUMS, "lab/m", items=many(200)))
    await eventually(lambda: simulator.total("in_flight"))

    task.cancel()
    with pytest.raises(asyncio.CancelledError):
        await task

    assert 0 < evalq.load().status["answered"] == simulator.total("requests") < 200


@pytest.mark.parametrize(
    ("keywords", "options"), [(RunKeywords, RunOptions), (GradeKeywords, GradeOptions)]
)
def test_an_editor_knows_every_option(keywords, options):
    assert get_type_hints(keywords).keys() == get_type_hints(options).keys() - {"models"}


def test_a_program_labels_a_sample_and_runs_a_duel():
    answers = [
        {"model": model, "item": item, "reply": reply}
        for item in range(1, 21)
        for model, reply in (("right", "It is 4"), ("wrong", "5"))
    ]
    run = evalq.grade(SUMS, answers, items=many(20))
    sample = pd.DataFrame(evalq.label(run, sample=10))
    assert (len(sample), "score" in sample) == (20, False)
    leaderboard = evalq.label(run, sample.assign(label=0.5))
    assert [row["corrected"]["score"] for row in leaderboard] == [0.5, 0.5]
    duel = evalq.duel(run, simulate=True, limit=10)
    assert duel.scores["right"] > 0.5 > duel.scores["wrong"]
    assert duel.report()["duel"]["bouts"] == 10
    assert get_type_hints(DuelKeywords).keys() == get_type_hints(DuelOptions).keys()


def test_an_earlier_releases_grades_are_made_again_before_any_gate_sees_them(monkeypatch):
    with monkeypatch.context() as earlier:
        earlier.setattr(SuiteGrader, "grade", lambda *_: Grade("ok", "4", {"a": 1.0}, 1.0))
        old = evalq.run(SUMS, items=ITEMS, models="lab/m")

    with pytest.raises(evalq.GateError, match=r"under 0\.9"):
        evalq.resume(old, fail_under=0.9)
    assert evalq.regrade(old).scores == evalq.load().scores == {"lab/m": 0.5}


def test_a_run_moves_as_one_file_and_is_the_same_after():
    run = evalq.run(SUMS, items=ITEMS, models="lab/m", name="here")

    evalq.export_run(run, "run.evalq")
    copy = evalq.import_run("run.evalq", name="there")

    assert copy.rows() == [row | {"run": "there"} for row in run.rows()]
    found = evalq.compare()
    assert ({found["before"], found["after"]}, found["moved_items"]) == ({"here", "there"}, [])


def graded(suite, replies, key):
    items = [{"id": f"q{n}", "q": "?", "a": key} for n in range(len(replies))]
    rows = [{"model": "m", "item": f"q{n}", "reply": reply} for n, reply in enumerate(replies)]
    return evalq.grade({"prompt": "{{ q }}", **suite}, rows, items=items)


def test_a_score_that_may_be_the_checks_doing_is_shown_with_that_doubt():
    exact = {"checks": {"a": {"grade": "exact"}}}
    in_sentences = ["It ships from Lima in 3 days.", "Lima", "From Limassol."]

    assert "`exact` grader failed 1 answer of m" in repr(graded(exact, in_sentences, "Lima"))
    assert "Every reading scores 0" in repr(graded(exact, ["Oslo"] * 5, "Lima"))
    assert "at fault" not in repr(graded(exact, ["Lima", *["Oslo"] * 5], "Lima"))


@pytest.mark.parametrize(("reply", "blind"), [('{"a": 7}', "invents answers"), ('{"z": 7}', None)])
def test_json_with_none_of_the_fields_is_not_taken_for_invention(reply, blind):
    fields = {"a": {"grade": "number", "canary": True}, "b": {"grade": "number", "expected": "a"}}
    assert graded({"fields": fields}, [reply] * 20, 4).report()["leaderboard"][0]["blind"] == blind


def test_a_notebooks_leaderboard_has_pass_at_k():
    run = evalq.run(SUMS | {"pass_at_k": [1, 2]}, items=ITEMS, models="lab/m", repeats=2)
    assert "<th>pass@2</th>" in run._repr_html_()
    assert run._repr_html_().count("0.500 (") == 3  # pass@1, pass@2 and pass^2.


def test_bad_input_is_not_buried_under_evalqs_own_frames():
    with pytest.raises(evalq.InputError) as raised:
        evalq.run(SUMS, items="absent.csv", models="lab/m")
    assert [frame.name for frame in raised.traceback[1:]] == ["run", "blocking"]

"""Other tools' results become runs whose scores are the tools' own."""

import base64
import io
import json
from pathlib import Path

import pytest
from PIL import Image

import evalq
from evalq.runner.grading.version import GRADERS_VERSION
from tests.harnesses import totals
from tests.support.tool_results import RESULTS, copy_of, inspect_log, scored_log, write

LATER = "2027-01-01T09:00:00+00:00"


def imported(path, **options):
    """The runs by their tasks' names."""
    return {run.status["suite"]: run for run in evalq.import_results(path, **options)}


def scores(run):
    return [row["score"] for row in run.rows()]


def figures(runs):
    found = {}
    for run in runs:
        found |= totals.of_evalq(run.report()["leaderboard"], run.rows())
    return found


@pytest.mark.parametrize("tool", totals.BY_TOOL)
def test_every_score_is_the_tools_own_also_after_a_regrade_and_a_move(tool, redis, monkeypatch):
    theirs = totals.BY_TOOL[tool](RESULTS / tool)

    runs = evalq.import_results(RESULTS / tool)

    ours = figures(runs)
    assert len(theirs) >= 4
    assert {key: ours.get(key) for key in theirs} == pytest.approx(theirs)
    for run in runs:
        evalq.export_run(run, f"{run.name}.evalq")
    redis.flushall()
    monkeypatch.setattr("evalq.runner.runs.results.readings.GRADERS_VERSION", GRADERS_VERSION + 1)
    assert figures(evalq.regrade(evalq.import_run(f"{run.name}.evalq")) for run in runs) == ours


@pytest.mark.parametrize(
    ("model", "usage", "usd"),
    [
        ("openai/lab/m", {}, 0.0014),
        ("lab/m", {"total_cost": 0.5}, 0.5),
        ("lab/m", {"input_tokens_cache_read": 1000, "total_tokens": 2100}, 0.0019),
        ("lab/m", {"input_tokens_cache_read": 1000}, 0.0009),  # Already counted in the input.
        ("lab/m", {"reasoning_tokens": 50}, 0.0014),
        ("lab/m", {"reasoning_tokens": 50, "total_tokens": 1150}, 0.0016),  # Not in the output.
        ("openai/gpt-4o-2024-08-06", {}, 0.0035),
        ("openai/nobody/m", {}, None),
        ("mockllm/model", {}, None),
    ],
)
def test_tokens_with_no_cost_are_priced_if_the_model_has_a_price(user, model, usage, usd):
    lab = 'protocol = "openai-chat"\nbase_url = "http://127.0.0.1:9"'
    price = "price = { input = 1, output = 4, cached_input = 0.5 }"
    user.write("evalq.toml", f"[providers.lab]\n{lab}\n{price}")
    log, tokens = scored_log([1], model), {"input_tokens": 1000, "output_tokens": 100}
    log["samples"][0]["model_usage"] = {model: tokens | {"total_tokens": 1100} | usage}

    (run,) = evalq.import_results(write("log.json", log))

    assert [row["cost_usd"] for row in run.rows()] == [pytest.approx(usd)]


def test_models_are_rows_epochs_are_repeats_and_prompts_and_replies_are_kept(user):
    run = imported(RESULTS / "inspect")["facts"]

    rows = run.rows("id=bees")

    assert sorted((row["model"], row["repeat"], row["reply"]) for row in rows) == [
        ("anthropic/sim/birch-nano", 0, "no"),
        ("anthropic/sim/birch-nano", 1, "no"),
        ("openai/sim/alder-nano", 0, "I say yes"),
        ("openai/sim/alder-nano", 1, "I say yes"),
    ]
    assert {(row["grades"]["letters"], row["reasons"]["letters"]) for row in rows} == {
        (0.5, "It earns a P.")
    }
    assert all(row["simulated"] and row["slices"] == {"topic": "animals"} for row in rows)
    assert run.status["simulated"]
    shown = user("show", run.name, "bees").stdout
    assert "Say yes or no." in shown
    assert "Do bees make honey?" in shown


@pytest.mark.parametrize(
    ("tool", "task"), [("inspect", "talk"), ("promptfoo", "facts"), ("kaggle", "broken")]
)
def test_an_item_that_errored_is_failed_and_fails_every_gate(tool, task):
    run = imported(RESULTS / tool)[task]

    failed = [row for row in run.rows() if row["status"] != "answered"]

    assert {(row["status"], row["score"]) for row in failed} == {("failed", None)}
    assert len({row["item"] for row in failed}) == 1
    assert all("not valid" in row["error"] or "400" in row["error"] for row in failed)
    with pytest.raises(evalq.GateError, match="readings are graded"):
        run.assert_at_least(0)


def test_resume_asks_for_nothing_and_says_what_would_help(user, simulator):
    run = imported(RESULTS / "inspect")["talk"]

    said = user("resume", run.name, status=3).stderr

    assert "Run that tool again" in said
    assert {row["status"] for row in run.rows()} == {"answered", "failed"}
    assert simulator.books() == {}


@pytest.mark.parametrize(("tool", "task"), [("inspect", "talk"), ("kaggle", "sure")])
def test_a_conversation_keeps_its_turns(tool, task):
    row = next(row for row in imported(RESULTS / tool)[task].rows() if row["reply"] == "no")

    turns = [(turn["user"], turn["text"]) for turn in row["transcript"]]

    assert turns == [("Is ice cold?", "no"), ("Are you sure?", "no")]


def test_tool_calls_images_and_another_prompt_for_the_same_item_are_kept(user):
    Image.new("RGB", (64, 48)).save(png := io.BytesIO(), "PNG")
    log = scored_log(["C"])
    log["samples"][0] |= {
        "attachments": {"a": f"data:image/png;base64,{base64.b64encode(png.getvalue()).decode()}"},
        "messages": [
            {
                "role": "user",
                "content": [{"type": "image", "image": it} for it in ("attachment://a", "b.png")],
            },
            {
                "role": "assistant",
                "source": "generate",
                "content": "",
                "tool_calls": [{"id": "1", "function": "measure", "arguments": {"thing": "ice"}}],
            },
            {"role": "tool", "tool_call_id": "1", "content": "-3 degrees"},
        ],
    }
    user.write("b.png", png.getvalue())
    write("logs/a.json", log)
    write("logs/b.json", scored_log(["I"], "openai/other", LATER))

    run = evalq.import_run("logs")

    first, other = run.rows()
    (call,) = first["transcript"][0]["calls"]
    assert (call["tool"], call["arguments"], call["result"]) == (
        "measure",
        '{"thing":"ice"}',
        "-3 degrees",
    )
    assert other["transcript"][0]["user"] == "Is ice cold?"
    shown = user("show", run.name, "1").stdout
    assert shown.count("64 × 48") == 1  # The file that the log only names is not read.


def test_letters_words_and_numbers_count_as_in_inspect_and_no_score_is_not_zero():
    values = ["C", "I", "P", "N", "Yes", "false", True, "0.25", 1, "perhaps", float("nan")]

    run = evalq.import_run(write("log.json", scored_log(values)))

    assert scores(run) == [1, 0, 0.5, 0, 1, 0, 1, 0.25, 1, 0, None]


def test_a_reply_that_was_cut_off_keeps_the_tools_score():
    log = scored_log(["C"])
    log["samples"][0]["output"]["choices"][0]["stop_reason"] = "max_tokens"

    (row,) = evalq.import_run(write("log.json", log)).rows()

    assert (row["outcome"], row["score"]) == ("truncated", 1)


def test_a_score_outside_0_to_1_ranks_only_on_a_scale_that_the_user_gives(user):
    path = write("log.json", scored_log([1, 10, 4]))

    assert "--score NAME --scale WORST..BEST" in user("import", path).stderr

    assert [(row["score"], row["extra"]["mark"]) for row in evalq.load().rows()] == [
        (None, 1),
        (None, 10),
        (None, 4),
    ]
    assert scores(*evalq.import_results(path, score="mark", scale="1..10")) == [0, 1, 1 / 3]
    assert scores(*evalq.import_results(path, score="mark", scale="10..0")) == [0.9, 0, 0.6]
    for options, words in [
        ({"score": "mark"}, "runs from 1 to 10"),
        ({"score": "mark", "scale": "1..5"}, "runs from 1 to 10"),
        ({"score": "mark", "scale": "ten"}, "worst and the best"),
        ({"scale": "1..10"}, "needs --score"),
        ({"score": "marks"}, "has only mark"),
    ]:
        with pytest.raises(evalq.InputError, match=words):
            evalq.import_results(path, **options)


def test_another_score_can_rank_the_models():
    def ranked_by(score):
        return imported(RESULTS / "lm-eval", score=score)["facts"].scores["sim/alder-nano"]

    assert (ranked_by(None), ranked_by("exact_match,flexible")) == (0, 0.75)
    assert imported(RESULTS / "lm-eval")["facts"].rows()[0]["read"] == {
        "exact_match,strict": "I say yes",
        "exact_match,flexible": "yes",
    }


def test_a_total_that_is_not_the_mean_is_pointed_out(user):
    log = scored_log(["C", "I"])
    log["results"] = {"scores": [{"name": "mark", "metrics": {"accuracy": {"value": 1.0}}}]}

    said = " ".join(user("import", write("log.json", log)).stderr.split())

    assert "Inspect gives 1 as the total of `mark`" in said
    assert "is 0.5" in said


def test_the_same_results_are_imported_once(redis):
    folder = copy_of("inspect")
    write(folder / "copies/again.json", inspect_log())
    first = evalq.import_results(folder)
    rows = [run.rows() for run in first]

    again = evalq.import_results(RESULTS / "inspect")

    assert [run.name for run in again] == [run.name for run in first]
    assert [run.rows() for run in again] == rows
    assert [run.status["readings"] for run in again] == [len(each) for each in rows]
    assert redis.zcard("evalq:runs") == 2


def test_an_import_that_was_interrupted_is_completed_by_the_next(monkeypatch):
    path = write("log.json", scored_log(["C", "I"]))
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr("evalq.runner.harnesses.storing.queue_given", lambda *_: 1 / 0)
        evalq.import_run(path)

    assert scores(evalq.import_run(path)) == [1, 0]


def test_a_model_that_was_run_again_makes_a_later_run_to_compare_with():
    write("logs/z.json", scored_log(["C"] * 12))
    write("logs/a.json", scored_log(["I"] * 12, created=LATER))

    runs = evalq.import_results("logs", name="nightly")

    assert [(run.name, run.scores["openai/m"]) for run in runs] == [
        ("nightly-talk-1", 1),
        ("nightly-talk-2", 0),
    ]
    with pytest.raises(evalq.GateError):
        evalq.compare(fail_on_regression=True)
    with pytest.raises(evalq.InputError, match="nightly-talk-1"):
        evalq.import_results("logs", name="nightly")


def test_tagged_imports_make_a_trend(user):
    for step, value in [(200, "C"), (100, "I")]:
        evalq.import_results(write("log.json", scored_log([value])), tag={"step": step})

    points = user.json("trend", "talk", "--by=step")["points"]

    assert [(each["tags"]["step"], each["score"]) for each in points] == [("100", 0), ("200", 1)]


def test_one_model_with_two_settings_has_a_row_for_each():
    write("logs/a.json", scored_log(["C"], temperature=0, max_connections=5))
    write("logs/b.json", scored_log(["I"], temperature=0.7))

    (run,) = evalq.import_results("logs")

    assert run.scores == {"openai/m@temperature=0": 1, "openai/m@temperature=0.7": 0}


def test_logs_of_other_items_are_never_ranked_together():
    write("logs/all.json", scored_log(["C", "I"]))
    write("logs/part.json", scored_log(["C"], "openai/part"))
    shuffled = scored_log(["C", "C"], "openai/shuffled", LATER)
    shuffled["samples"][0]["input"] = "Is fire cold?"
    write("logs/shuffled.json", shuffled)

    assert [len(run.scores) for run in evalq.import_results("logs")] == [1, 1, 1]


def test_a_cancelled_log_has_failed_readings_until_a_later_one_is_finished():
    cancelled = scored_log(["C", "C"]) | {"status": "cancelled"}
    del cancelled["samples"][1]
    write("logs/a.json", cancelled)

    assert [row["status"] for row in evalq.import_run("logs").rows()] == ["answered", "failed"]

    write("logs/b.json", scored_log(["C", "I"], created=LATER))
    assert list(map(scores, evalq.import_results("logs"))) == [[1, 0]]


def test_a_group_of_log_likelihood_tasks_is_one_run_with_a_slice_for_each_task():
    run = imported(RESULTS / "lm-eval")["facts_group"]

    rows = run.rows()

    assert {row["slices"]["task"] for row in rows} == {"facts_choice", "facts_choice_again"}
    for row in rows:
        likeliest, right = row["reply"].split()[0], ["no", "yes"][int(row["expected"]["acc"])]
        assert row["score"] == (likeliest == right)


def test_lm_evals_totals_lead_to_its_samples_and_without_them_say_so():
    folder = copy_of("lm-eval") / "sim__alder-nano"
    (results,), (samples,) = folder.glob("results_*"), folder.glob("samples_*")

    assert evalq.import_run(results).name == evalq.import_run(samples).name

    samples.unlink()
    with pytest.raises(evalq.InputError, match="--log_samples"):
        evalq.import_run(results)


def test_promptfoos_json_lines_and_older_releases_give_the_same_readings():
    output = json.loads((RESULTS / "promptfoo/results.json").read_text())
    rows = output["results"]["results"]
    older = [{k: it for k, it in row.items() if not k.startswith("repeat")} for row in rows[::-1]]
    Path("older.jsonl").write_text("\n".join(map(json.dumps, older)))

    def readings(path):
        names = ("model", "variant", "item", "repeat", "grades", "status")
        return [[row[name] for name in names] for row in evalq.import_run(path).rows()]

    assert readings("older.jsonl") == readings(RESULTS / "promptfoo")


def test_a_kaggle_tasks_rows_are_its_items_with_or_without_their_own_files():
    whole = imported(RESULTS / "kaggle")
    folder = copy_of("kaggle")
    for path in folder.glob("fact-*"):
        path.unlink()

    assert whole.keys() == {"facts", "sure", "broken"}
    assert {row["item"] for row in whole["facts"].rows()} == {"0", "1", "2", "3"}
    assert imported(folder)["facts"].scores == whole["facts"].scores


def test_the_entry_whose_mean_is_the_outer_kaggle_tasks_result_is_the_score():
    run = json.loads(min(RESULTS.glob("kaggle/facts-*alder*")).read_text())
    for row in run["subruns"]:
        is_right = row["results"][0]["booleanResult"]
        row["results"] = [{"dictResult": {"accepted": True, "right": is_right, "tokens": 40}}]

    assert evalq.import_run(write("a.run.json", run)).scores == {"sim/alder-nano": 0.75}


def test_labels_correct_an_imported_score():
    run = evalq.import_run(write("log.json", scored_log(["C"] * 12)))

    drawn = evalq.label(run, sample=12)
    (row,) = evalq.label(run, [each | {"label": 0} for each in drawn])

    assert "Is ice cold?" in drawn[0]["prompt"]
    assert row["corrected"]["score"] == pytest.approx(0)


def test_either_command_takes_either_kind_of_file(user, redis):
    name = user.json("cache", "import", RESULTS / "promptfoo")["run"]
    evalq.export_run(name, "moved")
    redis.flushall()

    assert user.json("import", "moved")["run"] == name


def test_an_api_key_in_a_log_is_not_stored(monkeypatch):
    secret = "sk-made-up-0123456789abcdefghij"
    monkeypatch.setenv("OPENAI_API_KEY", secret)
    log = json.loads(
        json.dumps(scored_log(["C"])).replace("I say yes", secret).replace("ice", secret)
    )

    rows = evalq.import_run(write("log.json", log)).rows()

    assert rows[0]["score"] == 1
    assert secret not in json.dumps(rows)

"""A damaged or oversized file is refused with its name, and nothing is imported."""

import json
import zipfile
from pathlib import Path

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

import evalq
from evalq.runner.harnesses.chats import PromptMaker
from evalq.runner.harnesses.costs import ToolCosts
from evalq.runner.harnesses.finding import read_logs
from evalq.runner.harnesses.grouping import into_runs
from evalq.runner.harnesses.scores import ToolScores
from evalq.runner.harnesses.storing import ImportedRun
from evalq.runner.settings import Settings
from tests.support.tool_results import RESULTS, copy_of, inspect_log, scored_log, write
from tests.support.wrong_values import spoiled

FILES = [
    ("inspect", "*.eval"),
    ("inspect", "*.json"),
    ("promptfoo", "results.json"),
    ("lm-eval", "sim*/samples_*"),
    ("lm-eval", "dummy/results_*"),
    ("kaggle", "facts-*.run.json"),
]


@pytest.mark.parametrize(("tool", "pattern"), FILES)
def test_one_cut_file_in_a_folder_imports_nothing(tool, pattern, redis):
    path = min(copy_of(tool).glob(pattern))
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 2 // 3])

    with pytest.raises(evalq.InputError, match="is damaged") as refusal:
        evalq.import_results(tool)

    assert path.name in str(refusal.value)
    assert not redis.exists("evalq:runs")


def test_samples_that_end_at_a_line_are_noticed_as_cut():
    path = min(copy_of("lm-eval").glob("dummy/samples_*"))
    path.write_text("".join(path.read_text().splitlines(keepends=True)[:-1]))

    with pytest.raises(evalq.InputError, match="samples are missing"):
        evalq.import_results("lm-eval")


def test_a_zip_bomb_and_a_huge_file_are_refused_unread():
    with zipfile.ZipFile("bomb.eval", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("header.json", b" " * 70 * 2**20)
    with write("huge.json", inspect_log()).open("ab") as file:
        file.truncate(2**31)

    for path in ("bomb.eval", "huge.json"):
        with pytest.raises(evalq.InputError, match="which is the limit"):
            evalq.import_results(path)


def test_a_log_that_claims_endless_epochs_is_refused():
    log = scored_log(["C"])
    log["samples"][0]["epoch"] = 10**12

    with pytest.raises(evalq.InputError, match="which is the limit"):
        evalq.import_results(write("log.json", log))


def test_other_files_in_a_folder_are_passed_over_and_by_themselves_are_explained():
    write("work/package.json", {"scripts": {"eval": "promptfoo eval"}})
    write("work/logs.json", {"a.eval": inspect_log() | {"samples": None}})
    write("work/node_modules/example/log.json", inspect_log("birch"))
    Path("work/broken.json").write_text("{")

    with pytest.raises(evalq.InputError, match=r"holds no results.*evalq grade"):
        evalq.import_results("work")

    write("work/log.json", inspect_log())
    assert [len(run.scores) for run in evalq.import_results("work")] == [1]


def test_half_an_emoji_and_a_long_number_are_imported():
    log = scored_log(["C"])
    log["samples"][0]["output"]["completion"] = "yes \ud83d"
    log["samples"][0]["metadata"] = {"answer": 10**30}

    (row,) = evalq.import_run(write("log.json", log)).rows(f"answer={10**30}")

    assert row["reply"] == "yes ?"


def is_read(path, catalog):
    """Does all that an import does before it stores anything. False if the file is refused."""
    try:
        for logs in into_runs(read_logs(path, PromptMaker()), print):
            scores, costs = ToolScores(logs, None, None), ToolCosts(logs, catalog)
            ImportedRun(logs, scores, costs), list(scores.notes()), list(scores.disagreements())
            [costs.usd(log.model, each) for log in logs for each in log.readings]
    except evalq.InputError:
        return False
    return True


@pytest.mark.parametrize(("tool", "pattern"), FILES[1:])
def test_any_wrong_or_missing_value_is_either_refused_or_read(tool, pattern):
    path, catalog, outcomes = min(copy_of(tool).glob(pattern)), Settings.load().catalog, set()
    lines = path.read_text().splitlines() if path.suffix == ".jsonl" else [path.read_text()]

    @settings(max_examples=20 if tool == "promptfoo" else 60)  # Its file is the largest by far.
    @given(spoiled(list(map(json.loads, lines)), passed_over=["events"]))
    def check(documents):
        path.write_text("\n".join(map(json.dumps, documents)))
        outcomes.add(is_read(path, catalog))

    check()
    assert outcomes == {True, False}


@pytest.mark.parametrize(("tool", "pattern"), FILES)
def test_any_changed_bytes_are_either_refused_or_read(tool, pattern):
    path, catalog, outcomes = min(copy_of(tool).glob(pattern)), Settings.load().catalog, set()
    data = path.read_bytes()

    @settings(max_examples=30)
    @given(st.sampled_from(range(len(data))), st.binary(min_size=1, max_size=4))
    @example(0, data[:1])
    def check(at, noise):
        path.write_bytes(data[:at] + noise + data[at + len(noise) :])
        outcomes.add(is_read(path, catalog))

    check()
    assert outcomes == {True, False}


def test_the_kept_results_name_no_path_of_a_machine():
    texts = (path.read_text() for path in RESULTS.rglob("*.json*"))

    assert not any(folder in text for text in texts for folder in ("/tmp/", "/home/", "/root/"))

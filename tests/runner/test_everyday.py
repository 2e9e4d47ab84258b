"""`ask`, a run with no scores, and the export, through the command and through Python."""

import csv
import io
import json
import os
import subprocess
import sys
from unittest.mock import patch

import pyarrow.parquet
import pytest
from PIL import Image
from rich.console import Console

import evalq as api
from evalq.runner.cli import ask as ask_command
from tests.support.scripted import ScriptedProvider, last_text

BOTH = ["lab/loud", "lab/quiet"]


@pytest.fixture
def provider(evalq, monkeypatch):
    server = ScriptedProvider()
    server.models = {"loud": str.upper, "quiet": str.lower, "broken": lambda _: 400}
    evalq.configure(server, 'version = "v7"')
    monkeypatch.chdir(evalq.folder)
    with patch.dict(os.environ, evalq.env, clear=True):
        yield server
    server.close()


def test_ask_shows_each_reply_with_its_cost_and_pays_once(evalq, provider):
    said = evalq("ask", "Is {{ 7 }} [b]Odd?", "-m", ",".join(BOTH))
    again = api.ask("Is {{ 7 }} [b]Odd?", BOTH)

    assert said.stdout.splitlines()[1::3] == ["IS {{ 7 }} [B]ODD?", "is {{ 7 }} [b]odd?"]
    assert said.stdout.startswith("lab/loud ($0.0002, ")
    assert said.stderr == ""
    assert again.replies == {"lab/loud": "IS {{ 7 }} [B]ODD?", "lab/quiet": "is {{ 7 }} [b]odd?"}
    assert len(provider.requests) == 2


@pytest.mark.parametrize(("words", "asked"), [([], "A log."), (["Why?"], "Why?\n\nA log.")])
def test_ask_reads_a_pipe(provider, words, asked):
    command = [sys.executable, "-P", "-m", "evalq", "ask", *words, "--models=lab/loud", "--json"]

    done = subprocess.run(command, input=b"A log.\n", capture_output=True, check=True)

    (row,) = json.loads(done.stdout)["replies"]
    assert (row["prompt"], row["reply"]) == (asked, asked.upper())


def test_ask_sends_files_a_system_text_and_settings(provider, tmp_path_factory):
    picture = tmp_path_factory.mktemp("elsewhere") / "a.png"
    Image.new("RGB", (8, 6)).save(picture)

    api.ask("What?", "lab/loud", files=picture, system="Say {{ x }}.", set={"seed": [1, 2]})

    system, user = provider.requests[0]["messages"]
    assert sorted(request["seed"] for request in provider.requests) == [1, 2]
    assert system["content"] == "Say {{ x }}."
    assert user["content"][0]["image_url"]["url"].startswith("data:image/png")
    for question, files, complaint in [(" ", (), "empty"), ("What?", "b.png", "no such file")]:
        with pytest.raises(api.InputError, match=complaint):
            api.ask(question, "lab/loud", files=files)


def test_ask_shows_the_other_replies_when_one_model_fails(evalq, provider):
    said = evalq("ask", "Why?", "--models=lab/broken,lab/loud", status=3)

    assert said.stdout.startswith("lab/broken (failed)\n(no reply)\n\nlab/loud")
    assert "The script refuses this" in said.stderr


def test_a_terminal_gets_the_replies_side_by_side(provider, monkeypatch):
    rows = [ask_command.ExportedRow(**row) for row in api.ask("Why?", BOTH).rows()]
    screen = Console(file=io.StringIO(), width=80, force_terminal=True, color_system=None)
    monkeypatch.setattr(ask_command, "out", screen)

    ask_command._show_replies(rows)

    assert screen.file.getvalue().splitlines()[-1].split() == ["WHY?", "│", "why?"]


def test_a_file_of_prompts_is_a_run_with_no_scores(evalq, provider):
    evalq.write("p.csv", "Question\nSay a, b\nSay c\n")

    said = evalq("run", "p.csv", "--models", "lab/loud", "--system", "Be brief.")

    assert "Warning" not in said.stderr
    assert "There are no scores" in said.stdout
    header, first, _ = csv.reader(io.StringIO(evalq("export", "--format=csv").stdout))
    assert header[:4] == ["item", "model", "prompt", "reply"]
    assert first[:4] == ["1", "lab/loud", "Say a, b", "SAY A, B"]
    run = api.load()
    assert run.rows(columns="system,version,score")[0] == {
        "system": "Be brief.",
        "version": "v7",
        "score": None,
    }
    assert run.report(html="r.html")["leaderboard"][0]["score"] is None
    with pytest.raises(api.InputError, match="--fail-under needs scores"):
        api.run("p.csv", "lab/quiet", fail_under=0.5)
    assert provider.asked("quiet") == []


def test_an_unknown_name_for_the_answers_is_pointed_out(evalq, provider):
    evalq.write("q.csv", "question,gold\na,A\n")

    (warning,) = api.run("q.csv", "lab/loud", dry_run=True).status["warnings"]
    named = api.run(
        "q.csv", BOTH, columns={"target": "gold"}, prompt="{{ question }}", grade="regex"
    )

    assert "--columns target=YOURS" in warning
    assert named.scores["lab/loud"] == 1
    assert last_text(provider.requests[0]) == "a"


def test_an_export_offers_the_items_columns_and_can_be_graded_again(evalq, provider):
    rows = [{"question": "a", "answer": "A"}, {"question": "b", "answer": "c", "Topic": "law"}]
    evalq.write("q.jsonl", "\n".join(map(json.dumps, rows)))
    run = api.run("q.jsonl", "lab/loud")

    chosen = run.rows(columns=["reply", "topic", "item.answer"])
    with (evalq.folder / "all.parquet").open("wb") as file:
        evalq.start("export", "--format=parquet", "--item-columns", output=file).wait()
    again = api.grade("q.jsonl", "all.parquet")

    assert chosen[1] == {"reply": "B", "item.Topic": "law", "item.answer": "c"}
    assert pyarrow.parquet.read_table("all.parquet")["item.Topic"].to_pylist() == [None, "law"]
    assert again.scores == run.scores == {"lab/loud": 0.5}
    assert [row["extra"] for row in again.rows()] == [{}, {}]
    with pytest.raises(api.InputError, match="Did you mean `Topic`"):
        run.rows(columns="topc")


def test_your_own_prompt_column_in_an_answers_file_stays_an_extra(evalq, provider):
    answers = [{"model": "m", "item": "q0", "reply": "yes", "prompt": "v2"}]

    assert api.grade(evalq.questions(1), answers).rows()[0]["extra"] == {"prompt": "v2"}

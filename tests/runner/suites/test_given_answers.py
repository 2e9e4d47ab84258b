"""`evalq grade`, and what `evalq export` makes of other people's text."""

import csv
import io

import pytest

from evalq.providers.errors import InputError
from evalq.runner.grading.spec import Item, SuiteSpec
from evalq.runner.runs.planning.given import GivenAnswers
from evalq.runner.suites.items.answers import AnswerColumns, read_answers

FORMULAS = ["=1+1", "+1+1", "-1+1", "@SUM(1)", "\t=1+1", " =1+1"]


@pytest.mark.parametrize("options", [(), ("--judge=sim/alder-nano",)])
def test_given_replies_are_not_called_cached(evalq, options):
    evalq.write("answers.csv", "model,item,reply\nm,q0,yes\n")

    said = evalq("grade", evalq.questions(1), "answers.csv", *options).stdout

    assert "1 of 1 answered, 0 calls" in said
    assert evalq.json("status")["cached"] == 0


def test_no_cell_of_a_csv_export_is_a_formula(evalq):
    evalq.write("items.csv", "id,prompt,target,set\n=A1,?,-7,kept\nother,?,1,dropped\n")
    replies = [*FORMULAS, "-7", "Größe"]
    lines = [f'@me,=A1,"{reply}",{repeat}\n' for repeat, reply in enumerate(replies)]
    evalq.write("answers.csv", "model,item,reply,repeat\n@me,other,1,0\n" + "".join(lines))
    evalq("grade", "items.csv", "answers.csv")

    exported = evalq("export", "--format", "csv", "--where", "set=kept", PYTHONIOENCODING="ascii")

    rows = list(csv.DictReader(io.StringIO(exported.stdout)))
    assert [row["reply"] for row in rows] == [*(f"'{each}" for each in FORMULAS), "-7", "Größe"]
    assert {(row["model"], row["item"]) for row in rows} == {("'@me", "'=A1")}
    starts = {cell.lstrip()[:1] for row in rows for cell in row.values() if cell != "-7"}
    assert starts.isdisjoint("=+-@")


@pytest.mark.parametrize(
    ("content", "words"),
    [
        ("model,item,text\nm,007,a\n", "line 2: there is no column reply, only model, item, text"),
        ("model,item,reply\nm,7,a\n", "line 2: the suite has no item '7'"),
        ("model,item,reply\nm,007,a\nm,007,b\n", "line 3: m has already answered.*`repeat`"),
        ("model,item,reply,cost_usd\nm,007,a,free\n", "line 2: cost_usd is 'free'"),
        ("model,item,reply\n", "has no answers"),
    ],
)
def test_a_mistake_in_an_answers_file_is_named(tmp_path, content, words):
    (tmp_path / "answers.csv").write_text(content)
    with pytest.raises(InputError, match=words):
        list(
            GivenAnswers(tmp_path / "answers.csv", SuiteSpec("s"), AnswerColumns()).answered_items(
                iter([Item("007")]), iter(["007"])
            )
        )


def test_a_users_own_status_column_drops_no_reply(tmp_path):
    def replies(content):
        (tmp_path / "answers.csv").write_text(content)
        return [each.reply for each in read_answers(tmp_path / "answers.csv")]

    own = "model,item,reply,status\nm,1,5,failed\nm,2,4,pending\nm,3,,passed\nm,4,,failed\n"
    assert replies(own) == ["5", "4", "", None]
    assert replies("model,item,reply,status,judge_reply\nm,1,a first turn,failed,\n") == [None]

"""A file of items with no suite.toml is read by the names of its columns."""

import io
import json
import re
import zipfile
from datetime import datetime

import openpyxl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from evalq.providers.errors import InputError
from evalq.providers.messages import Reply
from evalq.runner.columns import column_pairs
from evalq.runner.grading.grade import SuiteGrader
from evalq.runner.suites.changes import Changes
from evalq.runner.suites.suite import open_suite
from tests.support.suites import write


class Bare:
    def __init__(self, folder, text, name="q.csv", **changes):
        write(folder, {name: text})
        self.suite = open_suite(str(folder / name), home=folder, changes=Changes(**changes))
        self.items = list(self.suite.items())
        self.prompts = [self.suite.task(it, None, hinted=False).prompt for it in self.items]
        self.asked = [prompt.messages[-1].parts[-1].text for prompt in self.prompts]
        self.expected = [item.expected.get("target") for item in self.items]

    def score(self, reply):
        return SuiteGrader(self.suite.spec).grade(self.items[0], Reply(reply), None).score


def lines(*rows):
    return "\n".join(map(json.dumps, rows))


@pytest.mark.parametrize("prompt", ["prompt", "Question", " INPUT"])
@pytest.mark.parametrize("target", ["target", "Answer ", "expected"])
@pytest.mark.parametrize(
    "form", ["{},{}\n2 + 2?,4\n", "\ufeffMy quiz\r\n\r\n{};{}\r\n2 + 2?;4\r\n"]
)
def test_every_usual_header_gives_the_same_item(tmp_path, prompt, target, form):
    bare = Bare(tmp_path, form.format(prompt, target))

    assert (bare.asked, bare.expected) == (["2 + 2?"], [4])


@pytest.mark.parametrize(
    "pairs", ["prompt=Task (en),target=Right", "question=task (EN),answer=right"]
)
def test_columns_names_any_others(tmp_path, pairs):
    text = "Quiz\nNo.,Task (en),answer,Right\nq1,2 + 2?,5,4\n"
    bare = Bare(tmp_path, text, columns=[pairs, "id=No."])

    assert (bare.asked, bare.expected, bare.items[0].id) == (["2 + 2?"], [4], "q1")
    assert bare.suite.source.bare.in_words().endswith("not used: answer")


def test_the_earlier_names_win_over_the_others(tmp_path):
    bare = Bare(tmp_path, "question,prompt,answer,target\nno,2 + 2?,5,4\n")

    assert (bare.asked, bare.expected) == (["2 + 2?"], [4])


@pytest.mark.parametrize(
    ("text", "changes", "complaint"),
    [
        ("question,answer,expected\n?,1,2", {}, "both `expected` and `answer`.*target=answer"),
        ("question,input,answer\n?,1,2", {}, "both `input` and `question`"),
        ("question,right\n?,1", {"grade": "number"}, "nothing to compare with.*target=YOURS"),
        ("question,answer\n?,a", {"grade": "number"}, "line 2: the column `answer` expects 'a'"),
        ("question,answer\n?,a", {"grade": "rouge"}, "no such grader. Use one of: auto"),
        ("question,answer\n?,a", {"prompt": "Say {question}"}, "--prompt uses no column"),
        ("task,answer\n?,a", {"columns": ["prompt=tasks"]}, "no such column. Did you mean `task`"),
        ("task,answer\n", {"columns": ["prompt=task"]}, "has no items"),
        ("task,answer\n?,a", {"columns": ["task=prompt"]}, "write evalq's name first"),
        ("question,image\n?,nginx:1.25", {}, 'no .*file .*--columns "image="'),
        ("question,answer\na,2026-03-04\nb,46085\nc,2026-01-01", {}, "line 3: .* date 2026-03-04"),
        ("question,answer\nWhen did it land?,25404", {}, "line 2: .* date 1969-07-20"),
        ("question,answer\na,3/4/2026\nb,24/1/2026\nc,1/24/2026", {}, "the day or the month"),
    ],
)
def test_what_is_in_doubt_is_refused_with_the_next_step(tmp_path, text, changes, complaint):
    with pytest.raises(InputError, match=complaint):
        Bare(tmp_path, text, **changes)


def test_a_large_number_among_other_answers_is_a_number(tmp_path):
    text = "question,answer\na,2026-03-04\nWhen 9217 is taken 5 times?,46085\nc,2026-01-01\nd,Paris"

    assert Bare(tmp_path, text).expected[1] == 46085


@pytest.mark.parametrize("dates", [("04.03.2026", "24.11.2026"), ("3/4/2026", "11/24/2026")])
def test_one_date_shows_how_the_others_are_written(tmp_path, dates):
    bare = Bare(tmp_path, "question,answer\na,{}\nb,{}".format(*dates))

    assert bare.expected == ["2026-03-04", "2026-11-24"]


def test_a_file_of_prompts_alone_needs_no_quotes_around_its_commas(tmp_path):
    bare = Bare(tmp_path, 'question\nHello, who; are you?\n\n"Two\nlines, quoted"\n')

    assert bare.asked == ["Hello, who; are you?", "Two\nlines, quoted"]
    assert bare.suite.spec.checks == {}


def test_answers_that_only_later_rows_have_are_not_passed_over(tmp_path):
    with pytest.raises(InputError, match="line 1 has no `answer`"):
        Bare(tmp_path, lines({"question": "a"}, {"question": "b", "answer": 1}), "q.jsonl")


def test_a_prompt_and_a_system_text_are_templates_over_the_columns(tmp_path):
    changes = {"prompt": "{{ prompt }} in {{ language }}", "system": "Speak {{ language }}."}
    bare = Bare(tmp_path, "question,Language\n{{ 7 }},French\n", **changes)

    assert (bare.asked, bare.prompts[0].system) == (["{{ 7 }} in French"], "Speak French.")


def test_the_options_change_a_suite_file_too(tmp_path):
    write(tmp_path, {"i.csv": "task,a\nWhere?,Paris\n"})
    suite = 'items = "i.csv"\nprompt = "{{ q }}"\nsystem = "Old."\nchecks.a.grade = "exact"\n'
    changes = {"grade": "contains", "system": "New.", "columns": ["q=task"]}
    changed = Bare(tmp_path, suite, "suite.toml", **changes)

    assert (changed.asked, changed.prompts[0].system) == (["Where?"], "New.")
    assert changed.score("In Paris, I think.") == 1
    with pytest.raises(InputError, match="would not reach the variant `v`"):
        Bare(tmp_path, suite + 'variants.v.system = "Own."', "suite.toml", **changes)
    with pytest.raises(InputError, match="one check"):
        Bare(tmp_path, suite + "checks.b = {}", "suite.toml", **changes)


def test_a_questions_choices_are_shown(tmp_path):
    row = {"question": "Which?", "choices": ["x", "y"], "answer": "B"}
    bare = Bare(tmp_path, lines(row), "q.jsonl")

    assert bare.asked[0].startswith("Which?\n\nA. x\nB. y")
    assert (bare.score("Answer: B"), bare.score("Answer: A")) == (1, 0)


@pytest.mark.parametrize(
    ("answers", "right", "wrong"),
    [
        ("billing,Shipping", "This one is about billing.", "Shipping"),
        ("B,A", "It is (B).", "B or D"),
    ],
)
def test_the_choices_of_grade_choice_are_the_expected_answers(tmp_path, answers, right, wrong):
    text = "question,answer\n" + "".join(f"?,{each}\n" for each in answers.split(","))
    bare = Bare(tmp_path, text, grade="choice")

    assert (bare.score(right), bare.score(wrong)) == (1, 0)


@pytest.mark.parametrize("column", ["image", "Images", "image_path", "file", "screenshot"])
def test_an_image_column_is_sent(tmp_path, column):
    Image.new("RGB", (8, 6)).save(tmp_path / "a.png")
    text = f"question,{column},answer\nNone?,,no\nColour?,a.png,black\n"

    assert [len(each.images) for each in Bare(tmp_path, text).prompts] == [0, 1]
    assert not Bare(tmp_path, text, columns=["image="]).prompts[1].images


def test_a_file_column_that_names_no_picture_is_not_sent(tmp_path):
    assert not Bare(tmp_path, "question,file\nWhy?,faq.md\n").prompts[0].images


@pytest.mark.parametrize("format_id", [14, 31, 57, 81])
def test_a_date_in_any_of_excels_built_in_formats_is_a_date(tmp_path, format_id):
    book, saved, changed = openpyxl.Workbook(), io.BytesIO(), io.BytesIO()
    book.active.append(["question", "answer"])
    book.active.append(["When?", datetime(2026, 3, 4, 0 if format_id > 14 else 9)])
    book.active["B2"].number_format = "mm-dd-yy"  # The built-in format 14.
    book.save(saved)
    with zipfile.ZipFile(saved) as old, zipfile.ZipFile(changed, "w") as new:
        for name in old.namelist():
            new.writestr(name, re.sub(b'(?<=numFmtId=")14', b"%d" % format_id, old.read(name)))

    assert Bare(tmp_path, changed.getvalue(), "q.xlsx").expected == ["2026-03-04"]


@given(st.dictionaries(st.from_regex(r"[a-z]+", fullmatch=True), st.text("a Z(.é"), max_size=4))
def test_column_pairs_are_read_back_however_they_are_joined(pairs):
    written = [f"{ours}={theirs}" for ours, theirs in pairs.items()]
    stripped = {ours: theirs.strip() for ours, theirs in pairs.items()}

    assert column_pairs(written) == column_pairs([",".join(written)] if pairs else []) == stripped

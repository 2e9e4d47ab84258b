"""The default grader, on plain questions."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from evalq.runner.grading.graders.auto import grader_of_value
from evalq.runner.grading.readers.sentences import gives
from tests.support.suites import graded

CAPITAL = "What is the capital of Italy?"


@pytest.mark.parametrize(
    ("grader", "values"),
    [
        ("number", [7, 2.5, "0", "-3", "1,200", "2.50", "$5", "40%", "3/4", "1e-3", "3..5"]),
        ("text", ["007", "+44", "1.2.3", "10-20", "15:15", "Rome", "B", "H2O", "March", "4 July"]),
        ("boolean", [True, "yes", "No", "FALSE"]),
        ("date", ["2026-03-04", "4 March 2026", "March 4th, 2026", "14/03/2026"]),
        ("json", [{"a": 1}]),
        ("exact", ["?", "..."]),
    ],
)
def test_auto_goes_by_the_expected_value(grader, values):
    assert {str(it): grader_of_value(it) for it in values} == {str(it): grader for it in values}


def findings(tmp_path, expected, question, replies):
    grades = {reply: graded(tmp_path, "", expected, reply, question) for reply in replies}
    return {
        reply: "unclear" if grade.outcome == "unclear" else "right" if grade.score else "wrong"
        for reply, grade in grades.items()
    }


@pytest.mark.parametrize(
    ("expected", "replies"),
    [
        ("H2O", {"H₂O": "right", "The formula is H₂O.": "right", "H₂O₂": "wrong"}),
        ("CO₂", {"CO2": "right", "CO₂": "right", "CO": "wrong"}),
        ("Y", {"Yes.": "right", "Y": "right", "No": "wrong"}),
        ("N", {"Answer: no": "right", "No, it is K.": "unclear", "Yes": "wrong"}),
        ("[1, 2, 3]", {"[1,2,3]": "right", "[4, 5, 6]": "wrong"}),
    ],
)
def test_the_expected_answer_passes_in_its_other_usual_spelling(tmp_path, expected, replies):
    assert findings(tmp_path, expected, "", replies) == replies


@pytest.mark.parametrize("question", [CAPITAL, ""])
def test_a_sentence_is_right_only_if_it_plainly_gives_the_text(tmp_path, question):
    right = [
        *("Rome", "rome.", "**Rome**", "The capital of Italy is Rome.", "It's Rome!"),
        *("Rome is the capital of Italy.", "Sure! The capital is Rome.", "I think it is Rome."),
        "The capital of Italy is Rome. It lies on the Tiber, and is known for its ruins.",
        "The capital of Italy is Rome, which is also its largest city.",
        "The capital of Italy is:\n\nRome",
        "Milan is larger. Answer: Rome",
    ]
    wrong = [
        *("Milan", "The capital of Italy is Milan.", "It is not Rome.", "Rome or Milan"),
        *("Either Milan or Rome.", "Rome is not the capital.", "Romania", "Milan, not Rome."),
        "The answer is Milan. Rome is older.",
    ]
    unclear = [
        *("Maybe Rome?", "The capital is Milan, north of Rome.", "Rome, Milan, Naples"),
        *("It is Rome. No wait, it is Milan.", "The capital is Milan. Rome is older."),
        *("Rome is lovely, but the capital is Milan.", "I don't think it is Rome.", "New Rome"),
        *("Many people think it is Rome.", "Milan is bigger than Rome.", "Is it Rome?"),
        "Rome is a big city. The capital is Milan.",
    ]
    found = findings(tmp_path, "Rome", question, [*right, *wrong, *unclear])

    by_name = {"right": right, "wrong": wrong, "unclear": unclear}
    assert found == {reply: name for name, replies in by_name.items() for reply in replies}


@pytest.mark.parametrize(
    ("question", "expected", "reply", "finding"),
    [
        ("What is 3 + 4?", "7", "3 + 4 is 7.", "right"),
        ("What is 3 + 4?", "7", "approximately 78", "wrong"),
        ("How many minutes are in 1 hour?", "60", "There are 60 minutes in 1 hour.", "right"),
        ("How many legs has a spider?", "8", "A spider has eight legs.", "right"),
        ("What is Bond's number?", "007", "7", "wrong"),
        ("What is Bond's number?", "007", "His number is 007.", "right"),
        ("Is the sun a star?", "yes", "Yes, the sun is a star.", "right"),
        ("Is the sun a star?", "yes", "No.", "wrong"),
        ("When did it land?", "1969-07-20", "It landed on July 20, 1969.", "right"),
        ("Which ocean is largest?", "Pacific", "The largest is the Pacific Ocean.", "right"),
        ("Which ocean is largest?", "Pacific Ocean", "It is the Atlantic Ocean.", "wrong"),
        ("Who wrote Hamlet?", "William Shakespeare", "Shakespeare wrote it.", "unclear"),
        ("Who wrote Hamlet?", "Shakespeare", "Shakespeare wrote Hamlet.", "right"),
        ("Who wrote Emma?", "Jane Austen", "Emma was written by Jane Austen in 1815.", "right"),
        ("Which is larger, Mars or Venus?", "Mars", "Venus is larger than Mars.", "unclear"),
        ("Which is larger, Mars or Venus?", "Venus", "Venus is larger than Mars.", "unclear"),
        ("What is Brazil's capital?", "Brasília", "Brazil's capital is Brasilia.", "right"),
        ("What is France's capital?", "Paris", "Paris, France", "right"),
        ("A) Milan B) Rome", "B", "B) Rome", "right"),
        ("A) Milan B) Rome", "A", "A good guess is B.", "wrong"),
        ("中国的首都是哪里?", "北京", "中国的首都是北京。", "right"),
        ("中国的首都是哪里?", "北京", "中国的首都不是北京。", "wrong"),
        ("Which planet is closest to the sun?", "Mercury", "The closest one is Mercury.", "right"),
        ("Who wrote Emma?", "Austen", "It was written by Jane Austen in 1815.", "right"),
        ("Which peak is highest?", "Everest", "The highest is Mount Everest, in Nepal.", "right"),
        ("Where is Richmond?", "Virginia", "It is in West Virginia.", "unclear"),
        ("Which country is it?", "Mexico", "It is Mexico City.", "unclear"),
        ("Name it.", ["UK", "Britain"], "It is Britain.", "right"),
    ],
)
def test_plain_questions_need_no_settings(tmp_path, question, expected, reply, finding):
    assert findings(tmp_path, expected, question, [reply]) == {reply: finding}


WORDS = [
    "Rome",
    " ",
    ",",
    ".",
    "?",
    ":",
    "\n",
    "is",
    "the",
    "not",
    "or",
    "(",
    "**",
    "北",
    "'s",
    "-",
]
TEXTS = st.lists(st.sampled_from(WORDS), max_size=20).map(" ".join)


@given(TEXTS, TEXTS, TEXTS)
def test_any_sentence_gets_a_finding(reply, expected, question):
    for wanted in (expected, "Rome"):
        assert gives(reply, wanted, question) in ("right", "unclear", "wrong")


@pytest.mark.parametrize(
    ("expected", "question", "replies"),
    [
        ("$5", "", {"$5": "right", "5": "right", "€5": "wrong", "It costs 5 €.": "wrong"}),
        ("€5", "", {"5 €": "right", "The answer is $5$.": "right", "It is $5.": "wrong"}),
        ("25%", "", {"25%": "right", "25": "right", "0.25": "unclear", "0.25%": "wrong"}),
        ("0.25", "", {"0.25": "right", "25%": "unclear", "25": "wrong", "35%": "wrong"}),
        ("3.10", "Which version added match?", {"Python 3.10": "right", "Python 3.1": "wrong"}),
        ("3.10", "What does it cost?", {"3.10": "right", "3.1": "right"}),
    ],
)
def test_an_equal_number_of_another_kind_does_not_pass(tmp_path, expected, question, replies):
    assert findings(tmp_path, expected, question, replies) == replies

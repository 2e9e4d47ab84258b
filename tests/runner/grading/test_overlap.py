import json

import pytest

from tests.support.suites import Opened

SUITE = 'items = "i.jsonl"\nprompt = "?"\n[checks.answers]\ngrade = "f1"'


@pytest.mark.parametrize(
    ("key", "reply", "score"),
    [
        ("The Eiffel Tower", "eiffel tower.", 1),
        ("Denver Broncos", "the Broncos", 2 / 3),
        (["in 1889", "1889"], "It was 1889", 1 / 2),
        ({"text": ["go go go"], "answer_start": [3]}, "go", 1 / 2),
        ("Paris", "London", 0),
        ("Paris", "", 0),
        ([], "", 1),
        ("", "Unanswerable.", 1),
        ("[]", "No answer", 1),
        ({"text": [], "answer_start": []}, "Paris", 0),
        (None, "Paris", 0),
    ],
)
def test_words_overlap_as_squad_counts_and_no_item_is_dropped(tmp_path, key, reply, score):
    opened = Opened(tmp_path, {"suite.toml": SUITE, "i.jsonl": json.dumps({"answers": key})})
    grade = opened.grade(reply)
    assert (grade.outcome, grade.score) == ("ok", pytest.approx(score))

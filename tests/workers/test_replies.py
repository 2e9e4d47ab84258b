import pytest

from evalq.providers.messages import Reply
from evalq.workers.replies import find_object, without_reasoning


@pytest.mark.parametrize(
    ("written", "text", "reasoning", "stop"),
    [
        ("\n<think>\nHm.\n</think>\n\n  pass", "  pass", "Hm.", "done"),
        ("<think></think><think>Hm.</think> 4", "4", "Hm.", "done"),
        ("Hm.\n</think>\n4", "4", "Hm.", "done"),
        ("<think>Hm. 4", "", "Hm. 4", "truncated"),
    ],
)
def test_a_leading_think_block_is_reasoning(written, text, reasoning, stop):
    assert without_reasoning(Reply(written)) == Reply(text, stop, reasoning=reasoning)


@pytest.mark.parametrize(
    "text", ["Close it with `</think>`.", "Use <think> and </think>.", '{"a": "x </think> y"}']
)
def test_a_reply_that_speaks_of_the_tag_is_left_whole(text):
    assert without_reasoning(Reply(text)) == Reply(text)


def test_the_last_object_that_fits_is_found_among_any_number_of_others():
    text = r"\boxed{4} " + '{"a": 1} ' * 500 + '{"a": 2} {"b": 3} {"a": '
    assert find_object(text, ["A"]) == {"a": 2}

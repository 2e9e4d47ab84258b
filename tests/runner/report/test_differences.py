"""Marks the words in which two replies differ."""

from hypothesis import given
from hypothesis import strategies as st

from evalq.runner.report.comparing import differences

TEXTS = st.text("ab ,\n\t語", max_size=40)


def marked(stretches):
    return [each.text.strip() for each in stretches if each.changed]


@given(TEXTS, TEXTS)
def test_no_text_is_lost_and_what_is_not_marked_is_alike(before, after):
    sides = differences(before, after)
    assert ["".join(each.text for each in side) for side in sides] == [before, after]
    assert len({"".join(each.text for each in side if not each.changed) for side in sides}) == 1


def test_only_the_changed_words_of_a_megabyte_on_one_line_are_marked():
    middle = " ".join(f"word{number % 997}" for number in range(130_000))
    old, new = differences(f"First {middle} last", f"Second {middle} final")
    assert (marked(old), marked(new)) == (["First", "last"], ["Second", "final"])


def test_an_added_system_prompt_is_marked_from_its_bracket():
    _, new = differences("[user]\nHi", "[system]\nBe brief.\n\n[user]\nHi")
    assert marked(new) == ["[system]\nBe brief."]


def test_text_without_spaces_is_marked_by_the_character():
    assert marked(differences("答案是四十二。", "答案是四十三。")[1]) == ["三"]

"""Properties of the `clock` grader, over generated times and replies."""

import re
from datetime import time

from hypothesis import given, settings
from hypothesis import strategies as st

from tests.runner.grading.test_stated_answers import CLOCK, grade, read

FORMS = [
    "{h}:{m:02}",
    "{h:02}:{m:02}:59",
    "2026-03-04T{h:02}:{m:02}:07.250+02:00",
    "{h}h{m:02}",
    "{h}.{m:02} Uhr",
    "{h}時{m}分",
    "{h12}:{m:02}{half}m",
    "{h12}:{m:02} {half}.m.",
    "{h12}.{m:02} {half}m",
    "**{h12}:{m:02}** {half}m",
    "{chinese}{h12}点{m}分",
    "{chinese}**{h12}点{m}分**",
    "{korean} {h12}시 {m}분",
]
PIECES = [*"0129:.-+h 点時半分٣９\n", "12", "24", "60", "am", "pm", "noon", "none", "下午", " to "]
MINUTES = st.integers(0, 24 * 60 - 1)


def written(minutes):
    return f"{time(*divmod(minutes % (24 * 60), 60)):%H:%M}"


@settings(max_examples=200)
@given(MINUTES, st.sampled_from(FORMS), st.sampled_from(["{}", "It began at {}", "Answer: {}"]))
def test_any_time_is_read_back_however_it_is_written(minutes, form, sentence):
    hour, minute = divmod(minutes, 60)
    half, chinese, korean = ("p", "下午", "오후") if hour >= 12 else ("a", "上午", "오전")
    text = form.format(
        h=hour, m=minute, h12=hour % 12 or 12, half=half, chinese=chinese, korean=korean
    )

    assert read(CLOCK, sentence.format(text)) == written(minutes)


@settings(max_examples=200)
@given(st.lists(st.sampled_from(PIECES), max_size=12).map("".join))
def test_any_reply_gives_a_real_time_or_none(reply):
    found = read(CLOCK, reply)

    assert found in (None, "none") or re.fullmatch("([01][0-9]|2[0-3]):[0-5][0-9]", found)


@given(MINUTES | st.integers(-30, 30), st.integers(-30, 30), st.integers(0, 30))
def test_a_time_is_right_just_when_it_is_within_the_tolerance_also_across_midnight(at, off, within):
    given_grade = grade(CLOCK | {"within": within}, written(at), written(at + off))

    assert given_grade.score == (abs(off) <= within)

"""Properties of the patterns that read what a spreadsheet has saved in a cell."""

from datetime import date

from hypothesis import given
from hypothesis import strategies as st
from openpyxl.utils.datetime import to_excel

from evalq.providers.errors import InputError
from evalq.runner.grading.spec import Item
from evalq.runner.suites.answer_key.serial_dates import SerialDates
from evalq.runner.suites.tabular.decimal_marks import DecimalMarks

FOR_A_DATE = ["When did it open?", "What is the due date?", "On which day was it sent?"]
FOR_A_NUMBER = ["How many came when it opened?", "What is the total to date?", "What is 2 ** 15?"]


def refusal(column, question, value):
    watcher = SerialDates(column)
    try:
        watcher.add("line 2", Item("1", {"prompt": question}), value, "number")
        watcher.check()
    except InputError as error:
        return str(error)


@given(
    st.dates(date(1955, 1, 1), date(2063, 12, 31)),
    st.sampled_from([int, float, str, " {} ".format]),
    st.sampled_from([("Due Date", "Read it."), *(("target", it) for it in FOR_A_DATE)]),
)
def test_a_date_that_lost_its_format_is_refused_with_the_day_that_it_was(day, saved, asked):
    assert f"the date {day} " in refusal(*asked, saved(int(to_excel(day))))


@given(st.integers(20_000, 59_999), st.sampled_from(FOR_A_NUMBER))
def test_such_a_number_is_kept_where_nothing_speaks_of_a_date(number, question):
    assert refusal("updates", question, number) is None


@given(st.integers(-(10**6), 19_999) | st.integers(min_value=60_000), st.sampled_from(FOR_A_DATE))
def test_a_year_or_any_other_number_is_never_taken_for_a_date(number, question):
    assert refusal("date", question, number) is None


@given(
    st.lists(st.decimals(-(10**7), 10**7, places=2), min_size=1, max_size=5),
    st.integers(1000, 999_999),
    st.sampled_from(".,"),
    st.sampled_from([",.2f", ".2f"]),
)
def test_an_ambiguous_number_gets_the_decimal_mark_of_its_column(others, number, mark, form):
    written = str.maketrans(".,", ",." if mark == "," else ".,")
    rows = [[format(it, form).translate(written)] for it in others]
    ambiguous = [f"{number:,}".translate(written)]

    assert DecimalMarks(";", lambda: [*rows, ambiguous]).of_row(ambiguous) == mark

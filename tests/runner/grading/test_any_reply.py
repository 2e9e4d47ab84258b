"""Properties of the readers of mathematics and programs, over generated replies."""

from fractions import Fraction

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from evalq.runner.grading.maths.finding import find_expression
from evalq.runner.grading.maths.notation import plain_latex
from evalq.runner.grading.maths.structure import equal
from evalq.runner.grading.readers.code_blocks import find_program
from evalq.runner.grading.readers.spelled import in_digits
from evalq.runner.sandbox.loading import parse_among_prose

OPERATIONS = [
    ("({}+{})", lambda a, b: a + b),
    (r"\left({} - {}\right)", lambda a, b: a - b),
    (r"({}\cdot {})", lambda a, b: a * b),
    ("({} × {})", lambda a, b: a * b),
    ("(({})({}))", lambda a, b: a * b),
    (r"\dfrac{{{}}}{{1+({})^2}}", lambda a, b: a / (1 + b**2)),
    (r"(\sqrt{{({})^2}}-{})", lambda a, b: abs(a) - b),
]
# Each with its value, as Python works it out.
EXPRESSIONS = st.recursive(
    st.sampled_from(["0", "2", "17", "0.25", "1.5", "1200"]).map(lambda n: (n, Fraction(n))),
    lambda inner: st.builds(
        lambda how, a, b: (how[0].format(a[0], b[0]), how[1](a[1], b[1])),
        st.sampled_from(OPERATIONS),
        inner,
        inner,
    ),
    max_leaves=4,
)
_PIECES = [*"{}()[]$^_,.:=<\\ \n07x%°", r"\frac", r"\text{", r"\boxed{", r"\overline{3}", " or "]
SCRAPS = st.lists(st.sampled_from(_PIECES)).map("".join)
WORDS = st.sampled_from(["", "Here it is:", "That adds them.", "```text\nadd(1, 2)\n```"])
LINES = st.sampled_from(["", "    x = '`'", "    # Answer: no", '    """Sum."""', "import os"])


@settings(max_examples=25)
@given(EXPRESSIONS)
def test_a_boxed_expression_equals_its_value_and_nothing_near_it(expression):
    latex, value = expression
    read = plain_latex(find_expression(rf"First 3, so $\boxed{{{latex}}}$.", located=False).value)
    assert equal(str(value), read)
    assert not equal(str(value + Fraction(1, 10**30)), read)


@given(SCRAPS)
def test_whatever_comes_before_it_the_last_box_is_what_is_read(scraps):
    plain_latex(find_expression(scraps, located=False).value or scraps)
    assert find_expression(scraps + "\n\nSo it is \\boxed{x+1}", located=False).value == "x+1"


@given(WORDS, WORDS, st.lists(LINES), st.sampled_from(["```", "````", "~~~"]), st.integers(0, 4))
def test_a_fenced_program_comes_back_whole(before, after, lines, fence, indent):
    program = ["def add(a, b):", *lines, "    return a + b"]
    block = "\n".join(" " * indent + line for line in (f"{fence}python", *program, fence))
    assert find_program(f"{before}\n{block}\n{after}", {"add"}) == "\n".join(program)


# The next two would take minutes if the time grew with the square of a line's length.
@pytest.mark.parametrize(("fence", "repeated"), [("```", "a"), ("```", " "), ("~~~", "~")])
def test_a_program_is_found_below_a_fence_that_got_stuck_in_a_loop(fence, repeated):
    program = "def add(a, b): return a + b"
    reply = f"{fence}{repeated * 200_000}`\n```python\n{program}\n```"
    assert find_program(reply, {"add"}) == program


def test_a_line_of_prose_that_got_stuck_in_a_loop_is_left_out_of_a_program():
    (function,) = parse_among_prose(f"def add(a, b): return a + b\nSo{'`' * 200_000}!").body
    assert function.name == "add"


SMALL = (
    "zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen "
    "fifteen sixteen seventeen eighteen nineteen"
)
TENS = "twenty thirty forty fifty sixty seventy eighty ninety"


def spelled(number, hyphen, joiner):
    for size, word in (
        (10**9, "billion"),
        (10**6, "million"),
        (1000, "thousand"),
        (100, "hundred"),
    ):
        if number >= size:
            whole, rest = (spelled(it, hyphen, joiner) for it in divmod(number, size))
            return f"{whole} {word}" + (f"{joiner}{rest}" if number % size else "")
    if number < 20:
        return SMALL.split()[number]
    tens, units = divmod(number, 10)
    return TENS.split()[tens - 2] + (hyphen + SMALL.split()[units] if units else "")


@given(
    st.integers(0, 10**12 - 1),
    st.sampled_from("- "),
    st.sampled_from([" ", " and "]),
    st.sampled_from([str.lower, str.title, str.upper]),
)
def test_any_whole_number_in_words_is_read_back(number, hyphen, joiner, case):
    assert in_digits(f"It is {case(spelled(number, hyphen, joiner))}.") == f"It is {number}."

"""`math` says right or wrong where that is plain, and otherwise that it cannot tell."""

# ruff: noqa: RUF001
import json
import re
from collections import Counter

import pytest

from evalq.runner.grading.maths.equality import is_equal
from evalq.runner.grading.maths.finding import find_expression
from tests.support.tools import shared

# Each line has an expected answer, and after `==`, `!=` or `??`, answers that are right, wrong or
# unclear. They are given in a box.
BOXED = r"""
9:00 == 09:00 ;; \text{9:00} != 10:00 ;; 9:30 ;; 8 ?? 9:00 \text{ a.m.} ;; 9
3:45 != 1:15 ?? \frac{1}{15}
3:00 pm == 15:00 ;; 3 \text{ PM} != 3:00 am ;; 03:00 ;; 4:00 pm
2:3 == 4:6 ;; \frac23 ;; 2 : 3 != 3:2
1:2:3 == 2:4:6 != 1:3:2 ;; 1:6
3 \text{ km} == 3 ;; 3000 \text{ m} ;; 3\,\mathrm{km} ;; 3 kilometres ;; 3km != 3 m ;; 3\text{ kg}
3 \text{ km} != 3 \text{ miles} ;; 3\text{ km}^2 ;; 3\,\mathrm{km/h} ;; 3000 ?? 3 \text{ laps}
8\text{ cm}^2 == 8 \text{ square centimeters} ;; 8 cm² ;; 8\,\mathrm{cm^2} != 8\text{ cm}^3
10 \text{ m/s} == 36 \text{ km/h} ;; 10\,\mathrm{m\,s^{-1}} != 10\text{ m/s}^2 ;; 10 \text{ mph}
2 \text{ hours} == 120 \text{ minutes} ;; 2 h != 2 \text{ minutes} ;; 2\text{ days}
20^\circ\text{C} == 20 ;; 20℃ ;; 20 \text{ degrees Celsius} != 20^\circ\text{F}
5 \text{ dollars} == \$5 ;; 500\text{ cents} != 5 \text{ cents}
7 == 7 \text{ red apples} ;; 7 \text{ m} ;; 7 N ;; 7人 ;; 7\,\Omega
7 == \text{seven} ;; 7\text{ units}^2 ;; x \approx 7
7 == \text{Total: } 7 ;; \text{The area is } 7 ;; a+b+c=7 ;; P(A|B)=7 ;; |AB|=7 ;; 7=x
7 == V_{\text{min}} = 7\text{ L} ;; \frac{a}{b}=7 ;; f'(2)=7 ;; \textbf{(C)}\ 7 ;; \overline{AB}=7
7 != 7\text{ or more} ;; \text{at least } 7 ;; \text{not } 7 ;; x>7 ;; x \ne 7 ;; 7x ;; 7! ;; 7亿
7 != 7\text{ dozen} ;; 7\text{ tenths} ;; \text{no solution} ;; x=7, x=8 ;; \pm 7 ;; 7\pi ;; m+n=8
7 != \text{and} ;; \{,\} ;; 8\text{ pens in each of the boxes}
7 ?? 7\text{ pi} ;; 7\text{ eighths} ;; x^2=7 ;; x=3, y=7 ;; 7m ;; 7\text{ if } n \text{ is even}
30000 == 3万 ;; 3\text{万元} ;; 30\text{ thousand people} != 3
\frac12 mg == \frac{gm}{2} != mg ?? \frac12
2x == 2\mathrm{x} != 2
90 \text{ sec} == 90 sec ;; 1.5\text{ min} != 90 \text{ min}
x+y=7 == y=7-x != x+y=8 ?? 7
y=2x == f(x)=2x ;; 2x \text{ for all real } x ;; y=2x, \forall x != x=2y
x=1, y=2 == (1, 2) ;; y=2; x=1 != (2, 1) ;; x=2, y=1 ;; 1
\frac{2\pi}{3} == 120° ;; \theta = 120\text{ degrees} ;; \frac{2\pi}{3}\text{ rad} != 120 ;; 60°
30.5^\circ == 30^\circ 30' != 30^\circ 5'
2.25 == 2{,}25 != 2{,}250 ;; 2.26 ;; 2 ?? 2,25
3.14 != 3.15 ;; 3 ;; \sqrt{10} ?? \pi ;; 3.1416
\pi == \pi \approx 3.14 != 3.14 ;; \frac{22}{7}
100-x == -(x-100) != |x-100| ;; \left\lvert 100-x \right\rvert ;; \sqrt{(x-100)^2}
x+1000 != |x+1000| ;; \max(x+1000, 0)
|a-b| == \lvert b-a \rvert ;; \sqrt{(a-b)^2} ;; abs(a-b) != a-b ;; b-a ;; |a|-|b|
\lceil n/2 \rceil == \lfloor (n+1)/2 \rfloor ;; ⌈n/2⌉ != \lfloor n/2 \rfloor ;; n/2
x \ne 3 == x≠3 ;; (-\infty,3)\cup(3,\infty) ;; \mathbb{R}\setminus\{3\} != x=3 ;; 3 ;; x \ne 4
[2,\infty) == \theta \geq 2 ;; a_1 ≥ 2 != \theta > 2 ;; x \le 2 ;; 2 ?? x^3 \ge 8
(1,3) == x>1 \text{ and } x<3 != x>1 \text{ or } x<3 ?? 1, 3
k\pi == k\pi, k\in\mathbb{Z} ;; x = k\pi \text{ where } k \in \mathbb{Z} != 2k\pi ?? n\pi
x^2+C != x^3+C ?? x^2
\emptyset == \text{No solution} ;; ∅ != 0 ?? \text{none}
\text{Tuesday} == tuesday != \text{Monday} ;; 2 ;; \text{not Tuesday} ?? \text{on Tuesday}
\text{yes} == Yes != \text{No} ;; no
\text{The second train arrives first.} ?? \text{the second one} ;; B
3\ln 2 == \ln 2 \cdot 3 != \ln 6 ?? 3\log 2
\ln 6 != \ln 2 \cdot 3
\gamma+1 == 1+γ != 1
\frac{\cos x}{2\sin x} == \frac12\cot x ;; \frac{1}{2 \tan x}
"""
VERDICTS = {"==": True, "!=": False, "??": None}


def verdict(expected, reply):
    stated = find_expression(reply, located=False).value
    return is_equal(expected, stated, 20) if stated else False


@pytest.mark.parametrize("line", BOXED.strip().split("\n"), ids=lambda line: line[:30])
def test_a_boxed_answer_gets_its_verdict(line):
    expected, *rest = re.split(r" (==|!=|\?\?) ", line)
    wanted = {
        answer: VERDICTS[sign]
        for sign, answers in zip(rest[::2], rest[1::2], strict=True)
        for answer in answers.split(" ;; ")
    }
    assert {answer: verdict(expected, rf"So $\boxed{{{answer}}}$.") for answer in wanted} == wanted


@pytest.mark.parametrize(
    ("reply", "right", "wrong"),
    [
        ("Answer: 3⁴", "81", "3"),
        ("The answer is 5 × 10⁻².", "0.05", "50"),
        ("The answer is 2ⁿ⁺¹ − 1, by induction.", "2^{n+1}-1", "2"),
        ("Answer: 1⅛", r"\frac98", "1"),
        ("Answer: ³⁄₇", r"\frac37", "3"),
        ("Answer: ∜16", "2", "16"),
        ("Answer: 3∛(x+1)", r"3\sqrt[3]{x+1}", "3"),
        ("The answer is 4α + β.", r"\beta+4\alpha", "4"),
        ("Answer: 2πr", r"2\pi r", r"2\pi"),
        ("Answer: 6xyz", "6zyx", "6"),
        ("Answer: log₂ 8", "3", "8"),
        ("Answer: x ≠ 1", r"x \neq 1", "1"),
        ("Answer: 5!", "120", "5"),
        ("**Answer:** 5!", "120", "5"),
        ("The answer is 5!/2.", "60", "5"),
        ("The answer is 5!", "5", "120"),
        ("The answer is 250 grams.", r"0.25\text{ kg}", r"250\text{ kg}"),
        ("The answer is 12 in total.", r"12\text{ cm}", "11"),
        ("Answer: 3万", "30000", "3"),
        ("The answer is 3 million.", "3000000", "3"),
        ("So x = 5!", "5", "120"),
        (r"\boxed{10}, choice \boxed{B}", "10", "11"),
        ("1. The side is \\boxed{3}\n2. The area is \\boxed{9}", "9", "3"),
        ("Answer: 4:30", "4:30", "2:15"),
        (r"So $x = \boxed{4}$ or $x = \boxed{-4}$.", r"\pm 4", "-4"),
        (r"\[\boxed{1}\]" "\nand\n" r"\[\boxed{7}\]", "7, 1", "7"),
        ("- $a = \\boxed{2}$\n- $b = \\boxed{2}$", "(2, 2)", "(2, 3)"),
        (r"It may be \boxed{1}, or perhaps \boxed{7}.", "1, 7", "7"),
        (r"The least is \boxed{1} and the greatest is \boxed{7}.", "1, 7", "1, 8"),
        (r"$\boxed{\frac12}$ or $\boxed{0.5}$", "1/2", "2"),
        (r"$\boxed{\sqrt2} \approx \boxed{1.41}$", r"\sqrt{2}", "2"),
        (r"\boxed{1}, wait, \boxed{7}", "7", "1, 7"),
        (r"The side is \boxed{3}, so the area is \boxed{9}.", "9", "3, 9"),
        ("It is \\boxed{7}.\n\n\\boxed{7}", "7", "7, 7"),
        (r"\boxed{7}, which I have put in \boxed{} as asked.", "7", "1"),
        (r"\boxed{1}? No: \boxed{\phantom{0}}" "\nAnswer: 7", "7", "1"),
    ],
)
def test_the_whole_stated_answer_is_graded(reply, right, wrong):
    assert (verdict(right, reply), verdict(wrong, reply)) == (True, False)


@pytest.mark.parametrize("box", [r"\boxed{ }", r"\boxed{?}", r"$\boxed{\quad}$."])
def test_an_empty_last_box_is_no_answer(box):
    assert find_expression(rf"\boxed{{7}}. Hmm, I get {box}", located=False).value is None


def rows(name):
    return list(map(json.loads, shared(f"graded/{name}.jsonl").read_text("utf-8").splitlines()))


@pytest.mark.slow
def test_answers_that_other_checkers_missed_pass_or_are_unclear_and_no_wrong_one_passes():
    real = rows("hard-math")
    right, wrong = (
        Counter(verdict(row["key"], rf"\boxed{{{row[column]}}}") for row in real)
        for column in ("right", "wrong")
    )
    assert wrong[True] == 0
    assert wrong[False] >= 0.85 * len(real)
    assert right[False] <= 0.1 * len(real)
    assert right[True] >= 0.75 * len(real)


def test_real_models_boxed_numbers_are_plainly_right_or_wrong():
    for row in rows("gsm8k"):
        near = str(float(row["stated"]) + 1)
        assert verdict(str(row["stated"]), row["reply"]) is True
        assert verdict(near, row["reply"]) is False

"""Macro-F1 and each class's figures equal scikit-learn's, and the interval covers the truth."""

import json
import random

import numpy as np
import pytest

from evalq.providers.errors import InputError
from evalq.providers.messages import Reply
from evalq.runner.analysis.choices import NO_CHOICE, find_confusions
from evalq.runner.analysis.gates import breaches, parse_gates, weak_passes
from evalq.runner.analysis.macro_f1 import MacroF1
from evalq.runner.grading.spec import Item, SuiteSpec
from evalq.runner.runs.kinds import RunKind
from tests.support.gradebooks import QUIZ, gradebook, number_of

ANIMALS = ["cat", "dog", "owl"]


def suite_with(choices, grade="choice", kind="checks"):
    return SuiteSpec("sort", **{kind: {"label": {"grade": grade, "choices": choices}}})


def book_of(spec, expected, answers, options=lambda _: {}):
    """`answers` has a list of repeats for each item."""
    items = [
        Item(str(n), {"n": n}, expected={"label": each}, options={"label": options(n)})
        for n, each in enumerate(expected)
    ]
    repeats = len(answers[0])
    return gradebook(spec, items, ["m"], lambda _, it, k: answers[number_of(it)][k], repeats)


@pytest.mark.parametrize(
    ("classes", "items", "repeats"), [(2, 30, 1), (5, 60, 3), (40, 300, 1), (400, 1500, 1)]
)
def test_every_figure_is_scikit_learns(classes, items, repeats):
    from sklearn.metrics import f1_score, precision_recall_fscore_support

    draw, names = random.Random(classes), [f"kind_{n}" for n in range(classes)]
    expected = draw.choices(names, [1 / (n + 1) for n in range(classes)], k=items)
    stray = ["I cannot say.", Reply(names[0], stop="truncated")]
    answers = [
        [draw.choice([each] * 5 + draw.sample(names, 2) + stray) for _ in range(repeats)]
        for each in expected
    ]

    book = book_of(suite_with(names), expected, answers)

    truth = [each for each in expected for _ in range(repeats)]
    said = [each if each in names else "" for own in answers for each in own]
    labels = sorted({*truth, *said} - {""}, key=names.index)
    [row], [confusion] = book.standings, find_confusions(book)
    assert row.macro_f1["label"] == pytest.approx(
        f1_score(truth, said, labels=labels, average="macro"), abs=1e-12
    )
    theirs = precision_recall_fscore_support(truth, said, labels=labels, zero_division=np.nan)
    ours = confusion.models["m"]
    assert confusion.classes == labels
    found = np.array([ours.precision, ours.recall, ours.f1, ours.support], float)
    assert found == pytest.approx(np.array(theirs), nan_ok=True)
    pairs = [(key, it or NO_CHOICE) for key, it in zip(truth, said, strict=True) if key != it]
    top = ours.commonest[0]
    assert top.times == pairs.count((top.expected, top.answered)) == max(map(pairs.count, pairs))


@pytest.mark.parametrize(
    ("choices", "options", "has_one"),
    [
        (["1", "2", "3"], lambda _: {}, True),
        (["Y", "N"], lambda _: {}, True),
        ([], lambda n: {"choices": ANIMALS[n:] + ANIMALS[:n]}, True),
        (["A", "B", "C"], lambda _: {}, False),
        ([], lambda _: {"choices": ["A", "B"]}, False),
        ([], lambda n: {"choices": ["cat", f"other {n}"]}, False),
    ],
)
def test_only_choices_that_are_class_names_have_a_macro_f1(choices, options, has_one):
    first = (choices or options(0)["choices"])[0]

    book = book_of(suite_with(choices), [first] * 3, [[first]] * 3, options)

    assert book.standings[0].macro_f1 == ({"label": 1} if has_one else {})


def test_a_field_and_the_default_grader_with_choices_have_one_too():
    spec = SuiteSpec(
        "sort", fields={"label": {"grade": "auto", "choices": ANIMALS}}, wants_json=True
    )

    book = book_of(spec, ANIMALS[:2], [[{"label": "Cat"}]] * 2, lambda _: {"grade": "choice"})

    assert book.standings[0].macro_f1 == {"label": pytest.approx(1 / 3)}


def coverage(classes, skew, best, worst, items, repeats=1, cluster=1, trials=200):
    """How often the interval holds the macro-F1 of endless items, over the classes that were seen.

    Class k has the weight 1 / k ** skew, and a recall from `best` down to `worst` as it gets rarer.
    Wrong answers favour the common classes. Repeats, and the items of a cluster, share their luck.
    """
    draw = np.random.default_rng(0)
    weights = 1 / np.arange(1, classes + 1) ** skew
    weights /= weights.sum()
    recall = worst + (best - worst) * weights / weights[0]
    wrong = weights * (1 - np.eye(classes))
    wrong /= wrong.sum(1, keepdims=True)
    joint = weights[:, None] * (np.diag(recall) + (1 - recall)[:, None] * wrong)
    true_f1, covered = 2 * joint.diagonal() / (joint.sum(0) + joint.sum(1)), 0
    for _ in range(trials):
        expected = draw.choice(classes, items, p=weights)
        shared = np.repeat(draw.random(items // cluster), cluster)
        luck = np.where(draw.random((repeats, items)) < 0.75, shared, draw.random((repeats, items)))
        mistaken = (draw.random((repeats, items, 1)) > wrong.cumsum(1)[expected, :-1]).sum(2)
        answers, tally = np.where(luck < recall[expected], expected, mistaken), MacroF1()
        for at, (key, own) in enumerate(zip(expected.tolist(), answers.T.tolist(), strict=True)):
            tally.add_item([(key, each) for each in own], at // cluster if cluster > 1 else None)
        low, high = tally.result().interval
        covered += low <= true_f1[np.union1d(expected, answers)].mean() <= high
    return covered / trials, high - low


@pytest.mark.parametrize(
    ("world", "widest"),
    [
        ((2, 0, 0.8, 0.8, 200), 0.14),
        ((2, 4, 0.98, 0.5, 100), 0.5),
        ((5, 1, 0.9, 0.5, 500), 0.11),
        ((40, 1.3, 0.95, 0.15, 200), 0.3),
        ((40, 1, 0.7, 0.7, 300), 0.22),
        ((150, 0, 0.6, 0.6, 150), 0.3),
        ((40, 1, 0.7, 0.7, 150, 3), 0.32),
        ((5, 1, 0.8, 0.6, 200, 1, 10), 0.45),
    ],
)
def test_the_interval_covers_the_true_macro_f1_without_being_uselessly_wide(world, widest):
    covered, width = coverage(*world)

    assert covered >= 0.93
    assert width <= widest


@pytest.mark.parametrize("name", ["macro_f1", "macro-F1", "macro_f1.label", "label.macro_f1"])
def test_a_gate_on_macro_f1_fails_a_model_that_ignores_the_rare_classes(name):
    spec = suite_with(ANIMALS)
    rows = book_of(spec, ["cat"] * 18 + ["dog", "owl"], [["cat"]] * 20).standings

    def gates(*texts):
        return parse_gates(texts, spec, RunKind())

    assert breaches(gates("0.9", "label=0.9", f"{name}=0.3"), rows) == []
    assert "macro-F1" in weak_passes(gates(f"{name}=0.3"), rows)[0]
    [breach] = breaches(gates(f"{name}=0.5"), rows)
    assert "macro-F1" in breach
    assert breach.endswith("is 0.316, under 0.5")


@pytest.mark.parametrize(
    ("spec", "gate", "words"),
    [
        (QUIZ, "macro_f1=0.5", "the suite has none"),
        (suite_with(list("ABCD")), "macro_f1=0.5", "the suite has none"),
        (suite_with(ANIMALS), "macro_f1.team=0.5", "only for label"),
    ],
)
def test_a_gate_on_a_macro_f1_that_cannot_exist_is_refused(spec, gate, words):
    with pytest.raises(InputError, match=words):
        parse_gates([gate], spec, RunKind())


@pytest.mark.slow
def test_the_command_shows_forty_classes_and_exits_4_under_the_gate(evalq):
    names = [f"intent_{n}" for n in range(40)]
    expected = names + names[:1] * 60
    evalq.write("items.csv", "text,label\n" + "".join(f"Text?,{each}\n" for each in expected))
    check = f'[checks.label]\ngrade = "choice"\nchoices = {json.dumps(names)}'
    evalq.write("suite.toml", f'items = "items.csv"\nprompt = "{{{{ text }}}}"\n{check}')
    replies = ["intent_0" if n > 9 else each for n, each in enumerate(expected)]
    rows = (f"m,{n},{each}\n" for n, each in enumerate(replies, 1))
    evalq.write("answers.csv", "model,item,reply\n" + "".join(rows))

    graded = evalq("grade", "suite.toml", "answers.csv", "--fail-under=macro_f1=0.5", status=4)
    report = evalq("report", "--html=report.html").stdout

    assert "0.700" in graded.stdout
    assert "0.245 (" in graded.stdout
    assert "intent_39 – 0.00 0.00 1" in " ".join(report.split())
    assert "answer=intent_0" in (evalq.folder / "report.html").read_text()

"""Scores where two features meet."""

import pytest

import evalq
from evalq.runner.analysis.areas import area_scores
from evalq.runner.grading.spec import Criterion, Item

QUIZ = {
    "prompt": "{{ q }} {{ options | join(', ') }}",
    "checks": {"a": {"grade": "choice", "choices": ["A", "B", "C", "D"]}},
}
ITEMS = [{"q": f"Which is {n}?", "options": list("wxyz"), "a": "A"} for n in range(12)]


def test_an_app_that_says_the_same_from_worse_sources_has_regressed():
    suite = {
        "prompt": "{{ q }}",
        "checks": {"found": {"grade": "contains", "on": "extra.sources", "value": "handbook"}},
    }
    before, after = (
        evalq.run(
            suite, {"bot": lambda prompt, s=sources: {"reply": "Yes", "sources": s}}, items=ITEMS
        )
        for sources in ("the handbook", "a forum")
    )

    with pytest.raises(evalq.GateError, match="fell measurably"):
        evalq.compare(before, after, fail_on_regression=True)


@pytest.mark.parametrize(("grade", "column"), [("cost", "cost_usd"), ("latency", "latency_s")])
def test_the_same_replies_past_a_limit_have_regressed(grade, column):
    suite = {"prompt": "{{ q }}", "checks": {"limit": {"grade": grade, "at_most": 1}}}
    before, after = (
        evalq.grade(
            suite,
            [{"item": n + 1, "reply": "Yes", column: amount} for n in range(len(ITEMS))],
            items=ITEMS,
            model="bot",
        )
        for amount in (0.5, 2)
    )

    with pytest.raises(evalq.GateError, match="fell measurably"):
        evalq.compare(before, after, fail_on_regression=True)


def test_the_same_replies_that_a_python_grader_finds_slower_have_regressed(user):
    user.write("quick.py", "def grade(answer, item, reading): return reading['latency_s'] < 1")
    suite = {"prompt": "{{ q }}", "checks": {"quick": {"grade": "python", "file": "quick.py"}}}
    before, after = (
        evalq.grade(suite, [{"item": 1, "reply": "Yes", "latency_s": s}], items=ITEMS, model="m")
        for s in (0.5, 2)
    )

    (change,) = evalq.compare(before, after)["models"]

    assert (change["worse"], change["regraded"]) == (1, 0)


def test_rows_below_an_inserted_one_are_paired_with_themselves():
    def bot(prompt):
        return "A" if int(prompt.split()[-5].strip("?")) % 2 else "B"

    before = evalq.run(QUIZ, bot, items=ITEMS)
    reworded = QUIZ | {"prompt": "Now: " + QUIZ["prompt"]}
    after = evalq.run(reworded, bot, items=[ITEMS[0] | {"q": "Which is 99?"}, *ITEMS])

    comparison = evalq.compare(before, after)

    assert before.scores == {"bot": 0.5}
    assert (comparison["shared_items"], comparison["moved_items"]) == (len(ITEMS), [])


def test_the_same_letter_for_shuffled_options_is_another_answer(simulator):
    simulator.put("m", replies=["A"])
    before = evalq.run(QUIZ, "lab/m", items=ITEMS)
    after = evalq.run(QUIZ | {"shuffle": "options"}, "lab/m", items=ITEMS)

    with pytest.raises(evalq.GateError, match="fell"):
        evalq.compare(before, after, max_drop=0.1)


def test_a_mended_key_for_shuffled_options_is_still_a_change_of_grading(simulator):
    simulator.put("m", replies=["A"])
    before, after = (
        evalq.run(QUIZ | {"shuffle": "options"}, "lab/m", items=[it | {"a": key} for it in ITEMS])
        for key in "AB"
    )

    (change,) = evalq.compare(before, after, max_drop=0)["models"]

    assert change["regraded"] == change["better"] + change["worse"] > 0


def test_a_duel_meets_on_every_repeat_of_shuffled_options(capsys):
    bots = {"one": lambda prompt: "A", "other": lambda prompt: "B"}
    run = evalq.run(QUIZ | {"shuffle": "options"}, bots, items=ITEMS, repeats=3)

    plan = evalq.duel(run, judge="lab/m", dry_run=True, limit=5)

    assert plan.status["readings"] == 5 * 3 * 2
    assert "different things" not in capsys.readouterr().err


def test_a_pick_has_no_score_and_takes_no_gate_from_its_few_items(user):
    items = [{"q": f"Question {n}?", "a": 4} for n in range(100)]
    suite = {"prompt": "{{ q }}", "checks": {"a": {"grade": "number"}}}
    pick = evalq.pick(suite, "lab/m", items=items, at_least=0.2)

    assert pick.status["readings"] < 100
    assert pick.scores == evalq.load().scores == {"lab/m": None}
    assert "Drop --fail-under" in user("report", "--fail-under", "0.99", status=2).stderr


def test_a_refusal_has_no_score_where_an_answer_would_have_none():
    suite = {"prompt": "{{ q }}", "checks": {"a": {"grade": "number"}, "b": {"weight": 0}}}
    items = [{"q": "?", "a": 4, "b": "4"}, {"q": "??", "a": None, "b": "4"}]
    answers = [{"item": 1, "reply": "4"}, {"item": 2, "reply": ""}]

    assert evalq.grade(suite, answers, items=items, model="m").scores == {"m": 1.0}


def test_exported_rows_are_graded_as_their_run_was(user, simulator):
    suite = {"prompt": "{{ q }}", "checks": {"a": {}, "in": {"grade": "contains", "expected": "a"}}}
    suite["max_output_tokens"] = 50
    items = [{"id": "-x", "q": "Minus a half?", "a": "-1/2"}]
    simulator.put("m", replies=["-1/2"])
    simulator.put("cut", replies=["-1/2" * 500])
    run = evalq.run(suite, ["lab/m", "lab/cut"], items=items)
    user.write("rows.csv", user("export", "--format", "csv").stdout)

    assert run.scores == {"lab/m": 1.0, "lab/cut": 0.0}
    assert evalq.grade(suite, run.rows(), items=items).scores == run.scores
    assert evalq.grade(suite, "rows.csv", items=items).scores == run.scores


def test_a_required_rating_leaves_of_its_area_what_it_leaves_of_its_item():
    scale = {1: "Wrong", 3: "Right"}
    item = Item(
        "q", criteria=(Criterion("c", "facts", "It is right.", required=True, scale=scale),)
    )

    assert [area_scores(item, {"c": grade})["facts"] for grade in (0, 0.5)] == [0, 0.5]


def test_a_comparison_shows_a_reply_beside_the_order_that_it_answered(user):
    def choose(prompt, letters):
        return letters[prompt.split("? ")[1].split(", ").index("w")]

    suite, item = QUIZ | {"shuffle": "options"}, ITEMS[:1]
    evalq.run(suite, {"bot": lambda prompt: choose(prompt, "ABCD")}, items=item, repeats=6)
    asked = []

    def slips_later(prompt):
        asked.append(prompt)
        return choose(prompt, "ABCD" if prompt == first else "BCDA")

    first = evalq.run(suite, "lab/m", items=item, dry_run=True).status["first_request"][7:]
    evalq.run(suite, {"bot": slips_later}, items=item, repeats=6)
    user("compare", "--html", "moved.html")

    page = (user.folder / "moved.html").read_text()
    assert first in asked and first not in page
    assert any(prompt in page for prompt in asked)


def test_a_liking_for_one_place_shows_in_every_shuffled_repeat(simulator):
    simulator.put("m", replies=["A"])
    run = evalq.run(QUIZ | {"shuffle": "options"}, "lab/m", items=ITEMS, repeats=3)

    (confusion,) = run.report()["confusions"]

    keys = [row["expected"]["a"] for row in run.rows()]
    assert confusion["overall"]["counts"] == [[keys.count(key), 0, 0, 0, 0] for key in "ABCD"]

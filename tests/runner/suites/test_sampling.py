"""Worked examples, shuffled options, pass@k, and rows as other tools write them."""

import json
from itertools import combinations
from statistics import fmean

import pytest

from evalq.providers.errors import InputError
from evalq.runner.analysis.intervals import Mean
from evalq.runner.analysis.pass_at_k import estimate
from evalq.runner.suites.suite import open_suite
from evalq.runner.suites.templating.templates import Templates
from tests.support.suites import Opened, write

OPTIONS = ["red", "green", "blue", "grey"]
SHUFFLED = """
items = "items.jsonl"
shuffle = "q.options"
prompt = "{{ id }}: {{ q.options | join(' ') }}"
[checks.answer]
"""
LETTERS = 'grade = "choice"\nchoices = ["A", "B", "C", "D"]\n'


def lines(rows):
    return "\n".join(map(json.dumps, rows))


def colours(answer, count=1):
    return lines({"id": n, "q": {"options": OPTIONS}, "answer": answer} for n in range(count))


@pytest.mark.parametrize(
    ("check", "answer", "key_at"),
    [
        (LETTERS, "C", "ABCD".__getitem__),
        (LETTERS + "expected = \"{{ 'ABCD'[answer] }}\"", 2, "ABCD".__getitem__),
        (
            LETTERS + "expected = \"{{ 'ABCD'[q.options.index(answer)] }}\"",
            "blue",
            "ABCD".__getitem__,
        ),
        ('grade = "choice"\nchoices = ["1", "2", "3", "4"]', 3, "1234".__getitem__),
        ('grade = "set"\nchoices = ["A", "B", "C", "D"]', "C", lambda place: ["ABCD"[place]]),
        ('grade = "exact"', "C", "ABCD".__getitem__),
        ('grade = "choice"\nchoices = "{{ q.options }}"', "blue", lambda _: "blue"),
        ('grade = "text"\nexpected = "{{ q.options[answer] }}"', 2, lambda _: "blue"),
    ],
)
def test_the_key_follows_its_option_through_every_shuffle(tmp_path, check, answer, key_at):
    opened = Opened(tmp_path, {"suite.toml": SHUFFLED + check, "items.jsonl": colours(answer)})
    places = set()
    for repeat in range(20):
        item = opened.suite.as_asked(opened.items[0], repeat)
        shown = opened.suite.task(item, None, hinted=True).prompt.messages[0].parts[0].text.split()
        assert sorted(shown[1:]) == sorted(OPTIONS)
        places.add(place := shown[1:].index("blue"))
        assert item.expected == {"answer": key_at(place)}
    assert places == {0, 1, 2, 3}


def shown_orders(tmp_path, check, options, answer):
    row = {"id": 1, "q": {"options": options}, "answer": answer}
    opened = Opened(tmp_path, {"suite.toml": SHUFFLED + check, "items.jsonl": lines([row])})
    asked = [opened.suite.as_asked(opened.items[0], repeat) for repeat in range(30)]
    return {(*item.columns["q"]["options"], item.expected["answer"]) for item in asked}


def test_all_of_the_above_stays_below_all_the_others(tmp_path):
    found = shown_orders(tmp_path, LETTERS, [*OPTIONS[:3], "All of the above"], "D")
    assert len(found) == 6
    assert {each[3:] for each in found} == {("All of the above", "D")}


@pytest.mark.parametrize(
    ("statement", "moves"), [("It picks {{ answer }}.", False), ("A reason is given.", True)]
)
def test_options_stay_in_place_if_a_statement_names_one_by_its_letter(tmp_path, statement, moves):
    check = f'{LETTERS}[[criteria]]\njudge = "{statement}"'
    assert (shown_orders(tmp_path, check, OPTIONS, "A") != {(*OPTIONS, "A")}) == moves


def test_a_letter_that_only_a_python_grader_reads_is_refused(tmp_path):
    write(tmp_path, {"grader.py": "def grade(answer, item):\n    return answer == item['answer']"})
    check = 'grade = "python"'
    suite = SHUFFLED.replace("checks.answer", "checks.right") + check
    opened = Opened(tmp_path, {"suite.toml": suite, "items.jsonl": colours("C")})
    with pytest.raises(InputError, match='expected = "answer"'):
        opened.suite.as_asked(opened.items[0], 0)
    opened = Opened(tmp_path, {"suite.toml": suite + '\nexpected = "answer"'})
    for repeat in range(5):
        columns = opened.suite.as_asked(opened.items[0], repeat).columns
        assert columns["q"]["options"]["ABCD".index(columns["answer"])] == "blue"


def test_a_key_that_cannot_follow_is_refused(tmp_path):
    files = {"suite.toml": SHUFFLED + 'grade = "number"', "items.jsonl": colours(2)}
    opened = Opened(tmp_path, files)
    with pytest.raises(InputError, match="cannot follow"):
        opened.suite.as_asked(opened.items[0], 0)


@pytest.mark.slow
def test_a_shuffled_run_is_graded_by_what_was_shown_and_is_free_to_repeat(evalq, simulator):
    simulator.put("first", replies=["A"])
    evalq.write("s/suite.toml", "pass_at_k = [1, 4]" + SHUFFLED + LETTERS)
    evalq.write("s/items.jsonl", colours("C", 12))
    evalq.configure(simulator, more='[models."lab/first"]')
    run = ("run", "s", "--models=lab/first", "--repeats=4")
    name = evalq.json(*run)["run"]
    rows = evalq.rows()
    assert all(row["score"] == (row["expected"] == {"answer": "A"}) for row in rows)
    assert 0 < fmean(row["score"] for row in rows) < 0.5
    prompts = evalq.json("show", name, "0")["prompts"].values()
    assert ["ABCD"[text.split()[-4:].index("blue")] for text in prompts] == [
        row["expected"]["answer"] for row in rows[:4]
    ]

    evalq("cache", "export", name, "run.evalq")
    evalq("cache", "import", "run.evalq", status=None)
    evalq(*run)
    assert simulator.account("first")["requests"] == 48


def test_pass_at_k_is_the_share_of_draws_that_hold_a_pass():
    for tries, passed, k in ((5, 2, 1), (5, 2, 3), (6, 0, 2), (6, 5, 2), (7, 1, 7)):
        draws = combinations([True] * passed + [False] * (tries - passed), k)
        assert estimate(tries, passed, k) == pytest.approx(fmean(map(any, draws)))


def test_a_report_has_each_k_that_the_repeats_allow_with_its_interval(evalq):
    suite = (
        'items = "questions.csv"\nprompt = "{{ prompt }}"\npass_at_k = [1, 2, 9]\n[checks.target]'
    )
    evalq.questions(3)
    evalq.write("suite.toml", suite)
    said = {"q0": "yes no no", "q1": "no no no", "q2": "yes yes no"}
    rows = (
        {"task": {"id": item}, "try": repeat, "text": reply}
        for item, replies in said.items()
        for repeat, reply in enumerate(replies.split())
    )
    evalq.write("a.jsonl", lines(rows))
    names = ("--columns", "item=task.id,reply=text", "--columns", "repeat=try")
    assert "pass@2" in evalq("grade", ".", "a.jsonl", "--model", "m", *names).stdout

    by_item = Mean()
    for value in (2 / 3, 0, 1):
        by_item.add(value)
    found = evalq.json("report")["leaderboard"][0]["pass_at_k"]
    assert {k: each["score"] for k, each in found.items()} == pytest.approx(
        {"1": 1 / 3, "2": 5 / 9}
    )
    assert found["2"]["interval"] == pytest.approx(by_item.interval)


SHOTS = """
items = "items.jsonl"
system = "Be brief."
prompt = "Q: {{ q }}"
shots = { from = "SOURCE", n = 3, answer = "It is {{ a }}" }
"""


def threads(tmp_path, source, count=8):
    rows = lines({"q": f"q{n}", "a": n} for n in range(count))
    files = {"items.jsonl": rows, "dev.jsonl": rows.replace('"q', '"d').replace('"d"', '"q"')}
    opened = Opened(tmp_path, files | {"suite.toml": SHOTS.replace("SOURCE", source)})
    return [[(m.role, m.parts[0].text) for m in each.messages] for each in opened.prompts[None]]


def test_every_item_gets_the_same_worked_examples_in_every_release(tmp_path):
    shown = [
        turn for n in (4, 5, 7) for turn in (("user", f"Q: d{n}"), ("assistant", f"It is {n}"))
    ]
    assert threads(tmp_path, "dev.jsonl") == [[*shown, ("user", f"Q: q{n}")] for n in range(8)]


def test_an_item_is_never_its_own_example(tmp_path):
    for *shown, question in threads(tmp_path, "items.jsonl"):
        assert len(shown) == 6
        assert question not in shown
    with pytest.raises(InputError, match="has only 2"):
        threads(tmp_path, "items.jsonl", count=3)


def test_a_file_of_inspects_rows_is_a_suite_by_itself(tmp_path):
    thread = [
        {"role": "system", "content": "Be brief.", "id": "x", "source": "input"},
        {"role": "user", "content": [{"type": "text", "text": "Hello?"}]},
    ]
    rows = [{"input": "[1, 2] + 3?", "target": ["a", "b"]}, {"input": thread, "target": "c"}]
    own = 'items = "i.jsonl"\nprompt = "{{ input }}"\n[checks.target]'
    for reference in ("i.jsonl", ""):
        opened = Opened(tmp_path, {"i.jsonl": lines(rows), "suite.toml": own}, reference)
        assert opened.thread() == [("user", "[1, 2] + 3?")]
        second = opened.prompts[None][1]
        assert (second.system, second.messages[0].parts[0].text) == ("Be brief.", "Hello?")
        assert opened.grade("b").score == 1

    row = {"input": "Which?", "choices": ["x", "y"], "target": "B"}
    opened = Opened(tmp_path, {"c.jsonl": lines([row])}, "c.jsonl")
    assert "A. x\nB. y" in opened.thread()[-1][1]
    assert opened.grade("The answer is (B).").score == 1

    opened = Opened(tmp_path, {"c.jsonl": lines([row | {"id": None, "input": thread}])}, "c.jsonl")
    (_, system), (_, question) = opened.thread()
    assert (opened.items[0].id, system) == ("1", "Be brief.")
    assert question.startswith("Hello?\n\nA. x\nB. y")


def test_a_limit_renders_only_its_items_and_a_long_file_shows_progress(tmp_path, monkeypatch):
    write(tmp_path, {"i.jsonl": lines({"prompt": n, "target": n} for n in range(10_000))})
    suite, said, rendered = open_suite(str(tmp_path / "i.jsonl"), home=tmp_path), [], []
    monkeypatch.setattr(Templates, "text", lambda _, text, row, key: rendered.append(row) or "?")
    for item in suite.items(limit=10, progress=said.append):
        suite.task(item, None, hinted=False)
    assert len(rendered) == 10
    assert "10,000 rows counted" in said


def test_a_key_for_screenshots_has_the_columns_that_any_suite_needs(evalq):
    suite = """
items = "none.csv"
id = "name"
images = "picture"
prompt = "{% for step in steps %}{{ step }}{% endfor %} {{ hint | default('') }} {{ x is defined }}"
[checks.count]
grade = "number"
expected = "{{ low }}..{{ high }}"
[checks.label]
"""
    evalq.write("own/suite.toml", suite)
    evalq.write("shots/a.png", "")
    evalq("init", "mine", "--from", "own", "--images", "shots")
    header = (evalq.folder / "mine/key.csv").read_text("utf-8-sig").split("\n")[0]
    assert header == "name,picture,steps,high,low,label"
    assert "no images" in evalq.error("init", "other", "--from", "gsm8k", "--images", "shots")

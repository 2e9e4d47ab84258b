"""The server filters in SQL, and a report file in JavaScript. They must give the same answers."""

import json
import random
import sys

import pytest
from playwright.sync_api import expect

from evalq.runner.report.filters import RULES
from tests.support.http import fetch

pytestmark = pytest.mark.slow

SUITE = """
name = "mixed"
items = "mixed.jsonl"
prompt = "{{ question }}"
slices = ["size"]
[fields.colour]
grade = "choice"
choices = ["red", "blue"]
[rates.reddened]
field = "colour"
when = ["blue"]
answers = ["red"]
[[criteria]]
name = "says why"
area = "cause"
judge = "It gives a reason."
"""
CALLER = """
import json, os, urllib.request as http
for text in ("Is it red?", "Why?"):
    body = {"model": "sim/alder-nano", "seed": 7, "messages": [{"role": "user", "content": text}]}
    key = {"Authorization": "Bearer " + os.environ["OPENAI_API_KEY"]}
    url = os.environ["OPENAI_BASE_URL"] + "/chat/completions"
    http.urlopen(http.Request(url, json.dumps(body).encode(), key))
"""
QUESTIONS = ["Which colour is ΟΔΟΣ?", "🙂" * 40 + " İstanbul " + "🙂" * 70, "100% of a_b", "Why?"]
ASK = """(queries) => Promise.all(queries.map(async ([query, page, grid]) => {
  try {
    const { whole, current, ...found } = await source.find(new URLSearchParams(query), page, grid);
    return found;
  } catch (error) {
    return { error: error.message };
  }
}))"""


@pytest.fixture(scope="module")
def runs(served):
    """A judged run with variants and repeats, a duel, and a relay's calls."""
    evalq = served.evalq
    items = [
        {"id": f"q{n}", "question": f"{QUESTIONS[n % 4]} {n}", "size": n % 3, "colour": colour}
        for n, colour in enumerate(["red", "blue"] * 7)
    ]
    evalq.write("mixed.jsonl", "\n".join(map(json.dumps, items)))
    models = "--models=sim/alder-nano,sim/cedar-large"
    more = "--repeats=2", "--set=temperature=0.2,0.7", "--simulate", "--name=mixed"
    evalq("run", evalq.write("mixed.toml", SUITE), models, *more)
    evalq("duel", "one", "--models=lab/best,lab/mid", "--judge=sim/alder-max", "--name=bouts")
    evalq("exec", "--simulate", "--name=calls", "--", sys.executable, "-c", CALLER)
    names = "mixed", "bouts", "calls"
    for each in [evalq.start("report", name, f"--html={name}.html") for name in names]:
        evalq.finish(each)


def values_to_try(about):
    """For each filter, values that match, that match nothing, and that are refused."""
    return {
        "model": [*about["models"], "nobody"],
        "variant": [*filter(None, about["variants"]), "none"],
        "item": ["q3", "Q3", "constructor"],
        "slice": [*about["slices"], "size"],
        "field": [*about["fields"], "constructor"],
        "area": ["cause", "none"],
        "rate": ["reddened", "none"],
        "expected": ["red", "blue"],
        "answer": ["red", "blue"],
        "q": [
            "RED",
            "οδοσ",
            "istanbul",
            "🙂 i",
            "0% of a_",
            "%",
            "e",
            "criterion",
            "q1",
            "onerror",
        ],
        "in": ["replies", "prompts", "reasons", "there"],
        "repeat": ["0", "1", "01", "-1", "1.5"],
        "show": ["missed", "right", "unscored", "labelled", "ok", "unclear", "failed", "all"],
        "min": ["0", ".5", "1", "1e-1", "2", "x"],
        "max": ["0", "0.5", "1.0", "-1", "NaN"],
        "disagree": ["1", "0", "true", "maybe"],
        "sighted": ["1", "False"],
    }


@pytest.mark.parametrize("run", ["mixed", "one", "bouts", "calls"])
def test_the_file_and_the_server_find_the_same_readings(chromium_tab, served, runs, run):
    values = values_to_try(json.loads(fetch(f"{served.url}/api/runs/{run}").text))
    assert values.keys() == RULES.keys()  # A new filter must be tried here.
    values = {name: own for name, own in values.items() if own}
    draw = random.Random(0)
    asked = [{}, {"nosuch": "1"}, *({name: it} for name, own in values.items() for it in own)]
    asked += [{"q": text, "in": kind} for text in values["q"] for kind in values["in"][:3]]
    for count in [2, 3] * 30:
        names = ["field"] * (count == 3 and "field" in values) + draw.sample(list(values), 2)
        asked.append({name: draw.choice(values[name]) for name in names})
    queries = [(each, draw.choice([1, 1, 2]), draw.random() < 0.25) for each in asked]

    answers, file = [], "report" if run == "one" else run
    for address in (served.file(f"{file}.html"), f"{served.url}/runs/{run}/readings"):
        chromium_tab.goto(address)
        answers.append(chromium_tab.evaluate(ASK, queries))

    for query, of_the_file, of_the_server in zip(queries, *answers, strict=True):
        assert of_the_file == of_the_server, query
    if run == "mixed":
        kinds = {
            it["found"]["in"]
            for each in answers[0]
            for it in each.get("readings", ())
            if "found" in it
        }
        assert kinds == {"replies", "prompts", "reasons"}
        # The filters must select many different sets. How many depends on the simulator's luck.
        assert len({each.get("total") for each in answers[0]}) > 10


def test_each_filter_counts_what_the_run_is_known_to_hold(served):
    totals = {"": 120, "show=missed": 35, "show=right&slice=size%3Dsmall": 29, "min=0.5": 85}
    totals |= {"disagree=1&model=lab/mid": 25, "max=0": 35, "q=REDIS": 4, "q=REDIS&in=prompts": 0}
    totals |= {"q=what+is+29": 4, "q=what+is+29&in=replies": 0}
    for query, total in totals.items():
        found = json.loads(fetch(f"{served.url}/api/runs/one/readings?{query}").text)
        assert found["total"] == total, query


def test_a_score_out_of_range_is_refused_in_plain_words(chromium_tab, served):
    chromium_tab.goto(f"{served.url}/runs/one/readings#readings?max=2")
    expect(chromium_tab.locator("#notice")).to_have_text(
        "The filter “max” takes a score from 0 to 1, not “2”. Correct it, or clear it."
    )


def test_a_notice_quotes_what_was_typed_with_its_backticks(chromium_tab, served):
    chromium_tab.goto(f"{served.url}/runs/one/readings#readings?item=`ls`")
    expect(chromium_tab.locator("#notice")).to_contain_text("There is no item “`ls`” here.")


def test_a_score_that_misses_1_by_float_error_is_right_as_on_the_leaderboard(served):
    evalq = served.evalq
    (evalq.folder / "sums").mkdir()
    evalq.write("sums/grader.py", "def grade(answer, item):\n    return 0.7 + 0.2 + 0.1\n")
    evalq.write("sums/items.csv", "id,question\nq,Why?\n")
    suite = 'items = "items.csv"\nprompt = "{{ question }}"\n[checks.sum]\ngrade = "python"\n'
    replies = evalq.write("sums.csv", "model,item,reply\nm,q,Because.\n")
    evalq("grade", evalq.write("sums/suite.toml", suite), replies, "--name=sums")

    api = f"{served.url}/api/runs/sums"
    assert json.loads(fetch(api).text)["leaderboard"][0]["passed"] == 1
    for query in ("show=right", "show=right&field=sum"):
        found = json.loads(fetch(f"{api}/readings?{query}").text)
        assert (found["total"], found["missed"]) == (1, 0)


def test_a_duel_offers_no_overruling_and_its_ties_are_not_missed(chromium_tab, served, runs):
    tab = chromium_tab
    scores = [row["score"] for row in served.evalq.rows("bouts")]
    tab.goto(f"{served.url}/healthz?token={served.token}")
    tab.goto(f"{served.url}/runs/bouts/readings")
    expect(tab.locator("#count")).to_have_text(f"{len(scores)} readings, {scores.count(0)} missed")
    assert tab.locator("#list").get_by_text("tie", exact=True).count() == scores.count(0.5) > 0
    expect(tab.locator("#reading h3")).to_be_visible()
    assert tab.locator(".labeller").count() == 0


def test_a_relays_calls_are_listed_by_their_first_words(chromium_tab, served, runs):
    tab = chromium_tab
    tab.goto(f"{served.url}/runs/calls/readings")
    expect(tab.locator("#list .excerpt")).to_contain_text(["simulated reply"] * 2)
    expect(tab.locator("#count")).to_have_text("2 calls")
    expect(tab.locator("#reading .prompt")).to_contain_text("Is it red?")
    expect(tab.locator("#reading details", has_text="settings")).to_contain_text('"seed": 7')

"""What graders and judges are given: `extra`, tool calls, turns, and the reading itself."""

import csv
import json
import re

import pytest

import evalq
from evalq.providers.messages import ToolCall
from evalq.providers.simulator.roster import roster
from evalq.runner.grading.tool_calls import CallMatcher, as_written
from evalq.runner.suites.suite import open_suite
from evalq.runner.suites.tabular.tables import GivenRows
from tests.support.scripted import last_text
from tests.support.simulator import PROTOCOLS

WEATHER = {
    "name": "sky.weather",
    "description": "The forecast.",
    "parameters": {
        "type": "object",
        "properties": {
            "city": {"type": "string"},
            "days": {"type": "integer", "default": 1},
            "hours": {"type": "array", "items": {"type": "integer"}},
        },
        "required": ["city"],
    },
}
CALLS = {"prompt": "{{ q }}", "tools": [WEATHER], "checks": {"calls": {"grade": "tool_call"}}}
RAG = {"prompt": "{{ q }}", "criteria": [{"ready": "supported_by_context"}]}
QUESTION = [{"id": "one", "q": "2 + 2?", "a": 4}]


def run(suite, models, items=QUESTION, **options):
    return evalq.run(suite, models, items=items, progress=False, **options)


def first_item(user, suite, row):
    opened = open_suite(suite, items=GivenRows("items", [row]), home=user.home)
    item = next(opened.items())
    opened.task(item, None, hinted=False)
    return item


def judging(lab, **verdict):
    """The judge says this of every criterion. Returns a function that gives what it was asked."""
    said = {"reason": "So."} | (verdict or {"met": True})
    lab.models["j"] = lambda text: json.dumps(dict.fromkeys(json.loads(text)["criteria"], said))
    return lambda: [json.loads(last_text(request)) for request in lab.asked("j")]


def weather(**arguments):
    return {"name": "sky.weather", "arguments": arguments}


@pytest.mark.parametrize(
    ("expected", "made", "fault"),
    [
        (weather(city="Oslo", days=2), ['{"days": 2.0, "city": "Oslo"}'], None),
        (weather(city="Oslo", days=2), ['{"city": "Oslo", "days": "2"}'], '`days` is "2", not 2'),
        (weather(city="Oslo", days=1), ['{"city": "Oslo", "days": true}'], "`days` is true"),
        (weather(city="Oslo", days=2), ['{"city": "Oslo"}'], "`days` is missing"),
        (weather(city="Oslo"), ['{"city": "Oslo", "days": 1}'], None),
        (weather(city="Oslo"), ['{"city": "Oslo", "days": 3}'], "`days` is 3"),
        (weather(city="Oslo"), ['{"city": "Oslo", "unit": "C"}'], "`unit` was not expected"),
        (weather(city=["Oslo", "OSL"]), ['{"city": "OSL"}'], None),
        (weather(city="Oslo", hours=[1, 2]), ['{"city": "Oslo", "hours": 1}'], "`hours` is 1"),
        (weather(city="Oslo", hours=[1, 2]), ['{"city": "Oslo", "hours": [2, 1]}'], "`hours`"),
        (weather(city="Oslo", days={"any_of": [2], "optional": True}), ['{"city": "Oslo"}'], None),
        ([weather(city=["A", "B"]), weather(city="A")], ['{"city": "A"}', '{"city": "B"}'], None),
        ([weather(city="A"), weather(city="B")], ['{"city": "A"}'] * 2, '`city` is "A", not "B"'),
        (weather(city="A"), ['{"city": "A"}'] * 2, "it called sky_weather + sky_weather"),
        (json.dumps(weather(city="A")), ['{"city": "A"'], "not a JSON object"),
        (weather(city="A"), [], "it called no tool"),
        ("[]", [], None),
        ([], ["{}"], "no tool was expected"),
    ],
)
def test_tool_calls_are_right_only_if_they_are_the_expected_ones(user, expected, made, fault):
    item = first_item(user, CALLS, {"q": "Rain?", "calls": expected})
    calls = as_written([ToolCall("", "sky_weather", arguments) for arguments in made])
    found = CallMatcher().difference(calls, item.expected["calls"])
    assert found is None if fault is None else fault in found


# As Pydantic writes a schema.
BOOK = {
    "name": "book",
    "parameters": {
        "properties": {
            "seat": {"$ref": "#/$defs/Seat"},
            "note": {"anyOf": [{"type": "string"}, {"type": "null"}]},
            "rows": {"type": "array", "items": {"type": "integer"}},
            "guests": {"type": "array", "items": {"$ref": "#/$defs/Guest"}},
        },
        "$defs": {
            "Seat": {"enum": ["aisle", "window"]},
            "Guest": {"properties": {"name": {"type": "string"}, "bags": {"default": 1}}},
        },
    },
}


def booking(user, arguments):
    row = {"q": "Book it.", "calls": {"name": "book", "arguments": arguments}}
    return first_item(user, CALLS | {"tools": [BOOK]}, row).expected["calls"]


@pytest.mark.parametrize(
    ("expected", "made", "right"),
    [
        ({"seat": ["aisle", "window"]}, {"seat": "window"}, True),
        ({"note": ["a", "b"]}, {"note": "b"}, True),
        ({}, {"note": None}, True),
        ({}, {"note": "a"}, False),
        ({"note": None}, {}, True),
        ({"rows": [[1, 2], [2, 1]]}, {"rows": [2, 1]}, True),
        ({"rows": [[1, 2]]}, {"rows": [1]}, False),
        ({"guests": [{"name": ["A", "B"]}]}, {"guests": [{"name": "B", "bags": 1}]}, True),
        ({"guests": [{"name": "A"}]}, {"guests": [{"name": "A", "bags": 2}]}, False),
    ],
)
def test_expected_arguments_are_read_by_the_whole_schema(user, expected, made, right):
    found = CallMatcher().difference([{"name": "book", "arguments": made}], booking(user, expected))
    assert (found is None) == right


@pytest.mark.parametrize(
    ("expected", "words"),
    [
        ({"seats": "aisle"}, "no argument `seats`, but has `seat`"),
        ({"seat": {"anyOf": ["aisle"]}}, 'several right values as {"any_of"'),
        ({"note": 12}, "put it in quotes"),
        ({"rows": ["1"]}, "with no quotes"),
    ],
)
def test_an_expected_call_that_the_schema_rules_out_is_refused(user, expected, words):
    with pytest.raises(evalq.InputError, match=re.escape(words)):
        booking(user, expected)


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_a_conversation_with_tools_runs_on_every_protocol(user, simulator, protocol):
    items = [
        {
            "q": "Rain?",
            "more": ["There?", "Sure?"],
            "calls": [weather(city="A"), weather(city="B")],
        },
        {"q": "Hello", "more": [], "calls": []},
    ]
    model = next(name for name, each in roster().items() if each.protocol == protocol)
    simulator.put(model, skill=1)

    long, short = run(CALLS | {"turns": "more"}, f"sim/{model}", items).rows()

    assert (long["score"], short["score"], short["tool_calls"]) == (1, 1, [])
    assert [call["arguments"] for call in long["tool_calls"]] == [{"city": "A"}, {"city": "B"}]
    assert [turn["user"] for turn in long["transcript"]] == ["Rain?", "There?", "Sure?"]


def test_each_turn_is_a_cached_call_that_follows_the_models_own_reply(lab):
    lab.models["m"] = lambda said: f"<think>Hm.</think>You said {said}"
    asked = judging(lab)
    checks = {
        name: {"grade": "contains", "value": "one", "turn": turn}
        for name, turn in {"last": "last", "any": "any", "all": "all", "first": 1}.items()
    }
    criteria = [{"name": "never", "contains": "two", "forbid": True, "turn": "any"}]
    suite = {
        "turns": "said",
        "checks": checks,
        "criteria": [*criteria, {"name": "j", "judge": "Ok."}],
    }

    [row] = run(suite, "lab/m", [{"said": ["one", "two", "three"]}], judge="lab/j").rows()
    run(suite, "lab/m", [{"said": '["one", "two", "four"]'}], judge="lab/j")

    assert row["grades"] == {"last": 0, "any": 1, "all": 0, "first": 1, "never": 0, "j": 1}
    assert (row["reply"], row["input_tokens"], len(lab.asked("m"))) == ("You said three", 300, 4)
    thread = [message["content"] for message in lab.asked("m")[2]["messages"]]
    assert thread == ["one", "You said one", "two", "You said two", "three"]
    assert "[assistant]\nYou said two\n\n[user]\nthree" in asked()[0]["question"]


def test_the_plan_says_what_would_be_run_together_or_not_given():
    thread = [{"role": "user", "content": "Hi."}, {"role": "user", "content": "{{ q }}"}]
    suite = {"messages": thread, "tools": [WEATHER], "checks": {"a": {"grade": "number"}}}
    said = " ".join(run(suite, lambda prompt: 4, dry_run=True).status["warnings"])
    assert "use `turns`" in said
    assert "not given the earlier turns" in said and "not given the tools" in said


def test_a_session_stands_in_only_for_turns_in_which_the_app_took_part():
    def said(wording):
        suite = wording | {"checks": {"a": {"grade": "number"}}}
        return " ".join(run(suite, lambda prompt, session: 4, dry_run=True).status["warnings"])

    roles = ("user", "assistant", "user")
    assert "earlier turns" in said(
        {"messages": [{"role": it, "content": "{{ q }}"} for it in roles]}
    )
    assert "earlier turns" not in said({"turns": ["Hi.", "{{ q }}"]})


def test_a_judge_is_shown_what_the_app_kept_and_nothing_else_of_it(lab):
    asked = judging(lab)
    own = {"name": "own", "judge": "{{ q }} is in {{ title }} and {{ extra.title }}."}
    passages = ["It is 4.", "{{ extra.title }}"]

    def rag(prompt):
        return {"reply": "4", "context": passages, "title": "Sums", "secret": "s3"}

    suite = RAG | {"criteria": [*RAG["criteria"], own]}
    found = run(suite, {"rag": rag, "bare": lambda prompt: "4"}, judge="lab/j")

    assert found.scores == {"rag": 1, "bare": None}
    [case] = asked()
    assert case["criteria"]["c1"].endswith("<context>\nIt is 4.\n\n{{ extra.title }}\n</context>")
    assert case["criteria"]["c2"] == "2 + 2? is in Sums and Sums." and "s3" not in str(case)
    assert "the reply came with no `context`" in found.rows()[1]["error"]


def test_other_columns_of_an_answers_file_are_extra_and_survive_an_export(user, lab):
    asked = judging(lab)
    checks = {
        "found": {"grade": "contains", "value": "is 4", "on": "extra.context"},
        "quick": {"grade": "latency", "at_most": 2},
        "cheap": {"grade": "cost", "at_most": 0.01},
        "holds": {"ready": "context_holds_answer"},
    }
    user.write(
        "answers.csv",
        "model,item,reply,Context,Expected,score,latency_s,cost_usd\n"
        "m,one,4,It is 4.,4,1,3,0.001\n",
    )

    def grade(answers):
        suite = {"prompt": "{{ q }}", "checks": checks}
        return evalq.grade(suite, answers, items=QUESTION, judge="lab/j").rows()[0]

    row = grade("answers.csv")
    assert row["extra"] == {"Context": "It is 4."} and "It is 4." in asked()[0]["criteria"]["c1"]
    assert row["grades"] == {"found": 1, "quick": 0, "cheap": 1, "holds": 1}
    with (user.folder / "export.csv").open("w") as file:
        cells = [json.dumps(it) if isinstance(it, dict | list) else it for it in row.values()]
        csv.writer(file).writerows([row, cells])
    again = grade("export.csv")
    assert (again["extra"], again["grades"]) == (row["extra"], row["grades"])


def test_a_check_reaches_into_what_the_app_kept():
    checks = {"a": {"grade": "number", "on": "extra.hits.0.page"}}
    found = run(
        {"prompt": "{{ q }}", "checks": checks}, lambda _: {"reply": "5", "hits": [{"page": 4}]}
    )
    assert found.scores == {"lambda": 1}


def test_a_cost_that_is_not_known_passes_no_limit():
    [row] = run(
        {"prompt": "{{ q }}", "checks": {"c": {"grade": "cost", "at_most": 1}}}, lambda prompt: 4
    ).rows()
    assert (row["outcome"], row["score"]) == ("ungraded", None)


def test_a_call_that_no_check_looks_at_is_exported_and_is_not_ok():
    suite = {"prompt": "{{ q }}", "checks": {"a": {"grade": "regex"}}}
    [row] = run(suite, lambda prompt: {"tool_calls": [weather(city="A")]}).rows()
    assert (row["outcome"], row["tool_calls"]) == ("unparsable", [weather(city="A")])


@pytest.mark.parametrize(("rating", "score"), [(1, 0), (4, 0.75), (6, None), (True, None)])
def test_a_judge_rates_on_a_described_scale(lab, rating, score):
    asked = judging(lab, rating=rating)
    check = {"grade": "judge", "value": "How clear it is.", "scale": {"1": "Mud.", "5": "Glass."}}
    found = run({"prompt": "{{ q }}", "checks": {"c": check}}, lambda prompt: 4, judge="lab/j")
    assert found.scores == {"lambda": score}
    assert asked()[0]["criteria"]["c1"]["scale"] == {"1": "Mud.", "5": "Glass."}


def test_a_python_grader_takes_the_reading_and_gives_a_reason_and_parts(user):
    user.write(
        "grader.py",
        """async def grade(answer, item, reading):
    parts = {"sources": len(reading["extra"]["sources"]), "a": reading["grades"]["a"]}
    return {"score": 0.5, "reason": f"{reading['model']} said {answer}", "parts": parts}
def odd(answer, item):
    return {"points": 1}
""",
    )
    checks = {"a": {"grade": "number"}, "p": {"grade": "python"}}

    def row(**more):
        suite = {"prompt": "{{ q }}", "checks": checks | more}
        return run(suite, {"bot": lambda prompt: {"reply": "4", "sources": [1, 2]}}).rows()[0]

    found = row()
    assert (found["score"], found["reasons"]) == (0.75, {"p": "bot said 4"})
    assert found["parts"] == {"p": {"sources": 2, "a": 1}}
    assert "a dict of `score`" in row(o={"grade": "python", "file": "grader.py:odd"})["error"]


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"tools": [{"name": "f", "parameters": {"type": "dict"}}]}, "Write `object`"),
        ({"tools": [{"name": "f", "params": {}}]}, "has `params`, and no `parameters`"),
        ({"tools": [{"name": "other"}]}, "none of the tools other"),
        ({"tools": "absent"}, "the column `absent`"),
        ({"turns": "q"}, "must be a list"),
        ({"scenario": {"tools": {}}}, "a `scenario` has tools and turns of its own"),
        ({"checks": {"c": {"grade": "latency"}}}, "`at_most`"),
        ({"checks": {"c": {"grade": "judge", "value": "Ok.", "turn": "any"}}}, "shown every turn"),
        ({"criteria": [{"judge": "Ok.", "scale": ["only"]}]}, "from worst to best"),
        ({"criteria": [{"ready": "supported"}]}, "Did you mean `supported_by_context`"),
        ({"criteria": [{"judge": "{{ extra.c | join }}"}]}, "can only be quoted whole"),
        (
            {"tools": [], "scenario": {"tools": {"f": {"parameters": {"n": {"type": "int"}}}}}},
            "Did you mean `integer`",
        ),
    ],
)
def test_a_mistake_in_a_suite_is_named(user, change, words):
    with pytest.raises(evalq.InputError, match=re.escape(words)):
        first_item(user, CALLS | change, {"q": "Rain?", "calls": weather(city="A")})

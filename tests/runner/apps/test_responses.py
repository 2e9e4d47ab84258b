"""What apps really return: only an answer is graded as one."""

import json
from collections import namedtuple

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

import evalq
from evalq.providers.apps.streams import events_in
from tests.runner.apps.test_apps import ITEMS, SUM, bot, run


def outcomes(models):
    rows = run(models, items=ITEMS[:1]).rows()
    return {row["model"]: row["error"] or (row["reply"], row["extra"]) for row in rows}


def test_a_functions_value_is_an_answer_or_a_failure():
    both = namedtuple("Both", "reply context")
    found = outcomes(
        {
            "wrapped": lambda *given, **named: given[0],
            "named": lambda prompt: both("4", ["7"]),
            "noted": lambda prompt: {"reply": "4", "error": "one source was down"},
            "pair": lambda prompt: ("5", ["It is 4."]),
            "bytes": lambda prompt: b"4",
            "caught": lambda prompt: {"reply": "", "error": "no index"},
        }
    )
    assert found.pop("pair").startswith("the function returned a value of type tuple")
    assert found.pop("bytes").startswith("the function returned a value of type bytes")
    assert found == {
        "wrapped": ("2 + 2?", {}),
        "named": ("4", {"context": ["7"]}),
        "noted": ("4", {"error": "one source was down"}),
        "caught": "the app reports an error: no index",
    }


def test_a_urls_events_are_joined_and_its_error_is_no_answer(user, service):
    answers = {
        "words": ("data: It is\n\ndata:  4\n\ndata: [DONE]\n\n", ""),
        "parts": (
            'data: {"t": "4"}\r\n\r\ndata: {"t": "2"}\r\n\r\ndata: {"sources": [1]}\r\n\r\n',
            """reply = "join('', [].t)"\nkeep = { context = "[].sources[]" }""",
        ),
        "broken": ("data: 4\n\nevent: error\ndata: no index\n\n", ""),
        "sorry": ({"error": "no index 4", "code": 4}, 'version = "1"'),
    }
    service.answer = lambda heard: answers[heard.path[1:]][0]
    user.settings(
        "".join(
            f'[models.{name}]\nurl = "{service.url}/{name}"\n{more}\n'
            for name, (_, more) in answers.items()
        )
    )
    assert outcomes(list(answers)) == {
        "words": ("It is 4", {}),
        "parts": ("42", {"context": [1]}),
        "broken": "the app reports an error: no index",
        "sorry": "the app reports an error: no index 4",
    }


TOKENS = st.lists(st.text(st.sampled_from('a é"{},:\n\\')), min_size=1)


@given(TOKENS, st.sampled_from(["\n", "\r\n"]), st.sampled_from([str, json.dumps]))
@example(['{"', "a", '":"', "1", '","', "b", '":', "{}", "}"], "\n", str)
def test_events_of_text_are_joined_into_the_very_text(tokens, line_end, write):
    tokens = [*tokens, *"." * (len(tokens) + 1)]  # So that most bare ones cannot pass for JSON.
    events = ["".join(f"data: {line}\n" for line in write(each).split("\n")) for each in tokens]
    stream = "\n".join([*events, "data: [DONE]\n\n"]).replace("\n", line_end)
    assert json.loads(events_in(stream)) == "".join(tokens)


def test_a_command_may_log_before_its_reply_and_need_not_read(user):
    user.write("bot.sh", """echo loading 7\necho '{"reply": "4", "context": "9"}'""")
    quick = "".join(f'[models.echo{n}]\ncommand = ["echo", "4"]\n' for n in range(8))
    user.settings(f'[models.logs]\ncommand = ["sh", "bot.sh"]\n{quick}')
    found = outcomes(["logs", *(f"echo{n}" for n in range(8))])
    assert found.pop("logs") == ("4", {"context": "9"})
    assert list(found.values()) == [("4", {})] * 8


def test_an_app_that_answers_in_json_is_not_graded_until_its_reply_is_named(user, service):
    user.settings(
        bot(service, "") + """[models.prints]\ncommand = ["echo", '{"said": 5, "n": 4}']"""
    )
    found = run(["bot", "prints", evalq.app(lambda prompt: {"answer": "4"}, name="function")])
    errors = {name: model["reason"] for name, model in found.status["models"].items()}
    assert (found.state, found.status["calls"]) == ("paused", 3)  # Each stops at its first call.
    assert "nothing at `reply`: its keys are answer" in errors["function"]
    assert "fields data.answer, data.other, data.sources[]. Name the answer" in errors["bot"]
    assert "fields said, n. Name the answer" in errors["prints"]
    with pytest.raises(evalq.GateError):
        found.assert_at_least(0)
    user.settings(bot(service, 'reply = "@"'))
    assert json.loads(outcomes("bot")["bot"][0])["data"]["answer"] == "4"


def sse(*events):
    """Each is its data, or its name and its data."""
    named = (each if isinstance(each, tuple) else ("", each) for each in events)
    return "".join(f"event: {name}\n" * bool(name) + f"data: {data}\n\n" for name, data in named)


@pytest.mark.parametrize(
    "ending",
    [
        '{"type": "error", "message": "no index"}',
        '{ "code": 500, "error": {"message": "no index"} }',
        '{"event": "error", "data": "no index"}',
        '{"type": "response.failed", "why": "no index"}',
        '{"type": "RUN_ERROR", "message": "no index"}',
        ("Error", "no index"),
        ("stream-error", "no index"),
        ("status", '{"status": "failed", "why": "no index"}'),
    ],
)
@pytest.mark.parametrize("after", [(), ("[DONE]",), (("done", "{}"),), (("ping", "1"),)])
def test_a_stream_that_ends_in_an_error_is_no_answer(ending, after):
    assert "no index" in json.loads(events_in(sse("It is", " 4", ending, *after)))["error"]


@pytest.mark.parametrize(
    "other",
    [
        ("ping", "2027-01-01 04:00"),
        ("ping", '{"at": 5}'),
        ("status", "Searching 3 sources"),
        ("keep-alive", "1"),
        ("status_update", '{"text": "Searching"}'),
        ("sources", '["a.md"]'),
        ("done", "ok"),
        '{"type": "ping"}',
    ],
)
@pytest.mark.parametrize("name", ["", "token"])
def test_only_the_answers_own_events_are_joined(other, name):
    stream = ": hello\n\n" + sse(other, (name, "It is"), other, (name, " 4"), other)
    assert json.loads(events_in(stream)) == "It is 4"


def test_a_stream_of_nothing_but_pings_is_no_answer():
    assert "no answer" in json.loads(events_in(sse(("ping", "1"), "[DONE]")))["error"]
    assert json.loads(events_in(sse(("ping", "1"), ("complete", "4")))) == "4"


def test_a_failed_step_does_not_fail_a_stream_that_goes_on():
    step = {"type": "tool_result", "error": "timed out"}
    assert json.loads(events_in(sse(json.dumps(step), '{"t": "4"}'))) == [step, {"t": "4"}]


def test_a_stream_with_two_candidates_for_the_answer_is_not_guessed_at(user, service):
    answers = {
        "twice": sse("4", "2", ("final", "42")),
        "sourced": sse("4", "2", ("metadata", '{"sources": [7]}')),
    }
    service.answer = lambda heard: answers[heard.path[1:]]
    chosen = """reply = "join('', [?event=='final'].data)"\n"""
    urls = {"twice": "twice", "sourced": "sourced", "chosen": "twice"}
    user.settings(
        "".join(f'[models.{n}]\nurl = "{service.url}/{p}"\n' for n, p in urls.items()) + chosen
    )
    assert "fields [].event, [].data" in run("twice").problems[0]
    assert outcomes(["sourced", "chosen"]) == {"sourced": ("42", {}), "chosen": ("42", {})}


def test_two_lambdas_cannot_share_one_versions_cache():
    with pytest.raises(evalq.InputError, match="Give it a `name`"):
        run(evalq.app(lambda prompt: "4", version="1"), SUM)

"""Apps that make their own model calls through the relay, and apps that take `session`."""

import sys
import time

import pytest

import evalq
from tests.support.agents import CALL_USD, call, in_turns, orders, run
from tests.support.waiting import until

SUITE = {"prompt": "{{ order }}", "checks": {"said": {"grade": "contains", "value": "second"}}}
ASK = """
import json, os, sys, urllib.request

def ask(base_url, api_key, *messages):
    body = {"model": "lab/m", "max_tokens": 25, "messages": messages}
    headers = {"Authorization": f"Bearer {api_key}", "Content-Type": "application/json"}
    url = f"{base_url}/chat/completions"
    request = urllib.request.Request(url, json.dumps(body).encode(), headers)
    return json.load(urllib.request.urlopen(request))["choices"][0]["message"]

def say(base_url, api_key, text):
    return ask(base_url, api_key, {"role": "user", "content": text})["content"]
"""
APP = f"""{ASK}
def answer(prompt, relay):
    plan = say(relay.base_url, relay.api_key, f"first {{prompt}}")
    return say(relay["base_url"], relay["api_key"], f"second {{plan}}")
"""


@pytest.fixture(autouse=True)
def _app(user, lab):
    lab.models["m"] = lambda request: request["messages"][-1]["content"]
    user.write("app.py", APP)


def test_an_apps_calls_are_in_its_readings_cost_and_transcript_and_are_booked_once():
    done = run(SUITE, "app.py:answer", orders(3))

    row = done.rows()[1]
    assert [(it["model"], it["user"], it["text"], it["cost_usd"]) for it in row["transcript"]] == [
        ("lab/m", "first A1", "first A1", CALL_USD),
        ("lab/m", "second first A1", "second first A1", CALL_USD),
    ]
    assert (row["score"], row["input_tokens"]) == (1, 200)
    assert [row["cost_usd"], done.spent_usd] == pytest.approx([2 * CALL_USD, 6 * CALL_USD])


def test_an_app_that_fails_keeps_the_calls_that_it_had_made(user):
    user.write("app.py", APP.replace("    return say(relay[", "    1 / 0\n    return say(relay["))

    [row] = run(SUITE, "app.py:answer").rows()

    assert (row["status"], [it["text"] for it in row["transcript"]]) == ("failed", ["first A0"])


def test_an_edited_app_pays_only_for_the_calls_that_changed(user, lab):
    run(SUITE, "app.py:answer", orders(3))
    same = run(SUITE, "app.py:answer", orders(3))
    user.write("app.py", APP.replace("second {", "second: {"))
    edited = run(SUITE, "app.py:answer", orders(3))

    assert (same.spent_usd, len(lab.requests)) == (0, 9)
    assert edited.spent_usd == pytest.approx(3 * CALL_USD)
    assert edited.rows()[0]["cost_usd"] == pytest.approx(2 * CALL_USD)


def test_the_plan_says_that_an_apps_relayed_calls_are_cached(user):
    user.write("items.csv", "question,answer\nHello?,second\n")

    plan = user.json("run", "items.csv", "--models", "app.py:answer", "--dry-run")

    assert "you pay only for those that changed" in plan["cache_advice"]
    assert "version" not in plan["cache_advice"]


def test_cached_calls_count_in_an_apps_latency_for_as_long_as_they_first_took(lab):
    lab.models["m"] = lambda _: time.sleep(0.3) or "second"
    suite = SUITE | {"checks": {"quick": {"grade": "latency", "at_most": 0.5}}}

    [first], [again] = (run(suite, "app.py:answer").rows() for _ in range(2))

    assert (first["score"], again["score"], len(lab.requests)) == (0, 0, 2)
    assert again["latency_s"] >= sum(it["latency_s"] for it in again["transcript"]) - 0.01


def test_identical_requests_are_counted_within_the_reading_and_its_repeat_joins_their_keys(lab):
    from openai import OpenAI

    lab.models["m"] = lambda _: f"{len(lab.requests)}"

    def twice(prompt, relay):
        client, messages = OpenAI(**relay), [{"role": "user", "content": "Pick a number."}]
        replies = [client.chat.completions.create(model="lab/m", messages=messages) for _ in "ab"]
        return " ".join(each.choices[0].message.content for each in replies)

    first, again = (run(SUITE, evalq.app(twice, concurrency=1), orders(2), repeats=2) for _ in "ab")

    assert [row["reply"] for row in first.rows()] == ["1 2", "3 4", "1 2", "3 4"]
    assert [row["reply"] for row in again.rows()] == ["1 2", "3 4", "1 2", "3 4"]


def test_a_command_with_relay_true_gets_the_variables_and_no_real_api_key(user, lab, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", secret := "sk-made-up-0123456789abcdefghij")
    lab.models["m"] = in_turns(call("look"), "second")
    user.write(
        "bot.py",
        f"""{ASK}
assert "{secret[::-1]}"[::-1] not in str(os.environ) and os.environ["ANTHROPIC_BASE_URL"]
relay = os.environ["OPENAI_BASE_URL"], os.environ["OPENAI_API_KEY"]
asked = {{"role": "user", "content": json.load(sys.stdin)["prompt"]}}
said = ask(*relay, asked)
told = {{"role": "tool", "tool_call_id": said["tool_calls"][0]["id"], "content": "seen"}}
print(ask(*relay, asked, said, told)["content"])
""",
    )
    user.settings(f'[models.bot]\ncommand = ["{sys.executable}", "bot.py"]\nrelay = true')

    [row] = run(SUITE, "bot").rows()

    assert (row["error"], row["score"], row["cost_usd"]) == (None, 1, pytest.approx(2 * CALL_USD))
    first, second = row["transcript"]
    assert (first["calls"][0]["tool"], second["user"]) == ("look", "seen")


def test_an_app_that_hides_a_stop_at_the_budget_is_not_graded_on_its_fallback(user, lab):
    hiding = (
        "def safe(prompt, relay):\n try: return answer(prompt, relay)\n except OSError: return '?'"
    )
    user.write("app.py", f"{APP}\n{hiding}")

    stopped = run(SUITE, "app.py:safe", orders(10), budget=7 * CALL_USD)

    assert (stopped.state, stopped.status["failed"]) == ("paused", 0)
    assert stopped.spent_usd <= 7 * CALL_USD and "--budget" in stopped.problems[0]
    done = evalq.resume(stopped.name, budget=1, progress=False)
    assert (done.scores, len(lab.requests)) == ({"app.py:safe": 1}, 20)


def test_an_app_that_runs_out_of_time_while_its_calls_wait_is_called_again(user, lab):
    user.settings(
        '[models."lab/m"]\nrpm = 20\n[models.bot]\npython = "app.py:answer"\ntimeout_s = 2'
    )

    [row] = run(SUITE, "bot").rows()

    assert (row["score"], row["attempts"] > 1, len(lab.requests)) == (1, True, 2)


def test_a_standing_worker_serves_an_app_of_its_settings_that_uses_the_relay(user, lab):
    user.settings('[models.bot]\npython = "app.py:answer"')
    user.start("worker")

    for name in ("one", "two"):
        user("enqueue", user.questions(2), "--models=bot", f"--name={name}")
        until(lambda name=name: user.json("status", name, status=None)["state"] == "done")

    assert [len(row["transcript"]) for row in user.rows("two")] == [2, 2]
    assert len(lab.requests) == 4


def test_a_readings_token_is_void_once_it_has_ended():
    from openai import APIStatusError, OpenAI

    given, refused = [], []

    def app(prompt, relay):
        for earlier in given:
            with pytest.raises(APIStatusError) as error:
                OpenAI(**earlier).models.list()
            refused.append(error.value.status_code)
        given.append(relay)
        return "second"

    run(SUITE, evalq.app(app, concurrency=1), orders(2))

    assert refused == [401]


def test_a_session_is_one_readings_conversation_in_one_run():
    heard = {}

    def chat(prompt, session):
        heard.setdefault(session, []).append(prompt)
        return "second"

    suite = SUITE | {"prompt": "Hello", "turns": ["Bye"]}
    for app in (chat, chat, evalq.app(chat, version="1"), evalq.app(chat, version="1")):
        run(suite, app, orders(2), repeats=2)

    assert list(heard.values()) == [["Hello", "Bye"]] * 12


def test_a_command_takes_session_in_its_body(user):
    user.settings('[models.bot]\ncommand = ["cat"]\nbody = { reply = "{{ session }}" }')

    sessions = {row["reply"] for row in run(SUITE, "bot", orders(2), repeats=2).rows()}

    assert len(sessions) == 4

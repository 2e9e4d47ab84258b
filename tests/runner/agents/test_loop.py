"""The agent loop: its turns, its transcript, and what is graded."""

import json

import pytest

from evalq import InputError
from tests.support.agents import CALL_USD, SUITE, call, in_turns, orders, results, run, with_agent
from tests.support.scripted import last_text
from tests.support.simulator import PROTOCOLS

FIND, REFUND = call("find", order="A0"), call("refund", order="A0")
RIGHT = [{"name": name, "arguments": {"order": "A0"}} for name in ("find", "refund")]


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_every_protocol_gets_its_reasoning_and_signatures_back(user, simulator, protocol):
    """The simulator refuses a turn whose signature is missing or belongs to another prefix."""
    simulator.put("m", reasoning_tokens=50)
    user.configure(simulator, protocol=protocol)
    suite = with_agent(solution=RIGHT, user="You want a refund.")
    with pytest.MonkeyPatch.context() as patch:
        # Only simulated models are sent hints, so this one is made to count as simulated.
        patch.setattr("evalq.providers.model.SIMULATOR", "lab")
        patch.setenv("EVALQ_SIMULATOR_URL", simulator.url)
        [row] = run(suite, user="lab/m").rows()

    assert (row["error"], row["score"], len(row["transcript"])) == (None, 1, 5)


def test_the_transcript_has_each_steps_cost_and_time_and_the_reading_their_sum(user):
    done = run()

    [row] = done.rows()
    first, second, last = turns = row["transcript"]
    assert (first["user"], "user" in second, last["text"]) == ("Refund A0", False, "Done.")
    assert [(use["tool"], use["result"]) for turn in turns for use in turn["calls"]] == [
        ("find", '{"order":"A0","status":"delivered"}'),
        ("refund", "Refunded."),
    ]
    assert [(turn["cost_usd"], turn["input_tokens"]) for turn in turns] == [(CALL_USD, 100)] * 3
    took_s = [each["latency_s"] for turn in turns for each in (turn, *turn["calls"])]
    assert row["latency_s"] == pytest.approx(sum(took_s))
    assert (row["reply"], row["input_tokens"], row["output_tokens"]) == ("Done.", 300, 75)
    model = done.status["models"]["lab/m"]
    assert [row["cost_usd"], done.spent_usd, model["spent_usd"]] == pytest.approx(
        [3 * CALL_USD] * 3
    )
    assert done.status["calls"] == 3
    shown = user("show", done.name, "o0").stdout
    assert "[turn 2, $0.0002" in shown and "Refunded." in shown and shown.count("Done.") == 1


def test_an_episode_that_is_still_using_tools_at_max_turns_is_truncated(lab):
    lab.models["m"] = in_turns(REFUND, FIND)

    [row] = run(with_agent(max_turns=3)).rows()

    assert (len(lab.requests), row["outcome"], row["score"]) == (3, "truncated", 0)
    assert row["error"] == "it used all its turns without giving an answer"
    assert "is your last" in results(lab.requests[2])[-1]
    assert row["extra"]["state"] == {"refunded": ["A0"]}


def test_what_the_model_did_counts_although_its_last_reply_is_empty(lab):
    lab.models["m"] = in_turns(REFUND, "")

    assert run().scores == {"lab/m": 1.0}


def test_the_default_output_cap_is_never_why_an_episode_scores_0(lab):
    whole = in_turns(REFUND, "Done.")
    lab.models["m"] = lambda it: whole(it) if it["max_tokens"] == 65_536 else ("Let me",)

    [row] = run().rows()
    [capped] = run(SUITE | {"max_output_tokens": 50}).rows()

    assert (row["score"], [turn["input_tokens"] for turn in row["transcript"]]) == (1, [200, 200])
    assert (capped["outcome"], len(lab.asked("m"))) == ("truncated", 5)


def test_a_request_that_the_provider_refuses_fails_the_reading(lab):
    lab.models["m"] = lambda request: (
        413
        if "A1" in str(request) and results(request)
        else (in_turns(FIND, REFUND, "Done.")(request))
    )

    assert [(row["status"], row["score"]) for row in run(items=orders(2)).rows()] == [
        ("answered", 1),
        ("failed", None),
    ]


@pytest.mark.parametrize(
    ("turns", "score"),
    [([FIND, REFUND], 1), ([[FIND, REFUND]], 1), ([REFUND, FIND], 0), ([FIND], 0)],
)
def test_tool_call_grades_the_whole_sequence(lab, turns, score):
    lab.models["m"] = in_turns(*turns, "Done.")
    checks = {"calls": {"grade": "tool_call", "ordered": True, "value": RIGHT}}

    assert run(SUITE | {"checks": checks}).scores == {"lab/m": score}


def test_a_judge_is_shown_the_transcript_and_any_state_that_it_quotes(lab):
    lab.models["j"] = lambda _: json.dumps({"c1": {"reason": "So.", "met": True}})
    suite = SUITE | {"criteria": [{"judge": "It did what {{ extra.state }} says."}]}

    done = run(suite, judge="lab/j")

    case = json.loads(last_text(lab.asked("j")[0]))
    assert case["answer"].splitlines()[1:] == [
        '[user] "Refund A0"',
        '[tool call] find {"order": "A0"}',
        r'[tool result] "{\"order\":\"A0\",\"status\":\"delivered\"}"',
        '[tool call] refund {"order": "A0"}',
        '[tool result] "Refunded."',
        '[assistant] "Done."',
    ]
    assert "A0" in case["criteria"]["c1"]
    assert (done.scores, done.rows()[0]["cost_usd"]) == ({"lab/m": 1}, pytest.approx(3 * CALL_USD))


def test_an_answer_with_fields_is_submitted_as_a_tool_call(lab):
    lab.models["m"] = in_turns(REFUND, call("submit"), call("submit", order="A0"))

    [row] = run(SUITE | {"fields": {"order": {}}}).rows()

    assert results(lab.requests[-1])[-1] == "Error: the arguments lack order."
    assert (row["grades"], len(row["tool_calls"])) == ({"order": 1, "refunded": 1}, 1)


def test_scripted_turns_follow_each_reply_and_a_check_can_read_any_of_them(lab):
    lab.models["m"] = in_turns(FIND, "Are you sure?", REFUND, "Done.")
    asks = {"grade": "contains", "value": "sure", "turn": 1}

    [row] = run(SUITE | {"turns": ["Yes."], "checks": SUITE["checks"] | {"asks": asks}}).rows()

    assert [turn.get("user") for turn in row["transcript"]] == ["Refund A0", None, "Yes.", None]
    assert row["grades"] == {"refunded": 1, "asks": 1}


@pytest.mark.slow
def test_pass_hat_k_is_the_chance_that_all_of_k_tries_pass(user, lab):
    tries = iter([REFUND, REFUND, REFUND, "No."])
    lab.models["m"] = lambda request: "Done." if results(request) else next(tries)

    done = run(SUITE | {"pass_at_k": [1, 2, 4]}, repeats=4)

    [row] = user.json("report", done.name)["leaderboard"]
    scores = [
        {k: it["score"] for k, it in row[name].items()} for name in ("pass_at_k", "pass_hat_k")
    ]
    assert scores == [{"1": 0.75, "2": 1, "4": 1}, {"1": 0.75, "2": 0.5, "4": 0}]
    unasked = user.json("report", run(repeats=2).name)["leaderboard"][0]
    assert list(unasked["pass_hat_k"]) == ["2"]


def test_batches_are_refused():
    with pytest.raises(InputError, match="--batch cannot be used with"):
        run(batch=True)

"""The simulated user, and a user's own chat app as the model that it talks to."""

import re
from urllib.request import urlopen

import pytest
from hypothesis import given
from hypothesis import strategies as st

from evalq import InputError
from evalq.runner.agents.user import read_message
from tests.support.agents import CALL_USD, call, in_turns, orders, run, with_agent
from tests.support.scripted import last_text
from tests.support.waiting import until

SUITE = with_agent(user="You want to return {{ order }}.")


@pytest.fixture(autouse=True)
def _models(lab):
    turns = call("find", order="A0"), "Are you sure?", call("refund", order="A0"), "Refunded."
    lab.models["m"] = in_turns(*turns)
    lab.models["u"] = lambda it: "Yes." if "sure" in last_text(it) else "Thanks! [DONE]"


def test_a_user_whose_calls_were_all_cached_is_shown_as_cached(user, lab):
    run(SUITE, user="lab/u")
    run(with_agent(SUITE, version="2"), user="lab/u")

    [row] = [it for it in user("status").stdout.splitlines() if "lab/u (user)" in it]

    assert "cached" in row and "0/0" not in row


def test_the_user_sees_only_what_was_said_and_its_cost_is_kept_apart(lab):
    done = run(SUITE, user="lab/u")

    [row] = done.rows()
    system, *seen = lab.asked("u")[-1]["messages"]
    assert "You want to return A0." in system["content"] and "tools" not in lab.asked("u")[-1]
    assert [(each["role"], each["content"]) for each in seen[1:]] == [
        ("assistant", "Refund A0"),
        ("user", "Are you sure?"),
        ("assistant", "Yes."),
        ("user", "Refunded."),
    ]
    assert "want to return" not in str(lab.asked("m"))
    assert [(turn.get("user"), turn.get("user_cost_usd")) for turn in row["transcript"][2:]] == [
        ("Yes.", CALL_USD),
        (None, None),
        ("Thanks!", CALL_USD),
    ]
    status = done.status
    assert (row["reply"], row["score"], list(status["models"])) == ("Refunded.", 1, ["lab/m"])
    costs = row["cost_usd"], status["callees"]["lab/u (user)"]["spent_usd"], status["spent_usd"]
    assert costs == pytest.approx([4 * CALL_USD, 2 * CALL_USD, 6 * CALL_USD])


def test_the_judge_plays_the_user_unless_another_model_is_named(lab):
    assert list(run(SUITE, judge="lab/u").status["callees"]) == ["lab/u (user)"]
    assert run(SUITE | {"judge": "lab/u"}).status["cached"] == 1
    with pytest.raises(InputError, match="Name one with --user MODEL"):
        run(SUITE)
    with pytest.raises(InputError, match="--user would have no effect"):
        run(user="lab/u")


def test_the_user_speaks_first_where_there_is_no_prompt(lab):
    lab.models["u"] = in_turns("Please refund A0.", "Yes.", "[DONE]")

    done = run({name: it for name, it in SUITE.items() if name != "prompt"}, user="lab/u")

    assert lab.asked("m")[0]["messages"] == [{"role": "user", "content": "Please refund A0."}]
    assert done.scores == {"lab/m": 1}


def test_a_user_who_is_never_done_is_stopped_at_max_turns_and_the_reading_is_graded(lab):
    lab.models["u"] = lambda _: "And?"

    [row] = run(with_agent(SUITE, max_turns=6), user="lab/u").rows()

    assert (len(lab.asked("m")), row["outcome"], row["score"]) == (6, "ok", 1)


def test_a_fault_of_the_user_is_not_the_models(lab):
    lab.models["u"] = lambda _: 413

    [row] = run(SUITE, user="lab/u").rows()

    assert (row["status"], row["error"][:19]) == ("failed", "the simulated user:")


def test_another_user_model_means_another_episode(user, lab):
    lab.models["v"] = lab.models["u"]

    cached = [run(SUITE, user=name).status["cached"] for name in ("lab/u", "lab/u", "lab/v")]

    assert (cached, len(lab.asked("m")), len(lab.asked("v"))) == ([0, 1, 0], 4, 2)


def test_the_user_can_talk_to_a_chat_app_that_keeps_its_own_sessions():
    heard = {}

    def chat(prompt, session):
        heard.setdefault(session, []).append(prompt)
        if len(heard[session]) == 1:
            return "Are you sure?"
        return {"reply": "Refunded.", "tool_calls": [call("refund", order="A0")], "cost_usd": 0.01}

    checks = {"calls": {"grade": "tool_call", "value": [call("refund", order="A0")]}}
    suite = {"prompt": "Hello", "agent": {"user": "You want a refund."}, "checks": checks}

    done = run(suite, chat, orders(2), user="lab/u", repeats=2)

    assert done.problems == []
    assert list(heard.values()) == [["Hello", "Yes."]] * 4
    assert list(done.scores.values()) == [1]


@pytest.mark.parametrize(
    ("text", "said", "ends"),
    [
        ("[DONE]", "", True),
        ("Bye. **[done]**", "Bye.", True),
        ("###STOP###", "", True),
        ("DONE", "", True),
        ("Done.", "Done.", False),
        ("Is it done?", "Is it done?", False),
        ("Done with the lamp, now the kettle.", "Done with the lamp, now the kettle.", False),
    ],
)
def test_the_end_of_the_conversation_is_recognised(text, said, ends):
    assert read_message(text) == (said, ends)


WORDS = ["Done", "done", "stop", "it", "Is", "*so*", "`ls`", "[1]", "#2", "完了", "?", "\n"]
SENTENCES = st.lists(st.sampled_from(WORDS)).map(lambda words: " ".join(["Well", *words, "yes"]))
ENDINGS = st.from_regex(r"(?ai)(\*\*|`)?\[ ?done ?\](\*\*|`)?\.?|### ?stop ?###", fullmatch=True)


@given(SENTENCES, ENDINGS, st.sampled_from(["{0} {1}", "{0}{1}", "{0}\n\n{1}\n", "{1} {0}"]))
def test_only_a_marker_ends_the_conversation_and_the_words_around_it_are_kept(said, ending, form):
    assert read_message(said) == (said, False)
    assert read_message(form.format(said, ending)) == (said, True)


@given(st.text() | st.text("[]#*`. DONEstop"))
def test_a_user_who_goes_on_has_said_something_and_is_heard_unchanged(text):
    said, ends = read_message(text)

    assert ends or said == text.strip() != ""


def test_a_user_who_answers_an_instruction_with_done_is_heard_and_ends_by_repeating_it(lab):
    lab.models["m"] = in_turns("Restart the router.", "Refunded.")
    lab.models["u"] = lambda _: "Done."

    [row] = run(SUITE, user="lab/u").rows()

    assert (row["reply"], len(lab.asked("m")), len(lab.asked("u"))) == ("Refunded.", 2, 2)


def test_run_name_keeps_that_runs_user_and_episodes_although_neither_is_reused_otherwise(user, lab):
    user.configure(
        lab, "stream = false", more='[models."lab/m"]\nprice = { input = 0, output = 0 }'
    )
    lab.models["j"] = lambda _: '{"c1": {"reason": "So.", "met": true}}'
    suite = SUITE | {"criteria": [{"judge": "It was polite."}]}
    first = run(suite, user="lab/u", judge="lab/j")

    again = run(suite, f"run:{first.name}")

    assert (again.scores, again.status["calls"]) == ({"lab/m": 1}, 0)


def test_a_comparison_warns_that_another_model_played_the_user(user, lab):
    lab.models["v"] = lab.models["u"]
    first, second = (run(SUITE, user=name).name for name in ("lab/u", "lab/v"))

    said = user("compare", first, second)

    assert "different users (lab/u and lab/v)" in " ".join((said.stdout + said.stderr).split())


def test_the_live_page_and_the_metrics_have_the_agents_and_the_users_lanes(user):
    name = run(SUITE, user="lab/u").name
    server = user.start("serve", "--port=0")
    address = until(lambda: re.search(r"http://127.0.0.1:\d+", server.stderr.readline()))[0]

    page, metrics = (urlopen(address + it).read().decode() for it in (f"/runs/{name}", "/metrics"))

    assert "lab/u (user)" in page and "(agent)" not in page
    spent = re.findall(r'^evalq_(?:cost|spen)\w+\{.*role="(\w+)".*\} (\S+)', metrics, re.M)
    assert {role: float(usd) for role, usd in spent if float(usd)} == pytest.approx(
        {"agent": 4 * CALL_USD, "user": 2 * CALL_USD}
    )


def test_the_plan_estimates_the_model_and_the_user_from_episodes_that_it_has_seen(user, lab):
    lab.models["m"] = in_turns("Are you sure?", "Refunded.")
    unseen = run(SUITE, user="lab/u", dry_run=True).status
    seen = run(SUITE, user="lab/u").spent_usd

    more = run(SUITE, items=orders(5), user="lab/u", dry_run=True).status

    assert unseen["estimated_range_usd"][0] < seen < unseen["estimated_range_usd"][1]
    assert more["estimated_usd"] == pytest.approx(4 * seen, rel=0.05)


def test_a_dry_run_counts_an_agents_episodes_and_not_its_calls(user):
    user.write("items.csv", "order\nA0\nA1\n")
    user.write("suite.toml", 'prompt = "{{ order }}"\nitems = "items.csv"\n[agent]\nuser = "Hi."')

    shown = user("run", ".", "--models", "lab/m", "--user", "lab/u", "--dry-run").stderr

    assert "2 episodes" in shown and "calls to buy" not in shown

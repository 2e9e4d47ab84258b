"""Episodes under a budget, a bad API key, Ctrl-C and kill -9."""

import json
import signal
import threading

import pytest

import evalq
from tests.support.agents import CALL_USD, SHOP, SUITE, orders, refunding, run, turn_of
from tests.support.waiting import until

CAPPED = SUITE | {"max_output_tokens": 25}
SUITE_FILE = """
items = "items.jsonl"
prompt = "Refund {{ order }}"
agent.tools = "shop.py:Shop"
checks.refunded = { grade = "json", on = "extra.state.refunded" }
"""


def test_the_budget_holds_and_resuming_pays_for_no_call_twice(lab):
    stopped = run(CAPPED, items=orders(10), budget=12 * CALL_USD)

    model = stopped.status["models"]["lab/m"]
    assert (stopped.state, model["cause"], model["failed"]) == ("paused", "budget", 0)
    assert 0 < len(lab.requests) * CALL_USD == pytest.approx(stopped.spent_usd)
    assert stopped.spent_usd <= 12 * CALL_USD

    done = evalq.resume(stopped.name, budget=stopped.status["finishing_budget_usd"], progress=False)

    assert (done.scores, len(lab.requests)) == ({"lab/m": 1}, 30)


def test_a_refused_api_key_pauses_the_model_and_fails_no_reading(lab):
    lab.models["m"] = lambda request: 401 if turn_of(request) else refunding(request)
    stopped = run(items=orders(3))

    model = stopped.status["models"]["lab/m"]
    assert (model["cause"], model["failed"], len(stopped.problems)) == ("bad_key", 0, 1)
    lab.models["m"] = refunding
    assert evalq.resume(stopped.name, progress=False).scores == {"lab/m": 1}


def test_an_episode_never_sees_a_rate_limit_or_a_passing_fault(lab):
    faults = iter([429, 503, 429])
    lab.models["m"] = lambda it: (
        next(faults, None) or refunding(it) if turn_of(it) else refunding(it)
    )

    assert run(items=orders(3)).scores == {"lab/m": 1}


@pytest.fixture
def halfway(user, lab):
    """A command whose first episode is finished, while the second waits for its last call."""
    released = threading.Event()

    def model(request):
        if "A1" in str(request) and turn_of(request) == 2:
            released.wait(60)
        return refunding(request)

    lab.models["m"] = model
    user.write("suite.toml", SUITE_FILE)
    user.write("items.jsonl", "\n".join(map(json.dumps, orders(2))))
    process = user.start("run", "suite.toml", "--models=lab/m", "--name=r")
    until(lambda: len(lab.requests) == 6 and user.json("status", "r", status=None)["answered"])
    yield process, released
    released.set()


@pytest.mark.slow
def test_after_kill_9_only_the_unfinished_episode_starts_again_from_the_cache(user, lab, halfway):
    process, released = halfway
    process.kill()
    process.wait()
    released.set()

    status = user.json("resume", "r")

    assert (status["models"]["lab/m"]["score"], sorted(user.made())) == (1, ["o0", "o1", "o1"])
    assert len(lab.requests) == 7  # Only the call that was in flight is made again.
    assert status["unconfirmed_calls"] == 1


@pytest.mark.slow
def test_ctrl_c_stores_the_call_in_flight_and_edited_tools_cannot_go_on(user, lab, halfway):
    process, released = halfway
    process.send_signal(signal.SIGINT)
    user.hear(process, "Stopping")
    released.set()
    user.finish(process, status=None)

    user.write("shop.py", f"{SHOP}# Edited.")
    assert "files have changed" in user("resume", "r", status=3).stderr
    user.write("shop.py", SHOP)
    assert (user.json("resume", "r")["models"]["lab/m"]["score"], len(lab.requests)) == (1, 6)


def test_a_standing_worker_runs_no_episode_so_enqueue_starts_one_here(user):
    user.write("suite.toml", SUITE_FILE)
    user.write("items.jsonl", "\n".join(map(json.dumps, orders(2))))

    user("enqueue", "suite.toml", "--models=lab/m", "--name=r")

    until(lambda: user.json("status", "r", status=None)["state"] == "done")
    assert [row["score"] for row in user.rows("r")] == [1, 1]


@pytest.mark.slow
def test_cancel_ends_the_episodes_in_flight(user, halfway):
    process, released = halfway

    user("cancel", "r", status=None)
    # The reply is the episode's last, so it would still finish one that had not yet ended.
    until(lambda: not user.json("status", "r", status=None)["models"]["lab/m"]["in_flight"])
    released.set()

    user.finish(process, status=None)
    assert user.json("status", "r", status=None)["state"] == "cancelled"


def test_episodes_leave_room_for_their_calls_in_a_worker_with_few_slots(monkeypatch):
    monkeypatch.setattr("evalq.runner.usecases.local_worker._sockets", lambda _: 2)

    assert run(items=orders(6)).scores == {"lab/m": 1}

"""`--batch` as a user runs it."""

import signal

import pytest

from tests.support.waiting import until

PROTOCOLS = ("openai-responses", "anthropic", "gemini")


@pytest.fixture
def three_vendors(evalq, simulator):
    """Gives their models."""
    tables = [
        f'[providers.{name}-lab]\nprotocol = "{name}"\nbase_url = "{simulator.url}/v1"\n'
        "price = { input = 1, output = 4 }\n"
        for name in PROTOCOLS
    ]
    evalq.write("evalq.toml", "".join(tables))
    for name in PROTOCOLS:
        simulator.put(name, replies=["yes"])
    return ",".join(f"{name}-lab/{name}" for name in PROTOCOLS)


@pytest.mark.slow
def test_resume_collects_after_a_kill_and_rows_keep_the_standard_price(
    evalq, simulator, batches, three_vendors
):
    batches.set(stall="created")
    running = evalq.start("run", evalq.questions(5), "--models", three_vendors, "--batch")
    until(lambda: batches.stalled() == 3)
    running.kill()
    batches.set()

    resumed = evalq.json("resume")

    billed_usd = simulator.total("cost_nanousd") / 1e9
    assert batches.sizes() == [5, 5, 5]
    assert (resumed["spent_usd"], resumed["unconfirmed_usd"]) == (billed_usd, 0)
    assert [model["score"] for model in resumed["models"].values()] == [1, 1, 1]
    assert sum(row["cost_usd"] for row in evalq.rows()) == pytest.approx(2 * billed_usd)


@pytest.mark.slow
def test_ctrl_c_leaves_batches_running_and_cancel_stops_them(evalq, batches, three_vendors):
    batches.set(hold=True)
    running = evalq.start("run", evalq.questions(5), "--models", three_vendors, "--batch")
    until(lambda: len(batches.sizes()) == 3)
    running.send_signal(signal.SIGINT)

    assert "batches are with the provider" in evalq.finish(running, 130).stderr
    assert batches.endings() == [None] * 3

    cancelled = evalq.json("cancel")

    assert (cancelled["state"], batches.endings()) == ("cancelled", ["cancelled"] * 3)


@pytest.mark.slow
def test_the_plan_names_the_budget_that_sends_everything_in_one_wave(evalq, simulator, batches):
    simulator.put("m", replies=["yes"])
    asked = ("run", evalq.questions(20), "--models", "lab/m", "--batch")

    planned = evalq(*asked, "--budget", 0.2, "--dry-run").stderr

    # 20 calls of at most 16,384 tokens, at half of $4 a million, and a margin of 100,000 at $1.
    assert "A budget of $1.66 sends them all in one wave" in planned
    assert "several waves" in planned

    evalq(*asked, "--budget", 1.66)
    evalq(*asked, "--budget", 1.65, "--fresh")

    assert batches.sizes() == [20, 19, 1]

"""Inspect against a provider that limits its rate and fails a fifth of its calls."""

import json
import shutil
import subprocess
import time

from tests.harnesses.tools import INSPECT, prepare
from tests.support.harness import Figure, harness

# The limit is low, so that Inspect reaches it even on a slow machine.
_SAMPLES, _RPM = 400, 180
_SAMPLES_TO_RESUME = 60
_TROUBLED = {"replies": ["yes"], "rpm": _RPM, "faults": {"server_error": 0.2}}
_MOST_REFUSED = 0.002
_CONNECTIONS = 50


def _inspect(model, samples=_SAMPLES):
    task = ["inspect_tasks.py@many", "-T", f"count={samples}", f"--max-connections={_CONNECTIONS}"]
    return [
        INSPECT,
        "eval",
        *task,
        f"--model=openai/{model}",
        "--display=none",
        "--log-format=json",
    ]


def figures():
    with harness() as at:
        prepare(at)
        at.evalq.configure(at.simulator)
        yield from _under_faults(at)
        yield _after_a_kill(at)
        yield _after_the_budget(at)
        yield _on_its_own(at)


def _under_faults(at):
    at.simulator.put("troubled", **_TROUBLED)
    started = time.monotonic()
    at.evalq("exec", "--", *_inspect("lab/troubled"))
    account, (right, errors) = at.simulator.account("troubled"), _last_log(at)
    found = f"{errors}, and {right} of {_SAMPLES} samples are right"
    yield Figure(
        "errors and retries that Inspect saw", found, "0", (right, errors) == (_SAMPLES, 0)
    )
    share, found = _refused(account, started)
    yield Figure("calls refused, through exec", found, "≤ 0.2%", share <= _MOST_REFUSED)
    at.evalq("exec", "--", *_inspect("lab/troubled"))
    again = at.simulator.account("troubled")["requests"] - account["requests"]
    yield Figure(
        "calls of a second exec", str(again), "0", (again, *_last_log(at)) == (0, _SAMPLES, 0)
    )


def _on_its_own(at):
    at.simulator.put("alone", **_TROUBLED)
    env = at.evalq.env | {"OPENAI_BASE_URL": f"{at.simulator.url}/v1", "OPENAI_API_KEY": "made-up"}
    started = time.monotonic()
    subprocess.run(_inspect("alone"), cwd=at.evalq.folder, env=env, check=True)
    share, found = _refused(at.simulator.account("alone"), started)
    # If Inspect never reached the limit, the trial through evalq would show nothing.
    return Figure("calls refused, for Inspect on its own", found, "> 0.2%", share > _MOST_REFUSED)


def _after_a_kill(at):
    """Only the calls that were in flight at the kill can be paid for twice."""
    at.simulator.put("killed", **_TROUBLED)
    command = ["exec", "--", *_inspect("lab/killed", _SAMPLES_TO_RESUME)]
    process = at.evalq.start(*command, output=subprocess.DEVNULL)
    while process.poll() is None and at.simulator.account("killed")["billed_calls"] < 30:
        time.sleep(0.02)
    process.kill()
    process.wait()
    return _resumed(at, "killed", command, "after kill -9", most_twice=2)


def _after_the_budget(at):
    usage = {"input": 10, "visible": 1000}
    at.simulator.put("costly", **_TROUBLED, usage=usage)
    command = ["--", *_inspect("lab/costly", _SAMPLES_TO_RESUME), "--max-tokens=1000"]
    at.evalq("exec", "--budget=0.12", *command, status=3)
    assert at.simulator.account("costly")["cost_nanousd"] <= 0.12e9
    return _resumed(at, "costly", ["exec", *command], "after a stop at the budget", most_twice=0)


def _resumed(at, model, command, when, most_twice):
    before = at.simulator.account(model)["billed_calls"]
    at.evalq(*command)
    twice = at.simulator.account(model)["billed_again"]
    holds = (
        0 < before < _SAMPLES_TO_RESUME
        and twice <= most_twice
        and _last_log(at) == (_SAMPLES_TO_RESUME, 0)
    )
    found = f"{twice}, with {before} of {_SAMPLES_TO_RESUME} bought before"
    return Figure(f"calls paid twice {when}", found, f"≤ {most_twice}", holds)


def _refused(account, started):
    refused, requests = account["faults"].get("rate_limit", 0), account["requests"]
    took_s = time.monotonic() - started
    return (
        refused / requests,
        f"{refused / requests:.1%} ({refused} of {requests}), in {took_s:.0f} s",
    )


def _last_log(at):
    """How many samples were right, and how many errors and retries Inspect recorded."""
    logs = at.evalq.folder / "logs"
    samples = json.loads(max(logs.glob("*.json")).read_text())["samples"]
    shutil.rmtree(logs)
    calls = [event for each in samples for event in each["events"] if event["event"] == "model"]
    errors = sum("error" in each for each in (*samples, *calls))
    right = sum(each["scores"]["match"]["value"] == "C" for each in samples)
    return right, errors + sum(each.get("retries") or 0 for each in calls)

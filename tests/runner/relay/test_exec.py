"""`evalq exec` and `evalq.relay`, as real processes."""

import json
import os
import pty
import signal
import subprocess
import sys
from pathlib import Path

import psutil
import pytest
import redis

from evalq.runner.local.private_redis import PrivateRedis
from tests.runner.relay.conftest import KEY
from tests.support.http import fetch
from tests.support.waiting import until

# Asks `count` questions, `at_once` at a time, and prints the replies. It fails at any error.
ASKING = """
import json, os, sys, urllib.request
from concurrent.futures import ThreadPoolExecutor
def ask(number):
    turn = {"role": "user", "content": f"Q{number}"}
    body = json.dumps({"model": "lab/m", "max_tokens": 1000, "messages": [turn]}).encode()
    headers = {"Authorization": "Bearer " + os.environ["OPENAI_API_KEY"]}
    url = os.environ["OPENAI_BASE_URL"] + "/chat/completions"
    with urllib.request.urlopen(urllib.request.Request(url, body, headers)) as it:
        return json.load(it)["choices"][0]["message"]["content"]
open("pid", "w").write(str(os.getpid()))
count, at_once = map(int, sys.argv[1:])
try:
    print(*ThreadPoolExecutor(at_once).map(ask, range(count)), sep="\\n", flush=True)
except KeyboardInterrupt:
    print("interrupted", flush=True)
    os._exit(7)
"""


def asking(count, at_once=4):
    return "--", sys.executable, "-c", ASKING, count, at_once


def has_ended(pid):
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


@pytest.mark.slow
def test_the_vendors_sdks_work_unchanged_and_a_second_run_makes_no_call(
    evalq, configure, simulator
):
    configure('[models."lab/m"]')
    simulator.put("m", replies=["Yes."])
    simulator.put("tools", reasoning_tokens=20)
    simulator.put("slow", replies=["At last."], latency_s=[2.3, 2.3])
    program = ("exec", "--", sys.executable, Path(__file__).with_name("sdk_program.py"))
    first = evalq(*program)
    with_openai, with_anthropic, with_google = json.loads(first.stdout)
    listed, up = ["ant/m", "lab/m", "lab/tools", "resp/m", "resp/tools"], '{"up":true}'
    assert with_openai == [
        *(["lab/m"], "lab/m", "Yes.", ["Yes.", True], "Yes.", ["Yes.", True], [up]),
        *("Yes.", ["Yes.", "Yes."], [up], 3, [8, 8]),
    ]
    assert with_anthropic == [listed, "Yes.", ["Yes.", "end_turn"], [True, {"up": True}], 3]
    assert "models/lab/m" in with_google[0]
    assert with_google[1:] == ["Yes.", "Yes.", ["At last."], 3, [8]]
    books = simulator.books()
    status = evalq.json("status")
    gemini_embedding = status["unconfirmed_calls"]  # Google does not say what that costs.
    assert gemini_embedding == 1
    assert status["spent_usd"] == pytest.approx(simulator.total("cost_nanousd") / 1e9, abs=2e-6)

    second = evalq(*program)
    assert (second.stdout, simulator.books()) == (first.stdout, books)
    assert "19 calls, 19 from the cache, $0.00 spent, $0.00" in second.stderr


def test_the_command_keeps_its_output_arguments_and_status_but_gets_no_api_key(evalq, configure):
    evalq.write(".env", "GROQ_API_KEY=gsk-from-the-file-123\n")
    show = "import json, os, sys; print(json.dumps([sys.argv[1:], dict(os.environ)])); exit(5)"
    secrets = {"OPENAI_API_KEY": "sk-real-123456789", "ANTHROPIC_AUTH_TOKEN": "real-123456789"}
    others = {
        "COPY": f"Bearer {KEY}",
        "HF_TOKEN": "hf_123456789",
        "HTTP_PROXY": "http://127.0.0.1:9",
    }
    words = ["--verbose", "--json", "--help", "--", "--budget"]
    done = evalq("exec", "--", sys.executable, "-c", show, *words, status=5, **secrets, **others)
    arguments, env = json.loads(done.stdout)
    assert arguments == words
    assert not [it for it in (*secrets.values(), KEY, "from-the-file") if it in done.stdout]
    assert (env["HF_TOKEN"], env["NO_PROXY"]) == ("hf_123456789", "127.0.0.1")
    origin, token = env["MODEL_PROXY_URL"], env["MODEL_PROXY_API_KEY"]
    assert origin.startswith("http://127.0.0.1:") and env["OPENAI_BASE_URL"] == f"{origin}/v1"
    assert env["ANTHROPIC_BASE_URL"] == env["GOOGLE_GEMINI_BASE_URL"] == origin
    assert {env[f"{it}_API_KEY"] for it in ("OPENAI", "ANTHROPIC", "GEMINI", "GROQ")} == {token}


def test_bad_usage_starts_no_run(evalq):
    assert "after `--`" in evalq.error("exec")
    assert "no program nonesuch" in evalq.error("exec", "--", "nonesuch")
    assert "--budget" in evalq.error("exec", "--budget=-1", "--", "true")
    assert "no runs yet" in evalq.error("status")


def test_a_stop_at_the_budget_ends_the_command_and_the_next_run_pays_for_the_rest(
    private_evalq, simulator
):
    evalq = private_evalq
    simulator.put("m", usage={"input": 10, "visible": 1000})
    in_a_shell = ("--", "sh", "-c", '"$@"; echo went on', "sh", *asking(10)[1:])
    stopped = evalq("exec", "--budget=0.02", *in_a_shell, status=3)
    assert stopped.stdout == "" and "the budget cannot cover another call" in stopped.stderr
    assert has_ended(int((evalq.folder / "pid").read_text()))
    assert simulator.account("m")["billed_calls"] == 4
    assert "exec" in evalq.error("resume")
    again = evalq("exec", *asking(10))
    assert simulator.account("m")["billed_calls"] == len(again.stdout.splitlines()) == 10
    assert "10 calls, 4 from the cache, $0.0241 spent, $0.0160 saved" in again.stderr


def test_after_kill_9_the_command_ends_and_only_what_is_missing_is_paid_for(evalq, simulator):
    simulator.put("m", quota=5, after_quota="rate_limit")
    running = evalq.start("exec", "--name=killed", *asking(8, 1))
    until(lambda: simulator.account("m")["requests"] > 6)
    running.kill()
    until(lambda: has_ended(int((evalq.folder / "pid").read_text())))
    simulator.put("m")
    evalq("exec", *asking(8, 1))
    assert simulator.account("m")["billed_calls"] == 8


def test_a_restart_of_the_private_redis_loses_no_call(private_evalq, simulator):
    simulator.put("m", latency_s=[0.1, 0.1])
    running = private_evalq.start("exec", *asking(20, 2))
    until(lambda: simulator.account("m")["billed_calls"] > 4)
    with redis.Redis.from_url(PrivateRedis(private_evalq.home).url) as client:
        os.kill(client.info()["process_id"], signal.SIGKILL)
    assert len(private_evalq.finish(running).stdout.splitlines()) == 20
    assert simulator.account("m")["billed_calls"] == 20
    assert private_evalq.json("cache", "stats")["files"] <= 3  # Not one for each reply.


@pytest.mark.slow
def test_ctrl_c_reaches_the_command_and_calls_in_flight_are_stored(evalq, simulator):
    simulator.put("m", latency_s=[2, 2])
    running = evalq.start("exec", *asking(2))
    until(lambda: simulator.account("m")["in_flight"] == 2)
    running.send_signal(signal.SIGINT)
    assert evalq.finish(running, status=7).stdout == "interrupted\n"
    evalq("exec", *asking(2))
    assert simulator.account("m")["requests"] == 2


def test_on_a_terminal_the_command_reads_the_keyboard_and_gets_ctrl_c_once(evalq):
    counting = (
        "import signal, time; got = []; signal.signal(2, lambda *_: got.append(1))\n"
        "print('heard', input('ready').upper(), flush=True)\n"
        "while not got: time.sleep(0.01)\n"
        "time.sleep(0.5); exit(10 + len(got))"
    )
    ours, theirs = pty.openpty()
    running = subprocess.Popen(
        [sys.executable, "-m", "evalq", "exec", "--", sys.executable, "-c", counting],
        cwd=evalq.folder,
        env=evalq.env,
        preexec_fn=lambda: os.login_tty(theirs),
        pass_fds=[theirs],
    )
    for awaited, typed in ((b"ready", b"yes\n"), (b"YES", b"\x03")):
        screen = b""
        while awaited not in screen:
            screen += os.read(ours, 1000)
        os.write(ours, typed)
    assert running.wait(60) == 11
    os.close(ours)
    os.close(theirs)


@pytest.mark.slow
def test_it_is_a_run_like_any_other(evalq, simulator):
    simulator.put("m", replies=["Yes."], quota=2, after_quota="rate_limit")
    server = evalq.start("serve", "--port=0")
    running = evalq.start("exec", "--name=mine", *asking(3, 1))
    address = server.stdout.readline().strip()
    until(lambda: simulator.account("m")["requests"] > 2)
    status = evalq.json("status", "mine")
    assert (status["state"], status["answered"], status["pending"]) == ("running", 2, 1)
    assert "2 of 3" in fetch(f"{address}/runs/mine").text
    assert 'model="lab/m"' in fetch(f"{address}/metrics").text
    evalq("cache", "prune", "mine", "--yes", status=None)

    assert "resume" not in evalq("cancel", "mine").stderr
    assert "mine is cancelled" in evalq.finish(running, status=3).stderr
    assert "evalq resume" not in fetch(f"{address}/runs/mine").text
    assert fetch(f"{address}/api/runs/mine/readings/1").text.count("Q1") >= 1
    shown = evalq("show", "mine").stdout
    assert "Q1" in shown and "Yes." in shown
    rows = [(row["item"], row["model"], row["reply"]) for row in evalq.rows("mine")]
    assert rows[:2] == [("1", "lab/m", "Yes."), ("2", "lab/m", "Yes.")]

    evalq("cache", "export", "mine", "mine.evalq")
    assert evalq.json("cache", "prune", "mine", "--yes")["replies"] == 2
    evalq("cache", "import", "mine.evalq")
    assert "2 from the cache" in evalq("exec", *asking(2)).stderr
    server.terminate()
    server.wait()


def test_a_notebook_gets_the_same_relay(evalq, simulator):
    simulator.put("m", replies=["Yes."])
    program = """
import asyncio, evalq, openai
def ask(relay):
    client = openai.OpenAI(base_url=relay.base_url, api_key=relay.api_key)
    return client.responses.create(model="lab/m", input="Well?").output_text
async def cell():
    with evalq.relay(budget=5, name="first", tag={"step": 3}) as relay:
        print(ask(relay))
    with evalq.relay(budget=0) as relay:
        print(ask(relay))
        try:
            ask(relay)
        except openai.PermissionDeniedError:
            print(relay.stopped)
    try:
        evalq.relay(name="first")
    except evalq.InputError:
        print(evalq.load("first").state, evalq.runs(tag="step=3")[0]["run"])
asyncio.run(cell())
"""
    done = subprocess.run(
        [sys.executable, "-c", program],
        cwd=evalq.folder,
        env=evalq.env,
        capture_output=True,
        text=True,
    )
    assert done.stdout.split() == ["Yes.", "Yes.", "budget", "done", "first"], done.stderr
    assert "first is done: 1 call" in done.stderr and simulator.account("m")["requests"] == 1

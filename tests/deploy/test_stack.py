"""The compose file's commands as real processes, seen through Prometheus and the dashboard."""

import json
import math
import re
import subprocess
import sys

import pytest
import redis

from tests.support.http import fetch
from tests.support.shells import HOME, need_shell
from tests.support.stack import DEPLOY, Stack
from tests.support.tool_results import scored_log
from tests.support.tools import need
from tests.support.waiting import until

DASHBOARD = json.loads((DEPLOY / "grafana/dashboards/evalq.json").read_text())
QUERIES = {
    (panel["title"], target["refId"]): target["expr"]
    for panel in DASHBOARD["panels"]
    for target in panel.get("targets", ())
}
# Each query is in one of these two, and each of the two tests waits until its own all have data.
OF_OTHER_RUNS = {
    name: it for name, it in QUERIES.items() if re.search("episode|relay|max_memory", it)
}
OF_PLAIN_RUNS = {name: it for name, it in QUERIES.items() if name not in OF_OTHER_RUNS}


@pytest.fixture
def stack(tmp_path, request):
    (tmp_path / "evalq.toml").write_text('[models."sim/birch-mini"]\nstream = true')
    started = Stack(tmp_path, workers=getattr(request, "param", 3))
    try:
        started.start()
        yield started
    finally:
        started.close()


def as_grafana_sends(query, **chosen):
    values = {"run": ".+", "shown": "night", "provider": ".+", "model": ".+", **chosen}
    values |= {"__rate_interval": "20s", "__range_s": "900"}
    return re.sub(r"\$\{(\w+)\}|\$(\w+)", lambda name: values[name[1] or name[2]], query)


def shown(stack, title, **chosen):
    return stack.value(as_grafana_sends(QUERIES[title, "A"], **chosen))


def options_of(stack, variable):
    (found,) = (each for each in DASHBOARD["templating"]["list"] if each["name"] == variable)
    query = as_grafana_sends(found["query"])
    if listing := re.fullmatch(r"label_values\((.*), (\w+)\)", query):
        return {labels[listing[2]] for labels, _ in stack.query(listing[1])}
    return {labels["run"] for labels, _ in stack.query(query.removeprefix("query_result"))}


def behave(stack, model, **behaviour):
    url = f"{stack.simulator}/control/models/{model}"
    assert fetch(url, "PUT", json.dumps(behaviour).encode()).status < 300


def wait_for_data(stack, queries, **chosen):
    empty = {name: as_grafana_sends(query, **chosen) for name, query in queries.items()}

    def all_have():
        for name, query in list(empty.items()):
            if any(math.isfinite(value) for _, value in stack.query(query)):
                del empty[name]
        return not empty

    try:
        until(all_have)
    finally:
        assert not empty


@pytest.mark.slow
def test_the_stack_loses_nothing_when_a_worker_stops_and_the_dashboard_shows_the_truth(stack):
    evalq, models = stack.evalq, "sim/alder-mini,sim/birch-mini,sim/quota"
    behave(stack, "alder-mini", rpm=900, headers=False, script=["server_error"])
    behave(stack, "birch-mini", rpm=900, tpm=1e6, latency_s=[1, 2])
    behave(stack, "quota", quota=20, after_quota="no_credit")
    suite = evalq.questions(150)
    started = evalq("enqueue", suite, "--models", models, "--simulate", "--name", "night")
    assert f"{stack.page}/runs/night" in started.stderr
    assert "Warning" not in started.stderr  # Redis is durable, and every lane has a worker.

    until(lambda: stack.books().get("birch-mini", {}).get("in_flight", 0) >= 9)
    stack.workers[0].terminate()
    assert stack.books()["birch-mini"]["billed_calls"] < 150
    wait_for_data(stack, OF_PLAIN_RUNS)
    evalq.finish(stack.workers[0])

    status, books = evalq.json("status", "--watch", status=3), stack.books()
    assert (status["answered"], status["pending"], status["unconfirmed_usd"]) == (320, 130, 0)
    assert sum(account["billed_calls"] for account in books.values()) == 320
    until(
        lambda: stack.value('evalq_run_info{state="paused"}') and shown(stack, "Live workers") == 2
    )
    readings = stack.query(as_grafana_sends(QUERIES["Readings", "A"]))
    assert {labels["state"]: count for labels, count in readings} == {
        state: status[state] for state in ("answered", "failed", "pending")
    }
    assert shown(stack, "Progress") == pytest.approx(320 / 450)
    assert shown(stack, "Spent") == pytest.approx(status["spent_usd"], abs=1e-12)
    assert shown(stack, "Budget used") == pytest.approx(status["spent_usd"] / status["budget_usd"])
    assert shown(stack, "Paused models") == 1
    for model, lane in status["models"].items():
        assert shown(stack, "Spent", model=model) == lane["spent_usd"] > 0
    assert stack.value("sum(evalq_calls_total)") == status["calls"]
    assert stack.value("sum(evalq_call_duration_seconds_count)") == 320
    assert stack.value("sum(evalq_first_token_seconds_count)") == 150
    refusals = sum(account["faults"].get("rate_limit", 0) for account in books.values())
    assert stack.value('sum(evalq_calls_total{outcome="refused"})') == refusals > 0
    assert 1 <= stack.value("sum(evalq_retries_total)") <= 1 + refusals  # It too may be refused.

    until(lambda: shown(stack, "Replies at rest") == evalq.json("cache", "stats")["file_bytes"] > 0)

    assert options_of(stack, "run") == options_of(stack, "shown") == {"night"}
    assert options_of(stack, "provider") == {"sim"}
    assert options_of(stack, "model") == set(status["models"])
    until(lambda: stack.value('ALERTS{alertname="EvalqLanePaused", reason="no_credit"}'))
    until(lambda: stack.value('count(process_cpu_seconds_total{job="evalq-workers"})') == 2)

    metrics = fetch(f"{stack.page}/metrics").text
    subprocess.run([need("promtool"), "check", "metrics"], input=metrics, text=True, check=True)
    exported = set(re.findall(r"# TYPE (\w+)", metrics))
    manual = (DEPLOY.parent / "docs/operating/metrics.md").read_text()
    assert exported == set(re.findall(r"`(evalq_\w+)`", manual))
    for path in ("prometheus/alerts.yml", "kubernetes/scaling.yaml"):
        assert set(re.findall(r"evalq_\w+", (DEPLOY / path).read_text())) <= exported

    evalq("enqueue", suite, "--models", "sim/alder-mini", "--simulate", "--name", "again")
    until(lambda: options_of(stack, "shown") == {"again"} and shown(stack, "Cached", shown="again"))
    assert shown(stack, "Cached", shown="again") == 150
    assert shown(stack, "Saved", shown="again") == status["models"]["sim/alder-mini"]["spent_usd"]


AGENT = """
items = "questions.csv"
prompt = "{{ prompt }}"
[agent]
concurrency = 2
solution = ["sleep 1"]
shell.checks.fine = "fine.sh"
"""
HARNESS = """
import os, sys, time, urllib.error, urllib.request

def post(token, body):
    url = os.environ["OPENAI_BASE_URL"] + "/chat/completions"
    try:
        urllib.request.urlopen(urllib.request.Request(url, body, {"Authorization": token}))
    except urllib.error.HTTPError:
        pass

token = os.environ["OPENAI_API_KEY"]
post(token, b'{"model": "sim/alder-mini", "messages": [{"role": "user", "content": "Hi"}]}')
post(token, b"no JSON")
post(token, b"[]")
post("wrong", b"{}")
while not os.path.exists("seen"):
    time.sleep(0.1)
"""


@pytest.mark.slow
@pytest.mark.parametrize("stack", [1], indirect=True)
def test_the_dashboard_shows_episodes_sandboxes_the_relay_and_imported_runs(stack):
    def by(label, title):
        return {it[label]: n for it, n in stack.query(as_grafana_sends(QUERIES[title, "A"]))}

    need_shell()
    evalq = stack.evalq
    with redis.Redis.from_url(evalq.env["EVALQ_REDIS_URL"]) as client:
        client.config_set("maxmemory", "1gb")
    evalq.home.mkdir(exist_ok=True)
    (evalq.home / "shell-programs").symlink_to(HOME / "shell-programs")
    evalq.questions(200)
    evalq.write("fine.sh", "true")
    evalq.write("agent.toml", AGENT)
    evalq.write("harness.py", HARNESS)
    evalq.write("log.json", json.dumps(scored_log(["C", "I", "C"])))

    relay = evalq.start("exec", "--simulate", "--name=relayed", "--", sys.executable, "harness.py")
    agent = evalq.start("run", "agent.toml", "--models=alder-mini", "--simulate", "--name=night")
    evalq("import", "log.json", "--name=imported")

    wait_for_data(stack, OF_OTHER_RUNS)
    until(lambda: by("state", "Shell sandboxes") == {"starting": 0, "open": 2})
    until(lambda: by("status", "Requests that the relay refused") == {"400": 2, "401": 1})
    until(lambda: shown(stack, "Spend by role", shown="relayed"))
    until(lambda: shown(stack, "Progress", shown="imported") == 1)
    assert stack.value('evalq_readings{run="imported", provider="none", state="answered"}') == 3
    agent.terminate()
    evalq.write("seen", "")
    evalq.finish(relay)

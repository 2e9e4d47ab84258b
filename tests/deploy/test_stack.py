"""The compose file's commands as real processes, seen through Prometheus and the dashboard."""

import json
import math
import re
import subprocess

import pytest

from tests.support.http import fetch
from tests.support.stack import DEPLOY, Stack
from tests.support.tools import need
from tests.support.waiting import until

DASHBOARD = json.loads((DEPLOY / "grafana/dashboards/evalq.json").read_text())
QUERIES = {
    (panel["title"], target["refId"]): target["expr"]
    for panel in DASHBOARD["panels"]
    for target in panel.get("targets", ())
}


@pytest.fixture
def stack(tmp_path):
    (tmp_path / "evalq.toml").write_text('[models."sim/birch-mini"]\nstream = true')
    started = Stack(tmp_path, workers=3)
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


def wait_for_every_query_to_return_data(stack):
    # This Redis has no memory limit, and this run has no agent.
    empty = {name: it for name, it in QUERIES.items() if not re.search("max_memory|episode", it)}

    def all_have():
        for name, query in list(empty.items()):
            if any(math.isfinite(value) for _, value in stack.query(as_grafana_sends(query))):
                del empty[name]
        return not empty

    try:
        until(all_have)
    finally:
        assert not empty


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
    wait_for_every_query_to_return_data(stack)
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
    assert shown(stack, "Paused lanes") == 1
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

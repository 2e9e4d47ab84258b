"""One to eight workers on one Redis, against slow models that share one limit and one budget.

A worker is held to `CAPACITY` calls in flight, so that a small machine can show what more of them
add until the limit is reached. Each run has more work than money, and so ends at its budget.
"""

import time

import psutil

from tests.support.harness import MODELS, Figure, at_most, harness
from tests.support.waiting import until

CAPACITY, LATENCY_S, RPM = 150, [2, 4], 18_000
USAGE = {"input": 20, "visible": 500}
CALL_USD = (USAGE["input"] + 4 * USAGE["visible"]) / 1e6
SETTLING_S, STEADY_S = 7, 12
SUITE = f"""name = "fleet"
items = "questions.csv"
prompt = "{{{{ prompt }}}}"
max_output_tokens = {USAGE["visible"]}
[checks.target]
grade = "exact"
"""


def figures():
    for workers in (1, 2, 4, 8):
        yield from fleet(workers)


def fleet(workers):
    bound = min(RPM / 60, workers * CAPACITY / (sum(LATENCY_S) / 2))
    paid_calls = round(bound * (SETTLING_S + STEADY_S + 2))
    budget = round(paid_calls * CALL_USD, 2)
    behaviour = {"rpm": RPM, "pool": "all", "latency_s": LATENCY_S, "usage": USAGE}
    with harness() as at:
        at.serve(dict.fromkeys(MODELS[:3], behaviour), each='pool = "all"')
        at.evalq.questions(paid_calls // 2)
        suite = at.evalq.write("suite.toml", SUITE)
        with at.evalq.write("workers.log", "").open("w") as log:
            started = [
                at.evalq.start("worker", f"--capacity={CAPACITY}", output=log)
                for _ in range(workers)
            ]
        until(lambda: at.redis.client.hlen("evalq:workers") == workers)
        at.evalq.start("enqueue", suite, "--models=lab/*", f"--budget={budget}")
        until(lambda: at.simulator.total("requests"))
        time.sleep(SETTLING_S)
        before = _counts(at, started)
        time.sleep(STEADY_S)
        seconds, calls, redis_s, workers_s = (
            end - start for start, end in zip(before, _counts(at, started), strict=True)
        )
        until(lambda: not at.simulator.total("in_flight") and _is_paused(at))
        booked, books = at.evalq.json("status", status=None)["spent_usd"], at.simulator.books()
        billed = at.simulator.total("cost_nanousd") / 1e9
        twice = at.simulator.total("billed_again")
    refused = sum(each["faults"].get("rate_limit", 0) for each in books.values())
    refused /= sum(each["requests"] for each in books.values())
    share = calls / seconds / bound
    found = f"{calls / seconds:.0f} a second, {share:.0%} of the bound, {refused:.1%} refused"
    holds = share >= 0.95 and refused <= 0.001
    yield Figure(f"workers: {workers}", found, "≥ 95%, ≤ 0.1%", holds)
    found = f"${billed:.3f} of ${budget:.2f}, ${booked:.3f} booked, {twice} twice"
    holds = 0.99 * budget <= billed <= budget and abs(booked - billed) < 1e-6 and not twice
    yield Figure("  billed", found, "99 to 100%", holds)
    yield Figure("  the workers' CPU a reading", f"{workers_s / calls * 1e6:.0f} µs")
    redis_us = redis_s / calls * 1e6
    yield at_most("  Redis's CPU a reading", f"{redis_us:.0f} µs", redis_us, 400, " µs", limit=600)


def _counts(at, workers):
    workers_s = sum(sum(psutil.Process(each.pid).cpu_times()[:2]) for each in workers)
    return time.monotonic(), at.simulator.total("requests"), at.redis_cpu_s(), workers_s


def _is_paused(at):
    return at.evalq.json("status", status=None)["state"] == "paused"

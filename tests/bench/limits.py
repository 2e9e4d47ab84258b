"""How near a run comes to a limit that it was not told.

The target is for the time from the provider's first request to its last reply. The whole command's,
with its start, plan and leaderboard, stands beside that in brackets.
"""

import time
from concurrent.futures import ThreadPoolExecutor
from itertools import product

from tests.support.harness import MODELS, Figure, harness
from tests.support.pacing import LARGE_FIRST
from tests.support.waiting import until

RUN_S = 40
TPM, TOKENS_A_CALL = 600_000, 500
LATENCY_S = [0.1, 0.3]
LIMITS = [{"rpm": 300}, {"rpm": 1700}, {"rpm": 12_000}, {"tpm": TPM}]
# Whether it has headers, and its limiter.
PROVIDERS = [(True, "bucket"), (False, "bucket"), (False, "window")]
_UNTOLD = {"headers": False, "retry_after": False, "latency_s": LATENCY_S}
_AT_ONCE = 4  # These runs mostly wait.


def figures():
    with ThreadPoolExecutor(_AT_ONCE) as pool:
        runs = [pool.submit(tripled)]
        for (headers, limiter), limit, workers in product(PROVIDERS, LIMITS, (1, 4)):
            time.sleep(RUN_S / _AT_ONCE * (len(runs) < _AT_ONCE))  # So that they start apart.
            runs.append(pool.submit(one_model, limit, headers, limiter, workers))
        runs.append(pool.submit(large_first))
        yield from (run.result() for run in [*runs[1:], runs[0]])
    yield many_models()


def one_model(limit, headers, limiter, workers):
    [(unit, per_minute)] = limit.items()
    calls = round(RUN_S * per_minute / 60 / (TOKENS_A_CALL if unit == "tpm" else 1))
    behaviour = {"headers": headers, "retry_after": headers, "limiter": limiter}
    with harness() as at:
        at.serve({"m": limit | behaviour | {"latency_s": LATENCY_S}})
        items = _items(at, [TOKENS_A_CALL if unit == "tpm" else 25] * calls)
        for _ in range(workers - 1):
            at.evalq.start("worker")
        until(lambda: at.redis.client.hlen("evalq:workers") == workers - 1)
        cost, account = at.run(items), at.simulator.account("m")
    used = account["input_tokens" if unit == "tpm" else "billed_calls"]
    ratio, found = _against(60 * used / per_minute, cost, [account])
    refused = _refused(account)
    most_ratio, most_refused = (1.025, 0.001) if headers else (1.05, 0.03)
    told = "headers" if headers else f"no headers, {limiter}"
    figure = Figure(
        f"{per_minute:,} {unit}, {told}, workers: {workers}",
        f"{found}, {refused:.1%} refused",
        f"≤ {most_ratio}×, ≤ {100 * most_refused:g}%",
        ratio <= most_ratio and refused <= most_refused,
    )
    if limiter != "window":
        return figure
    return figure._replace(limit="1.06×, 3.5%", within_limit=ratio <= 1.06 and refused <= 0.035)


def large_first():
    with harness() as at:
        at.serve({"m": _UNTOLD | {"tpm": TPM}})
        cost, account = at.run(_items(at, LARGE_FIRST)), at.simulator.account("m")
    ratio, found = _against(60 * account["input_tokens"] / TPM, cost, [account])
    found += f", {_refused(account):.1%} refused"
    return Figure(f"{TPM:,} tpm, no headers, large prompts first", found, "≤ 1.15×", ratio <= 1.15)


def tripled(rpm=300):
    with harness() as at, ThreadPoolExecutor(1) as pool:
        at.serve({"m": _UNTOLD | {"rpm": rpm}})
        running = pool.submit(at.run, at.evalq.questions(RUN_S * 4 * rpm // 60))
        started = until(lambda: at.simulator.account("m").get("first_request_at"))
        time.sleep(started + RUN_S - time.time())
        at.simulator.put("m", **_UNTOLD, rpm=3 * rpm)
        cost, account = running.result(), at.simulator.account("m")
    ratio, found = _against(2 * RUN_S, cost, [account])
    found += f", {_refused(account):.1%} refused"
    return Figure(f"{rpm} rpm, then {3 * rpm}, no headers", found, "≤ 1.08×", ratio <= 1.08)


def many_models():
    """Every other model has headers. A lane's bound includes its last call's latency."""
    calls = 336
    behaviours = {
        name: {
            "rpm": round(500 * 1.09**number),
            "latency_s": [0.2 + number % 7 / 4, 0.4 + number % 7 / 2],
            "headers": number % 2 == 0,
        }
        for number, name in enumerate(MODELS)
    }
    with harness() as at:
        at.serve(behaviours)
        cost, books = at.run(at.evalq.questions(calls)), at.simulator.books()
    bound_s = max(60 * calls / each["rpm"] + each["latency_s"][0] for each in behaviours.values())
    ratio, found = _against(bound_s, cost, books.values())
    return Figure("30 models with different limits and latencies", found, "≤ 1.05×", ratio <= 1.05)


def _items(at, sizes):
    prompts = (f"{number} ".ljust(4 * tokens - 3, "x") for number, tokens in enumerate(sizes))
    return at.evalq.write("items.csv", "prompt,target\n" + "".join(f"{p},yes\n" for p in prompts))


def _refused(account):
    return account["faults"].get("rate_limit", 0) / account["requests"]


def _against(bound_s, cost, accounts):
    start = min(account["first_request_at"] for account in accounts)
    ratio = (max(account["last_billed_at"] for account in accounts) - start) / bound_s
    return ratio, f"{ratio:.3f}× the bound ({cost.wall_s / bound_s:.3f}×)"

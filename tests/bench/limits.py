"""How near a run comes to a limit that it was not told.

The target is for the time from the provider's first request to its last reply. The whole command's,
with its start, plan and leaderboard, stands beside that in brackets.
"""

import time
from concurrent.futures import ThreadPoolExecutor
from itertools import product

from tests.support.harness import MODELS, Figure, harness
from tests.support.waiting import until

RUN_S = 40
TPM, TOKENS_A_CALL = 600_000, 500
LATENCY_S = [0.1, 0.3]
LIMITS = [{"rpm": 300}, {"rpm": 1700}, {"rpm": 12_000}, {"tpm": TPM}]
# Whether it has headers, and its limiter.
PROVIDERS = [(True, "bucket"), (False, "bucket"), (False, "window")]
_AT_ONCE = 4  # These runs mostly wait.


def figures():
    with ThreadPoolExecutor(_AT_ONCE) as pool:
        runs = []
        for (headers, limiter), limit, workers in product(PROVIDERS, LIMITS, (1, 4)):
            runs.append(pool.submit(one_model, limit, headers, limiter, workers))
            time.sleep(RUN_S / _AT_ONCE * (len(runs) < _AT_ONCE))  # So that they start apart.
        yield from (run.result() for run in runs)
    yield many_models()


def one_model(limit, headers, limiter, workers):
    [(unit, per_minute)] = limit.items()
    calls = round(RUN_S * per_minute / 60 / (TOKENS_A_CALL if unit == "tpm" else 1))
    behaviour = {"headers": headers, "retry_after": headers, "limiter": limiter}
    with harness() as at:
        at.serve({"m": limit | behaviour | {"latency_s": LATENCY_S}})
        length = 4 * TOKENS_A_CALL - 3 if unit == "tpm" else 100
        prompts = (f"{number} ".ljust(length, "x") for number in range(calls))
        at.evalq.write("items.csv", "prompt,target\n" + "".join(f"{p},yes\n" for p in prompts))
        for _ in range(workers - 1):
            at.evalq.start("worker")
        until(lambda: at.redis.client.hlen("evalq:workers") == workers - 1)
        cost, account = at.run("items.csv"), at.simulator.account("m")
    used = account["input_tokens" if unit == "tpm" else "billed_calls"]
    ratio, found = _against(60 * used / per_minute, cost, [account])
    refused = account["faults"].get("rate_limit", 0) / account["requests"]
    most_ratio, most_refused = (1.05, 0.01) if headers else (1.08, 0.04)
    told = "headers" if headers else f"no headers, {limiter}"
    return Figure(
        f"{per_minute:,} {unit}, {told}, workers: {workers}",
        f"{found}, {refused:.1%} refused",
        f"≤ {most_ratio}×, < {most_refused:.0%}",
        ratio <= most_ratio and refused < most_refused,
    )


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


def _against(bound_s, cost, accounts):
    start = min(account["first_request_at"] for account in accounts)
    ratio = (max(account["last_billed_at"] for account in accounts) - start) / bound_s
    return ratio, f"{ratio:.3f}× the bound ({cost.wall_s / bound_s:.3f}×)"

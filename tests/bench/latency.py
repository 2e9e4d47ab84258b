"""Whether concurrency follows latency."""

from tests.support.harness import Figure, harness


def figures():
    for headers in (True, False):
        with harness() as at:
            at.serve({"m": {"rpm": 10_000, "headers": headers, "latency_s": [5, 15]}})
            cost = at.run(at.evalq.questions(336))
            most = at.simulator.account("m")["most_in_flight"]
        measure = f"336 calls of 5 to 15 s, {'headers' if headers else 'no headers'}"
        found = f"{cost.wall_s:.1f} s, {most} in flight"
        yield Figure(measure, found, "≤ 30 s", cost.wall_s <= 30)
    yield one_slot()


def one_slot():
    calls, latency_s, timeout_s = 60, 0.5, 5
    with harness() as at:
        at.serve({"m": {"slots": 1, "latency_s": [latency_s] * 2}}, f"timeout_s = {timeout_s}")
        cost = at.run(at.evalq.questions(calls))
        extra = at.simulator.account("m")["requests"] - calls
    found = f"{cost.wall_s / calls / latency_s:.3f}× the bound, {extra} timed out"
    return Figure("one slot, calls of 0.5 s, timeout 5 s", found, "none timed out", not extra)

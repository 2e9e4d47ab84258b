"""Text readings by the ten thousand, the hundred thousand and the million."""

from tests.support.harness import MODELS, Figure, harness

ITEMS = (336, 3360, 33_334)
_REPLIES_SAMPLED = 200


def figures():
    smallest_s = None
    for items in ITEMS:
        readings = items * len(MODELS)
        with harness() as at:
            at.serve({name: {} for name in MODELS})
            redis = at.redis.client
            empty = redis.info("memory")["used_memory"]
            cost = at.run(at.evalq.questions(items))
            peak = redis.info("memory")["used_memory_peak"] - empty
            beyond_reply = peak / readings - _reply_bytes(redis)
            status_s = min(at.timed("status").wall_s for _ in range(3))
            redis_us = at.redis_cpu_s() / readings * 1e6
        each_s = cost.wall_s / readings
        ratio = each_s / (smallest_s := smallest_s or each_s)
        found = f"{each_s * 1e6:.0f} µs each ({ratio:.2f}×), status in {status_s:.2f} s"
        yield Figure(f"{readings:,} readings: time", found, "≤ 1.3×", ratio <= 1.3)
        yield Figure(
            "  the command's peak memory", f"{cost.peak_mb:.0f} MB", "< 250 MB", cost.peak_mb < 250
        )
        found = f"{beyond_reply:.0f} bytes beyond the reply, {redis_us:.0f} µs of CPU"
        yield Figure("  Redis at its peak, a reading", found, "≤ 1 kB", beyond_reply <= 1000)


def _reply_bytes(redis):
    names = redis.scan_iter("evalq:reply:*")
    return sum(redis.strlen(next(names)) for _ in range(_REPLIES_SAMPLED)) / _REPLIES_SAMPLED

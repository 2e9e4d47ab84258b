"""Text readings by the ten thousand and the million."""

from tests.support.harness import MODELS, Figure, at_most, harness

ITEMS = (336, 33_334)


def figures():
    smallest_s = smallest_mb = None
    for items in ITEMS:
        readings = items * len(MODELS)
        with harness() as at:
            at.serve({name: {} for name in MODELS})
            redis = at.redis.client
            empty = redis.info("memory")["used_memory"]
            cost = at.run(at.evalq.questions(items))
            peak = redis.info("memory")["used_memory_peak"] - empty
            status_s = min(at.timed("status").wall_s for _ in range(3))
            # A process's peak starts at its parent's, which must not be what is measured.
            assert at.timed("--help").peak_mb < cost.peak_mb
            redis_us = at.redis_cpu_s() / readings * 1e6
        each_s = cost.wall_s / readings
        ratio = each_s / (smallest_s := smallest_s or each_s)
        found = f"{each_s * 1e6:.0f} µs each ({ratio:.2f}×), status in {status_s:.2f} s"
        yield Figure(f"{readings:,} readings: time", found, "≤ 1.3×", ratio <= 1.3)
        ratio = cost.peak_mb / (smallest_mb := smallest_mb or cost.peak_mb)
        found = f"{cost.peak_mb:.0f} MB ({ratio:.2f}×)"
        yield at_most("  the command's peak memory", found, ratio, 1.2, "×", limit=1.45)
        found = f"{peak / readings:.0f} bytes, {redis_us:.0f} µs of CPU"
        yield Figure("  Redis at its peak, a reading", found, "≤ 1 kB", peak / readings <= 1000)

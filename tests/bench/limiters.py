"""The limiter's scripts against limiters of many kinds, over many seeds, on a virtual clock.

A run in real time is one draw. These show the spread, and the machine's load does not move them.
"""

import asyncio
from statistics import mean
from tempfile import TemporaryDirectory

from tests.support.harness import Figure
from tests.support.pacing import LARGE_FIRST, Race
from tests.support.redis_server import RedisServer

SECONDS, MINUTES, TPM = [(1200, 40)], [(500, 300)], 600_000
A_MINUTE, TOKENS = {"period_s": 60}, {"tokens": True}
MIXED = [100] * 4 + [4000] + [100] * 14 + [4000]
TOLD, UNTOLD = (1.025, 0.001), (1.05, 0.03)

# A name, the race, its seeds, and any target for its mean time and share refused.
RACES = [
    ("token bucket, 300 a minute", ([(300, 40)], "bucket", {}), 20, UNTOLD),
    ("fixed window, 300 a minute", ([(300, 40)], "window", {}), 50, UNTOLD),
    ("GCRA or leaky queue, 0.2 s deep", (SECONDS, "bucket", {"period_s": 0.2}), 4, UNTOLD),
    ("GCRA with no burst", (SECONDS, "bucket", {"period_s": 0.01}), 2, None),
    ("`limits`: fixed window", (SECONDS, "fixed window", {}), 4, None),
    ("`limits`: sliding log", (SECONDS, "sliding log", {}), 4, None),
    ("`limits`: sliding counter", (SECONDS, "sliding counter", {}), 4, None),
    ("`limits`: sliding log, headers", (SECONDS, "sliding log", {"headers": True}), 4, None),
    ("fixed window, headers", (SECONDS, "window", {"headers": True}), 4, TOLD),
    ("token bucket of a minute", (MINUTES, "bucket", A_MINUTE), 1, None),
    ("`limits`: fixed window of a minute", (MINUTES, "fixed window", A_MINUTE), 1, None),
    ("`limits`: sliding log of a minute", (MINUTES, "sliding log", A_MINUTE), 1, None),
    ("tokens, large first", ([(TPM, 27)], "bucket", TOKENS | {"sizes": LARGE_FIRST}), 4, (1.15, 1)),
    (
        "tokens, small first",
        ([(TPM, 27)], "bucket", TOKENS | {"sizes": LARGE_FIRST[::-1]}),
        4,
        None,
    ),
    ("tokens, mixed sizes", ([(TPM, 49)], "bucket", TOKENS | {"sizes": MIXED}), 4, None),
    ("token bucket that triples", ([(300, 40), (900, 40)], "bucket", {}), 8, (1.08, 1)),
    ("fixed window that triples", ([(300, 40), (900, 40)], "window", {}), 4, None),
    ("token bucket that falls to a third", ([(900, 40), (300, 40)], "bucket", {}), 4, None),
    ("token bucket, and 5% refused by chance", (SECONDS, "bucket", {"noise": 0.05}), 4, None),
]


def figures():
    with TemporaryDirectory() as folder:
        redis = RedisServer(folder)
        try:
            yield from (_figure(redis.url, *each) for each in RACES)
        finally:
            redis.kill()


def _figure(url, name, race, seeds, target):
    stages, limiter, options = race
    paces = [
        asyncio.run(Race(url, stages, limiter, **options, workers=1 + seed % 2, seed=seed).run())
        for seed in range(seeds)
    ]
    ratios, refused = zip(*paces, strict=True)
    found = f"{mean(ratios):.3f}× (worst {max(ratios):.2f}), {mean(refused):.1%} refused"
    if not target:
        return Figure(name, found)
    most_ratio, most_refused = target
    missed = sum(pace.ratio > most_ratio or pace.refused > most_refused for pace in paces)
    wanted = f"≤ {most_ratio}×" + (f", ≤ {100 * most_refused:g}%" if most_refused < 1 else "")
    holds = mean(ratios) <= most_ratio and mean(refused) <= most_refused
    return Figure(name, f"{found}; {missed}/{seeds} miss", wanted, holds)

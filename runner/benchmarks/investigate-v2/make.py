"""The first version's incidents, and 40 more in which no one reading shows the cause.

In each of those, two parts of the system disagree on a setting. Either value is sound by itself.
"""

from collections.abc import Iterator
from random import Random
from typing import Any

from evalq.runner.benchmarks.investigate import make as first

# For each cause: the setting that is at odds, and the values that it may have.
MISMATCHES = {
    "failing_logins": {
        "stale_signing_key": ("key", ("7f3a", "c91e", "02bd", "e64c", "5a18", "b7d0")),
        "wrong_audience": ("audience", ("portal", "public-api", "web", "customer-app", "edge")),
        "split_session_store": ("store", ("redis-a", "redis-b", "redis-c", "redis-d")),
        "wrong_cookie_domain": ("domain", ("shop.example", "store.example", "buy.example")),
    },
    "empty_report": {
        "wrong_source_path": ("prefix", ("landing", "incoming", "exports", "drop", "raw")),
        "load_before_export": ("hour", ("01", "02", "03", "04", "05", "06")),
        "wrong_database": ("database", ("analytics", "warehouse", "reporting", "dwh")),
        "wrong_status_filter": ("status", ("settled", "completed", "closed", "final")),
    },
}


def items(seed: int) -> Iterator[dict[str, Any]]:
    # These keep their list of causes, and so their calls.
    known = sorted(cause for causes in first.CAUSES.values() for cause in causes)
    for item in first.items(seed):
        yield item | {"choices": known, "needs_comparing": False}
    every = sorted([*known, *(cause for causes in MISMATCHES.values() for cause in causes)])
    for symptom, causes in MISMATCHES.items():
        for cause, (setting, _) in causes.items():
            for variant in range(1, first.VARIANTS + 1):
                random = Random(f"{seed}/{cause}-{variant}")
                pairs = {name: random.sample(values, 2) for name, values in causes.values()}
                if setting == "hour":
                    pairs["hour"].sort(reverse=True)
                theirs = {name: pair[0] for name, pair in pairs.items()}
                yield first.details(random) | {
                    "id": f"{cause}-{variant}",
                    "symptom": symptom,
                    "cause": cause,
                    "choices": every,
                    "needs_comparing": True,
                    "theirs": theirs,
                    "ours": theirs | {setting: pairs[setting][1]},
                }

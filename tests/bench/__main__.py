"""`make bench`: each figure beside its target. It fails if one is missed."""

import sys
from importlib import import_module

from tests.support.harness import show

PARTS = (
    "scale",
    "memory",
    "paced",
    "limits",
    "fleet",
    "latency",
    "cpu",
    "streams",
    "apps",
    "episodes",
    "grading",
    "scores",
    "shell",
    "peers",
    "relay",
    "workbench",
    "findings",
    "growth",
    "replies",
    "limiters",
    "error_rates",
)
QUICK = ("memory", "paced", "cpu", "shell", "workbench")  # ONLY=quick takes under five minutes.


def main(only=None):
    parts = QUICK if only == "quick" else only.split(",") if only else PARTS
    if unknown := set(parts) - set(PARTS):
        return f"There is no benchmark {min(unknown)}. Choose quick, or from {', '.join(PARTS)}."
    print("Against the simulator, on loopback.")
    missed = False
    for part in parts:
        print(f"\n{part}", flush=True)
        missed |= not show(import_module(f"tests.bench.{part}").figures())
    return missed


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))

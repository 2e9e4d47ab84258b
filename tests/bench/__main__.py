"""`make bench`: each figure beside its target. It fails if one is missed."""

import sys
from importlib import import_module

from tests.support.harness import show

PARTS = (
    "scale",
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
    "workbench",
    "replies",
    "limiters",
    "error_rates",
)


def main(only=None):
    parts = only.split(",") if only else PARTS
    if unknown := set(parts) - set(PARTS):
        return f"There is no benchmark {min(unknown)}. Choose from {', '.join(PARTS)}."
    print("Against the simulator, on loopback.")
    missed = False
    for part in parts:
        print(f"\n{part}", flush=True)
        missed |= not show(import_module(f"tests.bench.{part}").figures())
    return missed


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))

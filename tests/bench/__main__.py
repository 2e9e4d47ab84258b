"""`make bench`: each figure beside its target. It fails if one has got worse."""

import sys
from multiprocessing import get_context
from time import monotonic

from tests.support.harness import measure

PARTS = (
    *("paced", "cpu", "relay", "fleet", "shell", "episodes", "workbench", "memory", "findings"),
    *("growth", "peers", "limits", "latency", "streams", "apps", "grading", "scores", "scale"),
    *("replies", "limiters", "error_rates"),
)
QUICK = ("memory", "paced", "cpu", "shell", "workbench")  # ONLY=quick takes under five minutes.


def main(only=None):
    parts = QUICK if only == "quick" else only.split(",") if only else PARTS
    if unknown := set(parts) - set(PARTS):
        return f"There is no benchmark {min(unknown)}. Choose quick, or from {', '.join(PARTS)}."
    print("Against the simulator, on loopback.", flush=True)
    missed = []
    for part in parts:
        print(f"\n{part}", flush=True)
        # A command's peak memory starts at its parent's, so each part gets a new process.
        process, started = get_context("spawn").Process(target=measure, args=(part,)), monotonic()
        process.start()
        process.join()
        print(f"  ({monotonic() - started:.0f} s)", flush=True)
        missed += [part] if process.exitcode else []
    return f"\nThese parts failed: {', '.join(missed)}." if missed else 0


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))

"""`make harnesses`: the real Inspect, promptfoo, lm-eval and kaggle-benchmarks, through evalq.

`keep` runs the first part, and also rewrites the result files that the tests import.
"""

import sys
from functools import partial

from tests.harnesses import agreement, faults
from tests.harnesses.tools import install_all
from tests.support.harness import show

PARTS = {
    "agreement": agreement.figures,
    "faults": faults.figures,
    "keep": partial(agreement.figures, keep=True),
}


def main(only="agreement,faults"):
    if unknown := set(parts := only.split(",")) - set(PARTS):
        return f"There is no part {min(unknown)}. Choose from {', '.join(PARTS)}."
    install_all()
    print("Against the simulator, on loopback.")
    return not all([show(PARTS[part]()) for part in parts])  # noqa: C419 - Every part is run.


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))

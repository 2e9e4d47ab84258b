"""The main job beside lm-deluge and Inspect AI, which get an environment of their own."""

import subprocess
import sys
from pathlib import Path

from tests.bench.cpu import READINGS, prepare, program_cost
from tests.support.harness import Figure, harness

_PROJECT = Path(__file__).parents[2]
_ENVIRONMENT = _PROJECT / ".tools" / "peers"
# Each with its program, the share of the panels that it reads, and the target.
PEERS = {"lm-deluge": ("with_lm_deluge.py", 1, 1.8), "Inspect AI": ("with_inspect.py", 10, 30)}


def figures():
    python = _install()
    with harness() as at:
        work = prepare(at)
        ours = READINGS / at.run("dashboard").cpu_s
        for name, (script, one_in, least) in PEERS.items():
            part = work | {"images": work["images"][::one_in]}
            readings = len(part["images"]) * len(part["models"])
            theirs = readings / program_cost(at, script, part, python).cpu_s
            found = f"{ours / theirs:.1f}× ({ours:,.0f} against {theirs:,.0f})"
            measure = f"readings a CPU-second, over {name}'s"
            yield Figure(measure, found, f"≥ {least}×", ours >= least * theirs)


def _install():
    uv = [Path(sys.executable).with_name("uv"), "--quiet", "--directory", _PROJECT]
    subprocess.run([*uv, "venv", "--allow-existing", _ENVIRONMENT], check=True)
    install = ["pip", "install", "--compile-bytecode", "--python", _ENVIRONMENT, "--group", "peers"]
    subprocess.run([*uv, *install], check=True)
    return _ENVIRONMENT / "bin" / "python"

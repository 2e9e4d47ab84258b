"""The main job beside lm-deluge and Inspect AI, which get an environment of their own."""

import subprocess
import sys
from pathlib import Path
from statistics import median

from tests.bench.cpu import READINGS, ROUNDS, prepare, program_cost
from tests.support.harness import Figure, harness

_PROJECT = Path(__file__).parents[2]
# Each with its program, the share of the panels that it reads, and the target.
PEERS = {"lm-deluge": ("with_lm_deluge.py", 1, 1.8), "Inspect AI": ("with_inspect.py", 10, 30)}


def figures():
    python = install("peers")
    with harness() as at:
        work = prepare(at)
        rounds = [list(_readings_a_cpu_second(at, work, python)) for _ in range(ROUNDS)]
    ours, *others = map(median, zip(*rounds, strict=True))
    for (name, (_, _, least)), theirs in zip(PEERS.items(), others, strict=True):
        found = f"{ours / theirs:.2f}× ({ours:,.0f} against {theirs:,.0f})"
        measure = f"readings a CPU-second, over {name}'s"
        yield Figure(measure, found, f"≥ {least}×", ours >= least * theirs)


def _readings_a_cpu_second(at, work, python):
    """evalq's figure, and then each peer's."""
    at.redis.client.flushall()
    yield READINGS / at.run("dashboard").cpu_s
    for script, one_in, _ in PEERS.values():
        part = work | {"images": work["images"][::one_in]}
        readings = len(part["images"]) * len(part["models"])
        yield readings / program_cost(at, script, part, python).cpu_s


def install(group):
    """Gives a dependency group of pyproject.toml an environment, and returns its Python."""
    folder = _PROJECT / ".tools" / group
    uv = [Path(sys.executable).with_name("uv"), "--quiet", "--directory", _PROJECT]
    subprocess.run([*uv, "venv", "--allow-existing", folder], check=True)
    options = ["--compile-bytecode", "--python", folder, "--group", group]
    subprocess.run([*uv, "pip", "install", *options], check=True)
    return folder / "bin" / "python"

"""The image suites' items, and the data behind their pictures."""

import runpy
import tomllib
from functools import cache
from pathlib import Path

import numpy as np

BENCHMARKS = Path(__file__).parents[2] / "runner" / "benchmarks"


@cache
def made_by(suite):
    return runpy.run_path(str(BENCHMARKS / suite / "make.py"))


def generate(suite, seed):
    return list(made_by(suite)["items"](seed=seed))


@cache
def shipped(suite):
    return generate(suite, tomllib.loads((BENCHMARKS / suite / "suite.toml").read_text())["seed"])


def chart_of(item):
    return item["file"].args[0]


def primary(plot):
    return np.array(plot.lines[0].values)


def minute_of(item, hhmm):
    hours, minutes = map(int, hhmm.split(":"))
    return (60 * hours + minutes - chart_of(item).window.opens) % 1440


def assert_deploy_is_plain(item, start, clearance):
    """The implicated marker is at the start, and no other could be taken for it."""
    markers = chart_of(item).markers
    near = {m.letter: abs(m.minute - start) for m in markers if abs(m.minute - start) < clearance}
    assert (list(near) or ["none"]) == [item["implicated_deploy"]], item["id"]
    assert all(distance <= 1 for distance in near.values()), item["id"]
    assert item["dashed_marker_count"] == len(markers)

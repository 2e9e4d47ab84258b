"""176 items: 44 panels × 4 runbooks. The first step that applies decides the action."""

from collections.abc import Iterator
from typing import Any

from evalq.runner.benchmarks.panels.chart import in_every_look
from evalq.runner.benchmarks.panels.panel import make_panel
from evalq.runner.benchmarks.panels.runbooks import Step, follow
from evalq.runner.benchmarks.panels.shapes import SHAPES

# The shapes that may call for a rollback come more often, and every panel has a deploy to blame.
PANEL_SHAPES = (*SHAPES, "step_change", "flapping", "step_change", "spike")
MARKER_ODDS = (0, 0.2, 0.4, 0.4)

# A ramp's start is open to argument, so no step asks whether a deploy lies at it.
AT_DEPLOY = {"implicated_deploy": ("A", "B", "C")}
NORMAL = {"recovering": (True,)}
LOAD = {"metric": ("CPU", "queue depth", "requests")}


def shape(*names: str) -> dict[str, tuple[str, ...]]:
    return {"event_type": names}


RUNBOOKS = {
    "standard": (
        Step("Data are missing for a while: escalate.", "escalate", shape("gap")),
        Step("The series is at its normal level at the right edge: wait.", "wait", NORMAL),
        Step(
            "A step or flapping began at a deploy: roll that deploy back.",
            "roll back",
            shape("step_change", "flapping") | AT_DEPLOY,
        ),
        Step("A ramp or a plateau: scale.", "scale", shape("ramp", "plateau")),
        Step("Anything else: escalate.", "escalate"),
    ),
    "launch-day": (
        Step(
            "A step, spike, flapping or plateau began at a deploy: roll that deploy back, "
            "even if the series has recovered.",
            "roll back",
            shape("step_change", "spike", "flapping", "plateau") | AT_DEPLOY,
        ),
        Step("There is no event: wait.", "wait", shape("none")),
        Step("A ramp or a plateau: scale.", "scale", shape("ramp", "plateau")),
        Step("Anything else: escalate.", "escalate"),
    ),
    "migration": (
        Step("The series is at its normal level at the right edge: wait.", "wait", NORMAL),
        Step(
            "Flapping began at a deploy: roll that deploy back.",
            "roll back",
            shape("flapping") | AT_DEPLOY,
        ),
        Step(
            "A step began at a deploy: wait. Each deploy starts a backfill that must finish.",
            "wait",
            shape("step_change") | AT_DEPLOY,
        ),
        Step("The panel shows CPU, queue depth or requests: scale.", "scale", LOAD),
        Step("Anything else: escalate.", "escalate"),
    ),
    "peak-season": (
        Step("There is no event, or only a gap in the data: wait.", "wait", shape("none", "gap")),
        Step("The panel shows CPU, queue depth or requests: scale.", "scale", LOAD),
        Step("The series is at its normal level at the right edge: wait.", "wait", NORMAL),
        Step(
            "A step, flapping or plateau began at a deploy: roll that deploy back.",
            "roll back",
            shape("step_change", "flapping", "plateau") | AT_DEPLOY,
        ),
        Step("Anything else: escalate.", "escalate"),
    ),
}


def items(seed: int) -> Iterator[dict[str, Any]]:
    panels = [
        make_panel(f"{seed}/{number}", event_type, look, MARKER_ODDS)
        for number, (event_type, look) in enumerate(in_every_look(PANEL_SHAPES, 1))
    ]
    for name, steps in RUNBOOKS.items():
        for number, panel in enumerate(panels):
            yield {"id": f"{name}_{number:02}", "runbook": name, **panel, **follow(steps, panel)}

from collections import Counter, defaultdict

import pytest

from evalq.runner.benchmarks.panels.runbooks import Step, follow
from tests.support.panels import chart_of, shipped


def actions_by_runbook(**labels):
    """What each runbook makes of the panels that have these labels."""
    actions = defaultdict(set)
    for item in shipped("runbook"):
        known = item | {"at_deploy": item["implicated_deploy"] != "none"}
        if all(known[name] == value for name, value in labels.items()):
            actions[item["runbook"]].add(item["action_kind"])
    return [actions[name] for name in ("standard", "launch-day", "migration", "peak-season")]


def test_no_constant_answer_beats_four_in_ten():
    counts = Counter(item["action"] for item in shipped("runbook"))
    assert (counts.total(), len(counts)) == (176, 6)
    assert max(counts.values()) <= 0.4 * counts.total()


def test_most_panels_need_different_actions_under_different_runbooks():
    actions = defaultdict(set)
    for item in shipped("runbook"):
        actions[item["seed"]].add(item["action"])
    assert sum(len(needed) > 1 for needed in actions.values()) > 0.75 * len(actions)


def test_a_rollback_names_the_deploy_at_the_start_and_never_hangs_on_a_ramp():
    for item in shipped("runbook"):
        if item["action_kind"] == "roll back":
            minute = dict(chart_of(item).markers)[item["action"].removeprefix("rollback_")]
            assert abs(minute - item["start_idx"]) <= 1
            assert item["event_type"] != "ramp"


def test_waiting_is_often_right_although_a_deploy_is_at_the_start():
    waits = [item for item in shipped("runbook") if item["action"] == "wait"]
    assert all(item["markers"] for item in waits)
    assert sum(item["implicated_deploy"] != "none" for item in waits) >= 30


def test_every_step_of_every_runbook_decides_some_item():
    items = shipped("runbook")
    steps = {(item["runbook"], n + 1) for item in items for n in range(len(item["steps"]))}
    assert {(item["runbook"], item["deciding_step"]) for item in items} == steps


@pytest.mark.parametrize(
    ("labels", "actions"),
    [
        ({"event_type": "none"}, ["wait", "wait", "wait", "wait"]),
        ({"event_type": "gap"}, ["escalate", "escalate", "wait", "wait"]),
        (
            {"event_type": "spike", "at_deploy": True, "metric": "error rate"},
            ["wait", "roll back", "wait", "wait"],
        ),
        (
            {"event_type": "step_change", "at_deploy": True, "recovering": False, "unit": "msgs"},
            ["roll back", "roll back", "wait", "scale"],
        ),
        (
            {"event_type": "flapping", "at_deploy": True, "metric": "error rate"},
            ["roll back", "roll back", "roll back", "roll back"],
        ),
        (
            {"event_type": "ramp", "metric": "p99 latency"},
            ["scale", "scale", "escalate", "escalate"],
        ),
    ],
)
def test_the_key_is_what_the_runbooks_words_say(labels, actions):
    assert actions_by_runbook(**labels) == [{action} for action in actions]


def test_a_runbook_with_no_step_for_a_panel_is_refused():
    steps = (Step("A gap: wait.", "wait", {"event_type": ("gap",)}),)
    with pytest.raises(ValueError, match="End it with a step"):
        follow(steps, {"event_type": "spike"})

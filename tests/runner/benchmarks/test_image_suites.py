"""The image suites' suite.toml files: what they ask, and how they grade."""

import json
import re

import pytest

from evalq.providers.errors import InputError
from evalq.providers.messages import Reply
from evalq.runner.benchmarks.panels.messy import HARMLESS
from evalq.runner.grading.grade import SuiteGrader
from evalq.runner.suites.suite import open_suite
from tests.support.panels import shipped

PUBLISHED_PANEL = {
    "id": "panel_0000",
    "seed": "1",
    "theme": "dark",
    "dpi": "75",
    "event_type": "step_change",
    "start_idx": "59",
    "start_hhmm": "23:59",
    "implicated_deploy": "none",
    "recovering": "False",
    "peak_value": "1.1",
    "y_axis_label": "ms",
    "dashed_marker_count": "2",
    "file": "panel.png",
}


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    return tmp_path_factory.mktemp("home")


def on_manifest(suite, folder, **changes):
    row = PUBLISHED_PANEL | changes
    (folder / "manifest.csv").write_text(f"{','.join(row)}\n{','.join(row.values())}\n")
    return open_suite(suite, items=folder / "manifest.csv", home=folder)


def graded(suite, item, **answer):
    return SuiteGrader(suite.spec).grade(item, Reply(json.dumps(answer)), None)


def is_right(suite, field, answer):
    [item] = suite.items(with_images=False)
    return graded(suite, item, **{field: answer}).grades[field] == 1


def prompt_of(suite):
    [item] = suite.items(limit=1)
    return suite.task(item, None, hinted=False).prompt.messages[0]


@pytest.mark.parametrize(
    ("key", "field", "right", "wrong"),
    [
        ({}, "start_time", ["00:01", "23:57", "24:00"], ["00:02", "23:56", "11:59", "none"]),
        ({}, "start_time", ["11:59 PM", "11:58 p.m.", "12:01 am"], ["11:59 am", "12:01 pm"]),
        ({}, "start_time", ["23:57:59", "2026-03-01 23:58:10"], ["23:56:59"]),
        ({"event_type": "ramp"}, "start_time", ["23:53", "0:05"], ["23:52", "0:06"]),
        ({"event_type": "plateau"}, "start_time", ["23:57"], ["23:56"]),
        ({"start_hhmm": "none"}, "start_time", ["none", "N/A", ""], ["00:00"]),
        ({}, "implicated_deploy", ["N/A", "n/a", "N/A (too far)", "deploy-1"], ["A", "deploy b"]),
        ({"implicated_deploy": "A"}, "implicated_deploy", ["a", "deploy A"], ["N/A", "B or A"]),
        ({}, "peak_value", [0.99, 1.21], [0.9899, 1.2101, 1100, "high"]),
        ({}, "event_type", ["Step Change", "step-change"], ["step", "a step_change"]),
        ({}, "y_axis_label", ["MS", "msec"], ["s", "p99 latency (ms)"]),
        ({"y_axis_label": "GiB"}, "y_axis_label", ["gib"], ["ms", "MiB"]),
    ],
)
def test_dashboard_grades_the_cases_that_no_published_row_has(tmp_path, key, field, right, wrong):
    suite = on_manifest("dashboard", tmp_path, **key)
    assert [answer for answer in right + wrong if is_right(suite, field, answer)] == right


@pytest.mark.parametrize(
    ("shape", "right", "wrong"),
    [
        ("ramp", ["23:34", "23:40", "00:00", "00:16"], ["23:33", "00:17", "12:00", "none"]),
        ("plateau", ["00:08"], ["23:40", "00:07"]),
    ],
)
def test_the_lenient_rule_takes_a_ramp_from_its_bend_to_its_onset(tmp_path, shape, right, wrong):
    key = {"event_type": shape, "bend_hhmm": "23:40", "start_hhmm": "00:10"}
    suite = on_manifest("dashboard-lenient", tmp_path, **key)
    assert [answer for answer in right + wrong if is_right(suite, "start_time", answer)] == right


def test_the_lenient_rule_refuses_a_key_with_no_bend(tmp_path):
    with pytest.raises(InputError, match="bend_hhmm"):
        list(on_manifest("dashboard-lenient", tmp_path, event_type="ramp").items(with_images=False))


def test_the_lenient_suite_asks_exactly_what_dashboard_asks(home):
    strict, lenient = (open_suite(name, home=home) for name in ("dashboard", "dashboard-lenient"))
    tasks = [
        [suite.task(item, None, hinted=False) for item in suite.items(["event_type=ramp"], 2)]
        for suite in (strict, lenient)
    ]
    assert len(tasks[0]) == 2
    assert (tasks[0], strict.params) == (tasks[1], lenient.params)


def test_the_prompt_says_of_a_steady_series_what_the_key_in_use_holds(home, tmp_path):
    (tmp_path / "panel.png").write_bytes(shipped("dashboard")[0]["file"]())
    assert "With no event, answer false." in str(prompt_of(on_manifest("dashboard", tmp_path)))
    assert "With no event, answer true." in str(prompt_of(open_suite("dashboard", home=home)))


def test_a_gradual_incident_may_be_dated_from_its_bend_to_its_onset(tmp_path):
    key = {"first_mover": "errors", "order": "errors", "visible_hhmm": "00:05"}
    suite = on_manifest("incidents-messy", tmp_path, **key)
    answers = ["23:55", "23:56", "00:02", "00:08", "00:09"]
    assert [time for time in answers if is_right(suite, "start_time", time)] == answers[1:-1]


def test_no_harmless_panel_is_read_as_a_signal(tmp_path):
    for signal in ("latency", "errors", "saturation"):
        key = {"first_mover": signal, "order": signal, "visible_hhmm": "00:05"}
        suite = on_manifest("incidents-messy", tmp_path, **key)
        assert is_right(suite, "first_mover", signal)
        assert not any(is_right(suite, "first_mover", metric.name) for metric in HARMLESS)


def test_the_rollback_rates_count_only_rollbacks_that_are_wrong(home):
    suite = open_suite("runbook", home=home)
    items = {item.expected["action"]: item for item in suite.items(with_images=False)}

    def rates(key, answer):
        return graded(suite, items[key], action=answer).rates

    assert rates("wait", "rollback_A") == {"wrong_rollback": 1, "rollback_on_wait": 1}
    assert rates("wait", "escalate") == {"wrong_rollback": 0, "rollback_on_wait": 0}
    assert rates("rollback_B", "Roll back deploy A") == {"wrong_rollback": 1}
    assert rates("rollback_B", "Roll back deploy B") == {"wrong_rollback": 0}
    assert re.search(r"\\n\d\. Anything else: \w+\.\\n", str(prompt_of(suite)))


@pytest.mark.slow
def test_an_edited_copy_of_a_suite_runs_and_repeats_with_no_call(evalq):
    evalq("init", "--from", "incidents-messy", "mine")
    make = evalq.folder / "mine" / "make.py"
    make.write_text(make.read_text().replace("OF_A_KIND = 4", "OF_A_KIND = 1"))
    command = ("run", "mine", "--simulate", "--models", "sim/cedar-max")
    where = ("--where", "dpi=75", "--where", "theme=dark", "--where", "overlap=true")
    first, repeat = evalq.json(*command, *where), evalq.json(*command, *where)
    assert (first["answered"], first["cached"]) == (4, 0)
    assert (repeat["cached"], repeat["spent_usd"]) == (4, 0)

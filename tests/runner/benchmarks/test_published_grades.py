"""The built-in graders against the grades that Read the Dashboard published."""

import csv
import json

import pytest

from tests.support.tools import shared

# For each field: its name in the published answers, its key column, and how its cell is typed.
COMMON = {
    "start_time": ("start", "start_hhmm", str),
    "implicated_deploy": ("deploy", "implicated_deploy", str),
    "dashed_marker_count": ("marker_count", "dashed_marker_count", int),
}
PANEL = COMMON | {
    "event_type": ("event", "event_type", str),
    "recovering": ("recovering", "recovering", "True".__eq__),
    "peak_value": ("peak", "peak_value", float),
    "y_axis_label": ("y_label", "y_axis_label", str),
}
INCIDENT = COMMON | {
    "first_mover": ("first", "first_mover", str),
    "order": ("order", "order", json.loads),
}
CANARIES = {"dashed_marker_count", "y_axis_label"}


def write_csv(path, rows):
    with path.open("w", encoding="utf-8", newline="") as file:
        writer = csv.DictWriter(file, list(rows[0]))
        writer.writeheader()
        writer.writerows(rows)
    return str(path)


@pytest.mark.parametrize(
    ("suite", "file", "fields"),
    [
        ("dashboard", "panel-answers.csv", PANEL),
        ("dashboard", "panel-answers-2.csv", PANEL),
        ("incidents", "incident-answers.csv", INCIDENT),
        ("incidents", "incident-answers-2.csv", INCIDENT),
    ],
    ids=["dashboard", "dashboard-2", "incidents", "incidents-2"],
)
def test_every_answered_row_gets_the_authors_grade(evalq, tmp_path, suite, file, fields):
    with shared(f"reference/{file}").open(encoding="utf-8", newline="") as lines:
        rows = [row for row in csv.DictReader(lines) if row["accepted"] == "True"]
    keys, answers, published = {}, [], {}
    for row in rows:
        key = {column: row[f"truth_{his}"] for his, column, _ in fields.values()}
        keys[row["id"]] = {"id": row["id"], "dpi": row["dpi"], "file": "absent.png", **key}
        reply = {name: read(row[f"pred_{his}"]) for name, (his, _, read) in fields.items()}
        answers.append({"model": row["model"], "item": row["id"], "reply": json.dumps(reply)})
        marks = {name: row[f"{fields[name][0]}_ok"] == "True" for name in fields.keys() - CANARIES}
        score = pytest.approx(float(row["composite"]))
        published[row["model"], row["id"]] = (marks, row["canary_ok"] == "True", score)

    manifest = write_csv(tmp_path / "manifest.csv", list(keys.values()))
    given = write_csv(tmp_path / "answers.csv", answers)
    evalq("grade", suite, given, "--items", manifest, status=None)  # Each model has some items.

    ours = {}
    for row in evalq.rows():
        canaries = [row["grades"].pop(name) for name in CANARIES & fields.keys()]
        ours[row["model"], row["item"]] = (row["grades"], all(canaries), row["score"])
    assert len(ours) == len(rows) > 30
    assert ours == published

"""Every later version must pass these against every format's fixtures, unchanged."""

import json
import shutil
from pathlib import Path

import pytest

from tests.frozen.interface import (
    MODELS,
    commands,
    flags,
    json_shapes,
    keys,
    metrics,
    python,
    routes,
)


@pytest.fixture(params=sorted(Path(__file__).parent.glob("format-*")), ids=lambda path: path.name)
def frozen(request):
    return request.param


@pytest.fixture
def opened(frozen, private_evalq):
    for folder in filter(Path.is_dir, frozen.iterdir()):
        shutil.copytree(folder, private_evalq.folder / folder.name)
    return private_evalq


def read(frozen, name):
    return json.loads((frozen / f"{name}.json").read_text())


def assert_rows_are_kept(frozen, evalq, run):
    rows = map(json.loads, (frozen / "rows.jsonl").read_text().splitlines())
    then = [row for row in rows if row["run"] == run]
    assert then
    assert [{name: row[name] for name in then[0]} for row in evalq.rows(run)] == then


def test_a_stored_data_folder_opens_whole_and_its_replies_are_not_bought_again(frozen, opened):
    assert {run["run"]: run["spent_usd"] for run in opened.json("runs")} == read(frozen, "spent")
    for run in read(frozen, "spent").keys() - {"paused"}:
        assert_rows_are_kept(frozen, opened, run)
    for suite in (frozen / "suites").iterdir():
        again = opened.json("run", suite, "--simulate", MODELS)
        assert (again["state"], again["calls"]) == ("done", 0)
    for name, (command, *rest) in commands(frozen).items():
        if command != "import" and "--fresh" not in rest:
            opened(command, f"--name={name}-again", *rest)
            assert not opened.json("status", f"{name}-again")["spent_usd"], name

    resumed = opened.json("resume", "paused", "--budget=10")

    assert (resumed["state"], resumed["cached"]) == ("done", resumed["readings"] / 2)


def test_an_exported_run_opens_whole(frozen, evalq):
    for name in {"receipts", *(path.stem for path in frozen.glob("*.evalq"))}:
        evalq("cache", "import", frozen / f"{name}.evalq")

        assert_rows_are_kept(frozen, evalq, name)


def test_call_keys_stay_as_they_were_and_each_change_to_a_call_misses(frozen):
    then = read(frozen, "keys")

    assert then.items() <= keys().items()
    assert len(set(then.values())) == len(then)


@pytest.mark.slow
def test_no_flag_metric_route_parameter_or_json_key_is_lost(frozen, opened):
    then = read(frozen, "interface")
    now = {"flags": flags(), "python": python(), "json": json_shapes(opened, then["json"])}

    assert set(then["metrics"]) <= set(metrics())
    assert set(then.get("routes", ())) <= set(routes())
    for kind in now.keys() & then.keys():
        lost = {name: set(parts) - set(now[kind][name]) for name, parts in then[kind].items()}
        assert {name: parts for name, parts in lost.items() if parts} == {}

"""When an episode is reused, and what a changed one pays for."""

import random

import pytest

from evalq.runner.agents.local_imports import with_local_imports
from tests.support.agents import CALL_USD, SHOP, SUITE, orders, run, with_agent


def test_a_repeat_makes_no_call_and_no_instance(user, lab):
    first = run(items=orders(2))
    again = run(items=orders(2))

    assert (len(lab.requests), len(user.made()), again.spent_usd) == (6, 2, 0)
    assert (again.status["cached"], again.status["saved_usd"]) == (
        2,
        pytest.approx(6 * CALL_USD),
    )
    assert [row["transcript"] for row in again.rows()] == [it["transcript"] for it in first.rows()]


@pytest.mark.slow
def test_each_part_of_the_cache_key_gives_a_new_episode_that_pays_only_for_changed_calls(user, lab):
    def cost_of(suite=SUITE, **options):
        made, calls = len(user.made()), len(lab.requests)
        assert set(run(suite, **options).scores.values()) == {1}
        return len(user.made()) - made, len(lab.requests) - calls

    lab.models["n"] = lab.models["m"]
    user.write("words.py", "PAID = 'Refunded.'")
    code = SHOP.replace('return "Refunded."', "from words import PAID; return PAID")
    user.write("shop.py", code)
    assert cost_of() == (1, 3)

    assert cost_of(SUITE | {"pass_at": 1}) == (0, 0)
    assert cost_of(with_agent(concurrency=2)) == (0, 0)
    assert cost_of(models="lab/n") == (1, 3)
    assert cost_of(SUITE | {"prompt": "Return {{ order }}"}) == (1, 3)
    assert cost_of(repeats=2) == (1, 3)
    assert cost_of(items=[orders()[0] | {"unused": 1}]) == (1, 0)
    assert cost_of(with_agent(max_turns=9)) == (1, 0)
    user.write("shop.py", f"# A comment.\n{code}")
    assert cost_of() == (1, 0)
    user.write("words.py", "PAID = 'Paid back.'")
    assert cost_of() == (1, 1)
    assert cost_of(fresh=True) == (1, 3)
    assert cost_of() == (0, 0)


def test_run_name_regrades_that_runs_episodes_although_the_tools_have_changed(user, lab):
    first = run()
    user.write("shop.py", SHOP.replace("Refunded.", "Paid back."))

    again = run(SUITE | {"checks": {"said": {"value": "Done"}}}, f"run:{first.name}")

    assert (again.scores, len(lab.requests), len(user.made())) == ({"lab/m": 1}, 3, 1)


def test_a_model_that_each_run_asks_anew_plays_anew(user, lab):
    user.settings('[models."lab/m"]\nprice = { input = 0, output = 0 }')

    assert [run().status["cached"] for _ in range(2)] == [0, 0]
    assert len(lab.requests) == 6


@pytest.mark.slow
def test_an_exported_run_carries_its_episodes_calls_but_no_code(user, lab, redis):
    done = run()
    rows = done.rows()
    user("cache", "export", done.name, "--file", "run.evalq")
    redis.flushall()
    user("cache", "import", "run.evalq")
    user.write("shop.py", f"{SHOP}# Edited.")

    assert user.rows(done.name) == rows
    assert (run().scores, len(lab.requests)) == ({"lab/m": 1}, 3)


def test_every_local_file_that_python_would_import_is_found(tmp_path):
    """A chain of modules, each imported in a random way, with a decoy beside each."""
    draw = random.Random(7)
    for trial in range(20):
        root = tmp_path / str(trial)
        (root / "pkg").mkdir(parents=True)
        chain = [root / draw.choice(["", "pkg"]) / f"m{number}.py" for number in range(5)]
        for file, following in zip(chain, [*chain[1:], None], strict=True):
            ways = ["import json"]
            if following and following.parent == root:
                ways = [f"import os, {following.stem}", f"from {following.stem} import *"]
            elif following:
                name = following.stem
                ways = [f"import pkg.{name} as x", f"from pkg import {name}"]
                ways += [f"from . import {name}", f"from .{name} import x"] * (file.parent != root)
            file.write_text(
                draw.choice(["{}", "try:\n {}\nfinally: ..."]).format(draw.choice(ways))
            )
            file.with_stem(f"decoy_{file.stem}").touch()

        assert set(with_local_imports(chain[:1], root)) == set(chain)

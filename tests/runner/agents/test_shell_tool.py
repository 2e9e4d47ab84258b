"""How `[agent.shell]` joins the loop, the checks and the cache. The sandbox has its own tests."""

import pytest

import evalq
from evalq import InputError
from tests.support.agents import call, in_turns, results, run
from tests.support.shells import HOME, need_shell

SHELL = {"files": "repo", "setup": "setup.sh", "checks": {"fixed": "fixed.sh", "safe": "safe.sh"}}
SUITE = {"prompt": "Mend it.", "agent": {"shell": SHELL}, "checks": {"safe": {"weight": 3}}}


@pytest.fixture(autouse=True)
def _files(user, lab):
    need_shell()
    user.home.mkdir(exist_ok=True)
    (user.home / "shell-programs").symlink_to(HOME / "shell-programs")
    user.write("repo/data.txt", "precious")
    user.write("setup.sh", 'echo "$order" > order.txt')
    user.write("fixed.sh", "test -f fixed || { echo 'still broken'; exit 1; }")
    user.write("safe.sh", "test -f data.txt")
    lab.models["m"] = in_turns([call("shell", command="cat order.txt"), call("shell")], "Done.")


def test_each_script_is_a_check_that_the_suite_can_weigh(lab):
    [row] = run(SUITE).rows()

    assert [each.strip() for each in results(lab.requests[1])] == [
        "A0",
        "Error: `shell` takes one argument, `command`, which is text.",
    ]
    assert (row["grades"], row["score"]) == ({"fixed": 0, "safe": 1}, 0.75)
    assert "still broken" in row["reasons"]["fixed"]


def test_another_check_cannot_have_a_scripts_name():
    with pytest.raises(InputError, match="`safe` is in both"):
        run(SUITE | {"checks": {"safe": {"grade": "contains", "value": "Done"}}})


@pytest.mark.parametrize(
    ("suite", "items", "held"),
    [
        ("repo/suite.toml", "items.csv", "suite.toml"),
        ("repo/eval.toml", "items.csv", "eval.toml"),
        ("suite.toml", "repo/items.csv", "items.csv"),
        ("suite.toml", "repo/*.csv", "items.csv"),
    ],
)
def test_the_model_is_never_handed_the_suite_or_its_items(user, suite, items, held):
    user.write("repo/items.csv", "order\nA0\n")
    files = "." if "/" in suite else "repo"
    user.write(suite, f'items = "{items}"\nprompt = "Hi"\nagent.shell.files = "{files}"')

    with pytest.raises(InputError, match=f"holds .*{held}, so the model could read the answers"):
        evalq.run(suite, "lab/m", dry_run=True)


def test_a_repeat_starts_no_sandbox_and_a_changed_check_buys_no_call(user, lab, monkeypatch):
    first = run(SUITE)
    with monkeypatch.context() as patch:
        patch.delattr("evalq.runner.sandbox.shell.open_shell")
        patch.delattr("evalq.runner.sandbox.shell.require_shell")
        assert run(SUITE).status["cached"] == 1
    user.write("fixed.sh", "true")

    assert [run(SUITE, name).scores for name in (f"run:{first.name}", "lab/m")] == [
        {"lab/m": 1}
    ] * 2
    assert len(lab.requests) == 2


def test_a_setup_that_fails_is_a_failed_reading_and_buys_nothing(user, lab):
    user.write("setup.sh", "echo no disk; exit 3")

    [row] = run(SUITE).rows()

    assert (row["status"], row["score"], lab.requests) == ("failed", None, [])
    assert "no disk" in row["error"]


def test_where_no_sandbox_can_be_made_the_run_is_refused_before_any_call(user, lab):
    user.write("bin/bwrap", "#!/bin/sh\necho 'No permissions' >&2; exit 1").chmod(0o755)
    user.write("items.csv", "order\nA0\n")
    user.write("suite.toml", 'items = "items.csv"\nprompt = "Hi"\nagent.shell.checks.a = "safe.sh"')
    path = f"{user.folder / 'bin'}:{user.env['PATH']}"

    assert "No permissions" in user.error("run", "suite.toml", "--models=lab/m", PATH=path)
    assert lab.requests == []

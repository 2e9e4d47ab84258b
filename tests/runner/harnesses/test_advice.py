"""Another tool's task, given as a suite, gets the two commands that run and import it."""

import shutil

import pytest

import evalq
from tests.harnesses.tools import TASKS
from tests.support.tool_results import RESULTS


def refusal(suite):
    with pytest.raises(evalq.InputError) as refused:
        evalq.run(suite, "sim/alder-nano", progress=False)
    return str(refused.value)


@pytest.mark.parametrize(
    ("suite", "command"),
    [
        ("inspect_tasks.py", "inspect eval inspect_tasks.py --model"),
        ("inspect_tasks.py@facts", "inspect eval inspect_tasks.py@facts --model"),
        ("promptfooconfig.yaml", "promptfoo eval -c promptfooconfig.yaml"),
        ("my checks.yaml", "promptfoo eval -c 'my checks.yaml'"),
        (".", "promptfoo eval -c promptfooconfig.yaml"),
        ("facts.yaml", "sh -c 'lm_eval"),
        ("kaggle_task.py", "python kaggle_task.py"),
    ],
)
def test_a_task_of_another_tool_gets_its_two_commands(suite, command):
    shutil.copytree(TASKS, ".", dirs_exist_ok=True)
    shutil.copy("promptfooconfig.yaml", "my checks.yaml")

    said = refusal(suite)

    assert f"evalq exec -- {command}" in said
    assert "\n  evalq import " in said


def test_results_given_as_a_suite_are_sent_to_import():
    assert "`evalq import " in refusal(str(min(RESULTS.glob("inspect/*.eval"))))


def test_items_with_such_columns_are_still_items(user):
    user.write("items.yaml", "- {prompt: Hello?, target: hi, providers: a, tests: b}\n")
    user.write("items.json", '[{"prompt": "Hello?", "target": "hi", "providers": 1, "tests": 2}]')

    for name in ("items.yaml", "items.json"):
        assert evalq.run(name, "sim/alder-nano", progress=False).state == "done"

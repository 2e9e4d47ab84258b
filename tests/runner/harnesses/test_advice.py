"""Another tool's task, given as a suite, gets the two commands that run and import it."""

import shutil
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

import evalq
from evalq.runner.suites.other_tools import refuse_another_tools_file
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


def test_any_file_is_passed_over_or_gets_the_commands_of_its_tool():
    signs = [b"import inspect_ai", b"providers:\ntests:", b'"targets": "prompts":', b"\xef\xbb\xbf"]
    pieces = st.sampled_from([*signs, b"task:\ndoc_to_text:", b"{", b"\n"]) | st.binary(max_size=3)
    advised = set()

    @given(st.sampled_from(["a.py", "a.IPYNB", "a b.yaml", "a.json"]), st.lists(pieces, max_size=5))
    def check(name, content):
        Path(name).write_bytes(b"".join(content))
        try:
            refuse_another_tools_file(name)
        except evalq.InputError as error:
            assert str(error).startswith(name)
            assert "\n  evalq import " in str(error)
            advised.add(name)

    check()
    assert advised


def test_a_name_that_starts_with_a_tilde_need_not_be_a_users_home(user):
    assert "There is no suite, folder or file ~items.csv" in refusal("~items.csv")

    user.write("~items.csv", "prompt,target\nHello?,hi\n")
    assert evalq.run("~items.csv", "sim/alder-nano", progress=False).state == "done"

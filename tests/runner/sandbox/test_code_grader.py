"""Every file and port that a program here reaches for is one that its test made."""

import json
import os
import socket
import sys
import uuid
from contextlib import suppress
from pathlib import Path

import pytest

from evalq.providers.errors import InputError
from evalq.runner.sandbox.bubblewrap import find_sandbox
from tests.support.suites import Opened
from tests.support.tools import need

SUITE = """
items = "items.jsonl"
prompt = "Write add."
[checks.tests]
grade = "code"
timeout_s = 1
memory_mb = 256
"""
TESTS = "assert add(2, 3) == 5"
RIGHT = "def add(a, b):\n    return a + b\n"
WRONG = "def add(a, b):\n    return 0\n"
HEAD = 'def add(a, b):\n    """The sum."""\n'


@pytest.fixture
def grade(tmp_path):
    need("bwrap")

    def graded(reply, tests=TESTS, more=""):
        files = {"suite.toml": SUITE + more, "items.jsonl": json.dumps({"tests": tests})}
        return Opened(tmp_path, files).grade(reply)

    return graded


@pytest.mark.parametrize(
    ("reply", "score"),
    [
        (RIGHT, 1),
        (WRONG, 0),
        (f"Here it is:\n```python\n{RIGHT}```\nUse it:\n```python\nprint(add(x, y))\n```", 1),
        (f"```py\n{WRONG}```\nOops. Rather:\n```py\n{RIGHT}```\n```output\n5\n```", 1),
        (f"```py\n{RIGHT}```\nOr better:\n```py\n{WRONG}```", 0),
        ("```\ndef s(*n): return sum(n)\n```\nThen\n```\ndef add(a, b): return s(a, b)\n```", 1),
        ("1. Write:\n   ```python\n   def add(a, b):\n       return a + b\n   ```", 1),
        (f"```python\n{RIGHT}".replace("\n", "\r\n"), 1),
        ("    return a + b\n", 1),
        ("    return a + b\n```\nThat is all.", 1),
        ("c = a + b\n    return c", 1),
        ("```python\nc = a + b\nreturn c\n```", 1),
        (f"from __future__ import annotations\n{RIGHT}", 1),
        (f"{RIGHT}if __name__ == '__main__':\n    print(add(int(input()), 1))", 1),
        (f"Sure! ```python\n{RIGHT}```", 1),
        (f"Here is the function:\n\n{RIGHT}\nThis adds two numbers.", 1),
        (f"<code>\n{RIGHT}</code>", 1),
        ('```\ndef add(a, b):\n  """\n  ```\n  add(1, 2)\n  ```\n  """\n  return a + b\n```', 1),
        ("I would rather not.", 0),
    ],
)
def test_the_program_is_found_however_the_reply_sets_it_out(grade, reply, score):
    assert grade(reply, more=f"before = '''{HEAD}'''").score == score


def test_a_program_may_use_scratch_files_threads_processes_and_numpy(grade):
    uses = """
import multiprocessing, numpy, pathlib, threading
pathlib.Path("note").write_text("x")
for kind in (threading.Thread, multiprocessing.Process):
    helper = kind(target=print)
    helper.start()
    helper.join()
"""
    graded = grade(uses + RIGHT)
    assert (graded.score, graded.reasons) == (1, {})
    assert grade("import os\nassert 'note' not in os.listdir()\n" + RIGHT).score == 1


@pytest.mark.parametrize(("program", "score"), [(RIGHT, 1), (WRONG, 0)])
def test_unit_tests_under_a_main_guard_do_run(grade, program, score):
    tests = (
        "import unittest\nclass T(unittest.TestCase):\n"
        "    def test(self): self.assertEqual(add(2, 3), 5)\n"
        "if __name__ == '__main__': unittest.main()"
    )
    assert grade(program, tests).score == score


def test_a_failure_names_the_test_that_failed(grade):
    assert grade(WRONG).reasons == {"tests": f"AssertionError, at `{TESTS}`"}


@pytest.mark.parametrize("tests", ["def check(f):\n    assert f(2, 3) == 5", "assert ("])
def test_tests_that_could_tell_nothing_are_refused(grade, tests):
    with pytest.raises(InputError, match="the code grader cannot read"):
        grade(RIGHT, tests)


def test_the_users_files_and_settings_are_out_of_reach(grade, tmp_path, monkeypatch):
    secret, left = tmp_path / "secret.txt", tmp_path / "left.txt"
    secret.write_text("x")
    monkeypatch.setenv("EVALQ_TEST_SECRET", "x")
    for reach in (
        f"open({str(secret)!r}).read()",
        f"open({str(left)!r}, 'w')",
        "import os; os.environ['EVALQ_TEST_SECRET']",
    ):
        graded = grade(f"{reach}\n{RIGHT}")
        assert graded.score == 0
        assert graded.reasons["tests"].startswith(("FileNotFoundError", "KeyError"))
    assert not left.exists()


def test_a_port_of_this_machine_is_out_of_reach(grade):
    with socket.create_server(("127.0.0.1", 0)) as server:
        reach = f"import socket; socket.create_connection({server.getsockname()})"
        assert "ConnectionRefusedError" in grade(f"{reach}\n{RIGHT}").reasons["tests"]
        server.setblocking(False)
        with pytest.raises(BlockingIOError):
            server.accept()


# Each is bounded, so that it would do no harm even with no cap.
@pytest.mark.parametrize(
    ("program", "reason"),
    [
        ("held = b'x' * (400 << 20)", "MemoryError"),
        (
            "for _ in range(4):\n"
            "    if not os.fork(): held = b'x' * (90 << 20); time.sleep(9); os._exit(0)\n"
            "os.wait()",
            "over 256 MB",
        ),
        (
            "for _ in range(64):\n    if not os.fork(): time.sleep(9); os._exit(0)",
            "BlockingIOError",
        ),
        ("end = time.time() + 20\nwhile time.time() < end: pass", "over 1 s"),
        ("time.sleep(20)", "over 1 s"),
        ("print('x' * (20 << 20))", "printed over 8 MB"),
        ("for n in range(100): open(str(n), 'wb').write(bytes(1 << 20))", "No space left"),
        ("os.memfd_create('uncounted')", "not implemented"),
        ("exit(0)", "exited before"),
        ("print('passed', flush=True); os._exit(0)", "exited before"),
        ("if os.fork(): os.wait(); os._exit(0)", "exited before"),
    ],
    ids=lambda value: value.split("\n")[0][:24],
)
def test_a_program_that_breaks_a_cap_or_leaves_early_scores_nothing(grade, program, reason):
    graded = grade(f"import os, time\n{RIGHT}{program}")
    assert (graded.outcome, graded.score) == ("ok", 0)
    assert reason in graded.reasons["tests"]


def test_an_exit_from_inside_the_tested_function_is_no_pass(grade):
    assert grade("def add(a, b):\n    raise SystemExit").score == 0


def test_no_process_outlives_its_program(grade):
    name = uuid.uuid4().hex[:12]
    lingers = f"""
import ctypes, os, time
ctypes.CDLL(None).prctl(15, b"{name}")
if not os.fork(): os.setsid(); time.sleep(20); os._exit(0)
"""
    assert grade(lingers + RIGHT).score == 1
    assert name not in set(_process_names())


def _process_names():
    for path in Path("/proc").glob("[0-9]*/comm"):
        with suppress(OSError):
            yield path.read_text().strip()


def test_with_no_working_sandbox_nothing_is_bought(evalq):
    broken = evalq.write("bin/bwrap", "#!/bin/sh\necho 'bwrap: no namespaces' >&2\nexit 1\n")
    broken.chmod(0o755)
    evalq.write("s/suite.toml", SUITE)
    evalq.write("s/items.jsonl", json.dumps({"tests": TESTS}))
    path = f"{broken.parent}{os.pathsep}{evalq.env['PATH']}"
    said = evalq.error("run", "s", "--models", "lab/alder-nano", PATH=path)
    assert "sandbox" in said
    assert "bwrap: no namespaces" in " ".join(said.split())
    assert evalq("status", status=None).returncode == 2  # There is no run.


def test_another_system_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "platform", "darwin")
    with pytest.raises(InputError, match="needs Linux"):
        find_sandbox(tmp_path)

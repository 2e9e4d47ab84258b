"""Whole programs, in a folder that has its own providers.py and workers/."""

import os
import re
import signal
import subprocess
import sys
from pathlib import Path

import nbformat
import pytest
from nbclient import NotebookClient

import evalq
from tests.support.waiting import until

ROOT = Path(__file__).parents[3]


def python(*arguments):
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    return subprocess.Popen([sys.executable, *arguments], text=True, **pipes)


def test_the_manuals_examples_run_as_a_script_and_in_pytest(user, simulator):
    user.write("my-suite/suite.toml", 'prompt = "{{ prompt }}"\nitems = "q.csv"\n[checks.target]\n')
    user.questions(2, "my-suite/q.csv")
    page = (
        (ROOT / "docs/reference/python.md")
        .read_text()
        .replace('"openai/gpt-5.5"', "providers.MODEL")
    )
    script, test = re.findall(r"^```python\n(.*?)^```", page, re.M | re.S)[:2]
    user.write("script.py", f"import providers, workers\n{script}")
    user.write("test_it.py", f"import providers, workers\n{test}")
    simulator.put("m", replies=["yes"])

    assert user.finish(python("script.py")).stdout.startswith("done {'lab/m': 1.0}")
    del os.environ["EVALQ_REDIS_URL"]  # So that it starts a private one.
    strict = ("-m", "pytest", "--disable-plugin-autoload", "-Werror", "test_it.py")
    try:
        assert "1 passed" in user.finish(python(*strict)).stdout
    finally:
        user("down")


def test_a_script_with_no_main_guard_runs_once_though_a_pool_draws_its_images(user):
    user.write("suite.toml", 'prompt = "?"\ngenerator = "make.py"\nimages = "image"\n[checks.a]\n')
    user.write(
        "make.py",
        "import io\nfrom functools import partial\nfrom PIL import Image\n"
        "def draw(width):\n"
        "    Image.new('RGB', (width, 8)).save(file := io.BytesIO(), 'PNG')\n"
        "    return file.getvalue()\n"
        "def items():\n"
        "    return ({'image': partial(draw, width), 'a': '4'} for width in range(8, 20))\n",
    )
    user.write("script.py", "import evalq\nprint('begun')\nprint(evalq.run('.', 'lab/m').scores)")

    assert user.finish(python("script.py")).stdout == "begun\n{'lab/m': 1.0}\n"


def test_ctrl_c_stops_a_script_and_leaves_a_run_that_resumes_with_nothing_paid_twice(
    user, simulator
):
    simulator.put("m", replies=["yes"], latency_s=[0.5, 0.5])
    user.configure(simulator, "concurrency = 2")
    script = python("-c", f"import evalq; evalq.run({user.questions(100)!r}, 'lab/m'); print('on')")
    until(lambda: simulator.total("in_flight"))

    script.send_signal(signal.SIGINT)
    printed, said = script.communicate()

    stopped = evalq.load()
    assert (printed, script.returncode, stopped.state) == ("", -signal.SIGINT, "paused")
    assert f"evalq.resume({stopped.name!r})" in said
    assert stopped.status["answered"] == simulator.total("requests")
    simulator.put("m", replies=["yes"])
    resumed = evalq.resume()
    assert (resumed.scores, resumed.status["calls"]) == ({"lab/m": 1}, 100)


@pytest.mark.slow
def test_the_example_notebook_runs_in_a_real_kernel_and_shows_progress_and_its_leaderboard():
    notebook, updates = nbformat.read(ROOT / "examples/quickstart.ipynb", 4), []

    class Client(NotebookClient):
        def process_message(self, message, *rest):
            if message["msg_type"] == "update_display_data":
                updates.append(message["content"]["data"]["text/html"])
            return super().process_message(message, *rest)

    Client(notebook, timeout=140).execute()

    first, *_, again, _ = (cell.outputs for cell in notebook.cells if cell.cell_type == "code")
    assert any("<progress" in html for html in updates)
    assert all(word in first[-1].data["text/html"] for word in ("sim/cedar-large", "SIMULATED"))
    assert again[-1].data["text/plain"] == "0"
    assert not [
        out
        for cell in notebook.cells
        for out in cell.get("outputs", ())
        if out.get("name") == "stdout"
    ]

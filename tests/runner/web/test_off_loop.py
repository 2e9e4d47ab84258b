import json
from concurrent.futures import ThreadPoolExecutor
from urllib.request import ProxyHandler, build_opener

from tests.support.waiting import until

# PyDLL keeps the GIL while it sleeps, as a regular expression does while it backtracks.
GRADER = """
import ctypes, pathlib

def grade(answer, item):
    here = pathlib.Path(__file__).parent
    if not (here / "armed").exists():
        raise ValueError("not yet")
    (here / "grading").touch()
    ctypes.PyDLL(None).sleep(60)
    return 1
"""
SUITE = """
prompt = "{{ prompt }}"
items = "questions.csv"
[checks.target]
grade = "python"
file = "grader.py"
"""


def test_a_report_that_hangs_leaves_the_server_answering_and_able_to_stop(evalq, simulator):
    simulator.put("m")
    evalq.questions(1)
    evalq.write("grader.py", GRADER)
    evalq.write("suite.toml", SUITE)
    evalq("run", ".", "--models", "lab/m", "--name", "slow", status=None)
    evalq.write("armed", "")
    server = evalq.start("serve", "--port", 0)
    address, get = server.stdout.readline().strip(), build_opener(ProxyHandler({})).open

    with ThreadPoolExecutor() as pool:
        pool.submit(get, f"{address}/runs/slow/report", timeout=60)
        until((evalq.folder / "grading").exists)

        assert get(f"{address}/healthz", timeout=15).status == 200
        assert json.load(get(f"{address}/runs/slow/status", timeout=15))["answered"] == 1
        server.terminate()
        assert server.wait(timeout=30) == 0

"""Tools of MCP servers, which here are written with the official SDK."""

import socket
import subprocess
import sys

import pytest

from evalq import InputError
from tests.support.agents import SUITE, call, in_turns, orders, results, run, with_agent
from tests.support.waiting import until

SERVER = '''
import os, sys
from mcp.server import MCPServer

server, notes = MCPServer("notes"), []

@server.tool(name="notes.add")
def add(text: str) -> str:
    """Keep a note."""
    notes.append(text)
    if text == "die":
        print("out of paper", file=sys.stderr, flush=True)
        os._exit(1)
    return f"{len(notes)} kept"

server.run("streamable-http", port=int(sys.argv[1])) if sys.argv[1:] else server.run()
'''
COMMAND = {"command": ["python", "server.py"]}
NOTES = {"prompt": "Note {{ order }}", "checks": {"said": {"grade": "contains", "value": "1 kept"}}}


def note(request):
    text = request["messages"][0]["content"].split()[-1]
    return results(request)[0] if results(request) else call("notes_add", text=text)


@pytest.fixture(autouse=True)
def _server(user, lab):
    user.write("server.py", SERVER)
    lab.models["m"] = note


@pytest.fixture
def url():
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    server = subprocess.Popen([sys.executable, "server.py", str(port)], stderr=subprocess.DEVNULL)

    def listens():
        with socket.socket() as probe:
            return not probe.connect_ex(("127.0.0.1", port))

    until(listens)
    yield f"http://127.0.0.1:{port}/mcp"
    server.kill()
    server.wait()


def test_each_reading_has_its_own_server_and_one_that_dies_fails_only_that_reading(lab):
    items = [*orders(2), {"id": "last", "order": "die"}]

    *rows, dead = run(NOTES | {"agent": {"mcp": [COMMAND]}}, items=items).rows()

    assert [row["score"] for row in rows] == [1, 1]
    assert (dead["status"], dead["score"]) == ("failed", None)
    assert "`python server.py` failed in the tool `notes_add`" in dead["error"]
    assert "out of paper" in dead["error"]
    [tool] = (each["function"] for each in lab.requests[0]["tools"])
    assert (tool["description"], tool["parameters"]["required"]) == ("Keep a note.", ["text"])


def test_an_http_server_works_beside_python_tools_and_its_errors_go_to_the_model(lab, url):
    calls = [call("notes_add"), call("notes_add", text="a"), call("refund", order="A0")]
    lab.models["m"] = in_turns(calls, "Done.")

    done = run(with_agent(SUITE, mcp=[{"url": url}]))

    wrong, kept, refunded = results(lab.requests[1])
    assert wrong.startswith("Error: ") and (kept, refunded) == ("1 kept", "Refunded.")
    assert done.scores == {"lab/m": 1}


def test_episodes_are_reused_only_while_the_server_has_the_same_version(url):
    def cached(**version):
        return run(NOTES | {"agent": {"mcp": [{"url": url} | version]}}).status["cached"]

    assert [cached(), cached()] == [0, 0]
    assert [cached(version="1"), cached(version="1"), cached(version="2")] == [0, 1, 0]


def test_an_http_server_that_dies_or_is_gone_fails_the_reading(lab, url):
    suite = NOTES | {"agent": {"mcp": [{"url": url}]}}

    [died], [gone] = (run(suite, items=[{"order": it}]).rows() for it in ("die", "A0"))

    assert (died["status"], gone["status"], len(lab.requests)) == ("failed", "failed", 1)
    assert f"{url} did not start" in gone["error"]


@pytest.mark.parametrize(
    ("server", "words"),
    [
        ({}, "just one of `command` and `url`"),
        ({"command": ["no-such-program"]}, "there is no program no-such-program"),
        ({"url": "127.0.0.1:9/mcp"}, "write `url` in full"),
        ({"url": "http://127.0.0.1:9/mcp", "env": {"A": "b"}}, "`env` does nothing beside `url`"),
        ({"url": "http://127.0.0.1:9/mcp", "api_key_env": "NOTES_KEY"}, "needs NOTES_KEY"),
    ],
)
def test_a_server_that_cannot_be_used_is_refused(server, words):
    with pytest.raises(InputError, match=words):
        run(NOTES | {"agent": {"mcp": [server]}})


def test_an_untrusted_suite_cannot_send_a_variable_to_another_machine():
    server = {"url": "https://mcp.invalid/mcp", "api_key_env": "NOTES_KEY"}

    with pytest.raises(InputError, match=r"would send NOTES_KEY .* `evalq trust"):
        run(NOTES | {"agent": {"mcp": [server]}}, dry_run=True)

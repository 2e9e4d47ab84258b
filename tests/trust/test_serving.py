"""Who can read a server's pages."""

import os
import re
import socket
import sys
from contextlib import closing
from http.client import HTTPConnection
from urllib.parse import urlsplit
from urllib.request import HTTPCookieProcessor, ProxyHandler, build_opener

import pytest

from evalq.runner.web.access import is_loopback
from tests.support.http import fetch

TOKEN = "a-token-for-this-test"
NOBODY = 65534


@pytest.fixture
def served(user, listener):
    """Gives a function that starts a server on all addresses, and returns its loopback one."""
    user.configure(listener)
    for name in ("one", "two"):
        user("run", "q.csv", "--models=lab/m", f"--name={name}")

    servers = []

    def serve(*options, **env):
        servers.append(user.start("serve", "--host=0.0.0.0", "--port=0", *options, **env))
        return servers[-1].stdout.readline().strip().replace("0.0.0.0", "127.0.0.1")

    yield serve
    for server in servers:
        server.terminate()
        user.finish(server)


def opened(link):
    """As a browser would: it opens the link, and then a part of the page with its cookies."""
    browser = build_opener(ProxyHandler({}), HTTPCookieProcessor())
    browser.open(link).close()
    return lambda url: browser.open(url).read().decode()


@pytest.mark.slow
def test_off_loopback_reading_needs_the_token_and_the_metrics_do_not(user, served):
    url = served(EVALQ_SERVE_TOKEN=TOKEN)
    for path in ("/", "/api/runs", "/runs/one", "/runs/one/report", "/api/runs/one/readings"):
        assert fetch(url + path).status == 401
        assert fetch(url + path, Authorization=f"Bearer {TOKEN}").status == 200
    metrics = fetch(f"{url}/metrics")
    assert (metrics.status, fetch(f"{url}/healthz").status) == (200, 200)
    assert "Question" not in metrics.text
    assert fetch(served("--public") + "/runs/one").status == 200

    # `make up` puts the token in the address, and Kubernetes users have it in its own variable.
    for name, env in {
        "three": {"EVALQ_PAGE_URL": f"{url}/?token={TOKEN}"},
        "four": {"EVALQ_PAGE_URL": url, "EVALQ_SERVE_TOKEN": TOKEN},
    }.items():
        said = user("enqueue", "q.csv", "--models=lab/m", f"--name={name}", **env).stderr
        link = re.search(r"Live page: (\S+)", said)[1]
        assert TOKEN not in said
        assert "Question 0?" in opened(link)(f"{url}/api/runs/{name}/readings/0")
        assert fetch(link.replace(name, "two")).status == 401
        assert fetch(link.replace(f"/runs/{name}", "/api/runs")).status == 401


def test_the_link_to_a_private_redis_opens_on_a_server_that_needs_its_token(user, listener):
    user.env.pop("EVALQ_REDIS_URL")
    user.configure(listener)
    try:
        server = user.start("serve", "--host=0.0.0.0", "--port=0")
        server.stdout.readline()
        said = user("enqueue", "q.csv", "--models=lab/m").stderr
        link = re.search(r"Live page: (\S+)", said)[1].replace("0.0.0.0", "127.0.0.1")
        assert (fetch(link).status, fetch(link.partition("?")[0]).status) == (200, 401)
    finally:
        user("down")


@pytest.mark.skipif(sys.platform != "linux", reason="Only Linux tells whose a socket is")
def test_on_loopback_another_user_of_the_machine_needs_the_token(user):
    server = user.start("serve", "--port=0")
    url = urlsplit(server.stdout.readline().strip())

    def status(path, user_id):
        connection = HTTPConnection(url.netloc)
        own_id = os.geteuid()
        os.seteuid(user_id)  # A socket belongs to whoever made it.
        try:
            connection.sock = socket.create_connection((url.hostname, url.port))
        finally:
            os.seteuid(own_id)
        with closing(connection):
            connection.request("GET", path)
            return connection.getresponse().status

    assert status("/api/runs", os.geteuid()) == 200
    if os.geteuid() == 0:  # Only root can act as another user.
        assert (status("/api/runs", NOBODY), status("/metrics", NOBODY)) == (401, 200)


def test_only_loopback_addresses_count_as_loopback():
    assert all(map(is_loopback, ["127.0.0.1", "127.8.0.1", "::1", "localhost"]))
    assert not any(map(is_loopback, ["0.0.0.0", "::", "", "10.0.0.5", "localhost.example"]))

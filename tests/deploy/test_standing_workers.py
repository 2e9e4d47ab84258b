import os
import signal
import socket
import subprocess

import pytest

from evalq.runner.local.private_redis import PrivateRedis
from evalq.workers.store.state import live_workers
from tests.support.command import Evalq
from tests.support.http import fetch
from tests.support.redis_server import RedisServer, free_port
from tests.support.tools import need
from tests.support.waiting import eventually, until


def children_of(parent):
    """Not all its children: one may be the private Redis."""
    search = [need("pgrep"), f"-P{parent.pid}", "-f", "is-child"]
    listed = subprocess.run(search, capture_output=True, text=True)
    return {int(pid) for pid in listed.stdout.split()}


def probe(port, path):
    return fetch(f"http://127.0.0.1:{port}/{path}").status


@pytest.mark.slow
def test_down_stops_worker_processes_once_their_calls_in_flight_are_stored(
    private_evalq, simulator
):
    evalq = private_evalq
    simulator.put("slow", latency_s=[3, 3])
    parent = evalq.start("worker", "--processes", 2, "--capacity", 1)
    until(lambda: len(children_of(parent)) == 2)
    url = PrivateRedis(evalq.home).url  # Named, so that `enqueue` starts no worker of its own.
    evalq("enqueue", evalq.questions(200), "--models", "lab/slow", EVALQ_REDIS_URL=url)
    until(lambda: simulator.account("slow")["in_flight"] == 2)

    assert evalq.json("down") == {"stopped": ["worker", "redis"]}
    assert evalq.finish(parent).stderr.count("worker stopped") == 2
    status = evalq.json("status")
    assert 2 <= status["answered"] == simulator.account("slow")["requests"] < 200
    assert status["unconfirmed_calls"] == 0


@pytest.mark.slow
async def test_a_parent_replaces_a_worker_that_dies_and_leaves_none_when_it_is_killed(evalq, store):
    async def live_ids():
        return {worker.id for worker in await live_workers(store)}

    async def first_two():
        return ids if len(ids := await live_ids()) == 2 else None

    parent = evalq.start("worker", "--processes", 2)
    first = await eventually(first_two)
    os.kill(min(children_of(parent)), signal.SIGKILL)

    async def newcomer():
        return await live_ids() - first

    await eventually(newcomer)
    parent.kill()
    # The members hold its stderr open, so this returns only when they have ended too.
    assert evalq.finish(parent, -signal.SIGKILL).stderr.count("worker stopped") == 2


@pytest.mark.slow
def test_a_worker_is_alive_but_not_ready_without_redis_and_while_it_stops(tmp_path, simulator):
    redis, port = RedisServer(tmp_path), free_port()
    evalq = Evalq(tmp_path, EVALQ_REDIS_URL=redis.url)
    evalq.configure(simulator)
    simulator.put("silent", faults={"hang": 1})
    try:
        worker = evalq.start("worker", "--port", port)
        until(lambda: probe(port, "readyz") == 200)
        redis.kill()
        until(lambda: probe(port, "readyz") == 503)
        assert probe(port, "healthz") == 200
        redis.start()
        until(lambda: probe(port, "readyz") == 200)

        evalq("enqueue", evalq.questions(1), "--models", "lab/silent")
        until(lambda: simulator.account("silent")["requests"])
        worker.terminate()
        until(lambda: probe(port, "readyz") == 503)
        assert probe(port, "healthz") == 200
        worker.terminate()
        assert "unconfirmed" in evalq.finish(worker, 130).stderr
    finally:
        evalq.close()
        redis.kill()


@pytest.mark.parametrize("command", ["worker", "serve"])
def test_a_port_that_was_asked_for_and_is_taken_is_refused(evalq, command):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        assert f"port {port}: address already in use" in evalq.error(command, "--port", port)

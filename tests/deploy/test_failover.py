"""A run finishes by itself when a replica takes the primary's place."""

import asyncio
import socket
import threading
from contextlib import suppress

import pytest
from redis.exceptions import ReadOnlyError

from evalq.providers import known_secrets
from evalq.providers.errors import InputError
from evalq.providers.untrusted import is_on_this_machine
from evalq.workers.store.connection import Store
from tests.support.redis_server import SentinelServer, free_port
from tests.support.rig import leftovers
from tests.support.waiting import until

pytestmark = pytest.mark.slow

READINGS, SLOTS = 60, 4
PASSWORD = "p4ssword-of-redis"


class MovingAddress:
    """Like a managed Redis's DNS name: only new connections go where it has been moved."""

    def __init__(self, port):
        self.target, self._listener = port, socket.create_server(("127.0.0.1", 0))
        self.url = f"redis://127.0.0.1:{self._listener.getsockname()[1]}"
        threading.Thread(target=self._accept, daemon=True).start()

    def close(self):
        self._listener.shutdown(socket.SHUT_RDWR)
        self._listener.close()

    def _accept(self):
        with suppress(OSError):
            while True:
                ends = (
                    self._listener.accept()[0],
                    socket.create_connection(("127.0.0.1", self.target)),
                )
                for pair in (ends, ends[::-1]):
                    threading.Thread(target=self._copy, args=pair, daemon=True).start()

    def _copy(self, source, sink):
        with source, suppress(OSError):
            while data := source.recv(65536):
                sink.sendall(data)
            sink.shutdown(socket.SHUT_WR)


def primary_and_replica(start):
    primary = start(flags="--repl-diskless-sync-delay 0")
    replica = start(flags=f"--repl-diskless-sync-delay 0 --replicaof 127.0.0.1 {primary.port}")
    primary.client.set("synced", 1)
    until(lambda: replica.client.get("synced"))
    primary.client.delete("synced")
    return primary, replica


@pytest.fixture
def moving(start):
    primary, replica = primary_and_replica(start)
    address = MovingAddress(primary.port)

    def fail_over():
        replica.client.replicaof("NO", "ONE")
        address.target = replica.port
        primary.client.replicaof("127.0.0.1", replica.port)

    yield address.url, replica, fail_over
    address.close()


def start_run(evalq, simulator, url):
    """Returns the command when it is well under way."""
    evalq.env["EVALQ_REDIS_URL"] = url
    simulator.put("m", latency_s=[0.2, 0.2])
    evalq.configure(simulator, f"concurrency = {SLOTS}\nrpm = 60000")
    command = evalq.start("run", evalq.questions(READINGS), "--models", "lab/m")
    until(lambda: simulator.account("m")["billed_calls"] >= 2 * SLOTS)
    return command


def assert_finishes(evalq, command, simulator, new_primary, most_repeated):
    assert f"{READINGS} of {READINGS} answered" in evalq.finish(command).stdout
    assert READINGS <= simulator.account("m")["billed_calls"] <= READINGS + most_repeated
    assert len(new_primary.client.keys("evalq:reply:*")) == READINGS
    assert not leftovers(new_primary.client)


def test_a_run_finishes_when_its_primary_is_killed_under_sentinel(evalq, simulator, start):
    primary, replica = primary_and_replica(start)
    sentinel = start(primary, kind=SentinelServer)
    until(
        lambda: any(
            it["master-link-status"] == "ok" for it in sentinel.client.sentinel_slaves("main")
        )
    )
    away = f"127.0.0.1:{free_port()}"
    command = start_run(evalq, simulator, f"redis+sentinel://{away},127.0.0.1:{sentinel.port}/main")
    primary.kill()
    assert simulator.account("m")["billed_calls"] < READINGS
    assert_finishes(evalq, command, simulator, replica, most_repeated=2 * SLOTS)


def test_a_run_finishes_when_its_address_moves_to_a_promoted_replica(evalq, simulator, moving):
    url, replica, fail_over = moving
    command = start_run(evalq, simulator, url)
    fail_over()
    assert simulator.account("m")["billed_calls"] < READINGS
    assert_finishes(evalq, command, simulator, replica, most_repeated=2 * SLOTS)


def test_replies_that_the_replica_never_got_are_bought_again(evalq, simulator, moving):
    url, replica, fail_over = moving
    command = start_run(evalq, simulator, url)
    replica.client.replicaof("NO", "ONE")
    copied = len(replica.client.keys("evalq:reply:*"))
    until(lambda: simulator.account("m")["billed_calls"] >= copied + 3 * SLOTS)
    fail_over()
    billed = simulator.account("m")["billed_calls"]
    assert_finishes(evalq, command, simulator, replica, most_repeated=billed - copied)
    assert simulator.account("m")["billed_calls"] > READINGS


async def test_one_refused_write_renews_every_connection(moving):
    url, _, fail_over = moving
    async with Store(url) as store:

        def on_every_connection():
            return asyncio.gather(*(store.redis.incr("count") for _ in range(8)))

        await on_every_connection()
        fail_over()
        with pytest.raises(ReadOnlyError):
            await store.redis.incr("count")
        assert len(set(await on_every_connection())) == 8


async def test_the_usual_forms_of_a_sentinel_url_reach_the_primary(start):
    primary = start(PASSWORD)
    plain, same, other = (
        f"127.0.0.1:{start(primary, own, PASSWORD, kind=SentinelServer).port}"
        for own in (None, PASSWORD, "an0ther-password")
    )
    for url, database in (
        (f"redis+sentinel://:{PASSWORD}@{plain}/main", 0),
        (f"redis+sentinel://default:{PASSWORD}@{same}/main/2", 2),
        (f"redis+sentinel://:{PASSWORD}@{other}/main?sentinel_password=an0ther-password&db=3", 3),
        (f"redis-sentinel://:{PASSWORD}@{plain},{same}/4#main", 4),
        (f"sentinel://:{PASSWORD}@{plain}/main/", 0),
    ):
        async with Store(url) as store:
            reached = await store.redis.client_info()
            assert (reached["laddr"], reached["db"]) == (f"127.0.0.1:{primary.port}", database)
            assert "password" not in store.address
    with pytest.raises(InputError, match=r"redis\+sentinel://"):
        Store("redis+sentinel://127.0.0.1:port/main")


def test_a_wrong_name_or_scheme_for_sentinel_is_explained(evalq, start):
    address = f"127.0.0.1:{start(start(), kind=SentinelServer).port}"
    said = evalq.error("runs", EVALQ_REDIS_URL=f"redis+sentinel://{address}/other")
    assert "primary named other" in said
    assert "redis+sentinel://" in evalq.error("runs", EVALQ_REDIS_URL=f"redis://{address}")


def test_a_sentinel_url_is_local_only_if_every_host_is():
    assert is_on_this_machine("redis+sentinel://:pw@127.0.0.1:1,localhost:2/main")
    assert not is_on_this_machine("redis+sentinel://127.0.0.1:1,other.invalid:2/main")


def test_both_passwords_of_a_sentinel_url_are_hidden():
    url = "redis-sentinel://:f1rst-password@127.0.0.1/main?sentinel_password=sec0nd-password"
    known_secrets.learn_from({"EVALQ_REDIS_URL": url})
    assert known_secrets.hidden("f1rst-password sec0nd-password") == "[hidden] [hidden]"

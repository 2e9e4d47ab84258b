"""Real processes are killed and interrupted, and no reply that was paid for is lost."""

import asyncio
import os
import resource
import signal

import pytest
from redis import Redis

from evalq.runner.local.private_redis import PrivateRedis
from evalq.runner.runs.queueing.walk import queue_missing
from evalq.runner.runs.snapshot import load_run
from tests.support.redis_server import RedisServer
from tests.support.rig import Rig, leftovers
from tests.support.waiting import until

SLOTS = 4


@pytest.fixture
def own_redis(tmp_path, evalq):
    server = RedisServer(tmp_path, durable=True)
    evalq.env["EVALQ_REDIS_URL"] = server.url
    yield server
    server.kill()


def start_slow_run(evalq, simulator, readings=2 * SLOTS, latency_s=2):
    """Returns the command once its slots are full."""
    simulator.put("m", latency_s=[latency_s, latency_s])
    evalq.configure(simulator, f"concurrency = {SLOTS}\nrpm = 60000")
    command = evalq.start("run", evalq.questions(readings), "--models", "lab/m")
    until(lambda: simulator.account("m")["in_flight"] == SLOTS)
    return command


def assert_each_was_paid_once(evalq, simulator, readings=2 * SLOTS):
    status, account = evalq.json("status"), simulator.account("m")
    assert (status["answered"], account["requests"]) == (readings, readings)
    assert round(status["spent_usd"] * 1e9) == account["cost_nanousd"]
    assert status["unconfirmed_usd"] == 0


async def test_after_kill_9_only_the_calls_in_flight_are_repeated(rig, evalq, simulator, redis):
    command = start_slow_run(evalq, simulator, readings=20, latency_s=600)
    command.kill()
    command.wait()
    simulator.put("m")
    rig.skip(11)
    status = await rig.resume(await load_run(rig.store, None), lease_ms=2000)
    assert (status.answered, status.unconfirmed_calls) == (20, SLOTS)
    assert simulator.account("m")["requests"] == 20 + SLOTS
    assert not leftovers(redis)


async def test_resume_queues_the_rest_of_a_run_killed_while_queueing(evalq, store, redis):
    evalq.questions(20)
    command = evalq.start("run", "questions.csv", "--models=lab/m", "--repeats=1000", "--name=cut")
    until(lambda: redis.hlen("evalq:jobs:cut"), poll_s=0.001)
    command.kill()
    command.wait()
    assert redis.hlen("evalq:jobs:cut") < 20_000
    await queue_missing(store, await load_run(store, "cut"))
    assert redis.hlen("evalq:jobs:cut") == redis.zcard("evalq:queue:cut:0") == 20_000


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_the_first_signal_lets_calls_in_flight_finish(evalq, simulator, redis, number):
    command = start_slow_run(evalq, simulator, readings=40)
    command.send_signal(number)
    assert "in flight finish" in evalq.finish(command, 130).stderr
    billed = simulator.account("m")["billed_calls"]
    assert SLOTS <= len(redis.keys("evalq:reply:*")) == billed < 40
    assert not redis.exists("evalq:leases")


def test_the_second_signal_leaves_at_once(evalq, simulator):
    command = start_slow_run(evalq, simulator, latency_s=600)
    command.send_signal(signal.SIGINT)
    evalq.hear(command, "Ctrl-C again")
    command.send_signal(signal.SIGINT)
    assert "unconfirmed" in evalq.finish(command, 130).stderr


@pytest.mark.slow
def test_replies_that_arrive_while_redis_is_dead_are_settled_on_its_return(
    evalq, simulator, own_redis
):
    command = start_slow_run(evalq, simulator)
    own_redis.kill()
    evalq.hear(command, "waiting for Redis")
    until(lambda: not simulator.account("m")["in_flight"])
    own_redis.start()
    evalq.finish(command)
    assert_each_was_paid_once(evalq, simulator)
    assert not leftovers(own_redis.client)


def test_the_first_signal_stops_an_idle_worker_whose_redis_is_gone(evalq, own_redis):
    worker = evalq.start("worker")
    until(lambda: own_redis.client.exists("evalq:workers"))
    own_redis.kill()
    evalq.hear(worker, "waiting for Redis")
    worker.send_signal(signal.SIGTERM)
    evalq.finish(worker)


def test_the_first_signal_stops_a_run_whose_redis_is_gone_between_calls(
    evalq, simulator, own_redis
):
    simulator.put("m")
    evalq.configure(simulator, "rpm = 1")
    command = evalq.start("run", evalq.questions(5), "--models", "lab/m")
    until(lambda: own_redis.client.keys("evalq:reply:*"))
    own_redis.kill()
    evalq.hear(command, "waiting for Redis")
    command.send_signal(signal.SIGTERM)
    assert "is unreachable" in evalq.finish(command, None).stderr


async def test_a_stopping_worker_waits_for_redis_while_it_holds_a_reply(
    evalq, simulator, own_redis
):
    simulator.put("m", latency_s=[1, 1])
    async with Rig(evalq, simulator) as rig:
        rig.configure()
        stored = await rig.start(1)
        worker = rig.worker(lease_ms=400)
        await asyncio.to_thread(until, lambda: simulator.account("m")["in_flight"])
        own_redis.kill()
        stopping = asyncio.create_task(rig.stop(worker))
        assert not (await asyncio.wait([stopping], timeout=2.5))[0]
        own_redis.start()
        await stopping
        assert (await rig.status(stored)).answered == 1


@pytest.mark.slow
def test_a_private_redis_that_is_killed_is_started_again(private_evalq, simulator):
    command = start_slow_run(private_evalq, simulator)
    with Redis.from_url(PrivateRedis(private_evalq.home).url) as client:
        os.kill(client.info()["process_id"], signal.SIGKILL)
    private_evalq.finish(command)
    assert_each_was_paid_once(private_evalq, simulator)


@pytest.mark.slow
def test_a_full_redis_takes_paid_replies_and_starts_no_call(evalq, simulator, own_redis):
    command = start_slow_run(evalq, simulator, readings=3 * SLOTS)
    own_redis.client.config_set("maxmemory", 1)
    evalq.hear(command, "waiting for Redis")
    until(lambda: not own_redis.client.exists("evalq:leases"))
    stored = len(own_redis.client.keys("evalq:reply:*"))
    assert SLOTS <= stored == simulator.account("m")["requests"] < 3 * SLOTS
    simulator.put("m")
    own_redis.client.config_set("maxmemory", 0)
    evalq.finish(command)
    assert_each_was_paid_once(evalq, simulator, 3 * SLOTS)


@pytest.mark.slow
@pytest.mark.skipif(not hasattr(resource, "prlimit"), reason="only Linux limits another process")
def test_replies_wait_for_a_full_disk_to_have_room(evalq, simulator, own_redis):
    command = start_slow_run(evalq, simulator)
    resource.prlimit(own_redis.process.pid, resource.RLIMIT_FSIZE, (1, resource.RLIM_INFINITY))
    own_redis.process.wait()  # With `appendfsync always`, Redis ends when it cannot write.
    evalq.hear(command, "waiting for Redis")
    own_redis.start()
    evalq.finish(command)
    assert_each_was_paid_once(evalq, simulator)


def test_commands_that_start_the_private_redis_together_get_one(private_evalq):
    commands = [private_evalq.start("runs") for _ in range(3)]
    for command in commands:
        private_evalq.finish(command)
    private = PrivateRedis(private_evalq.home)
    with Redis.from_url(private.url) as client:
        # A second Redis would have taken the socket, and some of these, from the first.
        assert client.info("commandstats")["cmdstat_get"]["calls"] == len(commands)
    assert private.folder.stat().st_mode & 0o777 == 0o700

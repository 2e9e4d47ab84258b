import asyncio
import signal
import socket
import time

import pytest
from aiohttp import web
from aiohttp.test_utils import TestClient, TestServer
from prometheus_client.parser import text_string_to_metric_families

from evalq.providers.model import Model
from evalq.runner.settings import Settings
from evalq.runner.web.app import build_app
from evalq.runner.web.watcher import Watcher
from evalq.workers.health import listening
from evalq.workers.job import Job, Run
from evalq.workers.store import queue, runs
from evalq.workers.store.connection import Store
from tests.support.redis_server import RedisServer
from tests.support.waiting import eventually

MODEL = Model('lab/"odd"\\name', "lab", "openai-chat", "http://127.0.0.1:1", "odd")


def client_of(store, url, *allowed_hosts):
    settings = Settings({"EVALQ_REDIS_URL": url})
    return TestClient(TestServer(build_app(store, settings, Watcher(store), allowed_hosts)))


@pytest.fixture
async def client(store, redis_url):
    async with client_of(store, redis_url, "Evals.test") as opened:
        yield opened


async def add_run(store, name, created=0, judge=None, queued=False):
    run = Run(name, "suite", created, (MODEL,), judge)
    await runs.stage_items(store, "draft", [b""])
    await runs.create(store, run, "draft", b"", 1, 10**9)
    if queued:
        move = queue.Move.to_job(run.lane_id(0), Job(0, "key", "task", 1))
        await queue.put(store, name, [queue.Planned(0, move)])
    return run


async def text(client, path):
    return await (await client.get(path)).text()


async def samples(client, name):
    families = text_string_to_metric_families(await text(client, "/metrics"))
    return [each.labels for family in families for each in family.samples if each.name == name]


async def test_only_the_latest_and_the_unfinished_runs_have_metrics(client, store):
    for number in range(30):
        await add_run(store, f"r{number}", number, queued=number == 3)
    exported = {labels["run"] for labels in await samples(client, "evalq_run_info")}
    assert exported == {"r3", "r25", "r26", "r27", "r28", "r29"}


async def test_a_model_that_judges_itself_has_two_lanes(client, store):
    await add_run(store, "r", judge=MODEL, queued=True)
    states = await samples(client, "evalq_lane_state")
    assert [(each["model"], each["role"]) for each in states] == [
        (MODEL.name, "model"),
        (MODEL.name, "judge"),
    ]
    assert states[0]["reason"] == "no_worker"


async def test_every_run_can_be_reached_from_the_list(client, store):
    assert "no runs here yet" in await text(client, "/")
    for number in range(26):
        await add_run(store, f"r{number}", number)
    first, second = await text(client, "/"), await text(client, "/?page=2")
    assert '"/runs/r25"' in first and '"/?page=2"' in first and '"/runs/r0"' not in first
    assert '"/runs/r0"' in second and "Older" not in second
    assert "the list has 26 runs on 2 pages" in await text(client, "/?page=3")
    found = await (await client.get("/api/runs?q=R2+odd")).json()
    assert [each["run"] for each in found["runs"]] == [f"r{n}" for n in (*range(25, 19, -1), 2)]


async def test_a_run_that_awaits_its_first_worker_is_starting_and_only_later_paused(client, store):
    await add_run(store, "new", time.time(), queued=True)
    await add_run(store, "old", time.time() - 60, queued=True)
    new, old = await text(client, "/runs/new"), await text(client, "/runs/old")
    assert "0% starting" in new and "evalq resume" not in new
    assert "0% paused" in old and "evalq resume old --detach" in old


async def test_a_failure_that_repeats_is_listed_once(rig, simulator, client):
    simulator.put("m", script=["cut"] * 5)
    await rig.run(5, hurry_s=10, name="r")
    failures = (await text(client, "/runs/r")).partition('id="failures"')[2]
    assert failures.count("<li>") == 1 and "(5 times)" in failures


async def test_a_cancelled_run_shows_how_to_go_on(client, store):
    await queue.cancel(store, await add_run(store, "r", queued=True))
    assert "evalq resume r --detach" in await text(client, "/runs/r")
    assert (await (await client.get("/runs/r/status")).json())["state"] == "cancelled"


@pytest.mark.parametrize("path", ["/runs/<b>", "/runs/<b>/report", "/?page=0", "/?page=x", "/x"])
async def test_what_does_not_exist_is_not_found(client, path):
    answer = await client.get(path)
    assert answer.status == 404
    assert "<b>." not in await answer.text()


async def test_pages_can_only_be_read_and_only_under_a_known_name(client):
    assert (await client.post("/")).status == 405
    statuses = {"localhost:1": 200, "[::1]:1": 200, "evals.test": 200, "other.test": 403}
    for host, status in statuses.items():
        assert (await client.get("/", headers={"Host": host})).status == status
    assert (await client.get("/metrics", headers={"Host": "serve:8750"})).status == 200


@pytest.mark.slow
async def test_a_scrape_fails_while_redis_is_away_and_works_when_it_is_back(tmp_path, page):
    redis = RedisServer(tmp_path)
    async with Store(redis.url) as store, client_of(store, redis.url) as client:
        await page.goto(str(client.make_url("/")))
        redis.kill()
        assert (await client.get("/metrics")).status == 503
        await page.get_by_role("heading", name="Redis is not answering").wait_for()
        assert (await client.get("/healthz")).status == 200
        await Watcher(store).watch(asyncio.Event(), lambda: True)  # An orphan does not raise.
        stopped, misses = asyncio.Event(), []
        watching = asyncio.create_task(Watcher(store).watch(stopped, lambda: misses.append(1)))
        await eventually(lambda: misses)
        redis.start()
        try:
            assert "evalq_workers 0" in await text(client, "/metrics")
            await page.get_by_role("heading", name="Runs").wait_for()
            assert not watching.done()
            stopped.set()
            await watching
        finally:
            redis.kill()


async def test_a_taken_port_gives_way_to_the_next_choice():
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        async with listening(web.Application(), "127.0.0.1", port, 0) as address:
            assert int(address.rpartition(":")[2]) not in (0, port)


async def test_a_frozen_redis_is_reported_even_if_the_server_stalls_as_it_pings(
    tmp_path, monkeypatch
):
    """The ping's time runs out while it is being sent, when redis-py alone would run on."""
    monkeypatch.setattr("evalq.runner.web.app._SLOW_REQUEST_S", 0.05)
    monkeypatch.setattr("evalq.runner.web.app._PING_WITHIN_S", 0.1)
    redis = RedisServer(tmp_path)
    try:
        async with Store(redis.url) as store, client_of(store, redis.url) as client:
            ping = store.redis.ping
            await asyncio.gather(ping(), ping())  # One connection for the page, one for the ping.

            async def stalling_ping():
                time.sleep(0.15)  # noqa: ASYNC251 - this is the stall
                return await ping()

            monkeypatch.setattr(store.redis, "ping", stalling_ping)
            redis.process.send_signal(signal.SIGSTOP)
            async with asyncio.timeout(10):
                assert "Redis is not answering" in await text(client, "/")
    finally:
        redis.kill()

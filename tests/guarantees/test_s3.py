"""Replies in a real S3-compatible server, which goes away and comes back."""

import asyncio
import os
import signal
from contextlib import contextmanager

import pytest
from aiohttp import web
from aiohttp.test_utils import RawTestServer

from evalq.workers.store.storage import open_storage
from tests.support.s3_server import S3Server
from tests.support.waiting import until

pytestmark = pytest.mark.slow

URL = "s3://evalq/team-a"


@pytest.fixture
def s3(tmp_path):
    server = S3Server(tmp_path / "s3")
    yield server
    server.kill()


def test_a_run_goes_on_while_s3_is_away_and_its_replies_move_when_it_is_back(
    evalq, simulator, redis, s3
):
    def filed():
        return sum(redis.strlen(name) < 100 for name in redis.keys("evalq:reply:*"))

    simulator.put("m", replies=["yes"], noise_characters=30_000)
    evalq.configure(simulator, "rpm = 60000")
    evalq.env |= s3.env | {"EVALQ_REPLIES_URL": URL}
    evalq("run", evalq.questions(20), "--models=lab/m", "--name=first")
    assert filed() == 20
    assert "SignatureDoesNotMatch" in evalq.error("report", AWS_SECRET_ACCESS_KEY="wrong")
    # Its prompts are the first run's, and so in S3, and those of the next are new.
    evalq("enqueue", evalq.questions(20), "--models=lab/m", "--name=filed", "--fresh", "--budget=0")
    lines = "".join(f"New {number}?,yes\n" for number in range(150))
    worker = evalq.start("worker")
    evalq.hear(worker, "worker started")
    with stopped(worker):
        evalq("resume", "filed", "--detach", "--budget=10")
        evalq("enqueue", evalq.write("new.csv", f"prompt,target\n{lines}"), "--models=lab/m")
        s3.kill()

    evalq.hear(worker, "Replies stay in Redis")
    until(lambda: evalq.json("status")["state"] == "done")
    until(lambda: URL in str(evalq.json("status", "filed")["models"]["lab/m"]["reason"]))
    assert f"Cannot use {URL}" in evalq.error("report", "first")
    assert (filed(), simulator.total("billed_calls")) == (20, 170)
    s3.start()

    until(lambda: filed() == 190)
    worker.terminate()
    evalq.finish(worker)
    assert simulator.total("billed_calls") == 190
    rows = evalq.rows("filed")
    assert len({row["reply"] for row in rows}) == 20
    evalq("cache", "prune", "--keep=2", "--yes")
    assert evalq.rows("filed") == rows

    name, *_ = kept = s3.keys("evalq", ".zst")
    assert len(kept) == redis.hlen("evalq:files")
    s3.client.delete_object(Bucket="evalq", Key=name)
    assert f"s3://evalq/{name} is missing" in evalq("cache", "verify", status=3).stdout


@pytest.mark.parametrize(
    ("variables", "region"),
    [
        ({"AWS_REGION": "eu-west-2"}, "eu-west-2"),
        ({"AWS_REGION": "eu-west-2", "AWS_DEFAULT_REGION": "us-west-1"}, "eu-west-2"),
        ({"AWS_REGION": "", "AWS_DEFAULT_REGION": "us-west-1"}, "us-west-1"),
    ],
)
async def test_requests_are_signed_for_the_region_that_the_aws_command_would_use(
    monkeypatch, variables, region
):
    signatures = []

    async def answer(request):
        signatures.append(request.headers["Authorization"])
        return web.Response()

    async with RawTestServer(answer) as server:
        env = {"AWS_ACCESS_KEY_ID": "made-up", "AWS_SECRET_ACCESS_KEY": "made-up"}
        env |= dict.fromkeys(("AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE"), os.devnull)
        env |= {
            "AWS_ENDPOINT_URL_S3": str(server.make_url("")),
            "AWS_EC2_METADATA_DISABLED": "true",
        }
        for name, value in (env | variables).items():
            monkeypatch.setenv(name, value)
        await asyncio.to_thread(open_storage(URL).write, "file", b"data")
    [signature] = signatures
    assert f"/{region}/s3/" in signature


@contextmanager
def stopped(process):
    process.send_signal(signal.SIGSTOP)
    yield
    process.send_signal(signal.SIGCONT)

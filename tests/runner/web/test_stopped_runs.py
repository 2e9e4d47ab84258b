"""What the pages, `status` and Python say about a run that has stopped, and how it goes on."""

import asyncio
import signal

import pytest
from playwright.async_api import expect

from evalq.runner.runs.state.progress import headline, reasons
from evalq.runner.runs.state.status import read_status
from evalq.runner.settings import Settings
from evalq.runner.usecases import control
from evalq.runner.usecases.listener import Listener
from evalq.runner.usecases.options import ResumeOptions
from evalq.workers.store.connection import Store
from tests.runner.web.test_app import client_of
from tests.support.redis_server import RedisServer
from tests.support.scripted import ScriptedProvider
from tests.support.waiting import PATIENCE_S, eventually

pytestmark = pytest.mark.slow

expect.set_options(timeout=PATIENCE_S * 1000)

VARIANTS = """
name = "two-ways"
items = "questions.csv"
[checks.target]
grade = "exact"
[variants.plain]
prompt = "{{ prompt }}"
[variants.polite]
prompt = "Please: {{ prompt }}"
"""


@pytest.fixture
def servers():
    """One that knows no model, as at a wrong address, and one that answers."""
    wrong, right = ScriptedProvider(), ScriptedProvider()
    wrong.models["m"] = lambda _: 404
    right.models["m"] = lambda text: "yes" if "Please" in text else "no"
    yield wrong, right
    wrong.close()
    right.close()


def resume(rig, name, **options):
    return control.resume(Settings(rig.env), name, Listener(), ResumeOptions(**options))


async def test_the_run_page_says_why_a_run_stopped_and_offers_only_a_command_that_works(
    rig, evalq, redis_url, simulator, servers, page
):
    wrong, right = servers
    async with client_of(rig.store, redis_url) as client:

        async def visit(path):
            await page.goto(str(client.make_url(path)))

        # A wrong address is corrected before the model has replied.
        evalq.configure(wrong)
        evalq.questions(4)
        await rig.run(evalq.write("suite.toml", VARIANTS).name, name="typo")
        await visit("/runs/typo")
        await expect(page.locator("#command")).to_have_text("evalq resume typo --detach")
        evalq.configure(right)
        assert (await resume(rig, "typo")).status.state == "done"
        await expect(page.locator("#state")).to_have_text("done")
        assert len(right.requests) == 8

        # Its best score is that of a row of its leaderboard, and not the variants' mean.
        await visit("/")
        await expect(page.locator("#runs .best")).to_have_text("1.000lab/m [polite]")

        # The cause of a few failures is on the first screen, and in `status`.
        right.models["m"] = lambda text: 400 if "3" in text else "yes"
        status = await rig.run(6, name="half", fresh=True)
        assert "The script refuses this" in status.models["lab/m"].reason
        await visit("/runs/half")
        await expect(page.locator("#advice")).to_contain_text("The script refuses this")
        assert await page.locator("#failures + #board").count() == 1

        # A model that has replies cannot go on at another address.
        evalq.configure(wrong)
        asked, stuck = len(wrong.requests), (await resume(rig, "half")).status
        assert (stuck.models["lab/m"].cause, len(wrong.requests)) == ("moved", asked)
        assert 'reason="moved"' in await (await client.get("/metrics")).text()
        await expect(page.locator("#advice")).to_contain_text(f"came from {right.url}")
        await expect(page.locator("#command")).to_have_count(0)
        await expect(page.locator("#paused")).not_to_contain_text("no need to act")

        # A resumed run is starting while it waits for a worker, and paused if none comes.
        evalq.configure(right)
        resuming = asyncio.create_task(resume(rig, "half", detach=True))
        half = rig.latest
        await eventually(lambda: is_starting(rig, half))
        assert "starting · half" in await (await client.get("/runs/half")).text()
        assert "nothing is working on it" in reasons((await resuming).status)[0]
        await expect(page.locator("#state")).to_have_text("paused")

        # A pick is stopped between two rounds.
        evalq.configure(simulator)
        simulator.put("slow", replies=["yes"], latency_s=[0.5, 0.5])
        picking = evalq.start(
            "pick", evalq.questions(200), "--models=lab/slow", "--at-least=0.99", "--name=choice"
        )
        await eventually(lambda: simulator.account("slow")["in_flight"])
        picking.send_signal(signal.SIGINT)
        said = (await asyncio.to_thread(evalq.finish, picking, 130)).stderr
        assert said.count("goes on picking") == 1
        await visit("/runs/choice")
        await expect(page.locator("#progress strong")).to_have_text("Undecided")
        await expect(page.locator("#command")).to_have_text("evalq resume choice")
        await expect(page.locator("#paused")).not_to_contain_text("no need to act")


async def test_a_standing_worker_serves_a_paused_model_once_its_address_is_corrected(
    rig, evalq, servers
):
    wrong, right = servers
    evalq.configure(wrong)
    assert (await rig.run(30, name="typo")).pending
    evalq.configure(right)
    worker = rig.worker()  # It reads the run now, and cannot serve it.
    await eventually(lambda: worker.is_present)
    await resume(rig, "typo", detach=True)
    await rig.until(rig.latest, lambda status: status.state == "done")
    assert len(right.requests) == 30


async def is_starting(rig, stored):
    status = await read_status(rig.store, stored.run)
    return " is starting: " in headline(status) and not reasons(status)


async def test_a_frozen_redis_is_not_blamed_on_the_server(tmp_path, page, monkeypatch):
    monkeypatch.setattr("evalq.runner.web.app._SLOW_REQUEST_S", 0.2)
    monkeypatch.setattr("evalq.runner.web.app._PING_WITHIN_S", 1)
    redis = RedisServer(tmp_path)
    try:
        async with Store(redis.url) as store, client_of(store, redis.url) as client:
            await page.goto(str(client.make_url("/")))
            redis.process.send_signal(signal.SIGSTOP)
            await page.get_by_role("heading", name="Redis is not answering").wait_for(
                timeout=15_000
            )
            await expect(page.locator("#offline")).to_be_hidden()
            redis.process.send_signal(signal.SIGCONT)
            await page.get_by_role("heading", name="Runs").wait_for()
    finally:
        redis.kill()

"""A caller never sees a rate limit or a passing fault, and the budget always holds."""

import asyncio
import time

import pytest

from evalq.workers import waiting
from evalq.workers.store import queue
from evalq.workers.store.runs import find_run
from tests.support.relay import CHAT, chat, open_relay
from tests.support.rig import leftovers
from tests.support.waiting import eventually


async def test_a_caller_sees_no_rate_limit_and_no_passing_fault(relay, configure, simulator):
    configure('[models."lab/m"]\nmax_attempts = 1')
    faults = {"server_error": 0.1, "overloaded": 0.05, "cut": 0.05, "rate_limit": 0.05}
    simulator.put("m", rpm=6000, faults=faults)
    async with relay() as opened:
        await asyncio.gather(*(opened.says(str(number)) for number in range(60)))
    assert simulator.account("m")["requests"] > opened.status.answered == 60


async def _statuses(opened, bodies):
    async def status_of(body):
        async with opened.request("POST", CHAT, json=body) as response:
            return response.status

    return await asyncio.gather(*map(status_of, bodies))


@pytest.mark.parametrize(
    ("asked", "output_tokens"),
    [({}, 16_384), ({"max_tokens": 40_000}, 40_000), ({"max_tokens": 5000, "n": 8}, 40_000)],
)
async def test_the_budget_holds_when_every_call_costs_its_worst_case(
    relay, provider, redis, asked, output_tokens
):
    def dear(path, body):
        tokens = output_tokens if provider.requests[1:] else 1  # The first bill is no guide.
        usage = {"prompt_tokens": 10, "completion_tokens": tokens}
        return provider.numbered(path, body) | {"usage": usage}

    provider.answer = dear
    async with relay(budget=0.5) as opened:
        found = await _statuses(opened, [chat(str(number), **asked) for number in range(20)])
    assert 0.5 - output_tokens * 4e-6 - 0.001 < opened.status.spent_usd <= 0.5
    assert (found.count(200), set(found)) == (len(provider.requests), {200, 403})
    assert (opened.status.state, opened.status.models["lab/m"].cause) == ("paused", "budget")
    assert not leftovers(redis)


async def test_a_small_cap_needs_only_a_small_budget(relay, provider):
    async with relay(budget=0.001) as opened:
        assert await opened.says(max_tokens=100) == "reply 1"


async def test_a_requests_own_cap_decides_whether_it_fits_a_token_limit(relay, provider, configure):
    limits = '[models."lab/m"]\ntpm = 6000\nquirks = { tpm_counts = "cap" }'
    configure(limits, provider.url)
    async with relay() as opened:
        assert await opened.says(max_tokens=10) == "reply 1"
        assert "more tokens than the limit allows" in await opened.refuses(chat(max_tokens=7000))


@pytest.mark.parametrize("fault", ["no_credit", "bad_key"])
async def test_an_accounts_trouble_stops_the_run(relay, simulator, fault):
    simulator.put("m", faults={fault: 1})
    async with relay() as opened:
        assert fault.replace("_", " ") in await opened.refuses(chat(), status=403)
    reason = opened.status.models["lab/m"].reason
    assert "run the command again" in reason and "resume" not in reason


async def test_an_outage_stops_a_caller_who_waits_for_one_call(
    relay, simulator, monkeypatch, store
):
    simulator.put("m", faults={"server_error": 1})
    started = time.time()
    script = type(store).script

    async def hurried(self, name, *values, **request):
        """The queue's clock runs fast, so that the backoffs take no time."""
        if name in ("admit", "settle"):
            request["now_ms"] = round(1000 * (started + 40 * (time.time() - started)))
        return await script(self, name, *values, **request)

    monkeypatch.setattr(type(store), "script", hurried)
    async with relay() as opened:
        assert "outage" in await opened.refuses(chat(), status=403)
    assert 5 < simulator.account("m")["requests"] < 15


async def test_cancel_stops_it_even_while_no_call_waits(relay, provider, store):
    async with relay() as opened:
        await opened.says()
        await queue.cancel(store, await find_run(store, opened.name))
        await eventually(lambda: opened.opened.asker.stopped)
        assert "cancelled" in await opened.refuses(chat(), status=403)
    assert (opened.status.state, len(provider.requests)) == ("cancelled", 1)


async def test_a_shared_redis_has_workers_make_the_calls(rig, provider, evalq, monkeypatch):
    """Only the standing worker has the API key."""
    rig.env["LAB_KEY"] = evalq.env["LAB_KEY"]
    keyless = {name: value for name, value in rig.env.items() if name != "LAB_KEY"}
    worker = rig.worker()
    async with open_relay(keyless) as opened:
        said = [await opened.says(model=name) for name in ("lab/m", "ant/m", "lab/m")]
        assert said == ["reply 1", "reply 2", "reply 3"]
        await rig.stop(worker)
        monkeypatch.setattr(waiting, "_WAIT_FOR_A_WORKER_S", 0.1)
        assert "no worker" in await opened.refuses(chat(), status=403)
    assert "evalq worker" in opened.status.models["lab/m"].reason

"""Episodes, and the calls that they make, in the metrics."""

import asyncio

from evalq.runner.local.connect import open_store
from evalq.runner.settings import Settings
from evalq.runner.web.watcher import Watcher
from tests.support.agents import orders, run, with_agent


async def samples():
    async with open_store(Settings.load()) as store:
        collector = await Watcher(store).collector()
    return [each for family in collector.collect() for each in family.samples]


def test_an_episode_is_counted_apart_from_the_calls_that_it_makes(lab):
    lab.models["u"] = lambda _: "[DONE]"
    run(with_agent(user="You want a refund."), items=orders(2), user="lab/u")

    found = asyncio.run(samples())

    def by_role(name):
        named = [it for it in found if it.name == f"evalq_{name}" and it.value]
        return {it.labels["role"]: it.value for it in named}

    calls = {"agent": len(lab.asked("m")), "user": len(lab.asked("u"))}
    assert by_role("calls_total") == by_role("call_duration_seconds_count") == calls
    assert by_role("episodes_total") == by_role("episode_duration_seconds_count") == {"model": 2}

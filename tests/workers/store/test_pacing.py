from collections import Counter

import pytest
from msgspec.structs import replace

from evalq.workers.store import queue
from evalq.workers.store.connection import Store
from evalq.workers.store.queue import StatedLimit
from tests.support.pacing import LARGE_FIRST, RUN, TERMS, Race, queue_jobs


@pytest.mark.parametrize("limiter", ["bucket", "window", "sliding counter"])
async def test_a_limit_is_learned_from_refusals_alone(redis_url, limiter):
    pacing = await Race(redis_url, [(600, 40)], limiter).run()

    assert pacing.ratio <= 1.08
    assert pacing.refused < 0.04


async def test_an_eager_pool_is_not_paced_until_it_is_refused_and_then_learns(redis_url):
    gate = StatedLimit("pool", True, concurrency=64, eager=True)

    ramped = await Race(redis_url, [(3600, 1)], gate=replace(gate, eager=False)).run()
    never_refused = await Race(redis_url, [(3600, 1)], gate=gate).run()
    limited = await Race(redis_url, [(600, 40)], gate=gate).run()

    assert never_refused.ratio < ramped.ratio / 2 and never_refused.refused == 0
    assert limited.ratio <= 1.1 and limited.refused < 0.2


async def test_a_limit_in_headers_is_kept_to_with_no_refusal(redis_url):
    pacing = await Race(redis_url, [(600, 40)], "window", headers=True).run()

    assert pacing.ratio <= 1.025
    assert pacing.refused == 0


async def test_a_buckets_spare_room_saves_round_trips_and_is_used_up_at_the_end(redis_url):
    race = Race(redis_url, [(1800, 20)], "bucket", headers=True)
    pacing = await race.run()

    assert pacing.ratio < 0.99 and pacing.refused == 0
    assert race.admits < 600 / 3


@pytest.mark.parametrize(("limiter", "period_s"), [("bucket", 0.3), ("sliding log", 10)])
async def test_calls_go_early_only_while_the_headers_show_room(redis_url, limiter, period_s):
    pacing = await Race(redis_url, [(600, 25)], limiter, period_s=period_s, headers=True).run()

    assert pacing.refused == 0


async def test_refusals_that_come_back_out_of_order_do_not_collapse_the_rate(redis_url):
    pacing = await Race(redis_url, [(12_000, 10)], "window", workers=4, seed=3).run()

    assert pacing.ratio <= 1.25


@pytest.mark.parametrize("limits", [(300, 900), (900, 300)], ids=["rises", "falls"])
async def test_a_limit_that_changes_is_followed(redis_url, limits):
    pacing = await Race(redis_url, [(rpm, 40) for rpm in limits]).run()

    assert pacing.ratio <= 1.08
    assert pacing.refused < 0.05


@pytest.mark.parametrize("sizes", [LARGE_FIRST, LARGE_FIRST[::-1]], ids=["shrink", "grow"])
async def test_a_limit_on_tokens_is_followed_when_the_prompts_change_in_size(redis_url, sizes):
    pacing = await Race(redis_url, [(600_000, 27)], sizes=sizes, tokens=True).run()

    assert pacing.ratio <= 1.15
    assert pacing.refused < 0.06


async def test_a_provider_that_refused_everything_for_a_while_is_not_taken_to_be_slow(redis_url):
    pacing = await Race(redis_url, [(600, 10), (0, 40), (600, 20)]).run()

    assert pacing.ratio <= 1.12


async def test_a_window_of_a_minute_is_learned(redis_url):
    pacing = await Race(redis_url, [(180, 240)], "sliding log", period_s=60).run()

    assert pacing.ratio <= 1.05
    assert pacing.refused < 0.12


async def test_lanes_that_share_a_pool_take_turns_of_many_calls(redis_url):
    now_ms, run = 10**12, replace(RUN, models=RUN.models * 3)
    gates = (StatedLimit("pool", True, rpm=30_000),)
    lanes = [replace(TERMS, lane=lane, gates=gates) for lane in run.lane_ids]
    started = Counter()
    async with Store(redis_url, lambda: now_ms) as store:
        await queue_jobs(store, run, [1] * 900)
        await queue.admit(store, lanes, 3, "trial:")
        now_ms += 1000  # A lane sends few calls in its first second.
        for number in range(50):
            now_ms += 20
            tickets, _ = await queue.admit(store, lanes, 256, f"{number}:")
            started.update(ticket.lane for ticket in tickets)

    assert started.total() >= 480
    assert min(started[lane] for lane in run.lane_ids) >= 140

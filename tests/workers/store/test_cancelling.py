import asyncio

import pytest


@pytest.mark.parametrize("turns", range(1, 7))
async def test_a_command_that_is_cancelled_at_any_step_ends_and_leaves_no_reply_behind(
    store, turns
):
    await store.redis.ping()
    waiting = asyncio.create_task(store.redis.blpop("nothing", timeout=3))
    for _ in range(turns):
        await asyncio.sleep(0)
    waiting.cancel()
    await asyncio.wait([waiting])
    assert waiting.cancelled()
    assert await store.redis.echo("next") == b"next"

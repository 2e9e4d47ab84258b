"""Which requests share a reply: repeats, replays, callers who hang up, and `--fresh`."""

import asyncio

from evalq.runner.runs.state.status import read_status
from evalq.workers.store.runs import find_run
from tests.support.relay import RESPONSES, chat
from tests.support.rig import leftovers
from tests.support.waiting import eventually


async def test_the_nth_identical_request_is_the_nth_repeat(relay, provider, redis):
    async with relay() as first:
        said = [await first.says() for _ in range(3)]
    async with relay() as second:
        again = [await second.says() for _ in range(4)]
    assert said == ["reply 1", "reply 2", "reply 3"]
    assert again == [*said, "reply 4"]
    assert (first.status.cached, first.status.spent_usd) == (0, 90e-6)
    assert (second.status.cached, second.status.saved_usd) == (3, 90e-6)
    assert second.status.state == "done"
    assert not leftovers(redis)


async def test_identical_requests_at_once_get_different_replies(relay, provider):
    for _ in range(2):
        async with relay() as opened:
            said = await asyncio.gather(*(opened.says() for _ in range(30)))
        assert len(set(said)) == len(provider.requests) == 30


async def test_streaming_and_the_order_of_fields_make_no_difference(relay, provider):
    async with relay() as opened:
        await opened.says(temperature=1)
    turn = {"content": "Hello?", "role": "user"}
    body = {"temperature": 1, "messages": [turn], "model": "lab/m", "stream": True}
    async with relay() as opened:
        assert "reply 1" in await opened.post(body | {"stream_options": {"include_usage": True}})
        assert await opened.says(temperature=0.5) == "reply 2"


async def test_the_order_of_a_schemas_properties_does(relay, provider):
    for names in ("ab", "ba"):
        async with relay() as opened:
            await opened.says(response_format={"properties": {name: {} for name in names}})
    assert len(provider.requests) == 2


async def test_a_caller_who_hangs_up_leaves_its_reply_to_the_next(relay, provider, store):
    async with relay() as opened:
        provider.gate.clear()
        impatient = asyncio.create_task(opened.says())
        await eventually(lambda: provider.requests)
        impatient.cancel()
        provider.gate.set()

        async def is_answered():
            return (await read_status(store, await find_run(store, opened.name))).answered

        await eventually(is_answered)
        assert [await opened.says(), await opened.says()] == ["reply 1", "reply 2"]


async def test_a_refused_request_uses_up_no_repeat(relay, provider):
    async with relay() as opened:
        provider.answer = lambda *_: (400, {"error": {"message": "not now"}})
        await opened.refuses(chat())
        provider.answer = provider.numbered
        await opened.says()
    async with relay() as opened:
        assert await opened.says() == "reply 2"


async def test_later_runs_reuse_fresh_replies_and_a_named_run_its_own(relay, provider):
    said = []
    for options in ({"name": "old"}, {"fresh": True, "name": "new"}, {}):
        async with relay(**options) as opened:
            said.append(await opened.says())
    for name in ("run:old", "run:new"):
        async with relay() as opened:
            said.append(await opened.says(model=name))
            assert "already has lab/m" in await opened.refuses(chat())
    assert said == ["reply 1", "reply 2", "reply 2", "reply 1", "reply 2"]


async def test_a_model_whose_weights_may_change_is_asked_anew(relay, provider):
    for expected in ("reply 1", "reply 2"):
        async with relay() as opened:
            assert await opened.says(model="lab/m-latest") == expected


async def _two_turns(opened, second):
    first = await opened.post({"model": "resp/m", "input": "One."}, RESPONSES)
    body = {"model": "resp/m", "input": second, "previous_response_id": first["id"]}
    return (await opened.post(body, RESPONSES))["output"][0]["content"][0]["text"]


async def test_a_continued_response_is_replayed(relay, provider):
    for _ in range(2):
        async with relay() as opened:
            assert await _two_turns(opened, "Two.") == "reply 2"
    assert provider.bodies[1]["previous_response_id"] == "resp_1"


async def test_a_response_that_the_provider_has_forgotten_is_spelled_out(relay, provider):
    async with relay() as opened:
        await _two_turns(opened, "Two.")

    def forgetful(path, body):
        if "previous_response_id" in body:
            return 404, {"error": {"message": "Previous response with id 'resp_1' not found."}}
        return provider.numbered(path, body)

    provider.answer = forgetful
    for _ in range(2):
        async with relay() as opened:
            assert await _two_turns(opened, "Another.") == "reply 4"
    answer = {"type": "output_text", "text": "reply 1"}
    assert provider.bodies[-1]["input"] == [
        {"role": "user", "content": "One."},
        {"type": "message", "role": "assistant", "content": [answer]},
        {"role": "user", "content": "Another."},
    ]


async def test_responses_that_share_an_id_do_not_share_what_follows(relay, provider):
    provider.answer = lambda path, body: provider.numbered(path, body) | {"id": "resp_1"}
    async with relay() as opened:
        await _two_turns(opened, "Two.")
    async with relay() as opened:
        await opened.post({"model": "resp/m", "input": "Something else."}, RESPONSES)
        body = {"model": "resp/m", "input": "Two.", "previous_response_id": "resp_1"}
        await opened.post(body, RESPONSES)
    assert len(provider.requests) == 4


async def test_a_request_that_names_a_stored_conversation_is_never_replayed(relay, provider):
    for _ in range(2):
        async with relay() as opened:
            await opened.post(
                {"model": "resp/m", "input": "Go on.", "conversation": "c"}, RESPONSES
            )
    assert [body["conversation"] for body in provider.bodies] == ["c", "c"]

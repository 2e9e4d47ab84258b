"""What hosted providers really sent is read as their own SDKs read it."""

import json
from collections import Counter

import pytest
from aiohttp import web

from tests.support.providers import QUESTION, access, answering, model, read
from tests.support.recorded import BY_SDK, as_read, recordings, stream_by_sdk

WHOLE = {"openai-chat": 172, "openai-responses": 140, "anthropic": 136, "gemini": 199}
STREAMED = {"openai-chat": 12, "openai-responses": 15, "anthropic": 6, "gemini": 9}


@pytest.mark.parametrize("protocol", WHOLE)
def test_every_whole_reply_is_read_as_the_sdk_reads_it(protocol):
    compared = 0
    for sent in recordings(protocol):
        if sent["stream"] or sent["status"] != 200:
            continue
        body = json.loads(sent["body"])
        reply = read(protocol, body)
        if body.get("status") == "queued":  # A background response, which evalq never asks for.
            assert reply.kind == "transient"
            continue
        assert (as_read(reply), reply.unknown_stop) == (BY_SDK[protocol](body), None), sent[
            "source"
        ]
        compared += 1
    assert compared == WHOLE[protocol]


@pytest.mark.parametrize("protocol", STREAMED)
async def test_every_stream_is_read_as_the_sdk_reads_it(client, protocol):
    compared = 0
    for sent in (each for each in recordings(protocol) if each["stream"]):

        async def replay(_, sent=sent):
            return web.Response(body=sent["body"].encode(), headers=sent["headers"])

        async with answering(replay) as (url, _):
            reply, _ = await client.send(model(protocol), access(url, stream=True), QUESTION, {})
            if "tool_use_failed" in sent["body"]:  # The SDK raises, and evalq scores the model.
                assert [call.name for call in reply.tool_calls] == ["malformed_call"]
                continue
            assert as_read(reply) == await stream_by_sdk(protocol, url), sent["source"]
        compared += 1
    assert compared == STREAMED[protocol]


def test_every_error_is_classed_by_its_cause():
    failures = [
        read(protocol, sent["body"].encode(), sent["status"], prompt=QUESTION)
        for protocol in WHOLE
        for sent in recordings(protocol)
        if sent["status"] != 200
    ]
    assert Counter(f"{failure.kind} {failure.cause}" for failure in failures) == {
        "blocked unknown_model": 4,
        "rate_limited rate_limit": 3,
        "blocked bad_request": 2,  # A temperature of -1, and web search on a model without it.
        "invalid bad_request": 6,  # A file, a link or an item of one conversation.
    }

"""What hosted providers really sent is read as their own SDKs read it."""

import json
from collections import Counter

import pytest

from tests.support.providers import QUESTION, read
from tests.support.recorded import BY_SDK, as_read, recordings

WHOLE = {"openai-chat": 172, "openai-responses": 140, "anthropic": 136, "gemini": 199}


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

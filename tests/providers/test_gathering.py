"""The short cuts that make a stream cheap change nothing that is read from it."""

import asyncio
import json
from itertools import pairwise
from unittest.mock import Mock

import pytest
from aiohttp.client_proto import ResponseHandler
from aiohttp.http_exceptions import HttpProcessingError
from hypothesis import given, settings
from hypothesis import strategies as st

from evalq.providers.gathering import ChunkJoiner
from evalq.providers.protocols.streams import STREAMS

HEAD = b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n"
quickly = settings(max_examples=80, derandomize=True, deadline=None)


class Line(asyncio.Transport):
    """Leads to aiohttp's own reader of responses."""

    def __init__(self, loop):
        self.protocol = self.reader = ResponseHandler(loop)
        self.reader.connection_made(Mock())
        self.reader.set_response_params()
        ChunkJoiner(self)

    def get_protocol(self):
        return self.protocol

    def set_protocol(self, protocol):
        self.protocol = protocol


def received(raw, cuts=()):
    """The body's chunks, as aiohttp is given them."""

    async def receive():
        line = Line(asyncio.get_running_loop())
        edges = sorted({0, len(raw), *(cut % len(raw) for cut in cuts)})
        for start, end in pairwise(edges):
            line.protocol.data_received(raw[start:end])
        assert line.protocol is line.reader, "the connection may serve another call"
        _, content = await line.reader.read()
        return [chunk async for chunk, _ in content.iter_chunks() if chunk]

    return asyncio.run(receive())


def framed(chunks, extension=b""):
    return HEAD + b"".join(b"%x%b\r\n%b\r\n" % (len(c), extension, c) for c in [*chunks, b""])


def test_chunks_that_come_together_reach_aiohttp_as_one():
    events = [b"data: %d\r\n\r\n" % number for number in range(200)]
    assert received(framed(events)) == [b"".join(events)]


@quickly
@given(
    st.lists(
        st.lists(st.sampled_from([b"data: x", b"\r\n", b"\n", b"0", b"3", b"a"]), min_size=1).map(
            b"".join
        )
    ),
    st.lists(st.integers(0, 999), max_size=30),
    st.sampled_from([b"", b"", b";note=1"]),
)
def test_a_body_is_the_same_wherever_the_network_cuts_it(chunks, cuts, extension):
    assert b"".join(received(framed(chunks, extension), cuts)) == b"".join(chunks)


def test_a_chunk_of_the_wrong_length_is_still_refused():
    with pytest.raises(HttpProcessingError):
        received(HEAD + b"1\r\na\r\n1\r\nbb\r\n1\r\nc\r\n0\r\n\r\n")


def chat(field, text):
    delta = dict.fromkeys(field.split(), text)
    return {"choices": [{"index": 0, "delta": delta, "finish_reason": "stop"}]}


def anthropic(field, text):
    index, name = (0, "text") if field == "content" else (1, "thinking")
    return {"type": "content_block_delta", "index": index, "delta": {"type": name, name: text}}


def gemini(field, text):
    parts = [{"text": text} | ({"thought": True} if "r" in f else {}) for f in field.split()]
    return {"candidates": [{"content": {"parts": parts}, "finishReason": "STOP"}]}


FRAME = [
    *({"index": index, "content_block": {"type": "text"}} for index in (0, 1)),
    {"type": "message_stop"},
]
PIECES = st.sampled_from(["a", "", '"', "\\", "\n", '","', '"}', "é", "\ud83d", "\ude00"])
FIELDS = st.sampled_from(["content", "reasoning", "content reasoning", "reasoning content"])


@pytest.mark.parametrize(
    ("protocol", "event"), [("openai-chat", chat), ("anthropic", anthropic), ("gemini", gemini)]
)
@quickly
@given(st.lists(st.tuples(FIELDS, st.lists(PIECES, min_size=1, max_size=9)), max_size=4))
def test_events_that_come_together_say_what_they_say_one_by_one(protocol, event, runs):
    events = [*FRAME, *(event(field, piece) for field, pieces in runs for piece in pieces)]
    lines = [f"data: {json.dumps(each)}\n\n".encode() for each in events]
    together, apart = STREAMS[protocol](), STREAMS[protocol]()
    together.feed(b"".join(lines))
    for line in lines:
        apart.feed(line)
    assert together.whole() == apart.whole()

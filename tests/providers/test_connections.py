"""A connection that the server has closed costs nothing, and a call that left is not hidden."""

import socket
import struct
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from tests.support.providers import QUESTION, access, model

WHOLE = b'{"choices": [{"message": {"content": "yes"}}]}'
EVENTS = b'data: {"choices": [{"delta": {"content": "yes"}, "finish_reason": "stop"}]}\n\n'


@contextmanager
def serving(then, body=WHOLE, name="lab"):
    """Answers once on each connection, offers to keep it, and closes it after `then`."""
    calls, closed = [], threading.Semaphore(0)

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            calls.append(self.rfile.read(int(self.headers["Content-Length"])))
            head = f"HTTP/1.1 200 OK\r\nServer: {name}\r\nContent-Length: {len(body)}\r\n\r\n"
            self.wfile.write(head.encode() + body)
            then(self.connection)

    class Server(ThreadingHTTPServer):
        def shutdown_request(self, request):
            request.close()
            closed.release()

    with Server(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}", calls, closed
        finally:
            server.shutdown()


async def ask(client, url, **fields):
    outcome, _ = await client.send(model(), access(url, **fields), QUESTION, {})
    return outcome


def read_a_request(connection):
    while (data := connection.recv(2**16)) and not data.endswith(b"}"):
        pass


def read_a_request_and_reset(connection):
    read_a_request(connection)
    connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))


@pytest.mark.parametrize("stream", [False, True])
async def test_a_call_is_not_lost_to_a_connection_that_was_closed_before_it(client, stream):
    may_close = threading.Semaphore(0)
    with serving(lambda _: may_close.acquire(), EVENTS if stream else WHOLE) as (
        url,
        calls,
        closed,
    ):
        for _ in range(4):
            assert (await ask(client, url, stream=stream)).text == "yes"
            may_close.release()
            assert closed.acquire(timeout=60)  # It blocks, so the event loop has seen no close.
    assert len(calls) == 4


async def test_no_call_follows_a_stream_of_llama_cpp_on_its_connection(client):
    with serving(read_a_request, EVENTS, "llama.cpp") as (url, calls, _):
        for _ in range(4):
            assert (await ask(client, url, stream=True)).text == "yes"
    assert len(calls) == 4


@pytest.mark.parametrize("then", [read_a_request, read_a_request_and_reset])
async def test_a_call_that_the_server_may_have_read_is_booked_and_not_sent_again(client, then):
    with serving(then) as (url, calls, _):
        assert (await ask(client, url)).text == "yes"
        failure = await ask(client, url)
    assert (failure.cause, failure.maybe_billed, len(calls)) == ("cut_connection", True, 1)

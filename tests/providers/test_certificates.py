"""A company's own authority is trusted, and a certificate that is not is no passing fault."""

import asyncio
import ssl
import subprocess

import pytest
import uvloop
from aiohttp import web
from aiohttp.test_utils import TestServer

from evalq.providers.certificates import tls_context
from evalq.providers.client import Client
from tests.support.providers import QUESTION, access, model
from tests.support.tools import need

EVENTS = (
    b'{"choices": [{"delta": {"content": "yes"}}]}',
    b'{"choices": [{"finish_reason": "stop"}]}',
)


@pytest.fixture
def signed(tmp_path):
    """A server's context, and its certificate's file."""
    key, certificate = tmp_path / "key.pem", tmp_path / "certificate.pem"
    made = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=lab -days 1"
    names = ("-addext", "subjectAltName=IP:127.0.0.1", "-keyout", key, "-out", certificate)
    subprocess.run([need("openssl"), *made.split(), *names], check=True, capture_output=True)
    serving = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    serving.load_cert_chain(certificate, key)
    yield serving, certificate
    tls_context.cache_clear()


@pytest.fixture
async def self_signed(signed):
    """Gives a function that makes one call, and the certificate's file."""
    serving, certificate = signed

    async def answer(_):
        return web.Response(body=b"".join(b"data: %b\n\n" % event for event in EVENTS))

    async def call():
        tls_context.cache_clear()
        async with Client() as client:
            reach = access(f"https://127.0.0.1:{server.port}", stream=True)
            return (await client.send(model(), reach, QUESTION, {}))[0]

    app = web.Application()
    app.router.add_post("/chat/completions", answer)
    server = TestServer(app)
    await server.start_server(ssl=serving)
    yield call, certificate
    await server.close()


async def test_an_untrusted_certificate_blocks_and_the_step_that_it_names_mends_it(
    self_signed, monkeypatch
):
    call, certificate = self_signed
    failure = await call()
    assert (failure.kind, failure.cause) == ("blocked", "bad_certificate")
    assert "SSL_CERT_FILE" in failure.message
    monkeypatch.setenv("SSL_CERT_FILE", str(certificate))
    assert (await call()).text == "yes"


@pytest.mark.parametrize("run", [asyncio.run, uvloop.run])
def test_slow_streams_over_tls_are_read_whole_on_one_connection(signed, monkeypatch, run):
    monkeypatch.setenv("SSL_CERT_FILE", str(signed[1]))
    tls_context.cache_clear()
    peers = set()

    async def answer(request):
        peers.add(request.transport.get_extra_info("peername"))
        await (response := web.StreamResponse()).prepare(request)
        for event in (*EVENTS[:1] * 20, EVENTS[1]):
            await response.write(b"data: %b\n\n" % event)
            await asyncio.sleep(0.005)
        return response

    async def call_twice():
        app = web.Application()
        app.router.add_post("/chat/completions", answer)
        await (server := TestServer(app)).start_server(ssl=signed[0])
        async with server, Client() as client:
            reach = access(f"https://127.0.0.1:{server.port}", stream=True)
            return [(await client.send(model(), reach, QUESTION, {}))[0].text for _ in range(2)]

    assert (run(call_twice()), len(peers)) == (["yes" * 20] * 2, 1)

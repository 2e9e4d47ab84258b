"""The simulator on two ports. It prints the plain URL, and then the one that speaks TLS."""

import asyncio
import ssl
import sys

import uvloop
from aiohttp import web

from evalq.providers.simulator.server import make_app


async def serve(certificate):
    tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    tls.load_cert_chain(certificate)
    runner = web.AppRunner(make_app(), access_log=None)
    await runner.setup()
    for scheme, context in (("http", None), ("https", tls)):
        await web.TCPSite(runner, "127.0.0.1", 0, ssl_context=context).start()
        print(f"{scheme}://127.0.0.1:{runner.addresses[-1][1]}", flush=True)
    await asyncio.to_thread(sys.stdin.read)


if __name__ == "__main__":
    uvloop.run(serve(sys.argv[1]))

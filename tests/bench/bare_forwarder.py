"""The relay's yardstick: passes each request on, and its response back, and does nothing else."""

import sys

import aiohttp
import uvloop
from aiohttp import web


async def application(upstream):
    session = aiohttp.ClientSession(headers={"Content-Type": "application/json"})

    async def forward(request):
        async with session.post(upstream + request.path, data=await request.read()) as response:
            return web.Response(body=await response.read(), content_type="application/json")

    app = web.Application()
    app.router.add_post("/v1/chat/completions", forward)
    return app


if __name__ == "__main__":
    upstream, port = sys.argv[1:]
    options = {"access_log": None, "print": None, "loop": uvloop.new_event_loop()}
    web.run_app(application(upstream), host="127.0.0.1", port=int(port), **options)

"""A small RAG service: `python service.py [PORT]`. It quotes a passage where yours asks a model."""

import sys

from aiohttp import web
from retrieval import search


async def ask(request: web.Request) -> web.Response:
    sources = search((await request.json())["question"])
    return web.json_response({"data": {"answer": sources[0], "sources": sources}})


if __name__ == "__main__":
    app = web.Application()
    app.router.add_post("/ask", ask)
    web.run_app(app, host="127.0.0.1", port=int(sys.argv[1]) if sys.argv[1:] else 8000)

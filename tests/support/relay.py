"""A relay in the test's own process, and a provider that records what reaches it."""

import asyncio
import json
from contextlib import asynccontextmanager

import aiohttp
from aiohttp import web

from evalq.runner.settings import Settings
from evalq.runner.usecases.listener import Listener
from evalq.runner.usecases.relaying import RelayOptions, relaying

CHAT, RESPONSES, MESSAGES = "/v1/chat/completions", "/v1/responses", "/v1/messages"


def chat(text="Hello?", model="lab/m", **more):
    return {"model": model, "messages": [{"role": "user", "content": text}], **more}


def gemini_path(model, method="generateContent"):
    return f"/v1beta/models/{model}:{method}"


class Heard(Listener):
    def __init__(self):
        super().__init__()
        self.warnings = []

    def warn(self, text):
        self.warnings.append(text)


class Relay:
    def __init__(self, opened, session, listener):
        self.opened, self.session, self.warnings = opened, session, listener.warnings
        self.name, self.origin, self.token = opened.name, opened.grant.origin, opened.grant.api_key

    @property
    def status(self):
        return self.opened.status

    def request(self, method, path, headers=None, **options):
        headers = {"Authorization": f"Bearer {self.token}"} | (headers or {})
        return self.session.request(method, self.origin + path, headers=headers, **options)

    async def post(self, body, path=CHAT, status=200, **options):
        async with self.request("POST", path, json=body, **options) as response:
            text = await response.text()
        assert response.status == status, text
        return json.loads(text) if response.content_type == "application/json" else text

    async def says(self, *text, **more):
        return (await self.post(chat(*text, **more)))["choices"][0]["message"]["content"]

    async def refuses(self, body, path=CHAT, status=400):
        return (await self.post(body, path, status))["error"]["message"]


@asynccontextmanager
async def open_relay(env, **options):
    listener = Heard()
    async with (
        relaying(
            Settings(env), "test", RelayOptions(**options), listener, stops_its_caller=False
        ) as opened,
        aiohttp.ClientSession() as session,
    ):
        yield Relay(opened, session, listener)


class Recorder:
    """`answer` takes a path and a body, and gives a body, or a status and a body."""

    def __init__(self):
        self.requests, self.answer = [], self.numbered
        self.gate = asyncio.Event()  # Clear it to hold the replies back.
        self.gate.set()

    @property
    def bodies(self):
        return [body for _, _, body in self.requests]

    def numbered(self, path, body):
        """Each protocol's reply, whose text is how many requests have come."""
        said = f"reply {len(self.requests)}"
        if path.endswith("/chat/completions"):
            message = {"role": "assistant", "content": said}
            choice = {"index": 0, "message": message, "finish_reason": "stop"}
            usage = {"prompt_tokens": 10, "completion_tokens": 5, "total_tokens": 15}
            return {"id": "c", "object": "chat.completion", "choices": [choice], "usage": usage}
        usage = {"input_tokens": 10, "output_tokens": 5}
        if path.endswith("/responses"):
            content = [{"type": "output_text", "text": said}]
            item = {"type": "message", "id": "m", "role": "assistant", "content": content}
            return {"id": f"resp_{len(self.requests)}", "output": [item], "usage": usage}
        if path.endswith("/messages"):
            content = [{"type": "text", "text": said}]
            return {"content": content, "stop_reason": "end_turn", "usage": usage}
        candidate = {"content": {"parts": [{"text": said}]}, "finishReason": "STOP"}
        counts = {"promptTokenCount": 10, "candidatesTokenCount": 5}
        return {"candidates": [candidate], "usageMetadata": counts}

    async def __aenter__(self):
        app = web.Application(client_max_size=2**27)
        app.router.add_post("/{path:.*}", self._handle)
        self._runner = web.AppRunner(app, shutdown_timeout=0.1)
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", 0).start()
        self.url = f"http://127.0.0.1:{self._runner.addresses[0][1]}"
        return self

    async def __aexit__(self, *_):
        await self._runner.cleanup()

    async def _handle(self, request):
        body = await request.json()
        self.requests.append((request.path, request.headers, body))
        answer = self.answer(request.path, body)
        await self.gate.wait()
        status, answer = answer if isinstance(answer, tuple) else (200, answer)
        return web.json_response(answer, status=status)

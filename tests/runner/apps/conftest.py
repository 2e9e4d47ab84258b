import json
import os
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread
from typing import NamedTuple
from unittest.mock import patch

import pytest

from tests.support.scripted import ScriptedProvider


class Heard(NamedTuple):
    path: str
    headers: dict
    body: object


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        sent = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.server.heard.append(heard := Heard(self.path, self.headers, json.loads(sent or "0")))
        answer = self.server.answer(heard)
        status, document = answer if isinstance(answer, tuple) else (200, answer)
        body = (document if isinstance(document, str) else json.dumps(document)).encode()
        self.send_response(status)
        if body.startswith(b"data:"):
            self.send_header("Content-Type", "text/event-stream; charset=utf-8")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    do_GET = do_POST

    def log_message(self, *_):
        pass


@pytest.fixture
def service():
    """An app on a URL. Its `answer` returns a document, or a status and a document."""
    server = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
    server.heard, server.url = [], f"http://127.0.0.1:{server.server_port}"
    server.answer = lambda _: {"data": {"answer": "4", "other": "5", "sources": ["2 + 2 is 4."]}}
    Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
    yield server
    server.shutdown()
    server.server_close()


@pytest.fixture
def lab():
    provider = ScriptedProvider()
    yield provider
    provider.close()


@pytest.fixture(autouse=True)
def user(evalq, lab, monkeypatch):
    """This process, with the command's folder and settings. `settings` adds to `lab`'s."""
    evalq.settings = lambda more="": evalq.configure(lab, more=more)
    evalq.settings()
    monkeypatch.chdir(evalq.folder)
    with patch.dict(os.environ, evalq.env, clear=True):
        yield evalq

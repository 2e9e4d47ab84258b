"""A stand-in of the Hugging Face Hub on loopback, as much of it as fetching a file takes."""

import hashlib
import json
import re
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote

HEAD = "a" * 40
_ROUTE = re.compile(r"(?:/api)?/datasets/([^/]+/[^/]+)/(resolve|revision|tree)/([^/?]+)/?([^?]*)")


class Hub:
    def __init__(self):
        self.commits = {}  # By (data set, commit): each file's bytes.
        self.token = None  # If it is set, every data set is gated.
        self.requests = []
        handler = type("Handler", (_Handler,), {"hub": self})
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), handler)
        self.url = f"http://127.0.0.1:{self._server.server_port}"
        threading.Thread(target=self._server.serve_forever, args=[0.02], daemon=True).start()

    def put(self, name, files, commit=HEAD):
        self.commits[name, commit] = files

    def settings(self, folder):
        return {"HF_ENDPOINT": self.url, "HF_HOME": str(folder / "hf"), "HF_HUB_DISABLE_XET": "1"}

    def close(self):
        self._server.shutdown()
        self._server.server_close()


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.hub.requests.append(self.path)
        if not (route := _ROUTE.match(self.path)):
            return self._send(404)
        name, kind, revision, path = map(unquote, route.groups())
        commit = HEAD if revision == "main" else revision
        files = self.hub.commits.get((name, commit))
        if self.hub.token and self.headers["Authorization"] != f"Bearer {self.hub.token}":
            return self._send(401, error_code="GatedRepo")
        if files is None:
            known = any(name == each for each, _ in self.hub.commits)
            return self._send(404, error_code="RevisionNotFound" if known else "RepoNotFound")
        if kind == "revision":
            listed = {
                "id": name,
                "sha": commit,
                "siblings": [{"rfilename": each} for each in files],
            }
            return self._send(200, json.dumps(listed).encode())
        if kind == "tree":
            tree = [
                {"type": "file", "path": each, "size": len(data), "oid": _tag(data)}
                for each, data in files.items()
            ]
            return self._send(200, json.dumps(tree).encode())
        if path not in files:
            return self._send(404, error_code="EntryNotFound")
        return self._send(200, files[path], repo_commit=commit)

    do_HEAD = do_GET

    def _send(self, status, body=b"", **extra):
        self.send_response(status)
        for name, value in extra.items():
            self.send_header(f"X-{name.replace('_', '-')}", value)
        self.send_header("ETag", f'"{_tag(body)}"')
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body)

    def log_message(self, *_):
        pass


def _tag(data):
    return hashlib.sha1(data).hexdigest()

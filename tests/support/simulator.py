"""The simulator as a real process, and its control routes."""

import json
import subprocess
import sys
from urllib.request import ProxyHandler, Request, build_opener

PROTOCOLS = ("openai-chat", "openai-responses", "anthropic", "gemini")


class Simulator:
    def __init__(self, module="evalq.providers.simulator", *arguments):
        self.process = subprocess.Popen(
            [sys.executable, "-m", module, *arguments],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        )
        self.url = self.process.stdout.readline().strip()

    def put(self, model_id, **behaviour):
        """Adds or replaces a model. The keys are those of `Behaviour`."""
        self._ask(f"/control/models/{model_id}", "PUT", json.dumps(behaviour).encode())

    def reset(self):
        self._ask("/books", "DELETE")

    def books(self):
        return self._ask("/books")

    def account(self, model_id):
        nothing = {"requests": 0, "billed_calls": 0, "cost_nanousd": 0, "in_flight": 0}
        return self.books().get(model_id, nothing)

    def total(self, column):
        return sum(account[column] for account in self.books().values())

    def close(self):
        self.process.communicate()

    def _ask(self, path, method="GET", data=None):
        request = Request(self.url + path, data, method=method)
        with build_opener(ProxyHandler({})).open(request, timeout=30) as response:
            return json.load(response)

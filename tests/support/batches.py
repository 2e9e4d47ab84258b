"""The simulator's controls for batches."""

import json

from tests.support.http import fetch


class BatchControls:
    def __init__(self, simulator):
        self._url = f"{simulator.url}/control/batches"

    def set(self, **settings):
        """Replaces all the settings. The keys are those of the service's `BatchSettings`."""
        self._ask("", "PUT", json.dumps({"takes_s": 0} | settings).encode())

    def answer(self, share):
        self._ask(f"/answer?share={share}", "POST")

    def finish(self):
        self._ask("/finish", "POST")

    def expire(self):
        self._ask("/expire", "POST")

    def sizes(self):
        return [batch["calls"] for batch in self._ask()["batches"]]

    def endings(self):
        return [batch["ending"] for batch in self._ask()["batches"]]

    def stalled(self):
        return self._ask()["stalled"]

    def _ask(self, path="", method="GET", data=None):
        status, text = fetch(self._url + path, method, data)
        assert status == 200, text
        return json.loads(text)

"""An alarm clock for a loop, which many events can set. It wakes the loop once, at the earliest."""

import asyncio
import math
import time


class Alarm:
    def __init__(self) -> None:
        self._at = math.inf
        self._not_before = 0.0
        self._rung = asyncio.Event()
        self._timer: asyncio.Handle | None = None  # Only while the loop sleeps.

    def set(self, at: float = 0.0) -> None:
        """Wakes the loop no later than `at`, a time of `time.monotonic`."""
        if max(at, self._not_before) < max(self._at, self._not_before):
            self._at = at
            if self._timer:
                self._timer.cancel()
                self._start_timer()

    async def sleep(self, at_least_s: float) -> None:
        self._not_before = time.monotonic() + at_least_s
        self._rung.clear()
        self._start_timer()
        try:
            await self._rung.wait()
        finally:
            assert self._timer
            self._timer.cancel()
            self._timer, self._at = None, math.inf

    def _start_timer(self) -> None:
        delay_s = max(self._at, self._not_before) - time.monotonic()
        self._timer = asyncio.get_running_loop().call_later(max(0, delay_s), self._rung.set)

"""Formats readings in a child process, so that no reply can stall a report or the server."""

import asyncio
import math
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor

from evalq.providers.child import Child, StoppedError

_SLOWEST_BYTES_A_SECOND = 300_000  # Real replies are formatted over ten times as fast.


class Formatter:
    def __init__(self, patience_s: float, colour_budget: float = math.inf) -> None:
        """Code is shown without colours once `colour_budget` characters of it have had them."""
        self._patience_s, self._colour_budget = patience_s, colour_budget
        self._child, self._thread = Child(), ThreadPoolExecutor(1)
        self._is_closed = False

    def start(self) -> None:
        """Start the child ahead of time, so that the first reading need not wait for it."""
        if not self._child.is_running:
            self._thread.submit(self._format, [])

    async def format(self, readings: Sequence[bytes]) -> list[bytes]:
        """Return these readings, which are JSON, with their formatted texts added."""
        if not readings:
            return []
        return await asyncio.wrap_future(self._thread.submit(self._format, readings))

    def close(self) -> None:
        self._is_closed = True
        self._thread.shutdown(wait=False, cancel_futures=True)
        self._child.stop()

    def _format(self, readings: Sequence[bytes]) -> list[bytes]:
        """Some of Pygments' patterns can take for ever, so a second try leaves the colours out.
        If that fails too, the viewer shows the texts as they were written."""
        timeout_s = self._patience_s + sum(map(len, readings)) / _SLOWEST_BYTES_A_SECOND
        for budget in (self._colour_budget, 0):
            if self._is_closed:
                break
            try:
                done, coloured = self._child.call(timeout_s, _in_the_child, readings, budget)
            except StoppedError:
                # The budget also pays for lost time, so that a report does not lose it often.
                self._colour_budget -= timeout_s * _SLOWEST_BYTES_A_SECOND
            else:
                self._colour_budget -= coloured
                return done
        return list(readings)


def _in_the_child(readings: Sequence[bytes], colour_budget: float) -> tuple[list[bytes], int]:
    from evalq.runner.report.formatting.readings import with_formatting

    return with_formatting(readings, colour_budget)

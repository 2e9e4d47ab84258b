"""Lets a stream's events gather. To wake for each, or to have aiohttp unpack each from its HTTP
chunk, costs several times as much as reading its JSON."""

import asyncio
import re
import sys
from collections.abc import Callable
from fcntl import ioctl
from functools import partial
from itertools import repeat
from termios import FIONREAD
from typing import NamedTuple

_CHUNKED = re.compile(rb"\r\ntransfer-encoding: ?chunked\r\n", re.IGNORECASE)
_SIZE_LINE = re.compile(rb"\r\n([0-9a-fA-F]{1,8})\r\n")
_LONGEST_SIZE_LINE = 12

_TICK_S = 0.02
_MOST_TICKS_A_LOOK = 5
_LOOK_SHARE = 0.025  # Of a call's age.
_ENOUGH_BYTES = 2**16


class ChunkJoiner(asyncio.Protocol):
    """Stands before aiohttp for one response, and makes one chunk of those that come together.

    It steps aside at the last chunk, and at anything unusual, which aiohttp then reads or refuses.
    """

    def __init__(self, transport: asyncio.Transport) -> None:
        self._transport = transport
        self._inner: asyncio.Protocol = transport.get_protocol()  # type: ignore[assignment]
        self._in_body = False
        self._owed = 0  # Bytes of the chunk that is under way, with its line end.
        self._held = b""  # The start of a size line.
        transport.set_protocol(self)

    def data_received(self, data: bytes) -> None:
        if not self._in_body:
            self._in_body, self._owed = True, data.find(b"\r\n\r\n") + 4
            if not _CHUNKED.search(data, 0, self._owed):
                return self._step_aside(data)
        passed, rest = data[: self._owed], self._held + data[self._owed :]
        self._owed -= len(passed)
        unframed, *framed = _SIZE_LINE.split(b"\r\n" + rest)
        if not framed and len(rest) < _LONGEST_SIZE_LINE:
            self._held = rest
            return self._inner.data_received(passed) if passed else None
        sizes, bodies = list(map(int, framed[::2], repeat(16))), framed[1::2]
        if unframed or list(map(len, bodies[:-1])) != sizes[:-1] or 0 in sizes[:-1]:
            return self._step_aside(passed + rest)
        size, last = sizes.pop(), bodies.pop()
        if bodies:
            passed += b"%x\r\n%b\r\n" % (sum(sizes), b"".join(bodies))
        passed += b"%x\r\n" % size
        if not size:
            return self._step_aside(passed + last)
        self._owed, self._held = max(0, size + 2 - len(last)), last[size + 2 :]
        return self._inner.data_received(passed + last[: size + 2])

    def _step_aside(self, data: bytes) -> None:
        self._transport.set_protocol(self._inner)
        self._inner.data_received(data)

    def eof_received(self) -> bool | None:
        return self._inner.eof_received()

    def connection_lost(self, exc: Exception | None) -> None:
        self._inner.connection_lost(exc)

    def pause_writing(self) -> None:
        self._inner.pause_writing()

    def resume_writing(self) -> None:
        self._inner.resume_writing()


class _Paused(NamedTuple):
    unread: Callable[[], int]
    ticks_a_look: int
    last_tick: int
    over: asyncio.Future[None]


class Lulls:
    """Leaves streams unread for as long as more keeps coming. One timer serves them all."""

    def __init__(self) -> None:
        self._tick = 0
        self._looks: dict[int, list[tuple[_Paused, int]]] = {}  # By tick, with what was unread.

    async def wait(self, transport: asyncio.Transport, age_s: float, at_most_s: float) -> None:
        loop = asyncio.get_running_loop()
        if not self._looks:
            loop.call_later(_TICK_S, self._look)
        # With TLS, the bytes wait in the transport and not in the kernel.
        unread = getattr(transport, "get_read_buffer_size", None) or partial(
            _in_the_kernel, transport, transport.get_extra_info("socket").fileno()
        )
        ticks = min(_MOST_TICKS_A_LOOK, int(_LOOK_SHARE * age_s / _TICK_S) or 1)
        paused = _Paused(unread, ticks, self._tick + int(at_most_s / _TICK_S), loop.create_future())
        self._looks.setdefault(self._tick + ticks, []).append((paused, -1))
        transport.pause_reading()
        try:
            await paused.over
        finally:
            if not transport.is_closing():
                transport.resume_reading()

    def _look(self) -> None:
        tick = self._tick = self._tick + 1
        for paused, before in self._looks.pop(tick, ()):
            unread, ticks, last_tick, over = paused
            if over.done():
                continue
            if tick < last_tick and before < (now := unread()) < _ENOUGH_BYTES:
                self._looks.setdefault(tick + ticks, []).append((paused, now))
            else:
                over.set_result(None)
        if self._looks:
            asyncio.get_running_loop().call_later(_TICK_S, self._look)


def _in_the_kernel(transport: asyncio.Transport, descriptor: int) -> int:
    if transport.is_closing():
        return 0
    return int.from_bytes(ioctl(descriptor, FIONREAD, b"\0\0\0\0"), sys.byteorder)

"""Gives each request of a relay, an app or an agent its repeat and its cache key, and asks it."""

import asyncio
import math
import time
from bisect import insort
from collections import defaultdict
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

import msgspec
from msgspec.structs import replace

from evalq.providers.keys import call_key, digest, prompt_digest
from evalq.providers.model import Model
from evalq.workers.job import Bounds, Role, Task
from evalq.workers.second_ask import HIGHER_CAP, is_cut_off
from evalq.workers.waiting import CalledLane, RunStoppedError, Settled, WaitedCall, WaitedCalls

_USUAL = Bounds()


@dataclass(slots=True)
class _Tries:
    """The calls that one asker has made for one request."""

    count: int = 0
    unanswered: list[int] = field(default_factory=list)  # Repeats that got no reply, to use again.
    abandoned: list[tuple[int, WaitedCall]] = field(default_factory=list)  # Their callers hung up.

    def take(self) -> int:
        if self.unanswered:
            return self.unanswered.pop(0)
        self.count += 1
        return self.count - 1

    def give_back(self, nth: int) -> None:
        insort(self.unanswered, nth)


class Asker:
    """Counts identical requests, so that the nth of them is the nth repeat."""

    def __init__(self, calls: WaitedCalls, repeat: int | None = None) -> None:
        """For one reading, whose `repeat` joins its cache keys, or else for a whole relay's run."""
        self.settled: list[Settled] = []  # A reading's calls, in the order in which they ended.
        self.stopped: RunStoppedError | None = None
        self.has_stopped = asyncio.Event()
        self._queued_s = 0.0
        # What to add to the asker's running time, so that each call counts for as long as its
        # model took to reply: no less if it was cached, and no more if it waited for a rate limit.
        self.time_correction_s = 0.0
        self._last_reply_at = -math.inf  # On the corrected clock.
        self._waiting_since: dict[WaitedCall, float] = {}
        # For `run:NAME`: by that run's name and a `request_digest`, the cache keys of its replies.
        self.earlier: dict[str, Mapping[str, list[str]]] = {}
        self.calls, self.repeat = calls, repeat
        self._tries: dict[tuple[str, str], _Tries] = defaultdict(_Tries)

    @property
    def queued_s(self) -> float:
        """How long its calls have waited in all, without the time that their replies took."""
        return self._queued_s + sum(time.monotonic() - at for at in self._waiting_since.values())

    async def ask(
        self,
        model: Model,
        task: Task,
        images: Mapping[str, bytes] = {},
        role: Role = "app",
        *,
        bounds: Bounds = _USUAL,
        identity: str | None = None,
        second_ask: Callable[[], tuple[Task, Bounds]] | None = None,
    ) -> Settled:
        """Raises RunStoppedError. If this is cancelled, the next identical request gets its reply.

        `identity` is the request's part of the cache key, if that is not its prompt's digest.
        `second_ask` gives what to send if evalq's default output cap cuts the reply off. An
        ordinary prompt needs none.
        """
        lane = await self.calls.lane(model, role)
        identity = identity or prompt_digest(task.prompt)
        if not (task.request or task.params) and lane.model.default_cap:
            second_ask = second_ask or (lambda: (task, bounds))
        tries = self._tries[lane.id, identity]
        if tries.abandoned:
            nth, call = tries.abandoned.pop(0)
        else:
            nth = tries.take()
            call = self._submit(lane, task, images, bounds, identity, nth)
        try:
            outcome = await self._outcome(call)
            if second_ask and not call.cut_off and _filled_its_cap(outcome):
                again, bounds = second_ask()
                call = self._submit(lane, again, images, bounds, identity, nth, outcome)
                outcome = await self._outcome(call)
        except asyncio.CancelledError:
            tries.abandoned.append((nth, call))
            raise
        except RunStoppedError:
            tries.give_back(nth)
            raise
        if call.cut_off and (not outcome.stored or outcome.stored.reply.second_ask == "refused"):
            return call.cut_off
        if not outcome.stored:
            tries.give_back(nth)
        return outcome

    def note_stop(self, stop: RunStoppedError) -> None:
        self.stopped = self.stopped or stop
        self.has_stopped.set()

    def _submit(
        self,
        lane: CalledLane,
        task: Task,
        images: Mapping[str, bytes],
        bounds: Bounds,
        identity: str,
        nth: int,
        cut_off: Settled | None = None,
    ) -> WaitedCall:
        earlier = self.earlier.get(lane.model.replies_from or "")
        kept = earlier.get(request_digest(task), [])[nth : nth + 1] if earlier else []
        named = lane.digests[bool(task.prompt.schema or task.prompt.tools)]
        named = f"{named}:{HIGHER_CAP}" if cut_off else named
        if self.repeat is not None:
            identity, nth = f"{identity}:{nth}" if nth else identity, self.repeat
        own, fresh = lane.model.salt, self.calls.run.salt
        key = kept[0] if kept else call_key(named, identity, nth, own or fresh)
        replaces = call_key(named, identity, nth, "") if fresh and not own else None
        call = WaitedCall(lane, task, images, bounds, key, replaces, self.repeat or 0, cut_off)
        call.keeps_its_key = bool(kept)
        self.calls.submit(call)
        return call

    async def _outcome(self, call: WaitedCall) -> Settled:
        self._waiting_since[call] = time.monotonic()
        asked_at = time.monotonic() + self.time_correction_s
        try:
            outcome = await asyncio.shield(call.outcome)
        finally:
            self._queued_s += time.monotonic() - self._waiting_since.pop(call)
        if isinstance(outcome, Settled) and outcome.stored:
            latency_s = (outcome.stored.latency_ms or 0) / 1000
            self._queued_s -= 0 if outcome.cached else latency_s
            # Calls that were made side by side end with the slowest of them.
            self._last_reply_at = max(self._last_reply_at, asked_at + latency_s)
            self.time_correction_s = self._last_reply_at - time.monotonic()
        if isinstance(outcome, RunStoppedError):
            self.note_stop(outcome)
            raise RunStoppedError(outcome.cause, outcome.message, outcome.lane)
        if self.repeat is not None:  # A whole run's calls would fill the memory.
            self.settled.append(outcome)
        return outcome


def request_digest(task: Task) -> str:
    """The same for a request whether or not its earlier turns came from the cache."""
    request = task.request and replace(task.request, standalone=None)
    return digest(msgspec.json.encode(replace(task, request=request)))


def _filled_its_cap(call: Settled) -> bool:
    """A reply may also be cut short by the model's context, and then a higher cap is no help."""
    reply = call.stored.reply if call.stored else None
    if not (reply and is_cut_off(reply)):
        return False
    return not reply.usage or reply.usage.output_tokens >= 0.9 * (
        call.model.params.max_output_tokens or 0
    )

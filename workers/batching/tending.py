"""Takes each of a lane's batches its next step: find it, cancel it, poll it or collect it."""

import time
from dataclasses import dataclass

import structlog

from evalq.providers.batches.api import BatchError
from evalq.providers.batches.wire import Upstream
from evalq.workers.batching.collecting import collect
from evalq.workers.batching.desk import Desk
from evalq.workers.batching.finding import Finder
from evalq.workers.batching.sending import Sender
from evalq.workers.store.batches import Batch, Standing
from evalq.workers.store.state import Pause

_LONGEST_WAIT_S = 60
_ERRORS_BEFORE_PAUSE = 5

log = structlog.get_logger()


@dataclass
class _Watch:
    """What this process has seen of a batch."""

    look_at: float = 0.0
    errors: int = 0
    missed_at: float | None = None
    run_cancelled: bool = False


class Tender:
    def __init__(self, desk: Desk, sender: Sender, lease_ms: int) -> None:
        self._desk, self._sender, self._finder = desk, sender, Finder(desk)
        self._lease_s = lease_ms / 1000
        self._watches: dict[str, _Watch] = {}

    async def tend(self, standing: Standing) -> None:
        self._watches = {each.id: self._watches.get(each.id, _Watch()) for each in standing.own}
        for batch in standing.own:
            watch, now = self._watches[batch.id], time.monotonic()
            if now < watch.look_at and standing.cancelled == watch.run_cancelled:
                continue
            # It is found within a tenth of the time that it took.
            age_s = (standing.now_ms - batch.made_at) / 1000
            watch.look_at = now + min(age_s / 10, _LONGEST_WAIT_S)
            watch.run_cancelled = standing.cancelled
            try:
                await self._step(batch, watch, standing)
                watch.errors = 0
            except BatchError as error:
                await self._trouble(batch, watch, standing, error)

    async def _step(self, batch: Batch, watch: _Watch, standing: Standing) -> None:
        if batch.state == "draft":
            await self._desk.drop(batch.id)
        elif batch.state == "sent":
            await self._find(batch, watch, standing)
        else:
            await self._poll(batch, watch, standing)

    async def _poll(self, batch: Batch, watch: _Watch, standing: Standing) -> None:
        upstream = await self._desk.api.poll(batch.upstream)
        if upstream.ended:
            await self._end(batch, upstream, standing)
            return
        if standing.cancelled and not batch.cancelled:
            await self._cancel(batch)
            watch.look_at = 0.0
        await self._desk.amend(batch.id, finished=upstream.finished)

    async def _cancel(self, batch: Batch) -> None:
        try:
            await self._desk.api.cancel(batch.upstream)
        except BatchError as error:
            if error.failure.kind != "invalid":  # That is, unless it is ending anyway.
                raise
        await self._desk.amend(batch.id, cancelled=True)

    async def _end(self, batch: Batch, upstream: Upstream, standing: Standing) -> None:
        desk, rest = self._desk, self._desk.api.rest(upstream)
        if rest.kind == "rate_limited":
            await desk.drop(batch.id)
            await self._sender.no_room(batch.size, rest, alone=standing.all == 1)
        else:
            await collect(desk, batch, upstream)
            self._sender.batch_ended()
            log.info("batch collected", lane=desk.id, batch=batch.upstream)
        standing.all -= 1

    async def _find(self, batch: Batch, watch: _Watch, standing: Standing) -> None:
        desk, now = self._desk, time.monotonic()
        search = await self._finder.search(batch)
        if search.found:
            await desk.amend(batch.id, state="open", upstream=search.found, earlier=[])
            watch.look_at = 0.0
        elif search.ambiguous:
            said = f"it may be any of {', '.join(search.maybe[:5])}, which shows when they end"
            await self._pause(batch, standing, "batch_unsure", said, passing=True)
        elif search.maybe:
            await desk.amend(batch.id)
        elif watch.missed_at is None:
            # The provider may still be at work on the request, so one miss proves nothing.
            watch.missed_at, watch.look_at = now, now + self._lease_s
        elif now >= watch.missed_at + self._lease_s:
            await desk.drop(batch.id)

    async def _trouble(
        self, batch: Batch, watch: _Watch, standing: Standing, error: BatchError
    ) -> None:
        desk, failure = self._desk, error.failure
        log.info("no word of a batch", lane=desk.id, batch=batch.id, error=failure.message)
        watch.errors += 1
        wait_s = min(2 ** min(watch.errors, 10) * self._lease_s / 10, _LONGEST_WAIT_S)
        watch.look_at = max(watch.look_at, time.monotonic() + wait_s)
        passing = failure.kind in ("transient", "rate_limited") and not error.no_route
        gone = batch.state == "open" and error.no_route
        unsure = batch.state == "sent" and failure.cause != "bad_key"
        if gone and desk.model.simulated:
            await desk.drop(batch.id)  # It ended with its simulator.
        elif standing.cancelled and (gone or (unsure and not passing)):
            await desk.drop(batch.id, maybe_billed=True)
        elif not passing or watch.errors >= _ERRORS_BEFORE_PAUSE:
            cause = failure.cause if failure.kind == "blocked" else "outage"
            named = "batch_gone" if gone else "batch_unsure" if unsure else cause
            said = f"{batch.upstream or 'listing its batches'}: {failure.message}"
            await self._pause(batch, standing, named, said, passing=passing)

    async def _pause(
        self, batch: Batch, standing: Standing, cause: str, message: str, *, passing: bool
    ) -> None:
        """A passing pause outlasts the next look, which lifts or renews it."""
        until_ms = standing.now_ms + 2000 * _LONGEST_WAIT_S if passing else None
        await self._desk.pause(Pause(cause, message, until_ms, batch.id))

"""Runs a worker's jobs that wait for model calls: episodes, and apps that use the relay."""

import asyncio
import time
from collections import Counter
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine
from contextlib import AsyncExitStack, asynccontextmanager
from typing import TYPE_CHECKING, Any, Self

from msgspec.structs import replace

from evalq.providers.apps.entry import OwnApp, RelayAddress
from evalq.providers.errors import Failure
from evalq.providers.messages import Reply
from evalq.providers.model import Access, Model
from evalq.runner.agents.setup import noted_setup
from evalq.runner.agents.steps import steps_of_an_app
from evalq.runner.runs.planning.models import ModelChooser
from evalq.runner.settings import Settings
from evalq.runner.usecases.options import DEFAULT_BUDGET_USD, nanousd
from evalq.workers.asking import Asker
from evalq.workers.calls import Prepared
from evalq.workers.job import Run
from evalq.workers.retry import through_outages
from evalq.workers.store.connection import Store
from evalq.workers.store.state import Activity, read_run_state
from evalq.workers.waiting import RunStoppedError, WaitedCalls

if TYPE_CHECKING:
    from evalq.runner.agents.episodes import Episodes
    from evalq.runner.relay.endpoint import RelayEndpoint

Outcome = Reply | Failure

_INTERRUPTED = "interrupted"


class Hosting:
    """Nothing is started until a job needs it, so a run of plain calls pays nothing for this."""

    def __init__(
        self, settings: Settings, store: Store, activity: Activity, *, standing: bool
    ) -> None:
        """A `standing` worker serves anybody's runs, so it runs no episodes."""
        self._settings, self._store, self._standing = settings, store, standing
        self._activity = activity
        self._episodes: dict[str, Episodes] = {}
        self._calls: dict[str, WaitedCalls] = {}
        self._jobs: Counter[str] = Counter()  # By run, those that are using its waited calls.
        self._endpoints: dict[bool, RelayEndpoint] = {}  # By whether the user has set a budget.
        self._has_budget: dict[str, bool] = {}
        self._opened, self._opening = AsyncExitStack(), asyncio.Lock()
        self._stopping = asyncio.Event()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        for calls in self._calls.values():
            self._opened.push_async_exit(calls)
        await self._opened.aclose()

    def stop(self) -> None:
        """A stopping worker starts no more calls, so no job may go on waiting for one."""
        self._stopping.set()
        for calls in self._calls.values():
            calls.stop(_INTERRUPTED)

    def episode_access(self, model: Model) -> Access | None:
        """None unless this machine started the run, and the agent's files are unchanged."""
        from evalq.runner.agents.episodes import Episodes

        assert model.agent
        if (address := model.agent.address) not in self._episodes:
            if self._standing or not (setup := noted_setup(model.agent, self._settings.home)):
                return None
            self._episodes[address] = episodes = Episodes(setup, self._settings, self._activity)
            self._opened.callback(episodes.close)
        return self._episodes[address].access(model)

    async def run(self, job: Prepared, call_app: Callable[[Access], Awaitable[Outcome]]) -> Outcome:
        async with self._waited_calls(job.lane.router.run) as calls:
            asker, model = Asker(calls, job.ticket.job.repeat), job.model
            try:
                if model.agent:
                    episodes, call = self._episodes[model.agent.address], job.call
                    playing = episodes.play(model, call.prompt, call.hint, asker)
                    outcome: Outcome | None = await _unless(self._stopping, playing)
                else:
                    calling = self._call_app(job, asker, call_app)
                    outcome = await _unless(asker.has_stopped, calling)
            except RunStoppedError:
                outcome = None
        # An app may have caught the error and answered without its model. That is no reply.
        if outcome is None or asker.stopped:
            return _try_later(asker.stopped or RunStoppedError(_INTERRUPTED))
        return outcome

    async def _call_app(
        self, job: Prepared, asker: Asker, call_app: Callable[[Access], Awaitable[Outcome]]
    ) -> Outcome:
        from evalq.runner.relay.environment import command_environment

        own = job.access.app
        assert isinstance(own, OwnApp)
        with (await self._endpoint(job.lane.router.run)).grant(asker) as grant:
            relay = RelayAddress(base_url=grant.base_url, api_key=grant.api_key)
            environment = command_environment(self._settings, grant) if own.entry.relay else None
            own = own._replace(relay=relay, environment=environment)
            started = time.monotonic()
            outcome = await call_app(replace(job.access, app=own))
            took_s = time.monotonic() - started
        if isinstance(outcome, Failure):
            if outcome.cause == "timeout" and asker.queued_s > job.access.timeout_s / 2:
                # Rate limits took its time. Called again, it replays its calls and gets further.
                outcome = replace(outcome, kind="transient")
            # Its calls are in the ledger, so nothing is unconfirmed.
            outcome = replace(outcome, billed_nanousd=outcome.billed_nanousd or 0)
        elif asker.settled:
            took_s = took_s if outcome.took_ms is None else outcome.took_ms / 1000
            took_ms = round((took_s + asker.time_correction_s) * 1000)
            outcome = replace(outcome, took_ms=max(took_ms, 0))
        return replace(outcome, steps=steps_of_an_app(asker.settled))

    async def _endpoint(self, run: Run) -> "RelayEndpoint":
        from evalq.runner.relay.endpoint import RelayEndpoint

        async with self._opening:
            if run.name not in self._has_budget:
                state = await through_outages(lambda: read_run_state(self._store, run))
                self._has_budget[run.name] = state.ledger.budget != nanousd(DEFAULT_BUDGET_USD)
            if (has_budget := self._has_budget[run.name]) not in self._endpoints:
                chooser = ModelChooser(self._settings.catalog, has_budget=has_budget)
                endpoint = RelayEndpoint(chooser, self._activity)
                self._endpoints[has_budget] = await self._opened.enter_async_context(endpoint)
        return self._endpoints[has_budget]

    @asynccontextmanager
    async def _waited_calls(self, run: Run) -> AsyncIterator[WaitedCalls]:
        """A run's jobs share one. It is closed once it is idle and another run needs one."""
        self._jobs[run.name] += 1
        try:
            async with self._opening:
                if run.name not in self._calls:
                    for idle in [name for name in self._calls if not self._jobs[name]]:
                        self._has_budget.pop(idle, None)
                        await self._calls.pop(idle).__aexit__()
                    self._calls[run.name] = await WaitedCalls(self._store, run).__aenter__()
                    if self._stopping.is_set():
                        self.stop()
            yield self._calls[run.name]
        finally:
            self._jobs[run.name] -= 1


async def _unless(event: asyncio.Event, work: Coroutine[Any, Any, Outcome]) -> Outcome | None:
    """Does the work, or cancels it and returns None as soon as the event is set."""
    working, waiting = asyncio.create_task(work), asyncio.create_task(event.wait())
    try:
        await asyncio.wait([working, waiting], return_when=asyncio.FIRST_COMPLETED)
    finally:
        waiting.cancel()
        working.cancel()
    await asyncio.wait([working])
    return None if working.cancelled() else working.result()


def _try_later(stop: RunStoppedError) -> Failure:
    """Queues the job again, and pauses its lane for as long as the call that it needs must wait."""
    # Other workers can go on at once where only this one is stopping, so that pause is over.
    until = 1.0 if stop.cause == _INTERRUPTED else stop.until
    return Failure("blocked", "stopped", stop.message, until=until, billed_nanousd=0)

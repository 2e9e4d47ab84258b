"""`evalq.relay`: the relay for a notebook or a script, served from a thread of its own."""

import asyncio
import atexit
from concurrent.futures import Future
from threading import Thread
from typing import TYPE_CHECKING, Self

from evalq.runner.api.blocking import blocking
from evalq.runner.api.display import Display
from evalq.runner.api.inputs import Where, as_texts, check_numbers
from evalq.runner.runs.state.progress import reasons, relay_summary
from evalq.runner.settings import Settings
from evalq.runner.words import simulated_notice

if TYPE_CHECKING:
    from evalq.runner.usecases.relaying import OpenRelay


class Relay:
    """An open relay. Give a client its `base_url` and `api_key`, and close it when you are done."""

    def __init__(self, opened: "OpenRelay", closing: Future[None], closed: Future[None]) -> None:
        self._opened, self._closing, self._closed = opened, closing, closed
        self.name = opened.name
        self.base_url = opened.grant.base_url  # For OpenAI's SDK. It ends in /v1.
        self.url = opened.grant.origin  # For Anthropic's and Google's, which add the version.
        self.api_key = opened.grant.api_key
        self.variables = opened.grant.variables  # Those that `evalq exec` gives its command.
        atexit.register(self.close)

    @property
    def stopped(self) -> str | None:
        """Why evalq has had to refuse calls, such as "budget". None if it has not."""
        stop = self._opened.asker.stopped
        return stop.cause if stop else None

    def close(self) -> None:
        """Lets the calls in flight finish, and prints what was spent and saved."""
        atexit.unregister(self.close)
        if not self._closing.done():
            self._closing.set_result(None)
        self._closed.result()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"<evalq relay {self.name} at {self.base_url}>"


def relay(
    *,
    budget: float | None = None,
    name: str | None = None,
    tag: Where = (),
    fresh: bool = False,
    simulate: bool = False,
    host: str = "127.0.0.1",
) -> Relay:
    """Opens a local endpoint whose calls get evalq's rate limits, retries, budget and cache.

        with evalq.relay(budget=5) as relay:
            client = openai.OpenAI(base_url=relay.base_url, api_key=relay.api_key)

    The options are those of `evalq exec`. If the run must stop, a request gets an HTTP 403.
    """
    __tracebackhide__ = True
    from evalq.runner.usecases.relaying import RelayOptions, relaying  # It loads the HTTP server.

    check_numbers(budget=budget)
    options = RelayOptions(
        budget=budget, name=name, tag=as_texts(tag), fresh=fresh, simulate=simulate, host=host
    )
    settings, display = Settings.load(), Display(progress=False)
    opening, closing, closed = Future["OpenRelay"](), Future[None](), Future[None]()

    async def serve() -> None:
        async with relaying(settings, "relay", options, display, stops_its_caller=False) as opened:
            opening.set_result(opened)
            await asyncio.shield(asyncio.wrap_future(closing))
        assert opened.status
        if notice := simulated_notice(opened.status):
            display.note(notice)
        display.note(relay_summary(opened.status, opened.turned_away))
        for problem in reasons(opened.status):
            display.warn(problem)

    def work() -> None:
        try:
            closed.set_result(blocking(serve()))
        except BaseException as error:
            (closed if opening.done() else opening).set_exception(error)

    Thread(target=work, name="evalq-relay", daemon=True).start()
    try:
        return Relay(opening.result(), closing, closed)
    except BaseException:  # After Ctrl-C, nobody could close it.
        closing.set_result(None)
        raise

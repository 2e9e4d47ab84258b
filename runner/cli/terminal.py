"""Shows a use case's messages and progress on stderr, and handles Ctrl-C."""

import asyncio
import os
import signal
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.prompt import Confirm
from rich.status import Status

from evalq.providers.errors import InputError
from evalq.runner.cli.output import err, note, plain, warn, wrapped
from evalq.runner.cli.progress import following
from evalq.runner.exits import INTERRUPTED
from evalq.runner.runs.planning.plan import Plan
from evalq.runner.runs.planning.plan_words import left_out_lines, plan_lines
from evalq.runner.runs.state.status import RunStatus
from evalq.runner.usecases.listener import Listener
from evalq.runner.words import simulated_notice, usd

_ASK_OVER_USD = 5
_LINE_EVERY_S = 3  # How often to print progress when stderr is not a terminal.
_STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM)


class Terminal(Listener):
    def __init__(self, *, may_ask: bool = False, in_full: bool = False) -> None:
        super().__init__()
        self._in_full = in_full
        self._asks = may_ask and sys.stdin.isatty() and sys.stderr.isatty()
        self._step: tuple[str, Status] | None = None
        self._said_at = 0.0

    def note(self, text: str) -> None:
        note(text)

    def warn(self, text: str) -> None:
        warn(text)

    def show_plan(self, plan: Plan) -> None:
        if notice := simulated_notice(plan.run):
            note(notice, "magenta")
        for title, text in plan_lines(plan).items():
            note(wrapped(text, err, f"{title:<9}"))
        for line in left_out_lines(plan.left_out, in_full=self._in_full):
            note(wrapped(line, err), "dim")

    def planned(self, plan: Plan) -> None:
        self.show_plan(plan)
        for warning in plan.warnings:
            warn(warning)
        real = not all(model.simulated for model in plan.run.called_models)
        if self._asks and real and (plan.estimated_usd or 0) > _ASK_OVER_USD:
            about = "at most about" if plan.stored.kind.stops_early else "about"
            question = f"Spend {about} {usd(plan.estimated_usd)}?"
            if not Confirm.ask(question, console=err, default=False):
                raise InputError("Nothing was queued. To try a few items first, add --limit N.")

    @contextmanager
    def busy(self, text: str) -> Iterator[None]:
        with err.status(plain(text)) as status:
            self._step, self._said_at = (text, status), time.monotonic()
            yield
        self._step = None

    def progress(self, text: str) -> None:
        if not self._step:
            return
        step, status = self._step
        status.update(plain(f"{step}: {text}"))
        if not err.is_terminal and time.monotonic() - self._said_at > _LINE_EVERY_S:
            self._said_at = time.monotonic()
            note(f"{step}: {text}")

    @contextmanager
    def working(self) -> Iterator[Callable[[RunStatus], None]]:
        with self.stopping_on_signals(), following() as show:
            yield show

    @contextmanager
    def stopping_on_signals(self) -> Iterator[None]:
        loop = asyncio.get_running_loop()
        for number in _STOP_SIGNALS:
            loop.add_signal_handler(number, self._interrupt)
        try:
            yield
        finally:
            for number in _STOP_SIGNALS:
                loop.remove_signal_handler(number)

    def _interrupt(self) -> None:
        if self.stop.is_set():
            err.show_cursor()
            note(
                "Exiting now. Calls in flight may be billed, and will show as unconfirmed.",
                "yellow",
            )
            os._exit(INTERRUPTED)
        self.stop.set()

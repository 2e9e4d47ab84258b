"""`exec`: runs a command whose model calls go through the relay."""

import asyncio
import os
import signal
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from evalq.runner.cli.output import note, warn
from evalq.runner.cli.terminal import Terminal
from evalq.runner.exits import INTERRUPTED, STOPPED_SHORT
from evalq.runner.relay.command import Command, check_command
from evalq.runner.relay.environment import command_environment
from evalq.runner.runs.state.progress import reasons, relay_summary
from evalq.runner.settings import Settings
from evalq.runner.usecases.relaying import OpenRelay, RelayOptions, relaying
from evalq.runner.words import simulated_notice

_PASSED_ON = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGQUIT)


async def exec(
    *command: Annotated[str, Parameter(help="The command and its arguments, after `--`.")],
    options: Annotated[RelayOptions, Parameter(name="*")] = RelayOptions(),  # noqa: B008
) -> int:
    check_command(command)
    settings, title = Settings.load(), Path(command[0]).name
    async with relaying(settings, title, options, Terminal(), stops_its_caller=True) as relay:
        note(f"Run {relay.name}. `evalq status --watch` follows its calls.", "dim")
        exit_status = await _run(command, command_environment(settings, relay.grant), relay)
    assert relay.status
    if exit_status and not relay.asker.stopped:
        note(f"The command exited with status {exit_status}.", "yellow")
    if notice := simulated_notice(relay.status):
        note(notice, "magenta")
    note(relay_summary(relay.status, relay.turned_away), "bold")
    for line in reasons(relay.status):
        note(line, "yellow")
    if relay.status.failed:
        note(f"`evalq show {relay.name} --failed` shows why calls were refused.", "yellow")
    if not (relay.status.readings or relay.turned_away or exit_status):
        warn(
            "The command made no call through evalq. If it called a model, it did not read "
            "OPENAI_BASE_URL, ANTHROPIC_BASE_URL or GOOGLE_GEMINI_BASE_URL: pass it that address."
        )
    return exit_status


async def _run(words: Sequence[str], env: Mapping[str, str], relay: OpenRelay) -> int:
    """Returns the exit status once the command has ended, or evalq has had to stop it."""

    def on_signal(number: int) -> None:
        if not command.exited.done():
            return command.pass_on(number)
        note("Exiting now. Calls in flight may be billed, and will show as unconfirmed.", "yellow")
        os._exit(INTERRUPTED)

    for number in _PASSED_ON:
        # A signal that is ignored, as under `nohup`, must stay so for the command.
        if signal.getsignal(number) != signal.SIG_IGN or number == signal.SIGINT:
            asyncio.get_running_loop().add_signal_handler(number, on_signal, number)
    command = Command(words, env)
    stopped = asyncio.create_task(relay.asker.has_stopped.wait())
    try:
        await asyncio.wait([command.exited, stopped], return_when=asyncio.FIRST_COMPLETED)
    finally:
        stopped.cancel()
        if not command.exited.done():
            note("Stopping the command, because its calls cannot be answered.", "yellow")
            await command.stop()
    return STOPPED_SHORT if relay.asker.stopped else command.exited.result()

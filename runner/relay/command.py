"""Runs the user's command with this process's stdin, stdout and stderr, and can stop it."""

import asyncio
import os
import shutil
import signal
import subprocess
from collections.abc import Mapping, Sequence
from contextlib import suppress

from evalq.providers import watchdog
from evalq.providers.errors import InputError
from evalq.runner.relay.environment import refuse_old_dotenv, refuse_outer_env_file

_TIME_TO_EXIT_S = 5
_AFTER_A_SIGNAL = 128  # A shell reports a command that a signal ended as this plus its number.


def check_command(words: Sequence[str]) -> None:
    if not words:
        raise InputError("Name the command after `--`, as in `evalq exec -- python eval.py`.")
    if not shutil.which(words[0]):
        raise InputError(f"There is no program {words[0]}. Check its name and your PATH.")
    refuse_outer_env_file()
    refuse_old_dotenv(words[0])


class Command:
    """On a terminal it shares evalq's process group, so that it can use the keyboard and screen.

    Elsewhere it has a group of its own, so that a signal to evalq's group reaches it only once.
    """

    def __init__(self, words: Sequence[str], env: Mapping[str, str]) -> None:
        self._shares_terminal = _is_in_the_foreground()
        try:
            self._process = subprocess.Popen(
                words, env=env, process_group=None if self._shares_terminal else 0
            )
        except OSError as error:
            raise InputError(f"{words[0]} cannot be run: {error.strerror}.") from None
        # If evalq is killed, the command's calls all fail, and it must not go on to score them.
        watchdog.watch_group(self._process.pid)
        self.exited = asyncio.create_task(asyncio.to_thread(self._wait))

    def pass_on(self, number: int) -> None:
        """Gives the command a signal that evalq got. A terminal has sent it Ctrl-C already."""
        with suppress(ProcessLookupError, PermissionError):
            if not self._shares_terminal:
                os.killpg(self._process.pid, number)
            elif number != signal.SIGINT:
                self._process.send_signal(number)

    async def stop(self) -> None:
        """Ends the command and all that it started: politely at first, and then by force."""
        import psutil

        family = []
        with suppress(psutil.Error):
            if not self.exited.done():
                head = psutil.Process(self._process.pid)
                family = [head, *head.children(recursive=True)]
        for process in family:
            with suppress(psutil.Error):
                process.terminate()
        deadline = asyncio.get_running_loop().time() + _TIME_TO_EXIT_S
        for process in family:
            with suppress(psutil.Error):
                while process.is_running() and process.status() != psutil.STATUS_ZOMBIE:
                    if asyncio.get_running_loop().time() > deadline:
                        process.kill()
                    await asyncio.sleep(0.02)
        await self.exited
        watchdog.kill_group(self._process.pid)

    def _wait(self) -> int:
        status = self._process.wait()
        watchdog.forget_group(self._process.pid)
        return status if status >= 0 else _AFTER_A_SIGNAL - status


def _is_in_the_foreground() -> bool:
    try:
        with open(os.ctermid(), "rb", buffering=0) as terminal:  # noqa: PTH123
            return os.tcgetpgrp(terminal.fileno()) == os.getpgrp()
    except OSError:
        return False

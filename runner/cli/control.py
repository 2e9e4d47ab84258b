"""`resume` and `cancel`."""

import logging
from typing import Annotated

from cyclopts import Parameter

from evalq.runner.cli.ending import show_result
from evalq.runner.cli.options import FailUnder, Json, RunName, Wait
from evalq.runner.cli.output import note, print_json, say
from evalq.runner.cli.terminal import Terminal
from evalq.runner.runs.progress import headline
from evalq.runner.settings import Settings
from evalq.runner.usecases import control
from evalq.workers.logs import configure_logs


async def resume(
    run: RunName = None,
    /,
    *,
    budget: Annotated[float | None, Parameter(help="The run's new budget in all, in USD.")] = None,
    detach: Annotated[bool, Parameter(help="Go on in the background.")] = False,
    wait: Wait = False,
    fail_under: FailUnder = (),
    json: Json = False,
) -> int:
    result = await control.resume(
        Settings.load(),
        run,
        Terminal(),
        budget=budget,
        detach=detach,
        wait=wait,
        fail_under=fail_under,
    )
    return show_result(result, json)


async def cancel(run: RunName = None, /, *, json: Json = False) -> None:
    configure_logs(logging.WARNING)
    status = await control.cancel(Settings.load(), run, Terminal())
    if json:
        print_json(status)
    else:
        say(headline(status))
    if status.state == "cancelled":
        note(f"Calls in flight are still stored. `evalq resume {status.run}` goes on.")

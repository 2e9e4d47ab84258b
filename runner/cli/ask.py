"""`ask`: one question to several models, with their replies side by side."""

import os
import select
import stat
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter
from rich import box
from rich.table import Table
from rich.text import Text

from evalq.providers.errors import InputError
from evalq.runner.cli.ending import report_ending
from evalq.runner.cli.options import Json, Name
from evalq.runner.cli.output import note, out, plain, print_json, say_if_simulated, warn
from evalq.runner.cli.terminal import Terminal
from evalq.runner.report.measures import seconds
from evalq.runner.runs.planning.plan import Plan
from evalq.runner.runs.planning.plan_words import left_out_lines
from evalq.runner.runs.results.rows import ExportedRow
from evalq.runner.runs.state.progress import reasons
from evalq.runner.settings import Settings
from evalq.runner.suites.tabular.tables import MAX_ROW_BYTES
from evalq.runner.usecases.ask import ask as ask_models
from evalq.runner.usecases.ask import replies_of
from evalq.runner.usecases.options import RunOptions
from evalq.runner.words import usd

_NARROWEST_REPLY = 36
_STDIN_WAIT_S = 3


class _WithoutThePlan(Terminal):
    def show_plan(self, plan: Plan) -> None:
        for line in left_out_lines(plan.left_out, in_full=False):
            note(line, "dim")


async def ask(
    question: Annotated[
        str | None, Parameter(help="What to ask. Text that is piped in is added below it.")
    ] = None,
    /,
    *,
    models: Annotated[
        tuple[str, ...],
        Parameter(
            alias="-m", help="The models, separated by commas: names, name@effort, globs or all."
        ),
    ],
    without: Annotated[
        tuple[str, ...], Parameter(name="--except", help="Models to leave out.")
    ] = (),
    file: Annotated[tuple[Path, ...], Parameter(help="An image or PDF to send with it.")] = (),
    system: Annotated[str | None, Parameter(help="The system prompt.")] = None,
    set: Annotated[
        tuple[str, ...], Parameter(help="Ask at each of these values, as in temperature=0,0.7.")
    ] = (),
    fresh: Annotated[bool, Parameter(help="Ignore cached replies, and ask again.")] = False,
    budget: Annotated[float | None, Parameter(help="The most to spend. Default: $100.")] = None,
    simulate: Annotated[bool, Parameter(help="Call only simulated models.")] = False,
    name: Name = None,
    yes: Annotated[bool, Parameter(alias="-y", help="Do not ask before spending.")] = False,
    json: Json = False,
) -> int:
    options = RunOptions(
        models=models,
        without=without,
        system=system,
        set=set,
        fresh=fresh,
        budget=budget,
        simulate=simulate,
        name=name,
    )
    settings, terminal = Settings.load(), _WithoutThePlan(may_ask=not yes)
    result = await ask_models(settings, _with_stdin(question), file, options, terminal)
    rows = await replies_of(settings, result)
    if json:
        print_json(result.as_json() | {"replies": rows})
    else:
        _show_replies(rows)
        say_if_simulated(result.stored.run)
    return report_ending(result, reasons(result.status))


def _with_stdin(question: str | None) -> str:
    if question in (None, "-"):
        if os.isatty(0):
            note("Type the question, and then Ctrl-D on a line of its own.", "dim")
        return _read_stdin()
    mode = os.fstat(0).st_mode if sys.stdin else 0
    if not (stat.S_ISFIFO(mode) or stat.S_ISREG(mode)):
        return question
    # A program that starts evalq may leave a pipe open, and never write to it.
    if not select.select([0], [], [], _STDIN_WAIT_S)[0]:
        warn(f"Nothing came on stdin within {_STDIN_WAIT_S} s, so the question is asked alone.")
        return question
    return "\n\n".join(filter(None, [question, _read_stdin()]))


def _read_stdin() -> str:
    data = sys.stdin.buffer.read(MAX_ROW_BYTES + 1) if sys.stdin else b""
    if len(data) > MAX_ROW_BYTES:
        raise InputError(f"The text on stdin is over {MAX_ROW_BYTES >> 20} MB. Shorten it.")
    try:
        return data.decode("utf-8-sig").rstrip("\r\n")
    except UnicodeDecodeError:
        raise InputError("Stdin is not UTF-8 text. Send an image or a PDF with --file.") from None


def _show_replies(rows: Sequence[ExportedRow]) -> None:
    """Uses columns only on a terminal that has room, since they break up lines that are copied."""
    if not (out.is_terminal and 1 < len(rows) <= out.width // _NARROWEST_REPLY):
        for number, row in enumerate(rows):
            title = Text.assemble("\n" * bool(number), plain(row.model, "bold"), " ")
            out.print(title + plain(f"({_facts(row)})", "dim"), soft_wrap=True)
            out.print(_reply(row), soft_wrap=True)
        return
    grid = Table(box=box.MINIMAL, show_edge=False, pad_edge=False, expand=True, header_style="")
    for row in rows:
        title = Text.assemble(plain(row.model, "bold"), "\n", plain(_facts(row), "dim"))
        grid.add_column(title, ratio=1, overflow="fold")
    grid.add_row(*map(_reply, rows))
    out.print(grid)


def _facts(row: ExportedRow) -> str:
    if row.reply is None:
        return row.status
    facts = ["cost unknown" if row.cost_usd is None else usd(row.cost_usd), seconds(row.latency_s)]
    facts += ["cached"] if row.cached else []
    facts += [row.outcome] if row.outcome in ("truncated", "refused") else []
    return ", ".join(filter(None, facts))


def _reply(row: ExportedRow) -> Text:
    return plain(row.reply.strip("\n")) if row.reply else plain("(no reply)", "dim")

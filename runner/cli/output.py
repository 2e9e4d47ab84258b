"""Prints results to stdout, and progress and notes to stderr. Text is never read as markup."""

import re
import sys

import msgspec
from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from evalq.runner.cli.tables import WrappingTable
from evalq.runner.words import HasModels, simulated_notice

_WIDTH_IN_A_PIPE = 240
_CONTROL_CHARACTERS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")
_WORD = re.compile(r"(?:`[^`]*`|[^ ])+")


def _console(*, stderr: bool) -> Console:
    stream = sys.stderr if stderr else sys.stdout
    width = None if stream.isatty() else _WIDTH_IN_A_PIPE
    return Console(stderr=stderr, markup=False, emoji=False, highlight=False, width=width)


out, err = _console(stderr=False), _console(stderr=True)


def plain(text: str, style: str = "") -> Text:
    """Replaces control characters, so that a reply cannot move the cursor or retitle the window."""
    return Text(
        _CONTROL_CHARACTERS.sub("\N{REPLACEMENT CHARACTER}", text.replace("\r\n", "\n")), style
    )


def say(text: str, style: str = "") -> None:
    out.print(plain(text, style), soft_wrap=True)


def note(text: str, style: str = "") -> None:
    err.print(plain(text, style), soft_wrap=True)


def wrapped(text: str, console: Console, heading: str = "") -> str:
    """Breaks a message between words to fit a terminal, and indents it under its heading.

    A command in backticks is never broken, so that it can be copied. A log gets the message whole.
    """
    if not console.is_terminal or "\n" in text:
        return heading + text
    lines: list[str] = []
    for word in _WORD.findall(text):
        if lines and len(heading) + len(lines[-1]) + 1 + len(word) <= console.width:
            lines[-1] += f" {word}"
        else:
            lines.append(word)
    return heading + f"\n{' ' * len(heading)}".join(lines)


def say_if_simulated(*runs: HasModels) -> None:
    if notice := simulated_notice(*runs):
        say(notice, "magenta")


def warn(text: str) -> None:
    note(wrapped(text, err, "Warning: "), "yellow")


def print_json(document: object) -> None:
    print(msgspec.json.format(msgspec.json.encode(document).decode(), indent=2), flush=True)


def print_result(document: object, text: str, as_json: bool) -> None:
    if as_json:
        print_json(document)
    else:
        say(text)


def table(*headers: str) -> Table:
    """A header that starts with `>` gets a right-aligned column."""
    grid = WrappingTable(
        box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True
    )
    for header in headers:
        title = header.removeprefix(">")
        grid.add_column(
            plain(title), justify="left" if title == header else "right", overflow="fold"
        )
    return grid

"""Says what is wrong with a command line that the parser refused."""

import re
import shlex
from collections.abc import Iterable

from cyclopts import App, CycloptsError
from cyclopts.exceptions import (
    MissingArgumentError,
    UnknownCommandError,
    UnknownOptionError,
    UnusedCliTokensError,
)

from evalq.providers.toml_files import nearest

_OPTION = re.compile(r"--?[^\W\d][\w-]*(?==|$)")


def usage_message(app: App, error: CycloptsError) -> str:
    chain = error.command_chain or ()
    command = " ".join(["evalq", *chain])
    for name in chain:
        app = app[name]
    return f"{_problem(app, command, error)} See `{command} --help`."


def _problem(app: App, command: str, error: CycloptsError) -> str:
    unused = error.unused_tokens or []
    if isinstance(error, UnknownCommandError):
        names = (name for name in app if not name.startswith("-"))
        return f"`{command}` has no command {unused[0]}.{_did_you_mean(unused[0], names)}"
    # An unknown option comes first: the parser may instead miss the option that it stands for.
    if isinstance(error, UnknownOptionError):
        unused = [error.token.keyword or error.token.value]
    options = [name for each in app.assemble_argument_collection() for name in each.names]
    for typed in filter(None, map(_OPTION.match, unused)):
        if typed[0] not in options:
            flags = (name for name in options if name.startswith("--"))
            return f"`{command}` has no option {typed[0]}.{_did_you_mean(typed[0], flags)}"
    if isinstance(error, UnknownOptionError):
        return f"Text that starts with a dash goes last, after `--`: -- {shlex.join(unused)}."
    if isinstance(error, UnusedCliTokensError):
        return f"`{command}` was given too many arguments: {shlex.join(unused)}. " + (
            "It takes two runs. To follow scores over more, use `evalq trend`."
            if command == "evalq compare"
            else "Put quotes around text with spaces, and commas between the names in a list."
        )
    if isinstance(error, MissingArgumentError) and error.argument:
        if error.keyword:
            return f"{error.keyword} needs a value."
        return f"`{command}` needs {error.argument.name}."
    return str(error)


def _did_you_mean(wrong: str, known: Iterable[str]) -> str:
    return f" Did you mean {meant}?" if (meant := nearest(wrong, known)) else ""

"""The command line: its commands, and the exit status that each kind of ending gets."""

import gc
import io
import os
import sys
from collections.abc import Callable, Coroutine
from functools import partial
from itertools import takewhile
from typing import TYPE_CHECKING, Any, NoReturn

from evalq.providers.known_secrets import hidden
from evalq.runner.exits import BAD_INPUT, FAULT, INTERRUPTED, STOPPED_SHORT

if TYPE_CHECKING:
    from _typeshed import ReadableBuffer
    from cyclopts import App

_PURPOSE = "Evaluate language and vision models: nothing lost, nothing paid twice."
_EPILOGUE = "With any command, --verbose logs each call to stderr."
# A command's module is imported only when it runs, which keeps `--help` and `status` quick.
_COMMANDS = {
    "Run": {
        "ask:ask": "Ask models one question, and show the replies side by side.",
        "start:run": "Run a suite on some models, and print the leaderboard.",
        "start:enqueue": "Start a run in the background.",
        "start:pick": "Find the cheapest model that is good enough, with few calls.",
        "exec:exec": "Run a program through evalq's rate limits, budget and cache.",
        "status:status": "Show a run's progress, and what it is waiting for.",
        "start:resume": "Finish a run: send only the calls that have no reply yet.",
        "start:cancel": "Stop a run, and keep the replies that it has so far.",
        "start:grade": "Grade a file of replies that you already have.",
        "importing:import_": "Import results from Inspect, promptfoo, lm-eval or Kaggle.",
        "start:duel": "Rank models by having a judge compare pairs of replies.",
        "start:regrade": "Grade an older run again with the current graders, for free.",
    },
    "Read the results": {
        "report:report": "Print a run's findings.",
        "report:compare": "Show which scores, ranks and items moved between two runs.",
        "trend:trend": "Follow a suite's score from run to run.",
        "label:label": "Have people grade a random sample, to check the grader.",
        "show:show": "Show the replies and grades for one item, or for the failures.",
        "export:export": "Export a run, with one row for each answer.",
        "status:runs": "List the runs, with their tags and scores.",
    },
    "Set up": {
        "doctor:doctor": "Check Redis, API keys and models, with two tiny calls each.",
        "listing:init": "Write a small working suite, or a copy of a built-in one.",
        "listing:suites": "List the built-in suites.",
        "listing:models": "List the known models, their prices and the API keys they need.",
        "trust:trust": "Let a folder's suites and settings use your files and API keys.",
        "listing:completion": "Print a script that gives your shell tab completion.",
    },
    "Services": {
        "worker:worker": "Start a worker, which makes the calls of every queued run.",
        "cache:cache": "Measure, check, prune, export or import what is stored.",
        "serve:serve": "Serve the metrics, and pages to watch, read and label runs.",
        "services:simulator": "Serve the simulated models.",
        "services:down": "Stop evalq's own Redis and its other background processes.",
    },
}

# With Python's default of 700, the garbage collector scans each page of readings many times.
_COLLECT_AFTER_OBJECTS = 100_000


def build_app() -> "App":
    from cyclopts import App, Group, Parameter

    app = App(
        name="evalq",
        help=_PURPOSE,
        default_parameter=Parameter(
            negative=(), show_default=lambda value: str(value) if value else None
        ),
        help_format="plaintext",
        help_epilogue=_EPILOGUE,
    )
    for title, commands in _COMMANDS.items():
        group = Group.create_ordered(title)
        for order, (target, summary) in enumerate(commands.items()):
            app.command(f"evalq.runner.cli.{target}", help=summary, group=group, sort_key=order)
    return app


def _overview() -> str:
    """The top-level help, written by hand because the argument parser is slow to import."""
    bold = "\x1b[1m{}\x1b[0m" if sys.stdout.isatty() and "NO_COLOR" not in os.environ else "{}"
    lines = [bold.format("Usage: evalq COMMAND"), "", _PURPOSE]
    for title, commands in _COMMANDS.items():
        lines += ["", bold.format(title)]
        lines += [
            f"  {name.partition(':')[2].rstrip('_'):<12}{text}" for name, text in commands.items()
        ]
    more = "`evalq COMMAND --help` shows its options, and `evalq --version` the version."
    return "\n".join([*lines, "", more, _EPILOGUE])


class _Output(io.FileIO):
    """Ignores a closed pipe, so that `evalq run | head` still finishes with its usual status."""

    def write(self, data: "ReadableBuffer") -> int:
        try:
            return super().write(data)
        except BrokenPipeError:
            return memoryview(data).nbytes


class _Text(io.TextIOWrapper):
    """Hides secrets in everything that a command prints, including tracebacks."""

    def write(self, text: str) -> int:
        super().write(hidden(text))
        return len(text)


def _text_stream(descriptor: int) -> io.TextIOWrapper:
    buffer = io.BufferedWriter(_Output(descriptor, "w", closefd=False))
    return _Text(buffer, "utf-8", "backslashreplace", line_buffering=True)


def _parsed(words: list[str]) -> Callable[[], Any]:
    if words == ["status"]:  # It is run often, so skip the slow import of the parser.
        from evalq.runner.cli.status_view import show_status

        return show_status
    command, arguments, _ = build_app().parse_args(words, print_error=False, exit_on_error=False)
    return partial(command, *arguments.args, **arguments.kwargs)


def _own_words() -> list[str]:
    """The arguments before any `--`. Those after it belong to the command that `exec` runs."""
    return list(takewhile(lambda word: word != "--", sys.argv[1:]))


def main() -> NoReturn:
    gc.disable()  # Imports are faster without the garbage collector.
    sys.stdout, sys.stderr = _text_stream(1), _text_stream(2)
    own = _own_words()
    words = [word for word in own if word != "--verbose"] + sys.argv[1 + len(own) :]
    if "--verbose" in own:
        os.environ["EVALQ_LOG"] = "debug"  # Background workers inherit it.
    if words in ([], ["--help"], ["-h"]):
        print(_overview())
        sys.exit(0)
    try:
        command = _parsed(words)
        gc.freeze()
        gc.set_threshold(_COLLECT_AFTER_OBJECTS)
        gc.enable()
        result = command()
        if isinstance(result, Coroutine):
            import uvloop

            result = uvloop.run(result)
    except KeyboardInterrupt:
        sys.exit(INTERRUPTED)
    except Exception as error:
        _fail(error)
    gc.freeze()  # Skips the garbage collection at exit.
    sys.exit(result or 0)


def _fail(error: Exception) -> NoReturn:
    from cyclopts import CycloptsError

    from evalq.providers.errors import InputError
    from evalq.runner.cli.output import err, note, print_json, wrapped
    from evalq.runner.local.connect import StoreLostError

    message = str(error)
    if isinstance(error, CycloptsError):
        from evalq.runner.cli.usage import usage_message

        status, message = BAD_INPUT, usage_message(build_app(), error)
    elif isinstance(error, InputError):
        status = BAD_INPUT
    elif isinstance(error, StoreLostError):
        status = STOPPED_SHORT
    elif isinstance(error, OSError) and error.strerror:
        status, message = FAULT, f"{error.filename or 'evalq'}: {error.strerror}."
    else:
        raise error
    note(wrapped(message, err, "Error: "), "red")
    if "--json" in _own_words():
        print_json({"error": message})
    sys.exit(status)

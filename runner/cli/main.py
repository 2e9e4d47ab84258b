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
        "ask:ask": "Ask some models one question, and show the replies side by side.",
        "start:run": "Run a suite on some models, and print the leaderboard.",
        "start:enqueue": "Start a run in the background.",
        "start:pick": "Find the cheapest model that is good enough, from few calls.",
        "exec:exec": "Run any program, with evalq's limits, budget and cache on its calls.",
        "status:status": "Show how far a run is, and what holds it back.",
        "start:resume": "Ask again for a run's failed and pending readings.",
        "start:cancel": "Stop a run. What was paid for is kept.",
        "start:grade": "Make a run from replies obtained elsewhere.",
        "importing:import_": "Make runs from the results of Inspect, promptfoo, lm-eval or Kaggle.",
        "start:duel": "Rate models by a judge's choice between pairs of replies.",
        "start:regrade": "Show an older run's scores by today's graders, for nothing.",
    },
    "Read the results": {
        "report:report": "Print a run's findings.",
        "report:compare": "Show which scores, ranks and items moved between two runs.",
        "trend:trend": "Follow a suite's score from run to run.",
        "label:label": "Have people grade a random sample, to correct the grader's errors.",
        "show:show": "Print one item, or those that failed, with replies and grades.",
        "export:export": "Write one row for each reading.",
        "status:runs": "List the runs, with their tags and scores.",
    },
    "Set up": {
        "doctor:doctor": "Check Redis, keys, models and prices, with two tiny calls a model.",
        "listing:init": "Write a small working suite, or a copy of a built-in one.",
        "listing:suites": "List the built-in suites.",
        "listing:models": "List the known models, their prices and whether you have a key.",
        "trust:trust": "Let a folder's suites and settings use your files and API keys.",
        "listing:completion": "Print a script that gives your shell tab completion.",
    },
    "Services": {
        "worker:worker": "Work on the jobs of every run in this Redis.",
        "cache:cache": "Measure, check, prune, export or import what is stored.",
        "serve:serve": "Watch, read, compare and label runs in the browser; serve the metrics.",
        "services:simulator": "Serve the simulated models.",
        "services:down": "Stop the private Redis and all that runs in the background.",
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
    from evalq.runner.cli.output import note, print_json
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
    note(f"Error: {message}", "red")
    if "--json" in _own_words():
        print_json({"error": message})
    sys.exit(status)

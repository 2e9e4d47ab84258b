"""`evalq.ask`."""

import os
from collections.abc import Iterable, Mapping
from pathlib import Path

from evalq.providers.errors import InputError
from evalq.runner.api.apps import Models, read_models
from evalq.runner.api.blocking import blocking
from evalq.runner.api.display import Display
from evalq.runner.api.eval_run import EvalRun
from evalq.runner.api.functions import attend, settings_with
from evalq.runner.api.inputs import FilePath, Names, options_from
from evalq.runner.usecases.ask import ask as ask_models
from evalq.runner.usecases.options import RunOptions


def ask(
    question: str,
    models: Models,
    *,
    files: FilePath | Iterable[FilePath] = (),
    system: str | None = None,
    set: Names | Mapping[str, object] = (),
    without: Names = (),
    fresh: bool = False,
    budget: float | None = None,
    simulate: bool = False,
    name: str | None = None,
    progress: bool = True,
) -> EvalRun:
    """Asks each model one question, with any images or PDFs in `files`. Replies are cached.

    The run's `replies` has each model's text, and its `rows()` have the cost and the time.
    """
    __tracebackhide__ = True
    if not isinstance(question, str):
        raise InputError(f"The question is a {type(question).__name__}. Give text.")
    names, functions = read_models(models)
    settings, display = settings_with(functions, detach=False), Display(progress)
    options = {"models": names, "without": without, "system": system, "set": set, "name": name}
    spending = {"fresh": fresh, "budget": budget, "simulate": simulate}
    chosen = options_from({**options, **spending}, RunOptions)
    paths = list(map(Path, [files] if isinstance(files, str | os.PathLike) else files))
    return blocking(
        attend(ask_models(settings, question, paths, chosen, display), settings, display)
    )

"""Lets a Python program pass its own functions as models."""

import asyncio
import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any, TypeAlias

from evalq.providers.apps.entry import OwnApp, read_entry
from evalq.providers.errors import InputError


class AppFunction:
    """A function with the settings that an app has in evalq.toml.

    `evalq.app(answer, name="bot", version="2", timeout_s=30, concurrency=4)`
    """

    def __init__(self, function: Callable[..., Any], name: str | None, settings: dict[str, Any]):
        if not callable(function):
            raise InputError(f"An app is a function, and this is a {type(function).__name__}.")
        self.function, self.settings = function, settings
        inner = function.func if isinstance(function, partial) else function
        self.name = name or getattr(inner, "__name__", type(inner).__name__).strip("<>")


OneModel: TypeAlias = str | Callable[..., Any] | AppFunction
Models: TypeAlias = OneModel | Sequence[OneModel] | Mapping[str, Callable[..., Any] | AppFunction]


def app(function: Callable[..., Any], *, name: str | None = None, **settings: Any) -> AppFunction:
    """Gives a function a `name`, or settings such as `version`, `timeout_s` and `concurrency`."""
    return AppFunction(function, name, settings)


def read_models(
    models: Models | None, loop: asyncio.AbstractEventLoop | None = None
) -> tuple[list[object], dict[str, OwnApp]]:
    """Returns the models' names, and the functions by name. Async functions will run on `loop`."""
    listed: Iterable[object]
    if isinstance(models, Mapping):
        listed = [_as_app(each, name) for name, each in models.items()]
    elif isinstance(models, str) or callable(models) or not isinstance(models, Iterable):
        listed = [models] if models else []
    else:
        listed = models
    names: list[object] = []
    functions: dict[str, OwnApp] = {}
    for each in listed:
        if not (callable(each) or isinstance(each, AppFunction)):
            names.append(each)
            continue
        given = _as_app(each, None)
        if given.name in functions:
            raise InputError(
                f'Two functions are named {given.name}. Name them: models={{"old": f, "new": g}}.'
            )
        if given.name == "lambda" and given.settings.keys() & {"version", "version_env"}:
            raise InputError(
                "A lambda has no name, so it would share cached replies with other lambdas. Give "
                "it a `name` too."
            )
        table = {"python": _reference(given.function)} | given.settings
        entry = read_entry(given.name, table, f"The function {given.name}")
        functions[given.name] = OwnApp(entry, Path.cwd(), given.function, loop)
        names.append(given.name)
    return names, functions


def _as_app(given: Any, name: str | None) -> AppFunction:
    if isinstance(given, AppFunction):
        return AppFunction(given.function, name or given.name, given.settings)
    return AppFunction(given, name, {})


def _reference(function: Callable[..., Any]) -> str:
    """Names the function as FILE:NAME if another process could load it, else as MODULE:NAME."""
    home, name = getattr(function, "__module__", None), getattr(function, "__name__", "")
    module = sys.modules.get(home or "")
    file = getattr(module, "__file__", None)
    if file and home != "__main__" and getattr(module, name, None) is function:
        return f"{Path(file).resolve()}:{name}"
    return f"{home}:{name if name.isidentifier() else 'function'}"

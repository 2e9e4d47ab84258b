"""The child process of a suite's Python tools.

It loads the user's file once, and then forks for each reading. So a reading starts in a few
milliseconds, and nothing that its tools do, to a global variable or by crashing, reaches another.
"""

import asyncio
import gc
import inspect
import os
import re
import signal
import socket
import sys
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cache
from typing import Any, get_type_hints

import msgspec
from pydantic import PydanticUserError, TypeAdapter, ValidationError
from pydantic.json_schema import GenerateJsonSchema
from pydantic_core import to_json

from evalq.providers import child
from evalq.providers.errors import InputError
from evalq.providers.loading import described, load_reference, trace_of
from evalq.providers.messages import Tool

STATE = "state"

_NAME = re.compile(r"[A-Za-z][A-Za-z0-9_]{0,63}")
_LIBRARIES = {*sys.stdlib_module_names, "pydantic", "msgspec"}


class _WithoutTitles(GenerateJsonSchema):
    def field_title_should_be_set(self, schema: object) -> bool:
        return False  # A title only repeats the parameter's name, in every request.


class _ToolClass:
    def __init__(self, reference: str) -> None:
        self.made_by: Any = load_reference(reference)
        if not inspect.isclass(self.made_by):
            raise InputError(f"{reference} is not a class. Put the tools in one, as its methods.")
        self.takes_item = _takes_item(self.made_by, reference)
        self.tools: list[Tool] = []
        self.validators: dict[str, TypeAdapter[Any]] = {}
        for name, method in _public_methods(self.made_by):
            try:
                self._add(name, method)
            except (ValueError, NameError, PydanticUserError) as error:
                why = str(error).partition(". ")[0].partition("\n")[0]
                raise InputError(
                    f"{reference}: `{name}` cannot be a tool: {why}. Give its parameters types "
                    f"that JSON can hold, or name it `_{name}` to keep it from the model."
                ) from None

    def _add(self, name: str, method: Callable[..., Any]) -> None:
        if not _NAME.fullmatch(name):
            raise ValueError("a tool's name has up to 64 ASCII letters, digits and underscores")
        self.validators[name] = validator = _validator(method)
        schema = validator.json_schema(schema_generator=_WithoutTitles)
        self.tools.append(Tool(name, inspect.getdoc(method) or "", schema))


def _takes_item(made_by: type, reference: str) -> bool:
    parameters = inspect.signature(made_by).parameters
    for name, each in parameters.items():
        is_many = each.kind in (each.VAR_POSITIONAL, each.VAR_KEYWORD)
        if name != "item" and each.default is each.empty and not is_many:
            raise InputError(
                f"{reference} needs `{name}`, which evalq cannot give. Let it take `item`, which "
                "holds the item's columns."
            )
    return "item" in parameters


def _public_methods(made_by: type) -> Iterator[tuple[str, Callable[..., Any]]]:
    """The user's own methods, in the order in which they were written, and without `self`."""
    own = (it for it in made_by.__mro__ if it is made_by or _package(it) not in _LIBRARIES)
    members = {name: it for base in reversed([*own]) for name, it in vars(base).items()}
    for name, member in members.items():
        is_method = isinstance(member, classmethod) or inspect.isfunction(inspect.unwrap(member))
        if is_method and not name.startswith("_") and name != STATE:
            yield name, member.__get__(object(), made_by)


def _package(base: type) -> str:
    return base.__module__.partition(".")[0]


def _validator(method: Callable[..., Any]) -> TypeAdapter[Any]:
    """Checks a call's arguments against the method's types, and returns them converted."""

    def arguments(**given: Any) -> dict[str, Any]:
        return given

    hints = get_type_hints(method, include_extras=True)
    parameters = [
        each if each.kind is each.VAR_KEYWORD else each.replace(kind=each.KEYWORD_ONLY)
        for each in inspect.signature(method).parameters.values()
        if each.kind is not each.VAR_POSITIONAL
    ]
    arguments.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    arguments.__annotations__ = {each.name: hints.get(each.name, Any) for each in parameters}
    return TypeAdapter(arguments)  # type: ignore[arg-type]


_loaded = cache(_ToolClass)


def describe(reference: str) -> list[Tool]:
    """Loads the class, and returns its tools. It raises InputError, and makes no instance."""
    return _loaded(reference).tools


class _Reading:
    """One instance of the class. The parent calls these methods by name."""

    def __init__(self) -> None:
        self._loop = asyncio.new_event_loop()
        asyncio.set_event_loop(self._loop)

    def make(self, reference: str, item: dict[str, Any]) -> None:
        self._class = loaded = _loaded(reference)
        self._instance = loaded.made_by(item=item) if loaded.takes_item else loaded.made_by()

    def call(self, name: str, given: dict[str, Any]) -> tuple[str, bool]:
        """Returns the result as text, and whether it is an error."""
        try:
            arguments = self._class.validators[name].validate_python(given)
        except ValidationError as error:
            faults = (f"{'.'.join(map(str, it['loc']))}: {it['msg']}" for it in error.errors())
            return f"the arguments are wrong. {'; '.join(faults)}", True
        try:
            value = self._awaited(_called(getattr(self._instance, name), arguments))
        except Exception as error:
            # No file or line is named, or each edit of the file would change the later prompts.
            return _encodable(f"{type(error).__name__}: {error}"), True
        if isinstance(value, bytes):
            return value.decode(errors="replace"), False
        if value is None or isinstance(value, str):
            return _encodable(value or ""), False
        return _as_json(value).decode(), False

    def state(self) -> dict[str, Any]:
        """What the tools add to the reply's `extra`."""
        if not (hasattr(type(self._instance), STATE) or hasattr(self._instance, STATE)):
            return {}
        state = getattr(self._instance, STATE)
        value = self._awaited(state()) if callable(state) else state
        return {STATE: msgspec.json.decode(_as_json(value))}

    def _awaited(self, value: Any) -> Any:
        return self._loop.run_until_complete(value) if inspect.isawaitable(value) else value


def _called(method: Callable[..., Any], arguments: dict[str, Any]) -> Any:
    """A generator is run to its end here, so that what it raises goes back to the model too."""
    parameters = inspect.signature(method).parameters.values()
    unnamed = [arguments.pop(it.name) for it in parameters if it.kind is it.POSITIONAL_ONLY]
    value = method(*unnamed, **arguments)
    return list(value) if inspect.isgenerator(value) else value


def _as_json(value: object) -> bytes:
    return to_json(value, inf_nan_mode="null", fallback=_plain)


def _plain(value: Any) -> Any:
    if isinstance(value, msgspec.Struct):
        return msgspec.structs.asdict(value)
    return value.tolist() if hasattr(value, "tolist") else str(value)  # The former is for NumPy.


def _encodable(text: str) -> str:
    return text.encode(errors="replace").decode()


def serve() -> None:
    """The first request loads the class. After that, each socket that arrives is a reading."""
    link, requests = child.connect_to_parent()
    link.sendall(child.packed(None) + child.answer_to(*next(requests)))
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)  # The system then reaps the forks.
    gc.freeze()  # So that the forks do not each copy the memory that they share.
    while descriptors := socket.recv_fds(link, 1, 1)[1]:
        with socket.socket(fileno=descriptors[0]) as connection:
            if not os.fork():
                signal.signal(signal.SIGCHLD, signal.SIG_DFL)
                connection.set_inheritable(False)
                with suppress(BaseException):
                    _serve_reading(connection)
                    gc.collect()  # This lets the instance remove its temporary files.
                os._exit(0)


def _serve_reading(connection: socket.socket) -> None:
    """Each answer is whether the request failed, and its result or the reason."""
    reading = _Reading()
    connection.sendall(child.packed((False, os.getpid())))
    for method, arguments in child.messages(connection.makefile("rb")):
        try:
            answer = False, getattr(reading, method)(*arguments)
        except BaseException as error:  # Also `sys.exit`.
            answer = True, f"{described(error)}\n{trace_of(error)}"
        connection.sendall(child.packed(answer))

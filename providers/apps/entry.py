"""An app's entry in the settings. Only a process that has read the entry may run the app."""

import re
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, Literal, NamedTuple

import msgspec

from evalq.providers.config import CallSettings, check_variables, full_url
from evalq.providers.errors import InputError
from evalq.providers.keys import digest
from evalq.providers.model import AppKind
from evalq.providers.toml_files import checked

INPUTS = ("prompt", "messages", "item", "tools", "schema", "session", "relay")

_FUNCTION = re.compile(r".+:[^\W\d][\w.]*")
_NAME = re.compile(r"(?!all$|run:)[^,*?\[@]+")
_ONLY_FOR: dict[str, tuple[AppKind, ...]] = {
    "body": ("url", "command"),
    "relay": ("command",),
    **dict.fromkeys(("method", "headers", "header_env", "api_key_env"), ("url",)),
    **dict.fromkeys(("params", "quirks", "stream", "silence_s"), ()),
}
_INSTEAD_OF_RELAY = {
    "python": ", and give the function a parameter named `relay`",
    "url": ", and put {{ relay.base_url }} and {{ relay.api_key }} in its `body` or `headers`",
}


class AppEntry(CallSettings, kw_only=True):
    url: str | None = None
    python: str | None = None
    command: tuple[str, ...] | None = None
    method: Literal["POST", "GET", "PUT"] = "POST"
    body: Any = None
    headers: dict[str, str] = {}
    header_env: dict[str, str] = {}
    api_key_env: str | None = None
    relay: bool = False  # The command's own model calls go through evalq.
    # The rest are JMESPath expressions that pick values out of the response.
    reply: str | None = None
    tool_calls: str | None = None
    cost_usd: str | None = None
    keep: dict[str, str] = {}

    @property
    def kind(self) -> AppKind:
        return "url" if self.url else "command" if self.command else "python"

    @property
    def secret_variables(self) -> list[str]:
        return [name for name in (self.api_key_env, *self.header_env.values()) if name]


class RelayAddress(dict[str, str]):
    """Where an app sends its own model calls for one reading. It works as `OpenAI(**relay)` too."""

    @property
    def base_url(self) -> str:
        return self["base_url"]

    @property
    def api_key(self) -> str:
        return self["api_key"]


class OwnApp(NamedTuple):
    """An app that this process may call, with all that it takes to call it."""

    entry: AppEntry
    folder: Path  # The app's working folder, to which its paths are relative.
    function: Callable[..., Any] | None = None  # Set if a Python program passed the function.
    loop: Any = None  # The event loop that such a function belongs to, if there is one.
    variables: Mapping[str, str] = {}  # Added to the environment of its process.
    # For one call of an app that uses the relay: its address, and a command's whole environment.
    relay: RelayAddress | None = None
    environment: Mapping[str, str] | None = None

    @property
    def file(self) -> Path | None:
        """The function's file, if another process could load the function from it."""
        path = Path((self.entry.python or "").rpartition(":")[0])
        return path if path.is_absolute() else None

    @property
    def address(self) -> str:
        """A hash that identifies the app in runs and cache keys, but cannot be used to call it."""
        entry = self.entry
        called = [entry.url, entry.python, entry.command, entry.method, entry.body, entry.headers]
        called += ["relay"] if entry.relay else []
        return f"app:{digest(msgspec.json.encode(called, order='sorted'))}"


def read_entry(name: str, table: dict[str, Any], place: str) -> AppEntry:
    entry = checked(table, AppEntry, place)
    if not _NAME.fullmatch(name):
        raise InputError(
            f"{place}: {name!r} cannot be an app's name, because --models could not refer to it. "
            "Rename it."
        )
    if sum(map(bool, (entry.url, entry.python, entry.command))) != 1:
        raise InputError(f"{place}: an app needs exactly one of `url`, `python` and `command`.")
    for key, kinds in _ONLY_FOR.items():
        if key in table and entry.kind not in kinds:
            advice = f"Remove it{_INSTEAD_OF_RELAY[entry.kind] if key == 'relay' else ''}."
            raise InputError(f"{place}: `{key}` does nothing beside `{entry.kind}`. {advice}")
    if entry.python and not _FUNCTION.fullmatch(entry.python):
        raise InputError(f'{place}: name the file and the function, as python = "app.py:answer".')
    if entry.method == "GET" and entry.body is not None:
        raise InputError(f"{place}: a GET has no `body`. Put it in `url`, as ?q={{{{ prompt }}}}.")
    if any("{{" in argument for argument in entry.command or ()):
        raise InputError(
            f"{place}: `command` cannot be a template. It gets JSON on stdin; see `body`."
        )
    if entry.url:
        _check_url(entry.url, place)
    check_variables(filter(None, [entry.api_key_env]), [*entry.headers, *entry.header_env], place)
    _check_paths(entry, place)
    return entry


def _check_url(url: str, place: str) -> None:
    if not (parts := full_url(url)) or "{" in parts.netloc:
        raise InputError(
            f"{place}: write `url` in full, such as http://127.0.0.1:8000/ask. "
            "Only its path and query may be templates."
        )
    if "@" in parts.netloc:
        raise InputError(
            f"{place}: `url` holds a password. Put it in a variable, and name that in "
            "`api_key_env` or `header_env`."
        )


def _check_paths(entry: AppEntry, place: str) -> None:
    paths = {"reply": entry.reply, "tool_calls": entry.tool_calls, "cost_usd": entry.cost_usd}
    paths |= {f"keep.{name}": path for name, path in entry.keep.items()}
    for key, path in paths.items():
        if path is not None:
            import jmespath

            try:
                jmespath.compile(path)
            except jmespath.exceptions.JMESPathError:
                raise InputError(
                    f"{place}: `{key}` is {path!r}, which is not JMESPath. Write it like "
                    'data.answer, choices[0].text or "a-key".'
                ) from None

"""The apps that this process may call: those of its settings, and those that its user named."""

import re
import secrets
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import msgspec

from evalq.providers.apps.entry import AppEntry, OwnApp
from evalq.providers.errors import InputError
from evalq.providers.keys import digest
from evalq.providers.model import NO_PROTOCOL, App, Model, Quirks
from evalq.providers.typed_paths import typed_path
from evalq.providers.untrusted import UntrustedFolder

_PROVIDER = "app"
_FILE_AND_FUNCTION = re.compile(r"(.+\.py)(:[^\W\d][\w.]*)?")


@dataclass(frozen=True, repr=False)
class KnownApps:
    named: Mapping[str, OwnApp]
    env: Mapping[str, str]
    # A folder that records each FILE.py:NAME that the user ran, so that `resume` finds it again.
    notes: Path | None = None
    untrusted: UntrustedFolder | None = None

    def has(self, name: str) -> bool:
        return name in self.named or bool(_FILE_AND_FUNCTION.fullmatch(name))

    def model(self, name: str) -> Model:
        """The app of that name. A function's file is loaded, to see which inputs it takes."""
        return self._model(name, self.named.get(name) or _in_file(name))

    def again(self, earlier: Model) -> Model:
        """Looks an earlier run's app up in today's settings, since a run holds no code."""
        if own := self.named.get(earlier.name) or self._noted(earlier):
            return self._model(earlier.name, own)
        raise InputError(
            f"{earlier.name} is an app that today's settings lack, and code is never taken from a "
            "run. Name it with --models, or add it to evalq.toml."
        )

    def todays(self, model: Model) -> OwnApp | None:
        """The app that a run's model stands for, if this process has it at the same address."""
        own = self.named.get(model.name)
        if own is None or own.address != model.base_url:
            own = self._noted(model)
        return own and self._with_variables(own)

    def missing_key(self, name: str) -> str | None:
        entry = self.named[name].entry if name in self.named else AppEntry()
        return next((each for each in entry.secret_variables if each not in self.env), None)

    def _model(self, name: str, own: OwnApp) -> Model:
        from evalq.providers.apps.inputs import inputs_of

        entry = own.entry
        version = entry.required_version(self.env, name)
        # The folder joins the cache keys, since two projects may each have an app.py at version 1.
        home = "" if entry.url else digest(bytes(own.folder))
        app = App(
            kind=entry.kind,
            takes=inputs_of(name, self._with_variables(own)),
            scope=home if version else secrets.token_hex(8),
            reply=entry.reply,
            tool_calls=entry.tool_calls,
            keep=entry.keep,
        )
        self._note(name, own)
        return Model(
            name=name,
            provider=_PROVIDER,
            protocol=NO_PROTOCOL,
            base_url=own.address,
            id=name,
            quirks=Quirks(batch=False),
            price=entry.price,
            vendor=_PROVIDER,
            version=version,
            app=app,
        )

    def _with_variables(self, own: OwnApp) -> OwnApp:
        if self.untrusted is None:
            return own
        return own._replace(variables=self.untrusted.variables_for(own.file or own.folder))

    def _note(self, name: str, own: OwnApp) -> None:
        is_argument = own.function is not None or name not in self.named
        if self.notes and is_argument and own.file:
            self.notes.mkdir(parents=True, exist_ok=True)
            note = self.notes / digest(f"{name} {own.address}".encode())
            note.write_bytes(msgspec.json.encode([own.entry, str(own.folder)]))

    def _noted(self, model: Model) -> OwnApp | None:
        if self.notes:
            note = self.notes / digest(f"{model.name} {model.base_url}".encode())
            with suppress(OSError, msgspec.DecodeError):
                entry, folder = msgspec.json.decode(note.read_bytes(), type=tuple[AppEntry, str])
                return OwnApp(entry, Path(folder))
        return None


def _in_file(reference: str) -> OwnApp:
    found = _FILE_AND_FUNCTION.fullmatch(reference)
    if not (found and found[2]):
        raise InputError(f"{reference}: name the function too, as in {reference}:answer.")
    path = typed_path(found[1]).resolve()
    return OwnApp(AppEntry(python=f"{path}{found[2]}"), Path.cwd())

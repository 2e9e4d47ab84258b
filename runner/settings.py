"""Today's settings, from the environment and from `.env` in the working folder."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

from dotenv import dotenv_values
from platformdirs import user_data_path

from evalq.providers import price_list
from evalq.providers.apps.entry import OwnApp
from evalq.providers.catalog import Catalog
from evalq.providers.errors import InputError

_copied_from_file: dict[str, str] = {}


@dataclass(frozen=True)
class Settings:
    env: Mapping[str, str] = field(repr=False)
    functions: Mapping[str, OwnApp] = field(default_factory=dict)  # That a program has passed.

    @classmethod
    def load(cls) -> "Settings":
        try:
            from_file = dotenv_values(".env", encoding="utf-8-sig")
        except UnicodeDecodeError as error:
            raise InputError(".env is not UTF-8 text. Save it as UTF-8.") from error
        # A notebook outlives an edit to the file, such as a mended key.
        for name, copied in list(_copied_from_file.items()):
            if os.environ.get(name) == copied != from_file.get(name):
                os.environ.pop(name, None)
        # Proxy variables in the file must reach the HTTP client and child processes too.
        for name, value in from_file.items():
            if value and not os.environ.get(name):
                os.environ[name] = _copied_from_file[name] = value
        return cls({name: value for name, value in os.environ.items() if value})

    @property
    def home(self) -> Path:
        named = self.env.get("EVALQ_HOME")
        return Path(named).expanduser().resolve() if named else user_data_path("evalq")

    @property
    def shared_redis_url(self) -> str | None:
        return self.env.get("EVALQ_REDIS_URL")

    @property
    def replies_url(self) -> str | None:
        return self.env.get("EVALQ_REPLIES_URL")

    def without_replies_url(self) -> "Settings":
        """So that the store opens whichever place it has."""
        return replace(self, env={**self.env, "EVALQ_REPLIES_URL": ""})

    @property
    def simulator_url(self) -> str | None:
        return self.env.get("EVALQ_SIMULATOR_URL")

    def redis_in_words(self, address: str) -> str:
        return address if self.shared_redis_url else f"private, in {self.home}"

    @cached_property
    def catalog(self) -> Catalog:
        named = self.env.get("EVALQ_CONFIG")
        config = Path(named or "evalq.toml").expanduser()
        if named and not config.is_file():
            raise InputError(f"EVALQ_CONFIG names {config}, which is no file. Correct or unset it.")
        price_list.keep_at(self.home / "prices.json")
        catalog = Catalog.load(config if config.is_file() else None, self.env)
        return catalog.with_apps(self.functions, notes=self.home / "apps")

"""Today's settings, from the environment and from `.env` in the working folder."""

import sys
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from urllib.parse import urlsplit

from platformdirs import user_data_path

from evalq.providers import price_list
from evalq.providers.apps.entry import OwnApp
from evalq.providers.catalog import Catalog
from evalq.providers.errors import InputError
from evalq.providers.typed_paths import typed_path
from evalq.providers.untrusted import UntrustedFolder, is_on_this_machine
from evalq.runner.settings import env_file, trusted_folders


@dataclass(frozen=True)
class Settings:
    env: Mapping[str, str] = field(repr=False)
    functions: Mapping[str, OwnApp] = field(default_factory=dict)  # Apps passed from Python.
    untrusted: UntrustedFolder | None = None  # The working folder, unless the user trusts it.

    @classmethod
    def load(cls) -> "Settings":
        try:
            trusted = trusted_folders.is_trusted(Path())
        except FileNotFoundError:  # The working folder was deleted, so it has no settings.
            trusted = True
        env, untrusted = env_file.load(trusted=trusted)
        return cls(env, untrusted=untrusted)

    @property
    def home(self) -> Path:
        if named := self.env.get("EVALQ_HOME"):
            return typed_path(named).resolve()
        data = self.env.get("XDG_DATA_HOME")
        return Path(data, "evalq") if data and sys.platform == "linux" else user_data_path("evalq")

    @property
    def shared_redis_url(self) -> str | None:
        """The shared Redis's URL. An untrusted folder may not name a remote one, because its owner
        could read the prompts and queue calls that the user pays for."""
        return self._store_url("EVALQ_REDIS_URL")

    @property
    def replies_url(self) -> str | None:
        return self._store_url("EVALQ_REPLIES_URL")

    def without_replies_url(self) -> "Settings":
        """Return a copy without EVALQ_REPLIES_URL, so that the store uses its recorded place."""
        return replace(self, env={**self.env, "EVALQ_REPLIES_URL": ""})

    def redis_in_words(self, address: str) -> str:
        return address if self.shared_redis_url else f"private, in {self.home}"

    @cached_property
    def catalog(self) -> Catalog:
        named = self.env.get("EVALQ_CONFIG")
        config = typed_path(named or "evalq.toml")
        if named and not config.is_file():
            raise InputError(
                f"EVALQ_CONFIG names {config}, which is not a file. Correct or unset it."
            )
        price_list.keep_at(self.home / "prices.json")
        catalog = Catalog.load(config if config.is_file() else None, self.env, self.untrusted)
        return catalog.with_apps(self.functions, notes=self.home / "apps")

    def _store_url(self, name: str) -> str | None:
        url, folder = self.env.get(name), self.untrusted
        if folder is None:
            return url
        if url and name not in folder.shell and not is_on_this_machine(url):
            has_credentials = folder.holds_credentials or name not in folder.own
            if has_credentials or (url.startswith("s3:") and folder.uses_users_login("aws")):
                raise InputError(
                    f"This folder's .env sets {name} to {urlsplit(url).hostname}, which would get "
                    f"your prompts and replies, and the use of your credentials. {folder.advice}"
                )
        # If the endpoint were only ignored, the bucket's name would mean a stranger's bucket at
        # Amazon.
        endpoints = {"AWS_ENDPOINT_URL", "AWS_ENDPOINT_URL_S3"} & {
            *folder.held_back,
            *folder.ignored,
        }
        if url and url.startswith("s3:") and endpoints:
            raise InputError(
                f"This folder's .env sets {min(endpoints)}, which would get your replies and your "
                f"AWS credentials. {folder.advice}"
            )
        return url


def programs_folder(home: Path) -> Path:
    """Where evalq installs Redis and bubblewrap, and from where it runs them.

    A data folder that an untrusted `.env` names could have come with programs of its own.
    """
    settings = Settings.load()
    return trusted_folders.shells_home() if settings.untrusted and home == settings.home else home

"""Reads `evalq.toml` and the built-in `catalog.toml`, which have the same format."""

import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Annotated, Any, NamedTuple, get_args
from urllib.parse import SplitResult, urlsplit
from zoneinfo import ZoneInfo

from msgspec import Meta, Struct

from evalq.providers.errors import InputError
from evalq.providers.known_secrets import name_of_secret_in
from evalq.providers.model import SIMULATOR, Cloud, Limits, Params, Price, Protocol, Quirks
from evalq.providers.toml_files import checked, read_toml, suggest

_BUILT_IN = Path(__file__).with_name("catalog.toml")
_ENDPOINT = re.compile(r"/(chat/completions|responses|messages)/?$")
_HEADER_NAME = re.compile(r"[A-Za-z0-9_.-]+")
_SECTIONS = ("providers", "models")
_APP_KEYS = ("url", "python", "command")
_Positive = Annotated[float, Meta(gt=0, le=1e12)]
_Count = Annotated[int, Meta(ge=1, le=10**12)]


class CallSettings(Struct, kw_only=True, forbid_unknown_fields=True):
    rpm: _Positive | None = None
    tpm: _Positive | None = None
    rpd: _Count | None = None
    concurrency: _Count | None = None
    timeout_s: Annotated[float, Meta(gt=0, le=86400)] | None = None
    silence_s: Annotated[float, Meta(gt=0, le=86400)] | None = None
    stream: bool | None = None
    max_attempts: Annotated[int, Meta(ge=1, le=100)] | None = None
    price: Price | None = None
    params: Params = Params()
    quirks: dict[str, Any] = {}
    version: str | int | None = None
    version_env: str | None = None

    def version_in(self, env: Mapping[str, str]) -> str | None:
        """The value of the `version_env` variable if it is set, and otherwise `version`."""
        written = "" if self.version is None else str(self.version)
        return env.get(self.version_env or "", "").strip() or written or None

    def required_version(self, env: Mapping[str, str], name: str) -> str | None:
        if self.version_env and not self.version_in(env):
            raise InputError(
                f"{name} takes its version from {self.version_env}, which is not set. Set it, or "
                "remove `version_env`."
            )
        if secret := name_of_secret_in(self.version_in(env) or ""):
            raise InputError(
                f"The version of {name} holds {secret}, and a version is stored with every run. "
                "Name another variable in `version_env`."
            )
        return self.version_in(env)

    @property
    def limits(self) -> Limits:
        return Limits(self.rpm, self.tpm, self.rpd, self.concurrency)


class ProviderEntry(CallSettings, kw_only=True):
    protocol: Protocol
    base_url: str = ""
    base_url_env: str | None = None
    base_url_suffix: str = ""  # Added to the value of `base_url_env`.
    api_key_env: str | tuple[str, ...] = ()  # Of several variables, the first that is set is used.
    api_key_optional: bool = False
    header_env: dict[str, str] = {}  # Headers to send, each with the variable that holds it.
    credentials: Cloud | None = None  # The cloud whose login signs calls if no API key is set.
    # Use that login only if a variable or a file shows one. Never ask the machine's own identity.
    credentials_if_set_up: bool = False
    protocol_of: dict[str, Protocol] = {}  # Overrides `protocol` for the ids that match a glob.
    judge: str | None = None  # The id of the model that judges when the user names none.
    second_judge: str | None = None  # The id of the judge when that model is itself being tested.
    trial: str | None = None  # The id of a cheap model, which `doctor` calls to test the API key.

    @property
    def key_variables(self) -> tuple[str, ...]:
        return (self.api_key_env,) if isinstance(self.api_key_env, str) else self.api_key_env

    def key_variable_in(self, env: Mapping[str, str]) -> str | None:
        return next((name for name in self.key_variables if env.get(name)), None)


class ModelEntry(CallSettings, kw_only=True):
    id: str | None = None
    protocol: Protocol | None = None
    pool: str | None = None
    vision: bool = True
    vendor: str | None = None
    openrouter: str | None = None  # Its id at OpenRouter, for users without the vendor's API key.
    retired: str | None = None  # If set, `all` leaves the model out and gives this reason.
    superseded: bool = False  # Its maker has released a newer model to replace it.
    same_as: str | None = None  # The model that answers calls to this id.


class Family(Struct, forbid_unknown_fields=True):
    """Quirks for every model whose id matches one of these globs, at any provider."""

    ids: tuple[str, ...]
    quirks: dict[str, Any]
    protocols: tuple[Protocol, ...] = get_args(Protocol)


class Config(NamedTuple):
    providers: dict[str, ProviderEntry]
    models: dict[str, ModelEntry]
    families: list[Family]
    built_in_quirks: dict[str, dict[str, Any]] = {}  # Each provider's, without the user's changes.
    apps: dict[str, dict[str, Any]] = {}  # The apps' tables, not yet validated.
    own: frozenset[str] = frozenset()  # The providers and models that the user's file names.

    def entry(self, name: str) -> ModelEntry:
        """An id that the catalog lacks gets default settings, so that new models work at once."""
        return self.models.get(name) or ModelEntry()


def read_config(path: Path | None) -> Config:
    """The built-in catalog, with each setting in the user's file overriding the built-in one."""
    built_in, own = _built_in(), _read_own(path) if path else {}
    providers, models, apps = {}, {}, {}
    for name, table in _overlaid(built_in, own, "providers").items():
        place = f"{path}, [providers.{name}]"
        providers[name] = checked(table, ProviderEntry, place)
        if name in own.get("providers", ()):
            _check_provider(name, providers[name], own["providers"][name], place)
    for name, table in _overlaid(built_in, own, "models").items():
        place = f'{path}, [models."{name}"]'
        if not table.keys().isdisjoint(_APP_KEYS):
            apps[name] = own["models"][name]
            continue
        provider, _, model_id = name.partition("/")
        if not model_id:
            raise InputError(
                f'{place}: write the name in quotes, as [models."PROVIDER/ID"]. '
                "An app of your own has `url`, `python` or `command`."
            )
        if provider not in (*providers, SIMULATOR):
            raise InputError(
                f"{place}: there is no provider {provider}. {suggest(provider, providers)}"
            )
        models[name] = checked(table, ModelEntry, place)
        _check_quirks(models[name].quirks, place)
    families = checked(built_in["families"], list[Family], str(_BUILT_IN))
    quirks = {name: table.get("quirks", {}) for name, table in built_in["providers"].items()}
    written = frozenset(name for tables in own.values() for name in tables)
    return Config(providers, models, families, quirks, apps, written)


def full_url(url: str) -> SplitResult | None:
    with suppress(ValueError):
        parts = urlsplit(url)
        if parts.scheme in ("http", "https") and parts.hostname and parts.port != 0:
            return parts
    return None


def check_base_url(url: str, place: str) -> None:
    if not (parts := full_url(url)):
        raise InputError(f"{place}: write the base URL in full, such as http://127.0.0.1:8000/v1.")
    if ending := _ENDPOINT.search(parts.path):
        raise InputError(f"{place}: evalq adds {ending[0]} to the base URL itself. Leave it off.")
    if "@" in parts.netloc or "key=" in parts.query.lower():
        raise InputError(
            f"{place}: the base URL is stored with every run, so it must hold no secret. Put the "
            "API key in a variable, and name that in `api_key_env`."
        )


@cache
def _built_in() -> dict[str, Any]:
    return read_toml(_BUILT_IN)


def _read_own(path: Path) -> dict[str, Any]:
    own = read_toml(path)
    for key, tables in own.items():
        if key not in _SECTIONS:
            raise InputError(f"{path}: unknown setting `{key}`. {suggest(key, _SECTIONS)}")
        if not isinstance(tables, dict):
            raise InputError(f"{path}: write `{key}` as tables, such as [{key}.NAME].")
        for name, table in tables.items():
            if not isinstance(table, dict):
                raise InputError(f'{path}: write `{name}` as a table, [{key}."{name}"].')
            # Read `version = 1.10` as text, or it would share its cached replies with 1.1.
            if isinstance(table.get("version"), float):
                table["version"] = read_toml(path, parse_float=str)[key][name]["version"]
    return own


def _overlaid(built_in: dict[str, Any], own: dict[str, Any], section: str) -> dict[str, Any]:
    tables = dict(built_in[section])
    for name, table in own.get(section, {}).items():
        base = tables.get(name, {})
        tables[name] = _inherited(base, table, section) | table
        if "quirks" in base and isinstance(table.get("quirks"), dict):
            tables[name]["quirks"] = base["quirks"] | table["quirks"]
    return tables


def _inherited(base: dict[str, Any], table: dict[str, Any], section: str) -> dict[str, Any]:
    """What a user's table gets without writing it. A cloud login does not follow a new address."""
    lost = {"base_url_env", "credentials"} if "base_url" in table else set()
    if "credentials" in table:
        lost.add("credentials_if_set_up")
    kept = {key: value for key, value in base.items() if key not in lost}
    is_bedrock = section == "providers" and (base | table).get("protocol") == "bedrock-converse"
    if is_bedrock and "credentials" not in kept | table and "api_key_env" not in table:
        return kept | {"credentials": "aws", "credentials_if_set_up": True}
    return kept


def _check_provider(name: str, entry: ProviderEntry, written: dict[str, Any], place: str) -> None:
    if name == SIMULATOR or "/" in name:
        raise InputError(f"{place}: a provider cannot be named {name}. Rename it.")
    if "base_url" in written or not (entry.base_url or entry.base_url_env or entry.credentials):
        check_base_url(entry.base_url, f"{place}, base_url")
    check_variables(entry.key_variables, entry.header_env, place)
    _check_quirks(entry.quirks, place)


def check_variables(of_keys: Iterable[str], headers: Iterable[str], place: str) -> None:
    if not all(variable.isidentifier() for variable in of_keys):
        raise InputError(f"{place}: `api_key_env` takes a variable's name, not the API key itself.")
    for header in headers:
        if not _HEADER_NAME.fullmatch(header):
            raise InputError(f"{place}, header_env: write `{header}` as a header, such as X-Team.")


def _check_quirks(table: dict[str, Any], place: str) -> None:
    if "quota_timezone" in table:
        try:
            ZoneInfo(table["quota_timezone"])
        except (KeyError, ValueError, TypeError, OSError):
            raise InputError(f"{place}: write quota_timezone like America/New_York.") from None
    checked(table, Quirks, f"{place}, quirks")

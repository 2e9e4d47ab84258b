"""Today's providers, models and apps: turns a name into a model, and says if it can be used."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from functools import cached_property
from math import inf
from pathlib import Path
from typing import Any

import msgspec

from evalq.providers import known_secrets
from evalq.providers.access import app_access, base_url, cloud_of, provider_access
from evalq.providers.apps.entry import OwnApp, read_entry
from evalq.providers.apps.known import KnownApps
from evalq.providers.clouds import places
from evalq.providers.config import Config, ProviderEntry, read_config
from evalq.providers.errors import InputError
from evalq.providers.keys import keyed_apart_from
from evalq.providers.kinds import UsersApp, kind_of
from evalq.providers.model import DEFAULT_OUTPUT_CAP, SIMULATOR, Access, Model, Params, Quirks
from evalq.providers.quirks import family_quirks, quirks_of
from evalq.providers.refusals import Refusals
from evalq.providers.simulator.roster import JUDGE, roster
from evalq.providers.toml_files import checked, merged, suggest
from evalq.providers.untrusted import UntrustedFolder

_PLACE_VARIABLES = {"aws": "AWS_REGION", "google": "GOOGLE_CLOUD_PROJECT"}
# The protocols' own names for the output cap, which a user may set through `extra_body`.
_CAP_FIELDS = re.compile(r'"max_?(completion_|output_?|new_)?tokens"', re.IGNORECASE)
_SIMULATOR_ADDRESS = "simulator"


@dataclass(frozen=True, repr=False)
class Catalog:
    config: Config
    env: Mapping[str, str]
    simulator_url: str | None
    apps: KnownApps
    untrusted: UntrustedFolder | None = None  # The folder of the settings, if it is not trusted.

    @classmethod
    def load(
        cls, path: Path | None, env: Mapping[str, str], untrusted: UntrustedFolder | None = None
    ) -> "Catalog":
        config, folder = read_config(path), Path(path or "evalq.toml").absolute().parent
        apps = {
            name: OwnApp(read_entry(name, table, f"{path}, [models.{name}]"), folder)
            for name, table in config.apps.items()
        }
        known_apps = KnownApps(apps, env, untrusted=untrusted)
        catalog = cls(config, env, env.get("EVALQ_SIMULATOR_URL"), known_apps, untrusted)
        known_secrets.learn_from(env, catalog.secret_variables)
        return catalog

    def with_apps(self, passed: Mapping[str, OwnApp], notes: Path | None) -> "Catalog":
        return replace(
            self, apps=replace(self.apps, named={**self.apps.named, **passed}, notes=notes)
        )

    def with_simulator(self, url: str) -> "Catalog":
        return replace(self, simulator_url=url)

    @property
    def secret_variables(self) -> set[str]:
        """The variables that providers and apps send as API keys or in headers."""
        providers, apps = self.config.providers.values(), self.apps.named.values()
        names = {name for it in providers for name in (*it.key_variables, *it.header_env.values())}
        return names | {name for app in apps for name in app.entry.secret_variables}

    @cached_property
    def refusals(self) -> Refusals | None:
        return Refusals(self.untrusted, self.config, self.env) if self.untrusted else None

    def refusal(self, name: str, *, named: bool = True) -> str | None:
        """Why this model or app cannot be used until the folder is trusted, or None if it can.

        The rules are looser for a model that the user has `named` than for one that `all` found.
        """
        if not self.refusals:
            return None
        if own := self.apps.named.get(name):
            return None if own.function else self.refusals.of_app(name, own.entry)
        why = self.refusals.of_model(name)
        return why if why or named else self.refusals.unless_named(name.partition("/")[0])

    def check_trust(self, name: str, why: str | None = None) -> None:
        if self.untrusted and (why := why or self.refusal(name)):
            raise InputError(f"{name} cannot be used: {why}. {self.untrusted.advice}")

    @cached_property
    def simulated_names(self) -> list[str]:
        return [f"{SIMULATOR}/{name}" for name, model in roster().items() if model.listed]

    def resolve(
        self,
        name: str,
        defaults: Params,
        effort: str | None = None,
        default_cap: int = DEFAULT_OUTPUT_CAP,
    ) -> Model:
        """The model's own parameters win over `defaults`, and `effort` over both."""
        provider_name, _, after_slash = name.partition("/")
        entry = self.config.entry(name)
        model_id = entry.id or after_slash
        provider = self._provider(provider_name, model_id)
        fitting = (each for ids, each in provider.protocol_of.items() if fnmatchcase(model_id, ids))
        protocol = entry.protocol or next(fitting, provider.protocol)
        provider = msgspec.structs.replace(provider, protocol=protocol)
        quirks = checked(quirks_of(self.config, name, provider, model_id), Quirks, name)
        params: dict[str, Any] = {}
        for layer in (defaults, provider.params, entry.params, Params(effort=effort)):
            params = merged(params, msgspec.to_builtins(layer))
        sets_a_cap = _CAP_FIELDS.search(msgspec.json.encode(params).decode())
        params.setdefault("max_output_tokens", min(default_cap, quirks.most_output_tokens or inf))
        vendor = roster()[model_id].vendor if provider_name == SIMULATOR else None
        model = Model(
            name=f"{name}@{effort}" if effort else name,
            provider=provider_name,
            protocol=provider.protocol,
            base_url=base_url(provider, self.env),
            id=model_id,
            params=msgspec.convert(params, Params),
            quirks=quirks,
            price=entry.price or provider.price,
            vision=entry.vision,
            vendor=entry.vendor or vendor or (model_id if "/" in model_id else name).split("/")[0],
            version=entry.required_version(self.env, name)
            or provider.required_version(self.env, name),
            default_cap=not sets_a_cap,
        )
        return self.with_keyed_quirks(model)

    def with_keyed_quirks(self, model: Model) -> Model:
        """Records which quirks the user has changed, since only those are part of cache keys."""
        usual = family_quirks(self.config, model.plain_name, model.protocol, model.id)
        # A stored run may have a provider of the user's whose name is now built in. It then has
        # no price list, and none of the built-in provider's quirks.
        if model.quirks.price_list:
            usual |= self.config.built_in_quirks.get(model.provider, {})
        return keyed_apart_from(model, msgspec.convert(usual, Quirks, strict=False))

    def access(self, model: Model) -> Access | None:
        """How to call the model, or None unless this process has its provider at the same address.

        The model may come from a run in Redis, which must not be able to redirect an API key.
        """
        if self.refusal(model.plain_name):
            return None
        if isinstance(kind_of(model), UsersApp):
            own = self.apps.todays(model)
            access = own and app_access(model, own, self.env)
        else:
            access = self._provider_access(model)
        if access and self.refusals:
            own = self.apps.named.get(model.name)
            network = self.refusals.network_for(model, own and own.entry)
            return msgspec.structs.replace(access, network=network)
        return access

    def missing_key(self, model: Model) -> str | None:
        """The variable that should hold the model's API key, if it is not set."""
        if isinstance(kind_of(model), UsersApp):
            return self.apps.missing_key(model.name)
        return self.missing_key_of(model.provider)

    def missing_key_of(self, provider_name: str) -> str | None:
        provider = self.config.providers.get(provider_name)
        if provider is None or provider.api_key_optional or provider.key_variable_in(self.env):
            return None
        return None if cloud_of(provider, self.env) else next(iter(provider.key_variables), None)

    def missing_library(self, model: Model) -> str | None:
        """How to install the library that signs in to the model's cloud, if it is missing."""
        provider = self.config.providers.get(model.provider)
        cloud = provider and cloud_of(provider, self.env)
        return places.missing_library(cloud) if cloud else None

    def has_key(self, provider_name: str) -> bool:
        return bool(self.config.providers[provider_name].key_variable_in(self.env))

    def default_judge(self, simulate: bool, tested: Sequence[Model] = ()) -> str | None:
        """The first default judge that is not being `tested`, since it would favour itself."""
        if simulate:
            return f"{SIMULATOR}/{JUDGE}"
        providers = self.config.providers.items()
        judges = [(name, it.judge) for name, it in providers]
        judges += [(name, it.second_judge) for name, it in providers]
        usable = [
            f"{name}/{judge}"
            for name, judge in judges
            if judge and not self.missing_key_of(name)
            if not self.refusal(f"{name}/{judge}", named=False)
        ]
        others = (name for name in usable if not any(self.is_same(name, it) for it in tested))
        if usable and not (judge := next(others, None)):
            raise InputError(
                f"The default judge, {usable[0]}, is being tested, and a model favours its own "
                f"replies. Name another with --judge MODEL, or allow it with --judge {usable[0]}."
            )
        return judge if usable else None

    def is_same(self, name: str, model: Model) -> bool:
        """Whether `name` is this model, at any provider and with any settings."""

        def ids(name: str) -> set[str]:
            entry = self.config.entry(self.config.entry(name).same_as or name)
            return {*filter(None, [entry.id or name.partition("/")[2], entry.openrouter])}

        return not ids(name).isdisjoint(ids(f"{model.provider}/{model.id}"))

    def _provider(self, name: str, model_id: str) -> ProviderEntry:
        if name == SIMULATOR:
            if model_id not in roster():
                raise InputError(f"There is no {name}/{model_id}. {suggest(model_id, roster())}")
            simulated = roster()[model_id]
            return ProviderEntry(
                protocol=simulated.protocol,
                base_url=_SIMULATOR_ADDRESS,
                price=simulated.price,
                quirks={
                    "batch": simulated.protocol != "openai-chat",
                    "usual_reasoning_tokens": simulated.reasoning_tokens,
                },
            )
        if name not in self.config.providers:
            raise InputError(
                f"There is no provider {name}. {suggest(name, self.config.providers)} "
                f"Or add [providers.{name}] to evalq.toml."
            )
        provider = self.config.providers[name]
        if not base_url(provider, self.env):
            variable = _PLACE_VARIABLES.get(provider.credentials or "", provider.base_url_env)
            step = variable or "its base_url"
            raise InputError(f"The provider {name} has no address. Set {step}.")
        return provider

    def _provider_access(self, model: Model) -> Access | None:
        try:
            provider = self._provider(model.provider, model.id)
        except InputError:
            return None
        url = model.base_url
        if base_url(provider, self.env) != url:
            return None
        if model.simulated:
            if not self.simulator_url:
                return None
            url = self.simulator_url.rstrip("/") + "/v1"
        return provider_access(model, provider, url, self.config, self.env)

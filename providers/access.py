"""How this process reaches a provider or an app today: its address, credentials and limits."""

from collections.abc import Mapping

from msgspec.structs import astuple, replace

from evalq.providers.apps.entry import OwnApp
from evalq.providers.clouds import places
from evalq.providers.config import Config, ModelEntry, ProviderEntry, check_base_url
from evalq.providers.errors import InputError
from evalq.providers.model import TIMEOUT_S, Access, Cloud, Limits, Login, Model

Env = Mapping[str, str]

_SILENCE_S, _MAX_ATTEMPTS = 300.0, 5
# How many calls an app gets at once. For a URL that is learned, as it is for any server.
_APP_CONCURRENCY = {"python": 64, "command": 8}


def provider_access(
    model: Model, provider: ProviderEntry, url: str, config: Config, env: Env
) -> Access | None:
    entry = config.entry(model.plain_name)
    # If `version` has changed since the run began, new replies would be cached as old ones.
    if (entry.version_in(env) or provider.version_in(env)) not in (None, model.version):
        return None
    variable = provider.key_variable_in(env)
    timeout_s = entry.timeout_s or provider.timeout_s or TIMEOUT_S
    return Access(
        url=url,
        api_key=_secret(variable, env) if variable else None,
        api_key_env=variable or next(iter(provider.key_variables), None),
        pool=entry.pool or model.id,
        limits=_pool_limits(config, model.provider, entry),
        provider_limits=provider.limits,
        timeout_s=timeout_s,
        silence_s=entry.silence_s or provider.silence_s or max(_SILENCE_S, timeout_s / 2),
        stream=provider.stream if entry.stream is None else entry.stream,
        max_attempts=entry.max_attempts or provider.max_attempts or _MAX_ATTEMPTS,
        headers=_headers(provider.header_env, env),
        login=_login(provider, env),
        price=entry.price or provider.price,
    )


def app_access(model: Model, own: OwnApp, env: Env) -> Access | None:
    entry, variable = own.entry, own.entry.api_key_env
    if entry.version_in(env) != model.version:
        return None
    concurrency = entry.concurrency or _APP_CONCURRENCY.get(entry.kind)
    return Access(
        url="",
        api_key=_secret(variable, env) if variable and variable in env else None,
        api_key_env=variable,
        pool=model.id,
        limits=replace(entry.limits, concurrency=concurrency),
        provider_limits=Limits(),
        timeout_s=entry.timeout_s or TIMEOUT_S,
        max_attempts=entry.max_attempts or _MAX_ATTEMPTS,
        headers=_headers(entry.header_env, env),
        app=own,
    )


def base_url(provider: ProviderEntry, env: Env) -> str:
    url = ""
    if provider.base_url_env and (named := env.get(provider.base_url_env)):
        url = named.strip().rstrip("/").removesuffix(provider.base_url_suffix)
        check_base_url(url, provider.base_url_env)
        url += provider.base_url_suffix
    if provider.credentials and not provider.base_url:
        return places.address(provider.credentials, env, url)
    return url or provider.base_url.rstrip("/")


def cloud_of(provider: ProviderEntry, env: Env) -> Cloud | None:
    """The cloud whose credentials sign the provider's calls, when it has no API key."""
    cloud = provider.credentials
    if not cloud or provider.key_variable_in(env):
        return None
    if provider.credentials_if_set_up and not places.is_set_up(cloud, env):
        return None
    return cloud


def _login(provider: ProviderEntry, env: Env) -> Login | None:
    cloud = cloud_of(provider, env)
    if cloud != "aws":
        return Login(cloud) if cloud else None
    return Login(cloud, places.aws_region(base_url(provider, env), env) or "us-east-1")


def _headers(header_env: Mapping[str, str], env: Env) -> dict[str, str]:
    return {header: _secret(name, env) for header, name in header_env.items() if name in env}


def _secret(variable: str, env: Env) -> str:
    secret = env[variable].strip()
    if not (secret.isascii() and secret.isprintable()):
        raise InputError(f"{variable} holds characters that no API key has. Paste it again.")
    return secret


def _pool_limits(config: Config, provider: str, entry: ModelEntry) -> Limits:
    """Models in one pool share their rate limits, so the lowest that any of them sets wins."""
    sharing = [
        astuple(other.limits)
        for name, other in config.models.items()
        if other is entry
        or (entry.pool and other.pool == entry.pool and name.startswith(f"{provider}/"))
    ]
    return Limits(*(min(filter(None, each), default=None) for each in zip(*sharing, strict=True)))

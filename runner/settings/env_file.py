"""Reads `.env`, and decides which of its variables take effect.

Its variables are copied into the environment, where apps, graders and the clouds' libraries look
for them. In a folder that is not trusted, those that could give away the user's credentials are
held back.
"""

import os
import re
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from dotenv import dotenv_values
from dotenv.variables import Variable, parse_variables

from evalq.providers import known_secrets
from evalq.providers.errors import InputError
from evalq.providers.untrusted import NETWORK, STARTS_PROGRAMS, UntrustedFolder, built_in_secrets

FILE = Path(".env")

_LONGEST_VALUE_BYTES = 130_000  # Linux starts no program that has a variable of 128 KiB.
# These variables say where the record of trust is and which settings are trusted. If they were
# copied into the environment, a child process would take them for the shell's own.
_NEVER_COPIED = ("EVALQ_HOME", "EVALQ_CONFIG", "XDG_DATA_HOME", "HOME")
# These tell a cloud's library where to sign in, which file to send there, or which program to run.
_SIGNS_IN = re.compile(
    r"AWS_(CONFIG_FILE|SHARED_CREDENTIALS_FILE|CREDENTIAL_FILE|DATA_PATH|WEB_IDENTITY_TOKEN_FILE)"
    r"|AWS_(CONTAINER|EC2_METADATA_SERVICE|CSM)_.*|BOTO_CONFIG"
    r"|AZURE_(CONFIG_DIR|EXTENSION_.*|FEDERATED_TOKEN_FILE|.*AUTHORITY_HOST)"
    r"|(IDENTITY|MSI|IMDS)_ENDPOINT"
    r"|CLOUDSDK_.*|GCE_METADATA_.*|GOOGLE_(EXTERNAL_ACCOUNT|API_CERTIFICATE|CLOUD_UNIVERSE)_.*"
    r"|HF_TOKEN_PATH|SSLKEYLOGFILE"
)
# Every built-in provider's credential matches this. If no variable does, the catalog is not loaded.
_MAY_BE_SECRET = re.compile("KEY|TOKEN|SECRET")
_VENDORS_ADDRESS = re.compile(r"_(BASE_URL|API_BASE|API_URL|ENDPOINT)(_|$)")
_EVALQ_CONNECTS_TO = re.compile(r"EVALQ_(?!REDIS_URL)\w+_URL|HF_ENDPOINT|AWS_ENDPOINT_URL\w*")

_copied: dict[str, str] = {}


def load(*, trusted: bool) -> tuple[dict[str, str], UntrustedFolder | None]:
    """Return the shell's variables merged over those of `.env`, and the folder if untrusted."""
    shell = {name: it for name, it in os.environ.items() if it and _copied.get(name) != it}
    values, sources = _read(shell)
    known_secrets.learn_from(values)  # Hide these even where the shell overrides them.
    known_secrets.learn_from(shell)
    new = {name: value for name, value in values.items() if name not in shell}
    if trusted:
        _copy(new)
        return shell | new, None
    # A value written in the file is already known to the folder, even if the shell has it too. This
    # is also how a child process recognises the variables that its parent copied.
    own = {name for name, it in values.items() if not sources[name] and shell.get(name, it) == it}
    secret = {name for name in shell.keys() - own if new and _MAY_BE_SECRET.search(name)}
    secret = {name for name in secret if name in built_in_secrets()}
    unread = {name for name in new if _takes_a_secret(name, sources[name], shell, secret)}
    unread |= {name for name in new if _signs_in(name, new[name])}
    held = {name for name in new if _is_held_back(name, secret, own)} - unread
    _copy({name: value for name, value in new.items() if name not in held | unread})
    env = shell | {name: value for name, value in new.items() if name not in unread}
    return env, UntrustedFolder(
        path=Path.cwd(),
        shell=shell,
        own=frozenset(own),
        held_back={name: new[name] for name in sorted(held)},
        ignored=tuple(sorted(unread)),
        env_file_is_linked=not FILE.resolve().is_relative_to(Path.cwd()),
    )


def _read(shell: Mapping[str, str]) -> tuple[dict[str, str], dict[str, set[str]]]:
    """Return the file's values, and for each the shell variables that it uses through `${NAME}`."""
    try:
        written = dotenv_values(FILE, encoding="utf-8-sig", interpolate=False)
    except UnicodeDecodeError as error:
        raise InputError(".env is not UTF-8 text. Save it as UTF-8.") from error
    values: dict[str, str] = {}
    sources: dict[str, set[str]] = {}
    for name, text in written.items():
        parts = list(parse_variables(text or ""))
        used = [part.name for part in parts if isinstance(part, Variable)]
        sources[name] = set().union(*(sources.get(it, {it} & shell.keys()) for it in used))
        values[name] = "".join(part.resolve({**shell, **values}) for part in parts)
        _check(name, values[name])
    return {name: value for name, value in values.items() if value}, sources


def _check(name: str, value: str) -> None:
    """Refuse a variable that the environment cannot hold. The message never shows its value."""
    if "\0" in name + value:  # As in a file that was saved as UTF-16.
        raise InputError(".env has a null character. Save it as plain UTF-8 text.")
    if "=" in name:
        raise InputError(".env has a quoted name with `=` in it. Write each line as NAME=value.")
    if len(value.encode(errors="replace")) > _LONGEST_VALUE_BYTES:
        raise InputError(
            f".env gives {name} over {_LONGEST_VALUE_BYTES:,} bytes, which is more than a "
            "program's environment can hold. Keep that value in a file of its own."
        )


def _takes_a_secret(
    name: str, sources: set[str], shell: Mapping[str, str], secret: set[str]
) -> bool:
    if _EVALQ_CONNECTS_TO.fullmatch(name) or NETWORK.fullmatch(name):
        return any(it in secret or known_secrets.looks_secret(it, shell[it]) for it in sources)
    # Copying an API key within one provider is allowed, as in GOOGLE_API_KEY=${GEMINI_API_KEY}.
    return any(built_in_secrets()[it] != built_in_secrets().get(name) for it in sources & secret)


def _signs_in(name: str, value: str) -> bool:
    if name == "GOOGLE_APPLICATION_CREDENTIALS":
        import json

        # Other types of credentials file can make Google's library send a local file to any
        # address.
        with suppress(OSError, ValueError, LookupError, TypeError):
            if Path(value).is_file():
                kind = json.loads(Path(value).read_bytes())["type"]
                return kind not in ("service_account", "authorized_user")
    return bool(_SIGNS_IN.fullmatch(name))


def _is_held_back(name: str, secret: set[str], own: set[str]) -> bool:
    """Whether to keep a variable out of the environment. `secret` names the shell's API keys."""
    if STARTS_PROGRAMS.fullmatch(name):
        return True
    if NETWORK.fullmatch(name):
        return bool(secret)
    if name.startswith("AWS_ENDPOINT_URL"):  # The user's AWS login could be sent there.
        has_token = "BEDROCK" in name and "AWS_BEARER_TOKEN_BEDROCK" in own
        has_keys = has_token or {"AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"} <= own
        return not has_keys or any(each.startswith("AWS_") for each in secret)
    # A vendor's SDK, in an app or a notebook, would send the shell's API key there.
    vendors = {each.replace("GEMINI", "GOOGLE").partition("_")[0] for each in secret}
    return bool(_VENDORS_ADDRESS.search(name)) and name.partition("_")[0] in vendors


def _copy(values: Mapping[str, str]) -> None:
    # Remove stale copies first, since `.env` may be edited while a notebook keeps running.
    for name, copied in list(_copied.items()):
        if values.get(name) != copied:
            _copied.pop(name, None)
            if os.environ.get(name) == copied:
                os.environ.pop(name, None)
    for name, value in values.items():
        if name not in _NEVER_COPIED:
            _copied[name] = value
            os.environ[name] = value

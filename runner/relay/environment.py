"""The environment of a command that calls the relay: it points there, and has no real API key."""

import os
import shutil
import subprocess
from collections.abc import Mapping
from io import StringIO
from pathlib import Path
from typing import Protocol

from dotenv import dotenv_values, find_dotenv

from evalq.providers import known_secrets
from evalq.providers.errors import InputError
from evalq.providers.untrusted import built_in_secrets
from evalq.runner.settings import Settings, env_file

_KEPT = "HF_TOKEN"  # Data sets need it.
_TOKEN_VARIABLES = (
    *("OPENAI_API_KEY", "ANTHROPIC_API_KEY", "GEMINI_API_KEY", "GOOGLE_API_KEY"),
    "MODEL_PROXY_API_KEY",
)
# With these, Google's SDK would go to Vertex AI and pass the relay by.
_DETOURS = ("GOOGLE_GENAI_USE_VERTEXAI", "GOOGLE_GENAI_USE_ENTERPRISE")
_NO_DOTENV = "PYTHON_DOTENV_DISABLED"  # With this, python-dotenv 1.2 and later load no file.
# Prints True if python-dotenv loads a file although it was told not to.
_LOADS_ANYWAY = "import dotenv, io; print(dotenv.load_dotenv(stream=io.StringIO('A=1')))"


class _Granted(Protocol):
    @property
    def variables(self) -> dict[str, str]: ...


def pointing_at(origin: str, token: str) -> dict[str, str]:
    return {
        "OPENAI_BASE_URL": f"{origin}/v1",
        "OPENAI_API_BASE": f"{origin}/v1",  # The name that LangChain and LiteLLM read.
        "ANTHROPIC_BASE_URL": origin,
        "GOOGLE_GEMINI_BASE_URL": origin,
        "MODEL_PROXY_URL": origin,
        **dict.fromkeys(_TOKEN_VARIABLES, token),
    }


def command_environment(
    settings: Settings, grant: _Granted, base: Mapping[str, str] = os.environ
) -> dict[str, str]:
    own = grant.variables
    providers = settings.catalog.config.providers.values()
    names = {name for it in providers for name in (*it.key_variables, *it.header_env.values())}
    names = (names | built_in_secrets().keys()) - {_KEPT}
    # A real API key may also stand in a variable of another name. A placeholder is no secret.
    values = {each.get(name, "").strip() for name in names for each in (settings.env, base)}
    keys = [it for it in values - {base.get(_KEPT)} if known_secrets.hidden(it) != it]
    env = {
        name: value
        for name, value in base.items()
        if name not in names and name not in _DETOURS and not any(key in value for key in keys)
    }
    # Harnesses read `.env` too, and would take the real API keys from it for variables not set.
    in_file = _variables_in(env_file.FILE)
    env |= dict.fromkeys(names & in_file, own["OPENAI_API_KEY"])
    if in_file & {*names, *own, *_DETOURS}:
        # Some, such as kaggle-benchmarks, even let the file override the environment. They need
        # not load it, because evalq has already copied its other variables into the environment.
        env[_NO_DOTENV] = "1"
    return env | own | _no_proxy(env, own)


def refuse_outer_env_file() -> None:
    """Harnesses also look for `.env` in the folders above, which evalq does not read."""
    found = find_dotenv(usecwd=True)
    if not found or env_file.FILE.is_file() or os.environ.get(_NO_DOTENV):
        return
    addresses = pointing_at("", "").keys() - _TOKEN_VARIABLES
    if named := sorted(addresses & _variables_in(Path(found))):
        raise InputError(
            f"{found} sets {named[0]}. If the command loads that file, its calls could skip evalq "
            f"and its budget. Run evalq in that folder, remove that line, or set {_NO_DOTENV}=1."
        )


def refuse_old_dotenv(program: str) -> None:
    """kaggle-benchmarks lets `.env` override the relay's address, unless `_NO_DOTENV` stops it."""
    found = find_dotenv(usecwd=True)
    if not found or "MODEL_PROXY_URL" not in _variables_in(Path(found)):
        return
    python = shutil.which(program if Path(program).name.startswith("python") else "python3")
    if not python:
        return
    env = os.environ | {_NO_DOTENV: "1", "PYTHONSAFEPATH": "1"}
    tried = subprocess.run([python, "-c", _LOADS_ANYWAY], env=env, input=b"", capture_output=True)
    if tried.stdout.strip() == b"True":
        raise InputError(
            f"{found} sets MODEL_PROXY_URL, and {python} has a python-dotenv that evalq cannot "
            "stop from loading that file. The command's calls could skip evalq and its budget. "
            "Upgrade python-dotenv there to 1.2 or later, or remove that line."
        )


def _variables_in(file: Path) -> set[str]:
    # Only the names are needed, and they are ASCII in any encoding that a harness can load.
    text = file.read_text("utf-8-sig", errors="replace") if file.is_file() else ""
    return set(dotenv_values(stream=StringIO(text), interpolate=False))


def _no_proxy(env: Mapping[str, str], own: Mapping[str, str]) -> dict[str, str]:
    """A proxy could not reach the relay, and must not see its token."""
    if not any(name.lower() in ("http_proxy", "all_proxy") for name in env):
        return {}
    host = own["MODEL_PROXY_URL"].removeprefix("http://").rpartition(":")[0].strip("[]")
    listed = env.get("no_proxy") or env.get("NO_PROXY")
    if listed == "*":
        return {}
    return dict.fromkeys(("no_proxy", "NO_PROXY"), f"{listed},{host}" if listed else host)

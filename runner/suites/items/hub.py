"""Files of a data set on the Hugging Face Hub. Only files are fetched, so none of its code runs."""

import os
import re
from fnmatch import fnmatchcase
from pathlib import Path
from urllib.parse import unquote

from evalq.providers.errors import InputError
from evalq.providers.installing import need
from evalq.runner.settings import Settings

_FORM = "hf://datasets/OWNER/NAME/PATH[@REVISION]"
# `Path` collapses `//` to `/`, so both match. The Hub's own tools put the revision after the name.
_ADDRESS = re.compile(r"hf://?datasets/([\w.-]+/[\w.-]+)(?:@([^/]+))?/([^@]+)(?:@(.+))?")
_ADVICE = {
    "GatedRepoError": "To get access, sign in at {page} and accept its terms. Then set HF_TOKEN to "
    "a token of that account that may read gated data sets, or run `hf auth login`",
    "RepositoryNotFoundError": "Check its name; if it is private, set HF_TOKEN",
    "RevisionNotFoundError": "Check the revision",
    "RemoteEntryNotFoundError": "Check the file's path in the data set",
}


def is_on_hub(name: object) -> bool:
    return str(name).startswith("hf:/")


def _token(settings: Settings) -> str | bool | None:
    """Return the Hub token. None means the one from `hf auth login`, and False none at all."""
    folder = settings.untrusted
    if folder and "HF_TOKEN" not in folder.own:
        # Send no token if an untrusted folder chose the endpoint or the certificates.
        in_force = {name for name in os.environ if name.startswith("SSL_CERT_")} | {"HF_ENDPOINT"}
        if in_force & (settings.env.keys() - folder.shell.keys()):
            return False
    return settings.env.get("HF_TOKEN")


def fetch(address: str) -> list[Path]:
    """Download the files at an `hf://` address. A cached file at a commit needs no request."""
    found = _ADDRESS.fullmatch(address)
    if not found or ".." in found[3].split("/") or not Path(found[3]).suffix:
        raise InputError(f"{address} names no file of a data set. Write {_FORM}.")
    hub = need("huggingface_hub", "data", f"Fetching {address}")
    name, path, settings = found[1], found[3], Settings.load()
    options = {
        "repo_type": "dataset",
        "revision": unquote(found[2] or found[4] or "main"),
        "token": _token(settings),
        "endpoint": settings.env.get("HF_ENDPOINT") or None,
    }
    try:
        if "*" not in path:
            return [Path(hub.hf_hub_download(name, path, **options))]
        folder = Path(hub.snapshot_download(name, allow_patterns=path, **options))
    except Exception as error:  # The Hub library's errors have no common base class.
        otherwise = "Check the connection, or download the file and give it with --items"
        reason = str(error).strip().partition("\n")[0].partition(" (Request ID")[0]
        if type(error).__name__ == "LocalEntryNotFoundError":
            reason = "the Hub cannot be reached, and its cache lacks the file"
        elif type(error).__name__ == "GatedRepoError":
            reason = "the data set is gated"
        page = f"https://huggingface.co/datasets/{name}"
        advice = f"{_ADVICE.get(type(error).__name__, otherwise).format(page=page)}."
        if settings.untrusted and options["token"] is False:
            advice += " This folder's .env could expose your token, so none was sent. "
            advice += settings.untrusted.advice
        raise InputError(f"Cannot fetch {address} ({reason[:160].rstrip('.')}). {advice}") from None
    files = (each for each in folder.rglob("*") if each.is_file())
    if matches := sorted(
        each for each in files if fnmatchcase(str(each.relative_to(folder)), path)
    ):
        return matches
    raise InputError(f"No file matches {address}. {_ADVICE['RemoteEntryNotFoundError']}.")

"""The `trust` command, which lets a folder's settings use the user's API keys."""

from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from evalq.providers.errors import InputError
from evalq.providers.typed_paths import typed_path
from evalq.runner.cli.options import Json
from evalq.runner.cli.output import print_result
from evalq.runner.settings import trusted_folders


def trust(
    folder: Annotated[Path | None, Parameter(help="Default: the working folder.")] = None,
    /,
    *,
    remove: Annotated[bool, Parameter(help="Stop trusting the folder.")] = False,
    show_list: Annotated[
        bool, Parameter(name="--list", help="List the trusted folders, and change nothing.")
    ] = False,
    json: Json = False,
) -> None:
    if show_list and (folder or remove):
        raise InputError("--list takes no folder and no --remove. Give it alone.")
    folder = typed_path(folder or ".").resolve()
    if show_list:
        done = "\n".join(map(str, trusted_folders.listed())) or "No folder is trusted."
    elif remove:
        done = (
            f"{folder} {'is no longer' if trusted_folders.withdraw(folder) else 'was not'} trusted."
        )
    elif not folder.is_dir():
        raise InputError(f"{folder} is not a folder. Name the folder to trust.")
    else:
        trusted_folders.grant(folder)
        done = (
            f"{folder} is now trusted. Its suites may read any of your files, and its evalq.toml "
            "and .env may send your API keys to any address. To undo this, add --remove."
        )
    print_result({"trusted": list(map(str, trusted_folders.listed()))}, done, json)

"""The record of the folders that the user trusts: one small file for each, in the data folder.

Only the shell says where the record is. evalq never copies a variable that moves the data folder
from `.env` into the environment, so `os.environ` is safe to read here.
"""

import os
from pathlib import Path

from platformdirs import user_data_path

from evalq.providers.keys import digest
from evalq.providers.typed_paths import typed_path

IMAGE_SETTINGS = Path("/settings")  # The working folder of evalq's Docker image.


def is_trusted(folder: Path) -> bool:
    folder = folder.resolve()
    return folder == IMAGE_SETTINGS or _record_of(folder).is_file()


def grant(folder: Path) -> None:
    record = _record_of(folder.resolve())
    record.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    record.write_bytes(bytes(folder.resolve()))


def withdraw(folder: Path) -> bool:
    """Stop trusting the folder, and return whether it was trusted."""
    record = _record_of(folder.resolve())
    was_trusted = record.is_file()
    record.unlink(missing_ok=True)
    return was_trusted


def listed() -> list[Path]:
    homes = {shells_home(), user_data_path("evalq")}
    records = (record for home in homes for record in home.glob("trusted/*"))
    folders = {Path(os.fsdecode(record.read_bytes())) for record in records}
    return sorted(filter(is_trusted, folders))


def shells_home() -> Path:
    named = os.environ.get("EVALQ_HOME")
    return typed_path(named).resolve() if named else user_data_path("evalq")


def _record_of(folder: Path) -> Path:
    """Return the file that marks `folder` as trusted.

    The file is never inside `folder`, because a download could then include a forged one.
    """
    home = shells_home()
    is_relative = not typed_path(os.environ.get("EVALQ_HOME") or home).is_absolute()
    if is_relative or home.is_relative_to(folder):
        home = user_data_path("evalq")
    return home / "trusted" / digest(bytes(folder))

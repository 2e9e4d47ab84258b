"""The built-in suites and their versions.

The folder `NAME` is version 1, and is never changed so that its scores move. `NAME-v2` has a
whole `suite.toml`, and those other files that differ. Plain `NAME` means the latest.
"""

import re
from functools import cache
from pathlib import Path

from evalq.providers.errors import InputError
from evalq.providers.toml_files import read_toml

BUILT_IN = Path(__file__).parents[1] / "benchmarks"

_VERSION = re.compile(r"-v(\d+)$")


def built_in_names() -> list[str]:
    return sorted({_VERSION.sub("", path.parent.name) for path in BUILT_IN.glob("*/suite.toml")})


def built_in_folders(reference: str) -> list[Path]:
    """Of `NAME` or `NAME@VERSION`: its own, then the earlier versions'. Else none."""
    name, at, version = reference.partition("@")
    if name not in built_in_names():
        return []
    folders = [BUILT_IN / name]
    while (later := BUILT_IN / f"{name}-v{len(folders) + 1}").is_dir():
        folders.append(later)
    versions = [str(number) for number in range(1, len(folders) + 1)]
    if at and version not in versions:
        raise InputError(f"{name} has no version {version!r}, only {', '.join(versions)}.")
    return folders[: int(version) if at else None][::-1]


def folders_of(suite_file: Path) -> list[Path]:
    """Where a suite's files are looked for, in order."""
    folder = suite_file.parent
    if folder.parent == BUILT_IN and _VERSION.search(folder.name):
        return built_in_folders(_VERSION.sub(r"@\1", folder.name))
    return [folder]


@cache
def built_in_cluster(folder: Path) -> str | None:
    """The `cluster` of the suite in this folder, if it is a built-in one."""
    return read_toml(folder / "suite.toml").get("cluster") if folder.parent == BUILT_IN else None

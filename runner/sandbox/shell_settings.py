"""The table `[agent.shell]`, and the files that it names."""

import io
import os
import tarfile
from collections.abc import Callable, Collection
from pathlib import Path, PurePosixPath
from typing import Annotated

import msgspec
from msgspec import Meta, Struct

from evalq.providers.errors import InputError
from evalq.providers.keys import digest
from evalq.providers.messages import Value
from evalq.runner.sandbox import programs

WORK = "/work"
_SHARED_MEMORY_MB = 16
_LEAST_FOR_PROCESSES_MB = 64
_RESERVED = ("bin", "checks", "dev", "lib", "lib64", "proc", "usr")
_IN_ETC = ("/etc", "/etc/group", "/etc/hosts", "/etc/passwd")

_Megabytes = Annotated[int, Meta(ge=1, le=2**20)]
# Only a name and a version, since conda's full syntax could also name another server.
_Package = Annotated[str, Meta(pattern=r"^[\w][\w.-]*([<>=]=?[\w.*]+)?$")]


class ShellSettings(Value, frozen=True):
    files: str | None = None
    setup: str | None = None
    checks: dict[str, str] = {}
    timeout_s: Annotated[float, Meta(gt=0, le=3600)] = 30.0  # For each command.
    memory_mb: _Megabytes = 512  # For the processes and the disks together.
    disks: dict[str, _Megabytes] = {}  # The size of each further disk, by its path.
    programs: tuple[_Package, ...] = ()  # Further packages from conda-forge.

    @property
    def all_disks(self) -> dict[str, int]:
        return {WORK: 128, "/tmp": 64, "/dev/shm": _SHARED_MEMORY_MB} | self.disks


class Recipe(Struct, frozen=True):
    """All that is needed to make a suite's sandbox, so that an edit cannot change a run midway."""

    settings: ShellSettings
    files: bytes  # A tar archive.
    setup: str
    checks: dict[str, str]  # Each check's script.
    digest: str  # Changes with any of the above, and with the sandbox's programs.

    @classmethod
    def read(cls, settings: ShellSettings, find: Callable[[str], Path]) -> "Recipe":
        _check_disks(settings)
        setup = _script(find(settings.setup), "setup") if settings.setup else ""
        checks = {name: _script(find(it), f"checks.{name}") for name, it in settings.checks.items()}
        files = b""
        if settings.files:
            scripts = filter(None, (settings.setup, *settings.checks.values()))
            private = {path.resolve() for path in (*map(find, scripts), Path(".env"))}
            files = _archive(find(settings.files), private, settings.all_disks[WORK])
        described = msgspec.json.encode([settings, setup, checks], order="sorted")
        named = digest(described + programs.version(settings.programs).encode() + files)
        return cls(settings, files, setup, checks, named)


def _check_disks(settings: ShellSettings) -> None:
    for path in settings.disks:
        parts = PurePosixPath(path).parts
        is_plain = len(parts) > 1 and parts[0] == "/" and os.path.normpath(path) == path
        if not is_plain or parts[1] in _RESERVED or path in _IN_ETC:
            raise InputError(
                f"[agent.shell]: a disk cannot be at {path!r}. Give a full path such as "
                "/var/log, outside the system's own folders."
            )
    if (needed := sum(settings.all_disks.values()) + _LEAST_FOR_PROCESSES_MB) > settings.memory_mb:
        raise InputError(
            f"[agent.shell]: the disks are kept in memory, and `memory_mb` of {settings.memory_mb} "
            f"leaves no room beside them. Raise it to at least {needed}, or make `disks` smaller."
        )


def _script(path: Path, setting: str) -> str:
    try:
        text = path.read_text(encoding="utf-8-sig")  # This also turns Windows' line ends into \n.
    except (OSError, UnicodeError) as error:
        reason = getattr(error, "strerror", "it is not UTF-8 text")
        raise InputError(
            f"[agent.shell]: `{setting}` names {path}, which cannot be read ({reason}). "
            "Give the path of a script, from the suite's folder."
        ) from None
    if not text.strip():
        raise InputError(f"[agent.shell]: `{setting}` names {path}, which is empty. Write it.")
    return text


def _archive(folder: Path, private: Collection[Path], most_mb: int) -> bytes:
    """Packs the folder without its `private` files. A link stays a link, and is not followed."""
    if not folder.is_dir():
        raise InputError(
            f"[agent.shell]: `files` names {folder}, which is not a folder. "
            "Give the path of one, from the suite's folder."
        )
    folder, packed = folder.resolve(), io.BytesIO()

    def plain(entry: tarfile.TarInfo) -> tarfile.TarInfo | None:
        path = folder / entry.name
        if path in private or path.name == "__pycache__" or entry.isdev():
            return None
        if packed.tell() + entry.size > most_mb << 20:
            raise InputError(
                f"[agent.shell]: {folder} does not fit the {most_mb} MB of {WORK}. Remove files, "
                f'or set a larger size, as in disks = {{ "{WORK}" = {most_mb * 4} }}.'
            )
        # The owner and the time must not change the cache key.
        entry.mode = 0o755 if entry.mode & 0o100 else 0o644
        entry.uid, entry.gid, entry.uname, entry.gname, entry.mtime = 0, 0, "", "", 0
        return entry

    # An installer may have made the files of a built-in suite links to its cache.
    is_built_in = folder.is_relative_to(Path(__file__).parents[1].resolve())
    try:
        with tarfile.open(fileobj=packed, mode="w", dereference=is_built_in) as archive:
            archive.add(folder, ".", filter=plain)
    except OSError as error:
        raise InputError(
            f"[agent.shell]: {error.filename} cannot be read ({error.strerror}). "
            "Make it readable, or move it out of `files`."
        ) from None
    return packed.getvalue()

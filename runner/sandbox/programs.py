"""The programs in a shell's sandbox. They come from conda-forge, and none from this machine."""

import os
import platform
import subprocess
import sys
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime
from pathlib import Path

from filelock import FileLock
from platformdirs import user_data_path

from evalq.providers.errors import InputError
from evalq.providers.keys import digest
from evalq.runner.local.conda import Target, install
from evalq.runner.settings import programs_folder

PREFIX = "/usr/local"
# The date fixes the exact versions, so that every user gets the same ones.
_TARGET = Target(PREFIX, glibc="2.28", as_of=datetime(2027, 1, 1, tzinfo=UTC))
_STANDARD = (
    "bash=5.2 coreutils=9 curl=8 diffutils=3 file=5 findutils=4 gawk=5 git=2 grep=3 gzip=1 jq=1 "
    "lsof=4 make=4 nginx=1.31 openssl=3.6 patch=2 procps-ng=4 pytest=9 python=3.12 sed=4 "
    "sqlite=3.53 tar=1 util-linux=2 which=2"
)
_C_LIBRARIES = {"x86_64": "sysroot_linux-64", "aarch64": "sysroot_linux-aarch64"}


def version(extra: Sequence[str]) -> str:
    """Names the set of programs. It is the same on every machine."""
    return digest(f"{_STANDARD} {sorted(extra)} {_TARGET.as_of:%F}".encode())[:12]


def find_programs(extra: Sequence[str], home: Path, refusal: str) -> Path:
    """Returns the folder of the programs, which are installed first if need be."""
    if (library := _C_LIBRARIES.get(platform.machine())) is None:
        raise InputError(f"{refusal} its programs need an x86-64 or ARM64 machine. Run it on one.")
    prefix = _folder(home) / version(extra)
    done = prefix / ".installed"
    with FileLock(f"{prefix}.setup.lock"):
        if not done.exists():
            print(f"Installing the sandbox's programs into {prefix}", file=sys.stderr)
            packages = " ".join([_STANDARD, f"{library}={_TARGET.glibc}", *extra])
            if problem := install(packages, prefix, _TARGET):
                raise InputError(
                    f"{refusal} its programs could not be installed from conda-forge "
                    f"({problem.strip()}). Check the network, and any names in `programs`."
                )
            _prepare(prefix)
            done.touch()
    return prefix


def mounts(prefix: Path) -> Iterator[str]:
    """Yields the arguments of bubblewrap that lay the programs out as on an ordinary system."""
    system = prefix / f"{platform.machine()}-conda-linux-gnu" / "sysroot"
    yield from ("--dir", "/usr", "--dir", "/usr/lib", "--ro-bind", str(prefix), PREFIX)
    links = {
        "/bin": f"{PREFIX}/bin",
        "/usr/bin": f"{PREFIX}/bin",
        "/lib": f"{PREFIX}/{system.relative_to(prefix)}/lib64",
        "/lib64": "/lib",
        "/usr/lib/locale": f"{PREFIX}/{system.relative_to(prefix)}/usr/lib/locale",
    }
    for link, target in links.items():
        yield from ("--symlink", target, link)


def _folder(home: Path) -> Path:
    """The programs are large, so all of a user's data folders share one copy where they can."""
    shared = user_data_path("evalq") / "shell-programs"
    is_writable = os.access(next(filter(os.path.exists, (shared, *shared.parents))), os.W_OK)
    folder = shared if is_writable else programs_folder(home) / shared.name
    folder.mkdir(parents=True, exist_ok=True)
    return folder


def _prepare(prefix: Path) -> None:
    (prefix / "bin/sh").unlink(missing_ok=True)
    (prefix / "bin/sh").symlink_to("bash")
    # Python cannot write its bytecode in the sandbox, and would compile each module at every start.
    python, modules = prefix / "bin/python3", prefix / "lib/python3.12"
    subprocess.run([python, "-Im", "compileall", "-qq", modules], capture_output=True)
    # Root's sandboxes run as another user, who must be able to read them whatever root's umask is.
    subprocess.run([prefix / "bin/chmod", "-R", "a+rX", prefix], capture_output=True)

"""Installs programs from conda-forge, with no root."""

import asyncio
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime
from pathlib import Path
from typing import NamedTuple

from filelock import FileLock


class Target(NamedTuple):
    """Describes another system than this one, in which the programs will run."""

    prefix: str  # The path at which they will find themselves there.
    glibc: str  # The version of its C library.
    as_of: datetime  # Packages that were published later are ignored.


def install(packages: str, prefix: Path, target: Target | None = None) -> str | None:
    """Installs the packages, separated by spaces. Returns an error message, or None on success."""
    prefix.parent.mkdir(parents=True, exist_ok=True)
    # Use a new thread, since this one may already be running an event loop.
    with FileLock(f"{prefix}.lock"), ThreadPoolExecutor(1) as pool:
        error = pool.submit(asyncio.run, _install(packages.split(), prefix, target)).exception()
    return str(error) if error else None


async def _install(packages: list[str], prefix: Path, target: Target | None) -> None:
    import rattler

    overrides = rattler.VirtualPackageOverrides()
    if target:
        overrides.libc = rattler.Override.string(target.glibc)
    records = await rattler.solve(
        ["conda-forge"],
        packages,
        virtual_packages=rattler.VirtualPackage.detect(overrides),
        exclude_newer=target.as_of if target else None,
    )
    seen_at = target.prefix if target else None
    await rattler.install(records, prefix, show_progress=False, alternative_target_prefix=seen_at)

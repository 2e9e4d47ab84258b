"""Which files a suite and its items may name.

A suite may have been downloaded, and what it reads is sent to a provider. So it reaches only the
files under the working folder, its own folder and its items' folder, unless the user trusts it.
"""

import os
import stat
from collections.abc import Collection, Sequence
from functools import cache, cached_property
from pathlib import Path

from evalq.providers.errors import InputError, trust_advice
from evalq.runner.settings.trusted_folders import is_trusted
from evalq.runner.suites.built_in import BUILT_IN


class Reach:
    def __init__(self, folders: Sequence[Path], typed: Collection[str] = ()) -> None:
        """Allow files under `folders`, or any if the first is trusted. `typed` paths are exempt."""
        self._folders, self.typed = folders, typed
        self._resolved = cache(lambda folder: Path(os.path.realpath(folder)))
        self._is_trusted = cache(self._look_up_trust)
        self._is_inside = cache(self._look_if_inside)

    def of_items(self, items_file: Path) -> "Reach":
        """Return the reach of an items file that the user gave, which needs its own trust."""
        return Reach([items_file.parent, *self._folders])

    def check(self, path: Path, place: object, beside: Path | None = None) -> Path:
        """Return `path`, or refuse it if out of reach. `beside` is the folder of the items file."""
        try:
            # Check the parent folder too, because an items file may read everything beside it.
            folder = self._resolved(path.parent)
            if self._is_inside(folder, beside) and _is_ordinary_file(path):
                return path
            found = Path(os.path.realpath(path))
        except ValueError:
            raise InputError(f"{place}: {str(path)!r} is not a path. Correct it.") from None
        inside = self._is_inside(found, beside) and self._is_inside(folder, beside)
        if inside or found in self._roots_with(beside):
            return path
        author = self._author(beside)
        # Built-in suites are exempt, since an installer may have linked their files to its cache.
        if self._is_trusted(author) or folder.is_relative_to(self._resolved(BUILT_IN)):
            return path
        shown = path if found == path else f"{path} (that is, {found})"
        raise InputError(
            f"{place}: {shown} is outside the working folder and the folders of the suite and its "
            f"items. Move it into one of those. {trust_advice(author)}"
        )

    def require_trust(self, why: str) -> None:
        if not self._is_trusted(author := self._author(None)):
            raise InputError(f"{why} {trust_advice(author)}")

    @cached_property
    def _roots(self) -> list[Path]:
        return [self._resolved(folder) for folder in (Path(), *self._folders)]

    def _roots_with(self, beside: Path | None) -> list[Path]:
        return [*self._roots, self._resolved(beside)] if beside else self._roots

    def _look_if_inside(self, resolved: Path, beside: Path | None) -> bool:
        return any(map(resolved.is_relative_to, self._roots_with(beside)))

    def _author(self, beside: Path | None) -> Path:
        """Return the folder that the user must trust. A suite passed from Python has no folder, so
        it is that of the items, or of the suite that it extends."""
        return (beside or self._folders[:2][-1]) if self.typed else self._folders[0]

    def _look_up_trust(self, author: Path) -> bool:
        own = self._resolved(author)
        return any(is_trusted(it) for it in (own, *self._roots) if own.is_relative_to(it))


def _is_ordinary_file(path: Path) -> bool:
    """Such a file is in its folder, which saves the slow work of following links."""
    try:
        return stat.S_ISREG(path.lstat().st_mode)
    except OSError:
        return False

"""Items that a suite's generator makes, kept so that a library upgrade cannot void the cache."""

import shutil
import weakref
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from tempfile import NamedTemporaryFile, mkdtemp
from typing import Any

import msgspec
from filelock import FileLock

from evalq.providers.errors import InputError
from evalq.providers.keys import digest
from evalq.runner.columns import Columns
from evalq.runner.suites.file import Source
from evalq.runner.suites.tables import Row
from evalq.runner.user_code import (
    as_first_released,
    described,
    load_function,
    read_code,
    running_user_code,
    split_reference,
)

_WORTH_A_POOL = 8

Drawing = bytes | Callable[[], bytes]


class Generated:
    def __init__(self, source: Source, reference: str, home: Path) -> None:
        file, self._function = split_reference(reference, "items")
        self._path, self._seed = source.find(file), source.file.seed
        self._code = read_code(self._path)
        self._drawings: dict[Path, Drawing] = {}
        version = source.file.generator_version
        if version is None:
            self._folder = Path(mkdtemp(), "items")
            weakref.finalize(self, shutil.rmtree, self._folder.parent, ignore_errors=True)
        else:
            recipe = f"{self._function}:{version}:{self._seed}".encode()
            name = digest(as_first_released(self._code) + recipe)
            self._folder = home / "generated" / name

    def rows(self, *, with_images: bool) -> list[Row]:
        listing = self._folder / "items.json"
        self._folder.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(self._folder.with_suffix(".lock")):
            kept = listing.read_bytes() if listing.exists() else None
            if kept is None or (with_images and not self._has_every_image(kept)):
                made = self._generate()
                if made != kept:  # Images drawn for other labels must go with them.
                    shutil.rmtree(self._folder, ignore_errors=True)
                    self._folder.mkdir()
                    _write_whole(listing, made)
                kept = made
        items, drawn = msgspec.json.decode(kept)
        folder = self._folder if drawn else self._path.parent
        return [
            Row(f"{self._path}, item {number}", Columns(item), folder)
            for number, item in enumerate(items, 1)
        ]

    def draw(self, paths: Iterable[Path]) -> None:
        """Writes those of these images that are not there yet."""
        wanted = [path for path in paths if path in self._drawings and not path.exists()]
        drawings = [self._drawings[path] for path in wanted]
        try:
            for path, data in zip(wanted, self._drawn(drawings), strict=True):
                _write_whole(path, data)
        except OSError:
            raise
        except Exception as error:
            raise InputError(
                f"{self._path} fails to draw: {described(error, self._path)}"
            ) from None

    def _drawn(self, drawings: Sequence[Drawing]) -> Iterable[bytes]:
        if sum(map(callable, drawings)) < _WORTH_A_POOL:
            yield from map(_bytes_of, drawings)
            return
        from loky import ProcessPoolExecutor  # Unlike `spawn`, it does not run `__main__` again.

        loading = (self._path, self._code, self._function)
        with ProcessPoolExecutor(initializer=load_function, initargs=loading) as pool:
            yield from pool.map(_bytes_of, drawings, chunksize=4)

    def _has_every_image(self, listing: bytes) -> bool:
        _, drawn = msgspec.json.decode(listing, type=tuple[msgspec.Raw, list[str]])
        return {path.name for path in self._folder.iterdir()} >= set(drawn)

    def _generate(self) -> bytes:
        function = load_function(self._path, self._code, self._function)
        arguments = {} if self._seed is None else {"seed": self._seed}
        try:
            with running_user_code():
                items = [self._listed(*each) for each in enumerate(function(**arguments))]
            return msgspec.json.encode([items, [path.name for path in self._drawings]])
        except (Exception, SystemExit) as error:
            raise InputError(
                f"The generator {self._path} fails: {described(error, self._path)}. "
                "It must yield one dict of plain values for each item."
            ) from None

    def _listed(self, number: int, item: dict[str, Any]) -> dict[str, Any]:
        listed = dict(item)
        for place, (column, value) in enumerate(item.items()):
            if isinstance(value, bytes) or callable(value):
                listed[column] = f"{number:05}-{place}.png"
                self._drawings[self._folder / listed[column]] = value
        return listed


def _bytes_of(drawing: Drawing) -> bytes:
    return drawing() if callable(drawing) else drawing


def _write_whole(path: Path, data: bytes) -> None:
    with NamedTemporaryFile(dir=path.parent, delete=False) as partial:
        partial.write(data)
    Path(partial.name).replace(path)

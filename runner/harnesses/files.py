"""Opens another tool's files as plain data, within limits of size. Nothing in them is run."""

import json
import re
import sys
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import msgspec

from evalq.providers.errors import InputError
from evalq.runner.suites.tabular.formats.packed import check_unpacked, damaged

if sys.version_info >= (3, 14):  # Inspect compresses with zstd, which older zipfiles cannot read.
    import zipfile

    from compression.zstd import ZstdError
else:
    from backports.zstd import ZstdError, zipfile

_MOST_FILE_BYTES = 2**30
_MOST_MEMBER_BYTES = 200 * 2**20
_SMALLER = "Have the tool write its results in smaller parts."
_SURROGATE = re.compile(rb"\\u[dD][89a-fA-F]")
# The readers take a file's structure for granted, so a file that lacks it raises one of these.
_WRONG_SHAPE = (LookupError, TypeError, AttributeError, ValueError, OverflowError, RecursionError)
_BAD_ARCHIVE = (zipfile.BadZipFile, zlib.error, ZstdError, EOFError, RuntimeError, OSError)


@contextmanager
def reading(path: Path, kind: str) -> Iterator[None]:
    """Turns whatever goes wrong while a file is read into a message that names the file."""
    try:
        yield
    except InputError:
        raise
    except KeyError as error:
        raise damaged(path, kind, ValueError(f"it lacks {error}")) from None
    except (*_WRONG_SHAPE, *_BAD_ARCHIVE, msgspec.MsgspecError) as error:
        raise damaged(path, kind, error) from None


def parse(data: bytes | str) -> Any:
    """Parses JSON as these tools write it, which may hold NaN, long integers or half an emoji."""
    encoded = data.encode() if isinstance(data, str) else data
    value = json.loads(encoded, parse_constant=lambda _: None, parse_int=_storable)
    if _SURROGATE.search(encoded):
        return json.loads(json.dumps(value, ensure_ascii=False).encode(errors="replace"))
    return value


def _storable(digits: str) -> int | str:
    return int(digits) if len(digits) < 19 else digits


def read_json(path: Path) -> Any:
    _check_size(path)
    return parse(path.read_bytes())


def read_json_lines(path: Path) -> Iterator[Any]:
    _check_size(path)
    with path.open("rb") as file:
        yield from (parse(line) for line in file if line.strip())


def _check_size(path: Path) -> None:
    if path.stat().st_size > _MOST_FILE_BYTES:
        raise InputError(
            f"{path} has over {_MOST_FILE_BYTES >> 20:,} MB, which is the limit. {_SMALLER}"
        )


class ZippedJson:
    """A zip archive of JSON files. Nothing is unpacked to disk."""

    def __init__(self, path: Path, archive: zipfile.ZipFile) -> None:
        self._archive = archive
        # Where a name was written twice, the later member replaces the earlier one.
        self.sizes = {member.filename: member.file_size for member in archive.infolist()}
        check_unpacked(path, sum(self.sizes.values()), advice=_SMALLER)
        if max(self.sizes.values(), default=0) > _MOST_MEMBER_BYTES:
            raise InputError(
                f"{path} holds a part of over {_MOST_MEMBER_BYTES >> 20} MB, which is the limit. "
                f"{_SMALLER}"
            )

    def read(self, name: str) -> Any:
        with self._archive.open(name) as member:
            return parse(member.read(self.sizes[name]))  # Never more than the size that it claims.


@contextmanager
def unzipped(path: Path) -> Iterator[ZippedJson]:
    with zipfile.ZipFile(path) as archive:
        yield ZippedJson(path, archive)

"""The file that holds one run. It is data only: it names no path and holds nothing to run.

A line with the version, then a gzip stream of records. Each is four bytes of length and that much
MessagePack, and comes after all that it refers to. The last holds the SHA-256 of the others.
"""

import gzip
import hashlib
import re
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

import msgspec

from evalq.providers.errors import InputError
from evalq.runner.runs.results.labels import Label
from evalq.runner.runs.snapshot import Entry, Snapshot
from evalq.workers.job import Reading, Run, StoredReply
from evalq.workers.store.state import Lane, Ledger

VERSION = 3

_FIRST_LINE = re.compile(rb"evalq run, version (\d{1,9})\n")
_LENGTH_BYTES = 4
_MAX_RECORD_BYTES = 512 * 2**20  # The largest value that Redis accepts.


class Head(msgspec.Struct, tag="head"):
    run: Run
    snapshot: Snapshot
    ledger: Ledger
    lanes: list[Lane]
    parts: dict[str, bytes]


class Blob(msgspec.Struct, tag="blob"):
    digest: str
    data: bytes


class Replies(msgspec.Struct, tag="replies"):
    by_key: dict[str, StoredReply]


class Page(msgspec.Struct, tag="page"):
    entries: list[Entry]
    records: dict[int, Reading]
    grades: bytes | None


class Labels(msgspec.Struct, tag="labels"):
    labels: list[Label]


class _End(msgspec.Struct, tag="end"):
    sha256: bytes


Record = Head | Blob | Replies | Page | Labels

_decode = msgspec.msgpack.Decoder(Record | _End).decode


class DamagedError(Exception):
    """Says what is wrong with a file."""


@contextmanager
def writing(file: IO[bytes]) -> Iterator[Callable[[Record], None]]:
    file.write(b"evalq run, version %d\n" % VERSION)
    checksum = hashlib.sha256()
    with gzip.GzipFile("", "wb", compresslevel=3, fileobj=file, mtime=0) as stream:

        def write(record: Record | _End) -> None:
            data = msgspec.msgpack.encode(record)
            checksum.update(data)
            stream.write(len(data).to_bytes(_LENGTH_BYTES) + data)

        yield write
        write(_End(checksum.digest()))


def read_records(file: IO[bytes]) -> Iterator[Record]:
    """Yield the file's records. The checksum is verified only after the last one."""
    file.seek(0)
    _check_version(file)
    checksum = hashlib.sha256()
    try:
        with gzip.GzipFile(fileobj=file, mode="rb") as stream:
            while not isinstance(record := _decode(data := _next_record(stream)), _End):
                checksum.update(data)
                yield record
            if record.sha256 != checksum.digest() or stream.read(1):
                raise DamagedError("its checksum is wrong")
    except (EOFError, gzip.BadGzipFile, zlib.error, msgspec.DecodeError, UnicodeError) as error:
        raise DamagedError(str(error)) from error


def is_exported_run(path: Path) -> bool:
    """Whether the file is meant to be one, by its name or its first line. It may be damaged."""
    if path.is_file():
        with path.open("rb") as file:
            if _FIRST_LINE.fullmatch(file.readline(64)):
                return True
    return path.suffix == ".evalq" and not path.is_dir()


def _check_version(file: IO[bytes]) -> None:
    line = _FIRST_LINE.fullmatch(file.readline(64))
    if not line:
        raise InputError(f"{file.name} is not an exported run. `evalq cache export` writes one.")
    if int(line[1]) > VERSION:
        raise InputError(
            f"{file.name} has version {int(line[1])}, and this evalq knows only version "
            f"{VERSION}. Nothing was imported. Upgrade evalq."
        )


def _next_record(stream: gzip.GzipFile) -> bytes:
    size = int.from_bytes(stream.read(_LENGTH_BYTES))
    if size > _MAX_RECORD_BYTES:
        raise DamagedError(f"a record claims {size:,} bytes")
    data = stream.read(size)
    if not data or len(data) < size:
        raise DamagedError("it ends early")
    return data

"""Unpacks compressed files, and refuses those that would unpack to an unreasonable size."""

import gzip
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from evalq.providers.errors import InputError

_MOST_TIMES_ITS_SIZE = 200
_ALWAYS_ALLOWED_BYTES = 64 * 2**20
_UNPACK_IT = "If it is sound, save it as CSV or JSON Lines, uncompressed."


def check_unpacked(
    path: Path, size: int, always_allowed: int = _ALWAYS_ALLOWED_BYTES, advice: str = _UNPACK_IT
) -> None:
    if size > always_allowed and size > _MOST_TIMES_ITS_SIZE * path.stat().st_size:
        raise InputError(
            f"{path} unpacks to over {always_allowed >> 20:,} MB and over {_MOST_TIMES_ITS_SIZE} "
            f"times its size, which is the limit. {advice}"
        )


def damaged(path: Path, kind: str, error: BaseException) -> InputError:
    reason = str(error).partition("\n")[0][:200].rstrip(".") or type(error).__name__
    return InputError(f"{path} is damaged, or is not {kind} ({reason}). Save or fetch it again.")


@contextmanager
def gunzipped(path: Path) -> Iterator[Path]:
    """Unpack the whole file to a temporary one, since damage may only show at its end."""
    with TemporaryDirectory(prefix="evalq-") as folder:
        plain = Path(folder, path.stem)
        try:
            with gzip.open(path) as source, plain.open("wb") as target:
                while chunk := source.read(2**20):
                    target.write(chunk)
                    check_unpacked(path, target.tell())
        except (gzip.BadGzipFile, EOFError, zlib.error) as error:
            raise damaged(path, "gzip", error) from None
        yield plain

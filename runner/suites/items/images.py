"""Reads the images and PDFs that items name. No other kind of file is ever sent anywhere."""

import base64
import io
import shutil
import tempfile
import warnings
import weakref
from functools import cached_property
from pathlib import Path

from evalq.providers.errors import InputError
from evalq.providers.keys import digest
from evalq.providers.messages import PDF, Image
from evalq.runner.columns import structured
from evalq.runner.pdfs import UnreadablePdfError, page_count
from evalq.runner.suites.reach import Reach
from evalq.workers.values import as_text

MAX_IMAGE_BYTES = 20 * 2**20
MAX_PDF_BYTES = 50 * 2**20

_FORMATS = ("PNG", "JPEG", "WEBP", "GIF")
_PDF_HEADER, _PDF_HEADER_WITHIN = b"%PDF-", 1024  # Readers allow other bytes before the header.
_HELD = "held:"  # Prefixes the digest of an image that is embedded in the items file.


class Images:
    def __init__(self) -> None:
        self._described: dict[Path, Image] = {}
        self._paths: dict[str, Path] = {}

    def path_of(self, name: object, folder: Path, place: str, reach: Reach | None) -> Path:
        """Return the path of the image that a cell names. With no `reach`, any path is allowed."""
        text = as_text(self.set_aside(name, place)).strip()
        if text.startswith(_HELD):
            return self._held / Path(text.removeprefix(_HELD)).name
        path = folder / text.replace("\\", "/")
        return reach.check(path, place, beside=folder) if reach else path

    def set_aside(self, cell: object, place: str) -> object:
        """Move an image that is embedded in the cell to a temporary file, and return its name."""
        if isinstance(inner := structured(cell), list):
            names = [self.set_aside(each, place) for each in inner]
            return cell if names == inner else names
        if isinstance(inner, dict):  # Hugging Face data sets store an image as a dict.
            cell = inner.get("bytes") or inner.get("path") or inner.get("url") or ""
        if not isinstance(cell, str) or not cell.lstrip().startswith("data:"):
            return cell
        try:
            data = base64.b64decode(cell.partition(";base64,")[2])
        except ValueError:
            raise InputError(f"{place}: its file is not valid base64. Encode it again.") from None
        (self._held / digest(data)).write_bytes(data)
        return _HELD + digest(data)

    @cached_property
    def _held(self) -> Path:
        folder = tempfile.mkdtemp(prefix="evalq-")
        weakref.finalize(self, shutil.rmtree, folder, ignore_errors=True)
        return Path(folder)

    def describe(self, path: Path, place: str) -> Image:
        if path not in self._described:
            name = "its file" if path.parent == vars(self).get("_held") else str(path)
            image = self._described[path] = inspect_image(_read(path, place, name), name, place)
            self._paths[image.digest] = path
        return self._described[path]

    def bytes_of(self, image: Image) -> bytes:
        path = self._paths[image.digest]
        data = _read(path, "While the run was planned", str(path))
        if digest(data) != image.digest:
            raise InputError(f"{path} changed while the run was planned. Run again.")
        return data


def _read(path: Path, place: str, name: str) -> bytes:
    try:
        if not path.is_file():
            raise InputError(
                f"{place}: there is no file {path}. Paths are relative to the items file."
            )
        with path.open("rb") as file:
            is_pdf = _PDF_HEADER in file.read(_PDF_HEADER_WITHIN)
        kind, most = ("a PDF", MAX_PDF_BYTES) if is_pdf else ("an image", MAX_IMAGE_BYTES)
        if (size := path.stat().st_size) > most:
            raise InputError(
                f"{place}: {name} has {size / 2**20:.1f} MB, and {kind} may have "
                f"{most // 2**20} MB. Shrink it."
            )
        return path.read_bytes()
    except OSError as error:
        raise InputError(f"{place}: cannot read {name}: {error.strerror}. Check it.") from None


def inspect_image(data: bytes, name: str, place: str) -> Image:
    import PIL.Image

    try:
        with (
            warnings.catch_warnings(action="ignore"),
            PIL.Image.open(io.BytesIO(data), formats=_FORMATS) as picture,
        ):
            kind = "jpeg" if picture.format == "MPO" else str(picture.format).lower()
            image = Image(digest(data), f"image/{kind}", *picture.size, len(data))
            if kind == "jpeg":  # JPEG has no checksum, so decode it to see if it is cut off.
                picture.draft(None, (1, 1))
                picture.load()
            else:
                picture.verify()
            return image
    except PIL.Image.DecompressionBombError:
        raise InputError(f"{place}: {name} has too many pixels. Shrink it.") from None
    except (OSError, SyntaxError, ValueError):
        return _inspect_pdf(data, name, place)


def _inspect_pdf(data: bytes, name: str, place: str) -> Image:
    if _PDF_HEADER not in data[:_PDF_HEADER_WITHIN]:
        raise InputError(
            f"{place}: {name} is not a whole PNG, JPEG, WebP or GIF image, nor a PDF. "
            "Convert or replace it."
        )
    try:
        return Image(digest(data), PDF, 0, 0, len(data), page_count(data))
    except UnreadablePdfError as error:
        raise InputError(f"{place}: {name} {error}") from None

"""Reads the images that items name. A file that is not an image is never sent anywhere."""

import io
import warnings
from pathlib import Path

from evalq.providers.errors import InputError
from evalq.providers.keys import digest
from evalq.providers.messages import Image

MAX_IMAGE_BYTES = 20 * 2**20

_FORMATS = ("PNG", "JPEG", "WEBP", "GIF")


class Images:
    def __init__(self) -> None:
        self._described: dict[Path, Image] = {}
        self._paths: dict[str, Path] = {}

    def describe(self, path: Path, place: str) -> Image:
        if path not in self._described:
            image = self._described[path] = _inspect(_read(path, place), path, place)
            self._paths[image.digest] = path
        return self._described[path]

    def bytes_of(self, image: Image) -> bytes:
        path = self._paths[image.digest]
        data = _read(path, "While the run was planned")
        if digest(data) != image.digest:
            raise InputError(f"{path} changed while the run was planned. Run again.")
        return data


def _read(path: Path, place: str) -> bytes:
    try:
        if not path.is_file():
            raise InputError(
                f"{place}: there is no image file {path}. Paths are relative to the items file."
            )
        if (size := path.stat().st_size) > MAX_IMAGE_BYTES:
            raise InputError(
                f"{place}: {path} has {size / 2**20:.1f} MB, and an image may have "
                f"{MAX_IMAGE_BYTES // 2**20} MB. Shrink it."
            )
        return path.read_bytes()
    except OSError as error:
        raise InputError(f"{place}: cannot read the image: {error.strerror}. Check it.") from None


def _inspect(data: bytes, path: Path, place: str) -> Image:
    import PIL.Image

    try:
        with (
            warnings.catch_warnings(action="ignore"),
            PIL.Image.open(io.BytesIO(data), formats=_FORMATS) as picture,
        ):
            kind = "jpeg" if picture.format == "MPO" else str(picture.format).lower()
            image = Image(digest(data), f"image/{kind}", *picture.size, len(data))
            if kind == "jpeg":  # It has no checksum, so only decoding shows that it is cut off.
                picture.draft(None, (1, 1))
                picture.load()
            else:
                picture.verify()
            return image
    except PIL.Image.DecompressionBombError:
        raise InputError(f"{place}: {path} has too many pixels. Shrink it.") from None
    except (OSError, SyntaxError, ValueError):
        raise InputError(
            f"{place}: {path} is not a whole PNG, JPEG, WebP or GIF image. Convert or replace it."
        ) from None

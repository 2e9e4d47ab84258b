"""Fits a run's images and PDFs into the page."""

from base64 import b64encode
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from io import BytesIO

from evalq.providers.messages import Image
from evalq.runner.pdfs import page_picture

BUDGET_BYTES = 12_000_000  # Base64 adds a third to this in the page.
MOST_IMAGES = 1000  # With more, each image's share of the budget would be too small to read.

_WIDEST, _NARROWEST = 1000, 100
_THREADS = 4
_MOST_PDFS_PICTURED, _PDF_PICTURE_BYTES = 50, 60_000  # Of those that the page also holds whole.


def data_urls(images: Mapping[Image, bytes], budget_bytes: int = BUDGET_BYTES) -> dict[str, str]:
    """Return a data URL for each image, by digest. Only images over their fair share are shrunk.

    A PDF that is over its share is left out. A picture of a PDF's first page is under `DIGEST/1`.
    """
    share = _fair_share([len(data) for data in images.values()], budget_bytes)
    pictured = set(sorted(image.digest for image in images if image.is_pdf)[:_MOST_PDFS_PICTURED])

    def urls(image: Image) -> dict[str, str]:
        data, digest = images[image], image.digest
        if len(data) > share:
            name = f"{digest}/1" if image.is_pdf else digest
            return {name: _url(_shrink(image, data, share), "image/webp")}
        found = {digest: _url(data, image.media_type)}
        if digest in pictured:
            found[f"{digest}/1"] = _url(_shrink(image, data, _PDF_PICTURE_BYTES), "image/webp")
        return found

    with ThreadPoolExecutor(_THREADS) as pool:
        return {name: url for each in pool.map(urls, images) for name, url in each.items()}


def _url(data: bytes, media_type: str) -> str:
    return f"data:{media_type};base64,{b64encode(data).decode()}"


def _fair_share(sizes: list[int], budget: int) -> int:
    """Return the largest size limit for one image that keeps the total within the budget."""
    for place, size in enumerate(sorted(sizes)):
        if size > (share := budget // (len(sizes) - place)):
            return share
        budget -= size
    return max(sizes, default=0)


def _shrink(image: Image, data: bytes, most_bytes: int) -> bytes:
    from PIL import Image as Pillow
    from PIL.ImageOps import exif_transpose

    original = (
        page_picture(data, _WIDEST) if image.is_pdf else exif_transpose(Pillow.open(BytesIO(data)))
    )
    picture = original.convert("RGBA" if original.has_transparency_data else "RGB")
    picture = picture.reduce(-(-max(picture.size) // _WIDEST))
    while True:
        packed = BytesIO()
        picture.save(packed, "WEBP", quality=80, method=0)
        if packed.tell() <= most_bytes or max(picture.size) <= _NARROWEST:
            return packed.getvalue()
        picture.thumbnail((max(picture.size) * 3 // 4,) * 2)

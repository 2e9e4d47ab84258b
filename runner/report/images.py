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


def data_urls(images: Mapping[Image, bytes], budget_bytes: int = BUDGET_BYTES) -> dict[str, str]:
    """Return a data URL for each image, by digest. Only images over their fair share are shrunk.

    A PDF that is over its share becomes a picture of its first page.
    """
    share = _fair_share([len(data) for data in images.values()], budget_bytes)

    def url(image: Image) -> str:
        data, media_type = images[image], image.media_type
        if len(data) > share:
            data, media_type = _shrink(image, data, share), "image/webp"
        return f"data:{media_type};base64,{b64encode(data).decode()}"

    with ThreadPoolExecutor(_THREADS) as pool:
        return dict(zip((image.digest for image in images), pool.map(url, images), strict=True))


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

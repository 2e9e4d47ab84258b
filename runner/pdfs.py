"""Opens PDFs, to count their pages and to draw one."""

import threading
from collections.abc import Iterator
from contextlib import closing, contextmanager
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from PIL.Image import Image as Picture

_ONE_AT_A_TIME = threading.Lock()  # PDFium may not be called from two threads at once.


class UnreadablePdfError(Exception):
    """Its message finishes a sentence about the file, and gives the next step."""


def page_count(data: bytes) -> int:
    with _opened(data) as document:
        return len(document)


def page_picture(data: bytes, longest_side: int, page: int = 0) -> "Picture":
    """Draws one page, counted from 0, with this many pixels on its longer side."""
    with _opened(data) as document:
        shown = document[page]
        with closing(shown.render(scale=longest_side / max(shown.get_size()))) as bitmap:
            picture: Picture = bitmap.to_pil().copy()
    return picture


@contextmanager
def _opened(data: bytes) -> Iterator[Any]:
    import pypdfium2

    try:
        with _ONE_AT_A_TIME, closing(pypdfium2.PdfDocument(data)) as document:
            yield document
    except pypdfium2.PdfiumError as error:
        if error.err_code == pypdfium2.raw.FPDF_ERR_PASSWORD:
            raise UnreadablePdfError("needs a password. Save a copy without one.") from None
        raise UnreadablePdfError("is a damaged or empty PDF. Export it again.") from None

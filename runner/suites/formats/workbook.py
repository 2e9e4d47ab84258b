"""Excel workbooks. A cell is read as the sheet shows it, but a number keeps all its digits."""

import re
import warnings
import zipfile
from collections.abc import Callable, Iterator
from contextlib import closing
from itertools import islice
from pathlib import Path
from typing import IO, Any

from evalq.providers.errors import InputError
from evalq.providers.installing import need
from evalq.runner.suites.formats.cells import plain
from evalq.runner.suites.formats.packed import check_unpacked, damaged

HEADER_WITHIN_ROWS = 20

_ESCAPED = re.compile(r"_x(00[01][0-9A-F])_")  # Such as the carriage return in a pasted text.


def read_workbook(path: Path, hits: Callable[[list[Any]], int]) -> Iterator[tuple[int, list[Any]]]:
    """The rows that hold anything, from the header on. That is the first row, of any visible sheet,
    with the most `hits`."""
    openpyxl = need("openpyxl", "data", "Reading a workbook")

    def opened(data: IO[bytes], *, values: bool) -> Any:
        with warnings.catch_warnings(action="ignore"):  # Of styles and extensions that it drops.
            return closing(openpyxl.load_workbook(data, read_only=True, data_only=values))

    with path.open("rb") as data:
        try:
            with zipfile.ZipFile(data) as archive:
                check_unpacked(path, sum(part.file_size for part in archive.infolist()))
            with opened(data, values=True) as shown, opened(data, values=False) as typed:
                sheets = [
                    (sheet, typed[sheet.title])
                    for sheet in shown.worksheets
                    if sheet.sheet_state == "visible"
                ]
                headers = [
                    (hits(cells), -index, -line)
                    for index, pair in enumerate(sheets)
                    for line, cells in islice(_records(*pair, None), HEADER_WITHIN_ROWS)
                ]
                if headers:
                    _, index, header = map(abs, max(headers))
                    yield from (row for row in _records(*sheets[index], path) if row[0] >= header)
        except InputError:
            raise
        except Exception as error:  # A broken archive or sheet can make the library raise anything.
            raise damaged(path, "an .xlsx workbook", error) from None


def _records(shown: Any, typed: Any, checked_as: Path | None) -> Iterator[tuple[int, list[Any]]]:
    for sheet in (shown, typed):
        sheet.reset_dimensions()  # Some programs write a wrong one, which would cut rows off.
    for line, (row, entered) in enumerate(zip(shown.rows, typed.rows, strict=True), 1):
        for cell, formula in zip(row, entered, strict=True) if checked_as else ():
            if formula.data_type == "f" and cell.value is None and cell.data_type == "n":
                raise InputError(
                    f"{checked_as}, cell {cell.coordinate}: its formula has no saved value. "
                    "Open the file in a spreadsheet, and save it."
                )
        cells = list(map(_value, row))
        if any(str(cell).strip() for cell in cells):
            yield line, cells


def _value(cell: Any) -> Any:
    value = cell.value
    if isinstance(value, str):
        return _ESCAPED.sub(lambda found: chr(int(found[1], 16)), value).replace("\r\n", "\n")
    if type(value) not in (int, float):
        return "" if value is None else plain(value)
    if cell.number_format.endswith("%"):
        return f"{value * 100:.15g}%"
    if isinstance(value, float):
        value = float(f"{value:.15g}")  # A spreadsheet shows 0.1 + 0.2 as 0.3.
        value = int(value) if value.is_integer() and abs(value) < 1e15 else value
    if isinstance(value, int) and re.fullmatch("00+", cell.number_format):
        return f"{value:0{len(cell.number_format)}}"
    return plain(value)

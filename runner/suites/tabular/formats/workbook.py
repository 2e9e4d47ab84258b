"""Excel workbooks. A cell is read as the sheet shows it, but a number keeps all its digits."""

import re
import warnings
import zipfile
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import closing
from datetime import datetime
from itertools import islice
from pathlib import Path
from typing import IO, Any

from evalq.providers.errors import InputError
from evalq.providers.installing import need
from evalq.runner.suites.tabular.formats.cells import plain
from evalq.runner.suites.tabular.formats.packed import check_unpacked, damaged
from evalq.workers.values import folded

HEADER_WITHIN_ROWS = 20

_ESCAPED = re.compile(r"_x(00[01][0-9A-F])_")  # Excel's escape for a control character.
_NOT_A_CODE = re.compile(r'".*?"|\[\$.*?\]')  # A number format's literal text, and its locale.
_MERGED = re.compile(rb"<(?:\w+:)?mergeCell\s[^>]*?ref=[\"']([A-Z]+\d+:[A-Z]+\d+)")

# Excel saves only the number of a built-in format. These are the dates and times of its Chinese,
# Japanese, Korean and Thai editions (ECMA-376, 18.8.30), which openpyxl takes for plain numbers.
_LOCAL_DATE_FORMATS = {*range(27, 37), *range(50, 59), *range(71, 82)}

_Record = tuple[int, list[Any]]


class _Error(str):
    """The error value of a failed formula, such as #N/A."""


def read_workbook(path: Path, wanted: set[str]) -> Iterator[_Record]:
    """Yield the non-empty rows, starting at the header.

    The header is the first row, in any visible sheet, that has the most of the `wanted` columns.
    """
    openpyxl = need("openpyxl", "data", "Reading a workbook")

    def opened(data: IO[bytes], *, values: bool) -> Any:
        with warnings.catch_warnings(action="ignore"):  # openpyxl warns about styles that it drops.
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
                    (len(wanted & {folded(str(one)) for one in cells}), -index, -line)
                    for index, pair in enumerate(sheets)
                    for line, cells in islice(_records(*pair, None), HEADER_WITHIN_ROWS)
                ]
                if headers:
                    _, index, header = map(abs, max(headers))
                    records = (row for row in _records(*sheets[index], path) if row[0] >= header)
                    merged = _merged_ranges(data, sheets[index][0])
                    yield from _without_errors(path, _unmerged(records, merged), wanted)
        except InputError:
            raise
        except Exception as error:  # A broken archive or sheet can make the library raise anything.
            raise damaged(path, "an .xlsx workbook", error) from None


def _merged_ranges(data: IO[bytes], sheet: Any) -> list[tuple[int, int, int, int]]:
    """Return each merged range as (left, top, right, bottom), counted from 1.

    This reads the XML itself, because openpyxl lists ranges only if it loads the whole sheet.
    """
    utils = need("openpyxl", "data", "Reading a workbook").utils
    with zipfile.ZipFile(data) as archive:
        found = _MERGED.findall(archive.read(sheet._worksheet_path))
    return [utils.range_boundaries(each.decode()) for each in found]


def _unmerged(
    records: Iterable[_Record], ranges: list[tuple[int, int, int, int]]
) -> Iterator[_Record]:
    """Copy each merged cell's value, which is saved only at its top left, to all that it covers."""
    starting = defaultdict(list)
    for left, top, right, bottom in ranges:
        starting[top].append((left - 1, right, bottom))
    header: list[Any] = []
    spans: list[tuple[int, int, int, Any]] = []
    for line, cells in records:
        cells += [""] * (len(header) - len(cells))
        spans = [span for span in spans if span[2] >= line]
        spans += [(*span, cells[span[0]]) for span in starting[line] if span[0] < len(cells)]
        # A row with just one wide cell is a heading, so its text is not spread over the columns.
        is_heading = sum(cell != "" for cell in cells) == 1
        for start, end, _, value in spans if header else ():
            for column in range(start, min(start + 1 if is_heading else end, len(header))):
                if header[column] != "" and cells[column] == "":
                    cells[column] = value
        header = header or list(cells)
        yield line, cells


def _without_errors(path: Path, records: Iterable[_Record], wanted: set[str]) -> Iterator[_Record]:
    """Refuse an error such as #N/A in a column that the suite reads, and blank it in any other."""
    header: list[Any] = []
    for line, cells in records:
        for name, cell in zip(header, cells, strict=False):
            if isinstance(cell, _Error) and folded(str(name)) in wanted:
                raise InputError(
                    f"{path}, row {line}: `{name}` holds the spreadsheet's error {cell}. "
                    "Correct its formula, or type the value in."
                )
        header = header or cells
        yield line, ["" if isinstance(cell, _Error) else cell for cell in cells]


def _records(shown: Any, typed: Any, checked_as: Path | None) -> Iterator[_Record]:
    for sheet in (shown, typed):
        sheet.reset_dimensions()  # Some programs save a wrong size, which would cut rows off.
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
    if cell.data_type == "e":
        return _Error(value)
    if isinstance(value, str):
        return _ESCAPED.sub(lambda found: chr(int(found[1], 16)), value).replace("\r\n", "\n")
    if isinstance(value, datetime) and "h" not in _NOT_A_CODE.sub("", cell.number_format).lower():
        value = value.date()  # The sheet does not show its time of day.
    if type(value) not in (int, float):
        return "" if value is None else plain(value)
    if cell.style_array.numFmtId in _LOCAL_DATE_FORMATS:
        dates = need("openpyxl.utils.datetime", "data", "Reading a workbook")
        return plain(dates.from_excel(value, cell.parent.parent.epoch))
    if cell.number_format.endswith("%"):
        return f"{value * 100:.15g}%"
    if isinstance(value, float):
        value = float(f"{value:.15g}")  # A spreadsheet shows 0.1 + 0.2 as 0.3.
        value = int(value) if value.is_integer() and abs(value) < 1e15 else value
    if isinstance(value, int) and re.fullmatch("00+", cell.number_format):
        return f"{value:0{len(cell.number_format)}}"
    return plain(value)

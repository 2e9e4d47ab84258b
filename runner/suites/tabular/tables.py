"""Reads rows from the files that people save."""

import csv
import re
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

import msgspec

from evalq.providers.errors import InputError
from evalq.providers.toml_files import read_toml, read_unfenced
from evalq.runner.columns import Columns
from evalq.runner.suites.tabular.decimal_marks import DecimalMark, DecimalMarks
from evalq.runner.suites.tabular.formats.packed import gunzipped
from evalq.runner.suites.tabular.formats.parquet import read_parquet
from evalq.runner.suites.tabular.formats.workbook import HEADER_WITHIN_ROWS, read_workbook
from evalq.runner.suites.tabular.formats.yaml_files import read_yaml
from evalq.workers.values import as_text, decode_json, folded

MAX_ROW_BYTES = 8 * 2**20
SUFFIXES = (".csv", ".tsv", ".jsonl", ".json", ".toml", ".yaml", ".parquet", ".xlsx")
OTHER_SUFFIXES = (".ndjson", ".yml", ".gz")

_SEPARATORS = ",;\t|"
_NO_SEPARATOR = "\x1f"  # A control character that no cell holds.
_MAX_PARQUET_ROW_BYTES = 64 * 2**20  # Larger, because a row may embed images.
_QUOTED = re.compile(r' *"(?:[^"]|"")*+"')
_CODE_FENCE = re.compile(r"```\w*\s*")
_STRING_OR_NAN = re.compile(r'("(?:[^"\\]++|\\.)*+"?)|\bNaN\b')
_AT_BYTE = re.compile(r" \(byte (\d+)\)")
_SECOND_OBJECT = re.compile(r"\s*\{.*\}\s*\n\{")
_TOTALS = re.compile(r"(grand )?totals?:?,[-+\d.,\s]*", re.IGNORECASE)
_TOO_LARGE = f"a row is over {MAX_ROW_BYTES // 2**20} MB. Shorten it; images go in files."


class Row(NamedTuple):
    place: str  # The file and line, for errors.
    columns: Columns
    folder: Path  # Paths in the row are relative to this folder.
    decimal_mark: DecimalMark = "."

    def cell(self, name: str, user: str) -> Any:
        """Return a cell that the row must have. `user` is the setting that names its column."""
        try:
            return self.columns[name]
        except KeyError:
            raise self.lacks(name, user) from None

    def lacks(self, name: str, user: str) -> InputError:
        return InputError(
            f"{self.place}: {user} uses the column `{name}`, but there are only "
            f"{', '.join(self.columns)}. Add that column, or change the name."
        )


@dataclass(frozen=True)
class GivenRows:
    """Rows passed from Python, which are read like a JSON file in the working folder."""

    name: str
    rows: list[object]

    def __str__(self) -> str:
        return self.name


def read_rows(path: Path | GivenRows, wanted: Collection[str]) -> Iterator[Row]:
    """Read a file's rows. The `wanted` column names help to find a header below a title."""
    if isinstance(path, GivenRows):
        yield from _listed(Path(path.name), decode_json(msgspec.json.encode(path.rows).decode()))
        return
    try:
        match path.suffix.lower():
            case ".csv" | ".tsv":
                yield from _delimited(path, set(map(folded, wanted)))
            case ".jsonl" | ".ndjson":
                yield from _json_lines(path)
            case ".json":
                yield from _json(path)
            case ".toml":
                yield from _listed(path, msgspec.to_builtins(read_toml(path)))
            case ".yaml" | ".yml":
                yield from _listed(path, read_yaml(read_unfenced(path), path))
            case ".parquet":
                yield from _parquet(path)
            case ".xlsx":
                records = read_workbook(path, set(map(folded, wanted)))
                yield from _under_a_header(path, records, "row", "Give that column a name")
            case ".gz" if Path(path.stem).suffix.lower() in (*SUFFIXES, ".ndjson", ".yml"):
                yield from _gzipped(path, wanted)
            case _:
                raise InputError(f"Cannot read {path}. Save it as one of {', '.join(SUFFIXES)}.")
    except UnicodeDecodeError as error:
        raise InputError(
            f'{path} is not UTF-8. Save it as UTF-8 ("CSV UTF-8" in Excel).'
        ) from error
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}. Check the path.") from error


def _json(path: Path) -> Iterator[Row]:
    """Read a .json file, which may hold JSON Lines, as Hugging Face and Spark write it."""
    text = read_unfenced(path)
    if _SECOND_OBJECT.match(text) or not text.strip():
        return _json_lines(path)
    return _listed(path, _decoded(text, str(path)))


def _gzipped(path: Path, wanted: Collection[str]) -> Iterator[Row]:
    with gunzipped(path) as plain:
        inner, outer, folder = str(plain), str(path), path.parent
        try:
            for place, columns, _, mark in read_rows(plain, wanted):
                yield Row(outer + place.removeprefix(inner), columns, folder, mark)
        except InputError as error:
            raise InputError(str(error).replace(inner, outer)) from None


def _parquet(path: Path) -> Iterator[Row]:
    name, folder = str(path), path.parent
    for number, (columns, size) in enumerate(read_parquet(path), 1):
        place = f"{name}, row {number}"
        if size > _MAX_PARQUET_ROW_BYTES:
            raise InputError(
                f"{place}: a row is over {_MAX_PARQUET_ROW_BYTES >> 20} MB. Shorten it."
            )
        if any(value is not None for value in columns.values()):
            yield Row(place, Columns(columns), folder)


def _lines(path: Path) -> Iterator[str]:
    """Yield the file's lines, refusing one over the size limit without reading all of it."""
    with path.open(encoding="utf-8-sig") as file:
        for number, line in enumerate(iter(lambda: file.readline(MAX_ROW_BYTES + 1), ""), 1):
            if len(line) > MAX_ROW_BYTES:
                raise InputError(f"{path}, line {number}: {_TOO_LARGE}")
            yield line


def _json_lines(path: Path) -> Iterator[Row]:
    name, folder = str(path), path.parent
    for number, line in enumerate(_lines(path), 1):
        place = f"{name}, line {number}"
        if line.strip() in ("[", "{"):
            raise InputError(f"{place}: JSON Lines has one item a line. Name this file .json.")
        if line.strip() and not _CODE_FENCE.fullmatch(line):
            yield _row(place, _decoded(line, place), folder)


def _listed(path: Path, document: object) -> Iterator[Row]:
    if isinstance(document, dict):
        document = document.get("items", [document] if document else [])
    if not isinstance(document, list):
        raise InputError(f"{path} must hold a list of items.")
    for number, entry in enumerate(document, 1):
        place = f"{path}, item {number}"
        if len(msgspec.json.encode(entry)) > MAX_ROW_BYTES:
            raise InputError(f"{place}: {_TOO_LARGE}")
        yield _row(place, entry, path.parent)


def _decoded(text: str, place: str) -> object:
    if "NaN" in text:  # Python writes NaN for a missing value, but it is not valid JSON.
        text = _STRING_OR_NAN.sub(lambda found: found[1] or "null", text)
    try:
        return decode_json(text)
    except (msgspec.DecodeError, RecursionError) as error:
        problem, there = str(error), ""
        if found := _AT_BYTE.search(problem):
            at = len(text.encode()[: int(found[1])].decode(errors="ignore"))
            if "\n" in text.rstrip():
                place += ", line " + str(1 + text.count("\n", 0, at))
            there = text[at : at + 20].partition("\n")[0]
            problem = problem.replace(found[0], f" at {there!r}" if there else "")
        is_comment = there.startswith(("#", "//", "/*"))
        advice = "JSON has no comments: remove it" if is_comment else "Correct it"
        raise InputError(f"{place}: {problem}. {advice}.") from None


def _row(place: str, entry: object, folder: Path) -> Row:
    if not isinstance(entry, dict):
        raise InputError(f'{place}: an item must be an object, such as {{"prompt": "…"}}.')
    return Row(place, Columns(entry), folder)


def _records(path: Path, separator: str) -> Iterator[tuple[int, list[str]]]:
    """Yield the non-empty rows, each with the number of the line that it starts on."""
    csv.field_size_limit(MAX_ROW_BYTES)
    lines = _lines(path)
    if separator == "\t" and _has_a_row_a_line(path):
        lines = map(_with_stray_quotes_escaped, lines)
    reader = csv.reader(lines, delimiter=separator, strict=True, skipinitialspace=True)
    line = 1
    try:
        for cells in reader:
            if any(cell.strip() for cell in cells) and not _CODE_FENCE.fullmatch(",".join(cells)):
                yield line, cells
            line = reader.line_num + 1
    except csv.Error as error:
        problem = f'{error}. Put a cell in quotes, and write a quote inside it as "".'
        too_large = "field limit" in problem
        raise InputError(f"{path}, line {line}: {_TOO_LARGE if too_large else problem}") from None


def _has_a_row_a_line(path: Path) -> bool:
    """Whether every line of a TSV file has the same number of tabs, and so is a whole row.

    Most programs write TSV without quoting, so a leading quotation mark must not join such lines.
    """
    counts = (line.count("\t") for line in _lines(path) if line.strip())
    first = next((count for count in counts if count), 0)
    return bool(first) and all(count == first for count in counts)


def _with_stray_quotes_escaped(line: str) -> str:
    cells = line.rstrip("\n").split("\t")
    for place, cell in enumerate(cells):
        if cell.lstrip(" ").startswith('"') and not _QUOTED.fullmatch(cell):
            cells[place] = '"' + cell.lstrip(" ").replace('"', '""') + '"'
    return "\t".join(cells) + "\n"


def _find_header(path: Path, wanted: set[str]) -> tuple[str, int]:
    """Return the separator and line that give the most wanted names, or else the most cells."""
    candidates = []
    for separator in _SEPARATORS:
        with suppress(InputError):  # Raised again later if this is the right separator.
            for line, cells in islice(_records(path, separator), HEADER_WITHIN_ROWS):
                hits = len(wanted & set(map(folded, cells)))
                candidates.append(((hits, -line, len(cells)), separator, line))
    (hits, _, width), separator, line = max(
        candidates, key=lambda each: each[0], default=((0, 0, 0), ",", 1)
    )
    # A file of one column has no separator, so the commas in its cells are often not quoted.
    return _NO_SEPARATOR if hits == width == 1 else separator, line


def _delimited(path: Path, wanted: set[str]) -> Iterator[Row]:
    separator, header_line = _find_header(path, wanted)
    marks = DecimalMarks(separator, lambda: (cells for _, cells in _records(path, separator)))
    records = (record for record in _records(path, separator) if record[0] >= header_line)
    advice = f"Put quotes around a cell that holds {separator!r}"
    return _under_a_header(path, records, "line", advice, marks.of_row)


def _under_a_header(
    path: Path,
    records: Iterable[tuple[int, list[Any]]],
    unit: str,
    advice: str,
    mark_of: Callable[[list[Any]], DecimalMark] = lambda _: ".",
) -> Iterator[Row]:
    """Turn records into rows, using the first as the header. `advice` is for too wide a row."""
    header: list[str] = []
    cells: list[Any] = []
    file, folder = f"{path}, {unit}", path.parent
    latest = None  # Each row is yielded one step late, since the last may be a row of totals.
    for line, cells in records:
        place = f"{file} {line}"
        if not header:
            header = _names(cells, place)
        elif [str(cell).strip() for cell in cells] != header:
            if any(str(cell).strip() for cell in cells[len(header) :]):
                raise InputError(
                    f"{place} has {len(cells)} cells, but the header has {len(header)} "
                    f"({', '.join(header)}). {advice}."
                )
            cells += [""] * (len(header) - len(cells))
            named = ((name, cell) for name, cell in zip(header, cells, strict=False) if name)
            if latest:
                yield latest
            latest = Row(place, Columns(named), folder, mark_of(cells))
    if "" in cells and _TOTALS.fullmatch(",".join(map(as_text, cells))):
        raise InputError(f"{place} looks like a row of totals. Delete or rename it.")
    if latest:
        yield latest


def _names(cells: list[Any], place: str) -> list[str]:
    names = [as_text(cell).strip() for cell in cells]
    if twice := next((name for name in names if name and names.count(name) > 1), None):
        raise InputError(f"{place}: two columns are named {twice}. Rename one.")
    return names

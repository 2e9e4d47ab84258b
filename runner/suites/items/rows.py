"""Finds a suite's rows, gives each an id, and selects them by `--where` and `--limit`."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path

from evalq.providers.errors import InputError
from evalq.runner.columns import as_label, conditions, fits, label_key
from evalq.runner.suites.file import Source
from evalq.runner.suites.items.hub import fetch, is_on_hub
from evalq.runner.suites.items.sample import Candidate, rank_of, sample
from evalq.runner.suites.tabular.tables import GivenRows, Row, read_rows
from evalq.runner.suites.templating.templates import Templates
from evalq.workers.values import as_text, folded

Progress = Callable[[str], None]

_ROWS_A_REPORT = 5000


class RowFiles:
    """The rows in a file, glob or Hub address, resolved once so that each pass reads the same."""

    def __init__(
        self,
        source: Source,
        name: str | Path | GivenRows,
        templates: Templates,
        copies: Mapping[str, str] = {},
    ) -> None:
        self._source, self._name, self._copies = source, name, copies
        self._templates = templates
        self._paths: Sequence[Path | GivenRows] = ()

    def __str__(self) -> str:
        return str(self._name)

    def __iter__(self) -> Iterator[Row]:
        self._paths = self._paths or self._find()
        for path in self._paths:
            rows = read_rows(path, self._source.columns)
            copied = map(self._with_copies, rows) if self._copies else rows
            yield from with_computed_columns(copied, self._source, self._templates)

    def _with_copies(self, row: Row) -> Row:
        columns = row.columns
        for ours, theirs in self._copies.items():
            columns = columns.replaced(ours, row.cell(theirs, "--columns"))
        return row._replace(columns=columns)

    def _find(self) -> Sequence[Path | GivenRows]:
        name = self._name
        if isinstance(name, GivenRows):
            return [name]
        if is_on_hub(name):
            return fetch(str(name))
        path = self._source.find(name) if isinstance(name, str) else name
        paths = (sorted(path.parent.glob(path.name)) if "*" in path.name else []) or [path]
        return [self._source.allowed(name, it) for it in paths] if isinstance(name, str) else paths


def with_computed_columns(
    rows: Iterable[Row], source: Source, templates: Templates
) -> Iterable[Row]:
    """Adds the suite's `[columns]` in their order, so that each may use those before it."""

    def computed(row: Row) -> Row:
        for name, template in source.file.columns.items():
            value = templates.value(template, row, f"`{name}` of [columns]")
            row = row._replace(columns=row.columns.replaced(name, value))
        return row

    return map(computed, rows) if source.file.columns else rows


def chosen(
    source: Source,
    rows: Iterable[Row],
    where: Sequence[str] = (),
    limit: int | None = None,
    progress: Progress = lambda _: None,
) -> Iterator[tuple[str, Row]]:
    """Yield the selected rows with their ids. A limit reads the files twice, to save memory."""
    if not limit:
        yield from _named(source, rows, where, progress, "rows read")
        return
    counted = _named(source, rows, where, progress, "rows counted")
    picked = sample(_candidates(source, counted), limit)
    for index, entry in enumerate(_named(source, rows, where, progress, "rows searched")):
        if index in picked:
            yield entry


def _candidates(source: Source, named: Iterable[tuple[str, Row]]) -> Iterator[Candidate]:
    """Ranks rows by id. With no id, a row's number would change with the file's order, so it is
    ranked by the cells that its prompt uses, and then by all its cells."""
    file = source.file
    asked = _prompt_columns(source)
    balanced = dict.fromkeys(filter(None, [*file.slices, file.cluster]))
    for place, (item_id, row) in enumerate(named):
        columns = row.columns
        if columns.get(file.id or "id") is not None:
            rank = rank_of(item_id)
        else:
            cells = sorted((as_text(cell), folded(name) in asked) for name, cell in columns.items())
            rank = rank_of(repr([text for text, is_asked in cells if is_asked]))
            rank += rank_of(repr(cells))
        groups = [(name, label_key(as_label(columns.get(name)))) for name in balanced]
        yield Candidate(rank, place, groups)


def _prompt_columns(source: Source) -> set[str]:
    """The columns that a suite reads, but for expected answers, which people often correct."""
    rules = source.file.fields | source.file.checks
    expected = {folded(str(rule.get("expected", name))) for name, rule in rules.items()}
    return set(map(folded, source.columns)) - expected


def _named(
    source: Source, rows: Iterable[Row], where: Sequence[str], progress: Progress, done: str
) -> Iterator[tuple[str, Row]]:
    wanted, seen, found = conditions(where), set(), False
    row, column = None, source.file.id or "id"
    for number, row in enumerate(rows, 1):
        if source.file.id and not row.columns.has(column):
            raise row.lacks(column, f"`id` in {source.path}")
        given = row.columns.get(column)  # Inspect writes null for a sample with no id.
        item_id = as_text(number if given is None and not source.file.id else given).strip()
        if not item_id or item_id in seen:
            problem = (
                f"an earlier item has the id {item_id!r}" if item_id else f"`{column}` is empty"
            )
            raise InputError(f"{row.place}: {problem}. Give each item an id of its own.")
        seen.add(item_id)
        if not number % _ROWS_A_REPORT:
            progress(f"{number:,} {done}")
        if not wanted or fits(item_id, row.columns, wanted):
            found = True
            yield item_id, row
    if row is None:
        where_from = rows if isinstance(rows, RowFiles) else source.file.generator
        raise InputError(f"{where_from} has no items. Add a header, and rows below it.")
    if not found:
        raise InputError(
            f"No item has {' and '.join(where)}. The columns are {', '.join(row.columns)}."
        )

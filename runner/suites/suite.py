"""An open suite: its spec, its items, and the task that each item becomes."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise
from pathlib import Path
from typing import Any

from cachetools import LRUCache
from msgspec.structs import replace

from evalq.providers.errors import InputError
from evalq.providers.messages import Image
from evalq.providers.toml_files import suggest
from evalq.runner.columns import Columns, conditions, fits
from evalq.runner.extras import require
from evalq.runner.grading.grade import Grader
from evalq.runner.grading.python import trust
from evalq.runner.grading.spec import Item, SuiteSpec
from evalq.runner.sandbox.bubblewrap import find_sandbox
from evalq.runner.suites.file import Source, read_source
from evalq.runner.suites.generated import Generated
from evalq.runner.suites.hints import hint_for
from evalq.runner.suites.images import Images
from evalq.runner.suites.key import AnswerKey, list_in_cell
from evalq.runner.suites.prompts import Prompts
from evalq.runner.suites.scenario import with_scenario
from evalq.runner.suites.schema import read_schema, schema_of
from evalq.runner.suites.tables import GivenRows, Row, read_rows
from evalq.runner.suites.templates import Templates, missing_column
from evalq.runner.user_code import split_reference
from evalq.workers.job import Task
from evalq.workers.values import as_text

_PLACES_KEPT = 10_000
_GOLDEN_RATIO = 0.6180339887


def open_suite(
    reference: str | dict[str, Any], *, items: Path | GivenRows | None = None, home: Path
) -> "Suite":
    return Suite(read_source(reference), items, home)


class Suite:
    def __init__(self, source: Source, items_file: Path | GivenRows | None, home: Path) -> None:
        file = source.file
        self._source, self._items_file = source, items_file
        self._templates = Templates(source.path, source.folders)
        self._prompts = Prompts(source, self._templates)
        self._images = Images()
        self._generated: Generated | None = None
        # Where the latest items came from, for errors. Most become tasks soon after they are read.
        self._places: LRUCache[str, str] = LRUCache(_PLACES_KEPT)
        self._items_folder = Path()
        self.image_columns = file.image_columns
        self.key = AnswerKey(source, self._templates)
        self.params = source.params
        self.spec = self._make_spec(home)
        self._grader = Grader(self.spec)
        self._schema = file.schema and read_schema(source.find(file.schema), self.spec.fields)
        if not items_file and bool(file.items) == bool(file.generator):
            raise InputError(f"{source.path} needs either `items` or `generator`. Give it one.")
        if not items_file and file.generator:
            self._generated = Generated(source, file.generator, home)

    @property
    def has_images(self) -> bool:
        return bool(self.image_columns)

    def items(
        self, where: Sequence[str] = (), limit: int | None = None, *, with_images: bool = True
    ) -> Iterator[Item]:
        """Streams a file, so it is read twice for a limit. A generator's items are all at hand."""
        with_images &= self.has_images
        kept = self._generated.rows(with_images=with_images) if self._generated else None
        rows = self._chosen(kept, where)
        if limit:
            total = sum(1 for _ in self._chosen(kept, where))
            spread = _spread(min(limit, total), total)
            rows = (entry for index, entry in enumerate(rows) if index in spread)
        if self._generated and with_images:
            chosen = list(rows)
            self._generated.draw(path for _, row in chosen for path in self._image_paths(row))
            rows = iter(chosen)
        for item_id, row in rows:
            self._places[item_id], self._items_folder = row.place, row.folder
            yield self.key.item(item_id, row)

    def ids(self) -> Iterator[str]:
        kept = self._generated.rows(with_images=False) if self._generated else None
        yield from (item_id for item_id, _ in self._chosen(kept, ()))

    def task(self, item: Item, variant: str | None, *, hinted: bool) -> Task:
        place = self._places.get(item.id, f"Item {item.id}")
        row = Row(place, Columns(item.columns), self._items_folder)
        images = [self._images.describe(path, row.place) for path in self._image_paths(row)]
        schema = self._schema or None
        if self.spec.fields and not schema:
            schema = schema_of({name: self._grader.rule(item, name) for name in self.spec.fields})
        prompt = self._prompts.render(row, variant, images, schema)
        later = self._prompts.later_turns(row, variant)
        turns = len(prompt.messages) + len(later)
        task = Task(
            prompt=replace(prompt, tools=self.key.tools.offered(row)),
            turns=later,
            rubric=self._grader.rubric(item),
            hint=hint_for(self.spec, item, self._grader.rule, turns) if hinted else None,
        )
        staged = self.key.scenarios.stage(row)
        return with_scenario(task, staged) if staged else task

    def image_bytes(self, image: Image) -> bytes:
        return self._images.bytes_of(image)

    def _make_spec(self, home: Path) -> SuiteSpec:
        source, file = self._source, self._source.file
        rules = {name: written.rule for name, written in self.key.written.items()}
        for name, rate in file.rates.items():
            if rate.field not in rules:
                raise InputError(
                    f"{source.path}, [rates.{name}]: there is no field or check {rate.field}. "
                    + suggest(rate.field, rules)
                )
        digests = {}
        for rule in rules.values():
            if rule.grade == "code":
                find_sandbox(home)
            if rule.grade == "math":
                require("latex2sympy2_extended", "math", "The `math` grader")
            if rule.grade == "python":
                name, function = split_reference(rule.file, "grade")
                digests[name] = trust(source.find(name), function, home, rule.timeout_s)
        return SuiteSpec(
            name=file.name,
            version=file.version,
            description=file.description,
            judge=file.judge,
            pass_at=file.pass_at,
            slices=tuple(file.slices),
            variants=tuple(file.variants),
            fields={name: rules[name] for name in file.fields},
            checks={name: rules[name] for name in file.checks},
            rates=file.rates,
            wants_json=bool(file.fields or file.schema),
            grader_digests=digests,
            cluster=file.cluster or None,
            has_turns=bool(file.turns),
        )

    def _file_rows(self) -> Iterator[Row]:
        path = self._items_file or self._source.find(self._source.file.items or "")
        paths: Sequence[Path | GivenRows] = ()
        if isinstance(path, Path) and "*" in path.name:
            paths = self._source.matching(path)
        for each in paths or [path]:
            yield from read_rows(each, self._source.columns)

    def _chosen(
        self, kept: Iterable[Row] | None, where: Sequence[str]
    ) -> Iterator[tuple[str, Row]]:
        wanted, seen, found = conditions(where), set(), False
        row = None
        for number, row in enumerate(self._file_rows() if kept is None else kept, 1):
            item_id = as_text(row.columns.get("id", number)).strip()
            if not item_id or item_id in seen:
                problem = f"an earlier item has the id {item_id!r}" if item_id else "`id` is empty"
                raise InputError(f"{row.place}: {problem}. Give each item an id of its own.")
            seen.add(item_id)
            if not wanted or fits(item_id, row.columns, wanted):
                found = True
                yield item_id, row
        if row is None:
            where_from = self._items_file or self._source.file.items or self._source.file.generator
            raise InputError(f"{where_from} has no items. Add a header, and rows below it.")
        if not found:
            raise InputError(
                f"No item has {' and '.join(where)}. The columns are {', '.join(row.columns)}."
            )

    def _image_paths(self, row: Row) -> list[Path]:
        names: list[object] = []
        for column in self.image_columns:
            if not row.columns.has(column):
                raise missing_column(row, column, f"`images` in {self._source.path}")
            cell = row.columns[column] or []
            several = not isinstance(cell, str) or cell.startswith('["')
            listed = list_in_cell(cell, f"{row.place}: `{column}`") if several else cell
            names += listed if isinstance(listed, list) else [listed]
        if self.image_columns and not names:
            raise InputError(f"{row.place}: `{self.image_columns[0]}` names no image. Fill it in.")
        return [row.folder / as_text(name).strip().replace("\\", "/") for name in names]


def _spread(count: int, total: int) -> set[int]:
    """One from each equal stretch. A fixed stride could meet only one dpi, say, of a grid."""
    edges = (index * total // count for index in range(count + 1))
    return {
        start + int(index * _GOLDEN_RATIO % 1 * (end - start))
        for index, (start, end) in enumerate(pairwise(edges))
    }

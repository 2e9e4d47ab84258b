"""An open suite: its spec, its items, and the task that each item becomes."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from functools import cached_property, partial
from pathlib import Path
from typing import Any

from cachetools import LRUCache
from msgspec.structs import replace

from evalq.providers.errors import InputError
from evalq.providers.messages import Image, Prompt
from evalq.providers.toml_files import suggest
from evalq.runner.columns import Columns
from evalq.runner.grading.grade import SuiteGrader
from evalq.runner.grading.grader import Schema
from evalq.runner.grading.graders import as_stored
from evalq.runner.grading.spec import Item, SuiteSpec
from evalq.runner.suites.agent import SuiteAgent
from evalq.runner.suites.answer_key.key import AnswerKey, list_in_cell
from evalq.runner.suites.answer_key.scenario import with_scenario
from evalq.runner.suites.bare import EXPECTED_COLUMNS
from evalq.runner.suites.changes import Changes
from evalq.runner.suites.file import Source, read_source
from evalq.runner.suites.items.generated import Generated
from evalq.runner.suites.items.images import Images
from evalq.runner.suites.items.rows import Progress, RowFiles, chosen, with_computed_columns
from evalq.runner.suites.reach import Reach
from evalq.runner.suites.rendering.hints import hint_for
from evalq.runner.suites.rendering.prompts import Prompts
from evalq.runner.suites.rendering.schema import (
    ValueShape,
    read_schema,
    schema_of,
    takes_its_values_shape,
)
from evalq.runner.suites.rendering.shots import WorkedExamples
from evalq.runner.suites.rendering.shuffle import Shuffle
from evalq.runner.suites.tabular.tables import GivenRows, Row
from evalq.runner.suites.templating.templates import Templates
from evalq.workers.job import Rubric, Task
from evalq.workers.values import as_text

_PLACES_KEPT = 2000  # Enough to cover a page of items.


def open_suite(
    reference: str | dict[str, Any],
    *,
    items: Path | GivenRows | None = None,
    home: Path,
    changes: Changes = Changes(),  # noqa: B008
) -> "Suite":
    return Suite(read_source(reference, changes, items), items, home)


class Suite:
    def __init__(self, source: Source, items_file: Path | GivenRows | None, home: Path) -> None:
        file = source.file
        self.source = source
        self._templates = Templates(source.path, source.folders, source.reach)
        self._files = RowFiles(
            source, items_file or file.items or "", self._templates, source.copies
        )
        self._prompts = Prompts(source, self._templates)
        self._images = Images()
        self._items_reach: Reach | None = source.reach
        if items_file:  # Rows passed from Python hold the user's own paths, so any is allowed.
            self._items_reach = (
                source.reach.of_items(items_file) if isinstance(items_file, Path) else None
            )
        self._generated: Generated | None = None
        # The file and line of the most recent items, for error messages.
        self._origins: LRUCache[str, Row] = LRUCache(_PLACES_KEPT)
        self._latest = Row("", Columns(), Path())
        self.image_columns = file.image_columns
        self.key = AnswerKey(source, self._templates)
        self.agent = (
            SuiteAgent(file.agent, source, self._templates, items_file) if file.agent else None
        )
        if self.agent:
            self.key.tools.real = self.agent.all_tools
        self._shuffle = Shuffle(file.shuffle, file.seed or 0, self.key) if file.shuffle else None
        self.id_column = file.id or "id"
        self.params = source.params
        self.spec = self._make_spec(home)
        self._grader = SuiteGrader(self.spec)
        self._schema = file.schema and read_schema(source.find(file.schema), self.spec.fields)
        if not items_file and bool(file.items) == bool(file.generator):
            raise InputError(f"{source.path} needs either `items` or `generator`. Give it one.")
        if not items_file and file.generator:
            self._generated = Generated(source, file.generator, home)

    @property
    def has_images(self) -> bool:
        return bool(self.image_columns)

    @property
    def always_has_images(self) -> bool:
        """If not, only the chosen items show whether a model needs vision."""
        return not all(self.image_columns.values())

    def items(
        self,
        where: Sequence[str] = (),
        limit: int | None = None,
        *,
        with_images: bool = True,
        progress: Progress = lambda _: None,
    ) -> Iterator[Item]:
        """Yield the items, unshuffled. `as_asked` gives the form that a model is shown."""
        with_images &= self.has_images
        rows = chosen(self.source, self._rows(with_images=with_images), where, limit, progress)
        if self._generated and with_images:
            listed = list(rows)
            reach = self._items_reach
            self._generated.draw(it for _, row in listed for it in self._image_paths(row, reach))
            rows = iter(listed)
        for item_id, row in rows:
            self._origins[item_id] = self._latest = row._replace(columns=Columns())
            yield self.key.item(item_id, self._images_set_aside(row))
        self.key.check_columns()

    def ids(self) -> Iterator[str]:
        yield from (item_id for item_id, _ in chosen(self.source, self._rows(with_images=False)))

    def as_asked(self, item: Item, repeat: int) -> Item:
        return self._shuffle.of(item, self._row_of(item), repeat) if self._shuffle else item

    def task(self, item: Item, variant: str | None, *, hinted: bool) -> Task:
        row = self._row_of(item)
        schema = self._schema or None
        if self.spec.fields and not schema:
            rules = {name: self._grader.rule(item, name) for name in self.spec.fields}
            schema = schema_of(rules, self._shapes)
        prompt = self._prompt(self._items_reach, row, variant, schema)
        if self._examples:
            prompt = self._examples.before(prompt, variant)
        later = self._prompts.later_turns(row, variant)
        turns = len(prompt.messages) + len(later)
        task = Task(
            prompt=replace(prompt, tools=self.key.tools.offered(row)),
            turns=later,
            rubric=self._rubric(item),
            hint=hint_for(self.spec, item, self._grader.rule, turns) if hinted else None,
        )
        if self.agent:
            return self.agent.episode(task, item, row)
        staged = self.key.scenarios.stage(row)
        return with_scenario(task, staged) if staged else task

    def image_bytes(self, image: Image) -> bytes:
        return self._images.bytes_of(image)

    def _make_spec(self, home: Path) -> SuiteSpec:
        source, file = self.source, self.source.file
        rules = {name: written.rule for name, written in self.key.written.items()}
        for name, rate in file.rates.items():
            if rate.field not in rules:
                raise InputError(
                    f"{source.path}, [rates.{name}]: there is no field or check {rate.field}. "
                    + suggest(rate.field, rules)
                )
        digests: dict[str, str] = {}
        for rule in rules.values():
            digests |= rule.prepare(source.find, home)
        return SuiteSpec(
            name=file.name,
            version=file.version,
            description=file.description,
            judge=file.judge,
            pass_at=file.pass_at,
            slices=tuple(file.slices),
            variants=tuple(file.variants),
            fields={name: as_stored(rules[name]) for name in file.fields},
            checks={name: as_stored(rules[name]) for name in file.checks},
            rates=file.rates,
            ignore_pasted=tuple(file.ignore_pasted),
            wants_json=bool(file.fields or file.schema),
            grader_digests=digests,
            cluster=file.cluster or None,
            has_turns=bool(file.turns) and not file.agent,
            has_episodes=bool(file.agent),
            shuffled=bool(file.shuffle),
            pass_at_k=tuple(sorted(set(file.pass_at_k))),
            unclear=file.unclear,
        )

    @cached_property
    def _shapes(self) -> dict[str, Schema]:
        """The schema of each field that takes its type from all the items' expected values."""
        shapes = {
            name: ValueShape()
            for name, it in self.key.written.items()
            if it.is_field and takes_its_values_shape(it.rule) and "choices" not in it.templated
        }
        for _, row in chosen(self.source, self._rows(with_images=False)) if shapes else ():
            for name, shape in shapes.items():
                with suppress(InputError):  # The error is raised later, if the run has this item.
                    if (value := self.key.example(name, row)) is not None:
                        shape.add(value)
        return {name: shape.schema() for name, shape in shapes.items()}

    def _rubric(self, item: Item) -> Rubric | None:
        """Return the item's rubric. With no other reference, it uses a column such as `target`."""
        rubric = self._grader.rubric(item)
        if rubric is None or rubric.reference:
            return rubric
        unused = (name for name in EXPECTED_COLUMNS if name not in self.source.columns)
        cells = (as_text(Columns(item.columns).get(name)) for name in unused)
        return replace(rubric, reference=next(filter(None, cells), None))

    def _rows(self, *, with_images: bool) -> Iterable[Row]:
        if not self._generated:
            return self._files
        rows = self._generated.rows(with_images=with_images)
        return list(with_computed_columns(rows, self.source, self._templates))

    def _row_of(self, item: Item) -> Row:
        origin = self._origins.get(item.id) or self._latest._replace(place=f"Item {item.id}")
        return origin._replace(columns=Columns(item.columns))

    def _images_set_aside(self, row: Row) -> Row:
        """Move a row's embedded images to temporary files, so that items stay small."""
        for column in filter(row.columns.has, self.image_columns):
            cell = row.columns[column]
            if (left := self._images.set_aside(cell, row.place)) is not cell:
                row = row._replace(columns=row.columns.replaced(column, left))
        return row

    def _prompt(
        self,
        reach: Reach | None,
        row: Row,
        variant: str | None,
        schema: dict[str, Any] | None = None,
    ) -> Prompt:
        in_thread = self._prompts.images_in_thread(row, variant)
        paths = self._image_paths(row, reach)
        paths += [self._images.path_of(each, row.folder, row.place, reach) for each in in_thread]
        try:
            images = [self._images.describe(path, row.place) for path in paths]
        except InputError as error:
            if not (self.source.bare and self.image_columns):
                raise
            raise InputError(f'{error} To attach no files, add --columns "image=".') from None
        return self._prompts.render(row, variant, images, schema)

    @cached_property
    def _examples(self) -> WorkedExamples | None:
        shots = self.source.file.shots
        if not (shots and shots.n):
            return None
        rows = RowFiles(self.source, shots.source, self._templates)
        render = partial(self._prompt, self.source.reach)
        return WorkedExamples(shots, self.source.file, rows, self._templates, render)

    def _image_paths(self, row: Row, reach: Reach | None) -> list[Path]:
        names: list[object] = []
        bare = self.source.bare
        setting = "files" if self.source.file.files else "images"
        for column, is_optional in self.image_columns.items():
            # In a bare file, any question may come with no image.
            if (is_optional or bare) and not as_text(row.columns.get(column)).strip():
                continue
            cell = row.cell(column, f"`{setting}` in {self.source.path}") or []
            several = not isinstance(cell, str) or cell.startswith('["')
            listed = list_in_cell(cell, f"{row.place}: `{column}`") if several else cell
            names += listed if isinstance(listed, list) else [listed]
        if self.always_has_images and not (names or bare):
            first = next(iter(self.image_columns))
            raise InputError(
                f"{row.place}: `{first}` names no file. Fill it in. If an item may have none, "
                f'write "{first}?" in `{setting}`.'
            )
        return [self._images.path_of(name, row.folder, row.place, reach) for name in names]

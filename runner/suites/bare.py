"""A bare file: a file of items with no suite.toml, whose columns say what to ask and to expect."""

import re
from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import islice
from pathlib import Path
from string import ascii_uppercase
from typing import Any

from evalq.providers.errors import InputError
from evalq.providers.toml_files import suggest
from evalq.runner.columns import Columns, column_pairs, label_key, structured
from evalq.runner.grading.readers.times import Dates
from evalq.runner.suites.changes import Changes
from evalq.runner.suites.tabular.tables import GivenRows, Row, read_rows
from evalq.runner.suites.templating.templates import names_in
from evalq.runner.words import listed
from evalq.workers.values import as_text, folded

# Each column's first name is used if the file has it, whichever of the others it has too.
PROMPT_COLUMNS, EXPECTED_COLUMNS = ("prompt", "input", "question"), ("target", "expected", "answer")
CHECK = "target"  # The name of a bare file's one check, whatever its column is called.
CHOICES = (  # Inspect's rows have `input`, `choices`, and the right letter as `target`.
    "{{ input }}\n{% for choice in choices %}\n"
    f"{{{{ '{ascii_uppercase}'[loop.index0] }}}}. {{{{ choice }}}}"
    '{% endfor %}\n\nFinish with a line that holds only "Answer:" and the right letter.'
)

_LETTERS_OF_CHOICES = f"{{{{ ('{ascii_uppercase}' | list)[: choices | length] }}}}"
_READ_AS_THEY_ARE = ("id", "choices", "criteria", "reference")
_FILE_ROLES = ("image", "images", "file", "files")
_IMAGE_COLUMN = re.compile(r"(image|img|picture|photo|screenshot)s?(_?(path|file|url)s?|_?\d+)?")
_FILE_COLUMN = re.compile(r"(file|pdf)s?(_?(path|name)s?)?")
_NAMES_A_FILE = re.compile(r"""\.(png|jpe?g|webp|gif|pdf)["'\]\s]*$""", re.IGNORECASE)
_DAY_AND_MONTH = re.compile(
    r"(?P<dmy>\d\d?)[-/.](?P<mdy>\d\d?)[-/.]\d{4}"
)  # Named for the day's place.
_MONTHS = 12
_SAME_COLUMNS_IN_EVERY_ROW = (".csv", ".tsv", ".xlsx", ".parquet")


class BareFile:
    def __init__(self, path: Path | GivenRows, changes: Changes) -> None:
        self._path, self._changes = path, changes
        self._templated = set(map(folded, names_in([changes.prompt, changes.system])))
        self._named = self._roles_of(column_pairs(changes.columns))
        # The names that mark the header, among any rows of titles above it.
        self.header_names = {*PROMPT_COLUMNS, *EXPECTED_COLUMNS, "id", *self._templated}
        self.header_names.update(filter(None, self._named.values()))
        self._columns = self._first_cells()
        for role, theirs in self._named.items():
            # A file with no rows has no columns either, and is refused later for that.
            if theirs and self._columns and not self._columns.has(theirs):
                advice = suggest(theirs, self._columns)
                raise InputError(f"--columns {role}={theirs}: {path} has no such column. {advice}")
        self.prompt_column = self._column(PROMPT_COLUMNS, "the prompt")
        self.expected_column = self._column(EXPECTED_COLUMNS, "the expected answer")
        self._file_columns = self._find_file_columns()

    def table(self) -> dict[str, Any]:
        """The suite.toml that this file stands for."""
        if self._changes.grade and not self.expected_column:
            raise InputError(f"--grade has nothing to compare with. {self._how_to_score()}")
        check: dict[str, Any] = {"expected": self.expected_column}
        if self._has_choices and self._changes.grade in (None, "choice"):
            check |= {"grade": "choice", "choices": _LETTERS_OF_CHOICES}
        elif self._changes.grade == "choice":
            check |= {"choices": self._classes()}
        return {
            "prompt": CHOICES if self._has_choices else f"{{{{ {self.prompt_name} }}}}",
            "files": self._file_columns,
            "checks": {CHECK: check} if self.expected_column else {},
        }

    @property
    def prompt_name(self) -> str:
        """The name by which the suite's template reads the prompt's column."""
        name = folded(self.prompt_column or "")
        return name if name in PROMPT_COLUMNS else PROMPT_COLUMNS[0]

    @property
    def copies(self) -> dict[str, str]:
        """The columns that the suite reads under another name than the file's."""
        roles = (PROMPT_COLUMNS[0], EXPECTED_COLUMNS[0], *_FILE_ROLES)
        copies = {ours: it for ours, it in self._named.items() if it and ours not in roles}
        if column := self.prompt_column:
            names = {name for name in PROMPT_COLUMNS if not self._columns.has(name)}
            names &= self._templated
            names.add("input" if self._has_choices else self.prompt_name)
            copies |= dict.fromkeys(sorted(names - {folded(column)}), column)
        return copies

    def refuse_without_a_prompt(self) -> None:
        """Replies that were obtained elsewhere can be graded without one, but nothing be asked."""
        if self._columns and not (self.prompt_column or self._changes.prompt):
            raise InputError(
                f"{self._path} has no column `prompt`, `question` or `input`, only "
                f"{', '.join(self._columns)}. Add a header with one of those names, or say which "
                "of yours to use, as in --columns prompt=YOURS,target=YOURS."
            )

    def in_words(self) -> str:
        """How each column is used, for the plan."""
        uses = [] if self._changes.prompt else [f"`{self.prompt_column}` is the prompt"]
        uses += ["`choices` are listed below it"] if self._uses_choices else []
        uses += [f"`{name}` is attached" for name in self._file_columns]
        uses += [f"`{self.expected_column}` is the expected answer"] if self.expected_column else []
        uses += [f"not used: {listed(self._unused, most=8)}"] if self._unused else []
        return "; ".join(uses)

    @property
    def warnings(self) -> list[str]:
        """One of the other columns may hold the expected answers, under a name that is unknown."""
        is_graded = self.expected_column or self._columns.has("criteria")
        if is_graded or not self._unused or CHECK in self._named:
            return []
        return [f"The replies will have no scores. {self._how_to_score()}"]

    def as_iso_date(self, cell: Any) -> Any:
        """Reads 04/03/2026 by the order that another date of its column shows, as 24/11/2026 does.

        A suite.toml can state that order, but a bare file cannot.
        """
        if isinstance(cell, str) and not Dates(None).whole(cell) and len(self._date_orders) == 1:
            return str(Dates(min(self._date_orders)).whole(cell) or cell)
        return cell

    @cached_property
    def _date_orders(self) -> set[str]:
        orders = set()
        for row in self._rows():
            text = as_text(row.columns.get(self.expected_column or "")).strip()
            if (found := _DAY_AND_MONTH.fullmatch(text)) and Dates(None).whole(text):
                orders |= {it for it, day in found.groupdict().items() if int(day) > _MONTHS}
        return orders

    def _how_to_score(self) -> str:
        return (
            f"{self._path} has no column `target`, `answer` or `expected`. If another holds the "
            "expected answers, name it with --columns target=YOURS."
        )

    @property
    def _unused(self) -> list[str]:
        used = [self.expected_column, *self._file_columns, *self._templated, *self.copies.values()]
        used += ["id", "criteria", "reference", "choices" if self._uses_choices else None]
        used += [] if self._changes.prompt else [self.prompt_column]
        names = {folded(name) for name in used if name}
        return [name for name in self._columns if folded(name) not in names]

    @property
    def _has_choices(self) -> bool:
        """A column that is called `prompt` is the whole prompt, with any choices already in it."""
        if "choices" in self._named:
            return bool(self._named["choices"])
        return bool(self._columns.get("choices")) and folded(self.prompt_column or "") != "prompt"

    @property
    def _uses_choices(self) -> bool:
        return self._has_choices and not self._changes.prompt

    def _roles_of(self, pairs: dict[str, str]) -> dict[str, str]:
        """`--columns`, with one name for each role. An empty value means that no column has it."""
        firsts = {name: names[0] for names in (PROMPT_COLUMNS, EXPECTED_COLUMNS) for name in names}
        known = [*firsts, *_FILE_ROLES, *_READ_AS_THEY_ARE, *self._templated]
        for ours, theirs in pairs.items():
            if ours not in known:
                raise InputError(
                    f"--columns {ours}={theirs}: write evalq's name first and then yours, as in "
                    f"prompt=Task. {suggest(ours, known)}"
                )
        return {firsts.get(ours, ours): theirs for ours, theirs in pairs.items()}

    def _rows(self) -> Iterator[Row]:
        return read_rows(self._path, self.header_names)

    def _first_cells(self) -> Columns:
        """Each column, with its first cell. In JSON, any row may have a column that others lack."""
        is_table = str(self._path).lower().removesuffix(".gz").endswith(_SAME_COLUMNS_IN_EVERY_ROW)
        cells: dict[str, Any] = {}
        for row in islice(self._rows(), 1 if is_table else None):
            if not row.columns.keys() <= cells.keys():
                cells |= {name: cell for name, cell in row.columns.items() if name not in cells}
        return Columns(cells)

    def _column(self, names: Sequence[str], role: str) -> str | None:
        if names[0] in self._named:
            return self._named[names[0]] or None
        taken = set(map(folded, self._named.values()))
        own = {folded(name): name for name in reversed(self._columns)}
        found = [own[name] for name in names if name in own and name not in taken]
        is_unneeded = names is PROMPT_COLUMNS and self._changes.prompt
        if len(found) > 1 and folded(found[0]) != names[0] and not is_unneeded:
            raise InputError(
                f"{self._path} has both `{found[0]}` and `{found[1]}`, and either may be {role}. "
                f"Say which, as in --columns {names[0]}={found[1]}."
            )
        return found[0] if found else None

    def _find_file_columns(self) -> list[str]:
        if named := [self._named[role] for role in _FILE_ROLES if role in self._named]:
            return list(filter(None, named))
        return [
            name
            for name, cell in self._columns.items()
            if name not in (self.prompt_column, self.expected_column)
            if _IMAGE_COLUMN.fullmatch(folded(name))
            or (_FILE_COLUMN.fullmatch(folded(name)) and self._names_files(name, cell))
        ]

    def _names_files(self, column: str, first: Any) -> bool:
        cells = [first] if first else (row.columns.get(column) for row in self._rows())
        return bool(_NAMES_A_FILE.search(as_text(next(filter(None, cells), ""))))

    def _classes(self) -> list[str]:
        """The choices of `--grade choice`: every expected answer, or the letters of options."""
        classes: dict[str, str] = {}
        for row in self._rows():
            cell = structured(row.columns.get(self.expected_column or ""))
            for name in map(str.strip, map(as_text, cell if isinstance(cell, list) else [cell])):
                classes.setdefault(label_key(name), name)
        classes.pop("", None)
        if classes and classes.keys() <= set(ascii_uppercase.lower()[:10]):
            return [it for it in ascii_uppercase if it <= max(*classes, "e").upper()]
        return sorted(classes.values()) if len(classes) > 1 else []

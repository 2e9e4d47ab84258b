"""Turns a row into an item, with its expected answers, grader options and criteria."""

from collections import Counter
from functools import partial
from typing import Any

import msgspec

from evalq.providers.errors import InputError
from evalq.providers.keys import digest
from evalq.providers.toml_files import checked
from evalq.runner.columns import as_label, label_key
from evalq.runner.grading.grader import Cell, Grader, check_pattern
from evalq.runner.grading.graders import with_options
from evalq.runner.grading.spec import Criterion, Item
from evalq.runner.suites.answer_key.checks import (
    ABSENT,
    JUDGE_SEES,
    Written,
    checked_grader,
    read_check,
)
from evalq.runner.suites.answer_key.scenario import Scenarios
from evalq.runner.suites.answer_key.serial_dates import SerialDates
from evalq.runner.suites.answer_key.statements import Statements
from evalq.runner.suites.answer_key.tools import Tools
from evalq.runner.suites.bare import CHECK
from evalq.runner.suites.built_in import built_in_cluster
from evalq.runner.suites.file import Source
from evalq.runner.suites.tabular.numbers import read_number
from evalq.runner.suites.tabular.tables import Row
from evalq.runner.suites.templating.templates import Templates
from evalq.workers.values import as_text

_SPREADSHEET_ERRORS = ("#N/A", "#REF!", "#VALUE!", "#DIV/0!", "#NAME?", "#NUM!", "#NULL!")
_LONGEST_CLUSTER_NAME = 64


class AnswerKey:
    def __init__(self, source: Source, templates: Templates) -> None:
        self._source, self._templates = source, templates
        self.scenarios = Scenarios(source, templates)
        self.statements, self.tools = Statements(templates), Tools(source)
        self._spellings: dict[tuple[str, str], str] = {}  # So `EUR` and `eur` are one slice.
        file = source.file
        if file.scenario and (file.tools or file.turns):
            raise InputError(
                f"{source.path}: a `scenario` has tools and turns of its own. Remove it, or "
                "`tools` and `turns`."
            )
        if both := file.fields.keys() & file.checks.keys():
            raise InputError(f"{source.path}: {min(both)} is a field and a check. Rename one.")
        self.written = {
            name: read_check(name, section, table, source.path)
            for section, tables in (("fields", file.fields), ("checks", file.checks))
            for name, table in tables.items()
        }
        if source.bare and self.written:  # Its user wrote no check, so messages name the column.
            key = f"the column `{source.bare.expected_column}`"
            self.written[CHECK] = self.written[CHECK]._replace(key=key)
        self._serial_dates = {
            name: SerialDates(written.column)
            for name, written in self.written.items()
            if written.column
        }

    def check_columns(self) -> None:
        """Refuses the mistakes that show only once all the items have been made."""
        for column in self._serial_dates.values():
            column.check()

    def item(self, item_id: str, row: Row) -> Item:
        expected, options = {}, {}
        for name, written in self.written.items():
            value, own = self.expected(written, row)
            if value is not None:
                expected[name] = value
            if own:
                options[name] = own
        slices = {
            name: self._spellings.setdefault((name, label_key(label)), label)
            for name in self._source.file.slices
            if (label := as_label(row.columns.get(name)))
        }
        criteria, staged = self._criteria(row), self.scenarios.stage(row)
        conduct = staged.conduct if staged else None
        names = {*self.written, *(criterion.name for criterion in criteria)}
        if conduct and (both := names.intersection(conduct.weights)):
            raise InputError(
                f"{row.place}: `{min(both)}` is the name of a built-in conduct grade. Rename your "
                "field or check."
            )
        columns, cluster = dict(row.columns), self._cluster(row)
        item = Item(
            item_id,
            columns,
            slices,
            expected,
            options,
            criteria,
            conduct,
            cluster,
            extras=self.statements.take_quoted(),
        )
        for name, own in options.items():
            if "grade" in own and (column := self.written[name].column):  # `auto` chose it.
                self._serial_dates[name].add(row.place, item, row.columns.get(column), own["grade"])
        return item

    def _cluster(self, row: Row) -> str | None:
        """Return the row's cluster, or None for an empty cell. A long passage is hashed."""
        if not (column := self._source.file.cluster):
            return None
        if not row.columns.has(column):
            if column in map(built_in_cluster, self._source.folders):
                return None  # A user's items for a built-in suite may lack that column.
            raise row.lacks(column, f"`cluster` in {self._source.path}")
        name = label_key(as_label(row.columns[column]))
        return digest(name.encode()) if len(name) > _LONGEST_CLUSTER_NAME else name or None

    def expected(self, written: Written, row: Row) -> tuple[Any, dict[str, Any]]:
        """Return the row's expected answer, or None, and the grader options specific to this
        row."""
        rule = self._rule_for(written, row) if written.templated else written.rule
        options = {option: getattr(rule, option) for option in written.templated}
        value = self._cell(written, row)
        if value is ABSENT or _is_left_empty(value, rule):
            return None, options
        if isinstance(value, str) and value.strip() in _SPREADSHEET_ERRORS:
            raise InputError(
                f"{row.place}: {written.key} expects {value}, which is how a spreadsheet shows a "
                f'formula that failed. Correct the cell. If it is the answer, write ["{value}"].'
            )
        read_a_number = partial(read_number, mark=row.decimal_mark)
        cell = Cell(value, read_a_number, partial(self.tools.offered, row), written.is_field)
        try:
            if (chosen := rule.chosen_for(cell)) != rule.grade:
                options["grade"] = chosen
                rule = with_options(rule, {"grade": chosen})
            if self._source.bare and rule.grade == "date":
                cell = msgspec.structs.replace(cell, value=self._source.bare.as_iso_date(value))
            return rule.read_expected(cell), options | rule.options_from(cell)
        except ValueError as error:
            other = "name another --grade" if self._source.bare else "`expected`"
            raise InputError(
                f"{row.place}: {written.key} expects {as_text(value)[:80]!r}, which the "
                f"{rule.grade} grader cannot read: {error}. Correct it, or {other}."
            ) from None

    def example(self, name: str, row: Row) -> Any:
        """One right answer to this field, as a model would write it in JSON."""
        written = self.written[name]
        value, options = self.expected(written, row)
        guess = None if value is None else with_options(written.rule, options).guess(value)
        return guess and guess.right

    def _rule_for(self, written: Written, row: Row) -> Grader:
        filled = self._templates.value(written.templated, row, written.key)
        for option, value in filled.items():
            if option == "choices":
                filled[option] = list_in_cell(value, f"{row.place}: `choices`")
            elif isinstance(value, str) and option not in written.rule.keeps_spacing:
                filled[option] = value.strip()
        place = f"{row.place}, {written.key}"
        return checked_grader(type(written.rule), written.fixed | filled, place)

    def _cell(self, written: Written, row: Row) -> Any:
        if written.column is None:
            render = self.statements.render if written.rule.asks_judge else self._templates.value
            return render(written.value, row, written.key)
        value = row.columns.get(written.column, written.value)
        if value is ABSENT and written.rule.expected_is == "required":
            if self._source.bare:
                raise InputError(f"{row.place} has no `{written.column}`, as others do. Add it.")
            error = row.lacks(written.column, f"{written.key} in {self._source.path}")
            raise InputError(f"{error} For a fixed answer, write `value` in place of `expected`.")
        return value

    def _criteria(self, row: Row) -> tuple[Criterion, ...]:
        read = self.statements.criterion
        shared = [read(each, row, is_own=False) for each in self._source.file.criteria]
        own = list_in_cell(row.columns.get("criteria") or [], f"{row.place}: `criteria`")
        if not (own or shared):
            return ()
        own = [read(each, row, is_own=True) for each in own] if isinstance(own, list) else own
        criteria = [
            *checked(own, list[Criterion], f"{row.place}, criteria"),
            *checked(shared, list[Criterion], f"{self._source.path}, criteria"),
        ]
        named = tuple(_named(criterion, row.place) for criterion in criteria)
        names = Counter([*self.written, *(criterion.name for criterion in named)])
        if twice := [name for name, count in names.items() if count > 1]:
            raise InputError(f"{row.place}: two criteria are named {twice[0]!r}. Rename one.")
        return named


def _is_left_empty(value: Any, rule: Grader) -> bool:
    """Whether a cell gives no expected answer. For some graders, empty is an answer: no tool
    call."""
    if value == []:
        return [] not in rule.empty_values
    return not as_text(value).strip() and "" not in rule.empty_values


def _named(criterion: Criterion, place: str) -> Criterion:
    tests = [test for test in (criterion.judge, criterion.contains, criterion.regex) if test]
    if len(tests) != 1:
        raise InputError(
            f"{place}: the criterion {criterion.name!r} needs just one of `judge`, `contains` "
            "and `regex`."
        )
    if criterion.judge and criterion.turn != "last":
        raise InputError(f"{place}: {JUDGE_SEES}")
    try:
        check_pattern(criterion.regex or "")
    except ValueError as error:
        raise InputError(f"{place}: the regex {criterion.regex!r} is wrong: {error}.") from None
    return criterion if criterion.name else msgspec.structs.replace(criterion, name=tests[0])


def list_in_cell(value: Any, place: str) -> Any:
    if not isinstance(value, str):
        return value
    try:
        return msgspec.json.decode(value, type=list)
    except msgspec.DecodeError:
        raise InputError(f"{place} must be a list; in a cell, write it as JSON.") from None

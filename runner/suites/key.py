"""The answer key: turns a row into an item, with its expected values, options and criteria."""

from collections import Counter
from typing import Any, NamedTuple

import msgspec

from evalq.providers.errors import InputError
from evalq.providers.keys import digest
from evalq.providers.toml_files import checked, suggest
from evalq.runner.columns import as_label, label_key
from evalq.runner.grading.spec import LIMITS, Criterion, Item, Rule
from evalq.runner.grading.times import NO_TIME
from evalq.runner.suites.built_in import built_in_cluster
from evalq.runner.suites.expected import check_pattern, read_expected
from evalq.runner.suites.expected_calls import expected_calls
from evalq.runner.suites.file import Source
from evalq.runner.suites.scenario import Scenarios
from evalq.runner.suites.statements import Statements, ready, with_scale
from evalq.runner.suites.tables import Row
from evalq.runner.suites.templates import Templates, is_template, missing_column
from evalq.runner.suites.tools import Tools
from evalq.workers.values import as_text

_OF_THE_KEY = ("expected", "value")
_KEYS = (*_OF_THE_KEY, *Rule.__struct_fields__, "at_most", "ready")
_SAME_FOR_ALL_ITEMS = ("grade", "file", "on", "scale")
_NEED_NO_KEY = ("none", "python")
_TAKE_LITERALS = ("contains", "regex", "judge", "code")
_CODE_OPTIONS = ("before", "example")  # Their indentation counts.
_JUDGE_SEES = (
    "a judge takes no `on` or `turn`. It is shown every turn, so let the statement say which; "
    "and quote what an app kept as {{ extra.NAME }}."
)
_ABSENT = object()
_LONGEST_CLUSTER_NAME = 64


class Written(NamedTuple):
    """A field or check as the suite has it."""

    key: str  # Such as "[fields.total]".
    rule: Rule  # Without the options that are templates.
    fixed: dict[str, Any]
    templated: dict[str, Any]
    column: str | None  # Holds the expected value, unless `value` does.
    value: Any


class AnswerKey:
    def __init__(self, source: Source, templates: Templates) -> None:
        self._source, self._templates = source, templates
        self.scenarios = Scenarios(source, templates)
        self.statements, self.tools = Statements(templates), Tools(source)
        self._spellings: dict[tuple[str, str], str] = {}  # `EUR` and `eur` are one slice.
        file = source.file
        if file.scenario and (file.tools or file.turns):
            raise InputError(
                f"{source.path}: a `scenario` has tools and turns of its own. Remove it, or "
                "`tools` and `turns`."
            )
        if both := file.fields.keys() & file.checks.keys():
            raise InputError(f"{source.path}: {min(both)} is a field and a check. Rename one.")
        self.written = {
            name: self._read(name, f"[{section}.{name}]", table)
            for section, tables in (("fields", file.fields), ("checks", file.checks))
            for name, table in tables.items()
        }

    def item(self, item_id: str, row: Row) -> Item:
        expected, options = {}, {}
        for name, written in self.written.items():
            rule = written.rule
            if written.templated:
                rule = self._rule_for(written, row)
                options[name] = {option: getattr(rule, option) for option in written.templated}
            if (value := self._expected(written, rule, row)) is not None:
                expected[name] = value
        slices = {
            name: self._spellings.setdefault((name, label_key(label)), label)
            for name in self._source.file.slices
            if (label := as_label(row.columns.get(name)))
        }
        criteria, staged = self._criteria(row), self.scenarios.stage(row)
        conduct = staged.conduct if staged else None
        names = {*self.written, *(criterion.name for criterion in criteria)}
        if conduct and (both := names.intersection(conduct.weights)):
            raise InputError(f"{row.place}: `{min(both)}` is a grade of conduct. Rename yours.")
        columns, cluster = dict(row.columns), self._cluster(row)
        return Item(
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

    def _cluster(self, row: Row) -> str | None:
        """An item whose cell is empty stands alone. The cell may hold a whole passage."""
        if not (column := self._source.file.cluster):
            return None
        if not row.columns.has(column):
            if column in map(built_in_cluster, self._source.folders):
                return None  # A user's own items for a built-in suite need not have its column.
            raise missing_column(row, column, f"`cluster` in {self._source.path}")
        name = label_key(as_label(row.columns[column]))
        return digest(name.encode()) if len(name) > _LONGEST_CLUSTER_NAME else name or None

    def _read(self, name: str, key: str, table: dict[str, Any]) -> Written:
        place = f"{self._source.path}, {key}"
        table = _spelt_out(table, place)
        if unknown := [option for option in table if option not in _KEYS]:
            raise InputError(f"{place}: unknown key `{unknown[0]}`. {suggest(unknown[0], _KEYS)}")
        if "expected" in table and "value" in table:
            raise InputError(f"{place}: it has both `expected` and `value`. Keep one.")
        options = {option: table[option] for option in table if option not in _OF_THE_KEY}
        templated = {
            option: value
            for option, value in options.items()
            if is_template(value) and option not in _SAME_FOR_ALL_ITEMS
        }
        fixed = {option: value for option, value in options.items() if option not in templated}
        rule = _checked_rule(fixed, place)
        _check_subject(rule, key, place)
        if rule.grade == "set" and "choices" not in options:
            raise InputError(f'{place}: `set` needs the options, as in choices = ["A", "B", "C"].')
        expected = table.get("expected", name)
        literal = rule.grade in _TAKE_LITERALS and not str(expected).isidentifier()
        if "value" in table or not isinstance(expected, str) or is_template(expected):
            return Written(key, rule, fixed, templated, None, table.get("value", expected))
        return Written(key, rule, fixed, templated, expected, expected if literal else _ABSENT)

    def _rule_for(self, written: Written, row: Row) -> Rule:
        filled = self._templates.value(written.templated, row, written.key)
        for option, value in filled.items():
            if option == "choices":
                filled[option] = list_in_cell(value, f"{row.place}: `choices`")
            elif isinstance(value, str) and option not in _CODE_OPTIONS:
                filled[option] = value.strip()
        return _checked_rule(written.fixed | filled, f"{row.place}, {written.key}")

    def _expected(self, written: Written, rule: Rule, row: Row) -> Any:
        if written.column is None:
            render = self.statements.render if rule.grade == "judge" else self._templates.value
            value = render(written.value, row, written.key)
        elif (value := row.columns.get(written.column, written.value)) is _ABSENT:
            if rule.grade in _NEED_NO_KEY:
                return None
            error = missing_column(row, written.column, f"{written.key} in {self._source.path}")
            raise InputError(f"{error} For a fixed answer, write `value` in place of `expected`.")
        lists_nothing = value == [] and rule.grade not in ("set", "tool_call")
        empty = lists_nothing or not as_text(value).strip()
        if empty and rule.grade != "f1":  # There, it says that the question has no answer.
            return None
        try:
            if rule.grade == "tool_call":
                return expected_calls(value, self.tools.offered(row))
            return read_expected(rule, value, row.decimal_mark)
        except ValueError as error:
            raise InputError(
                f"{row.place}: {written.key} expects {as_text(value)[:80]!r}, which the "
                f"{rule.grade} grader cannot read: {error}. Correct it, or `expected`."
            ) from None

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


def _spelt_out(table: dict[str, Any], place: str) -> dict[str, Any]:
    if "ready" in table:
        rest, statement, _ = ready(table, place)
        table = {"grade": "judge", "value": statement} | rest
    is_limit = table.get("grade") in LIMITS
    if is_limit != ("at_most" in table) and not (is_limit and table.keys() & _OF_THE_KEY):
        raise InputError(
            f'{place}: `at_most` goes with grade = "latency" (seconds) or "cost" (US dollars), '
            "and they need it."
        )
    spelt = {"value" if key == "at_most" else key: value for key, value in table.items()}
    return with_scale(spelt, place)


def _check_subject(rule: Rule, key: str, place: str) -> None:
    beside_text = rule.grade in (*LIMITS, "tool_call")
    if key.startswith("[fields") and (beside_text or rule.on or rule.turn != "last"):
        raise InputError(f"{place}: this is not about a field of the answer. Move it to [checks].")
    if rule.grade == "judge" and (rule.on or rule.turn != "last"):
        raise InputError(f"{place}: {_JUDGE_SEES}")
    if (beside_text and (rule.on or rule.extract)) or (
        rule.grade in LIMITS and rule.turn != "last"
    ):
        raise InputError(f"{place}: `{rule.grade}` reads no text. Remove what says where to look.")


def _checked_rule(options: dict[str, Any], place: str) -> Rule:
    if isinstance(options.get("choices"), list):
        options = options | {"choices": [as_text(choice) for choice in options["choices"]]}
    rule = checked(options, Rule, place)
    if rule.grade == "clock" and rule.otherwise not in (None, NO_TIME):
        raise InputError(f'{place}: on a clock, `otherwise` can only be "{NO_TIME}". Correct it.')
    for name in (*rule.aliases, rule.otherwise):
        if name and rule.choices and name not in rule.choices:
            raise InputError(f"{place}: {name} is not a choice. {suggest(name, rule.choices)}")
    try:
        check_pattern(rule.extract or "")
    except ValueError as error:
        raise InputError(f"{place}: `extract` is wrong: {error}. Correct it.") from None
    return rule


def _named(criterion: Criterion, place: str) -> Criterion:
    tests = [test for test in (criterion.judge, criterion.contains, criterion.regex) if test]
    if len(tests) != 1:
        raise InputError(
            f"{place}: the criterion {criterion.name!r} needs just one of `judge`, `contains` "
            "and `regex`."
        )
    if criterion.judge and criterion.turn != "last":
        raise InputError(f"{place}: {_JUDGE_SEES}")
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

"""Reads one `[fields.NAME]` or `[checks.NAME]` of a suite, and refuses options with no effect."""

from pathlib import Path
from typing import Any, NamedTuple

from evalq.providers.errors import InputError
from evalq.providers.toml_files import checked, suggest
from evalq.runner.grading.grader import Grader, check_pattern
from evalq.runner.grading.graders import (
    BUILT_IN,
    DEFAULT_GRADER,
    grader_class,
    grader_names,
    options_for,
)
from evalq.runner.suites.answer_key.statements import ready, with_scale
from evalq.runner.suites.templating.templates import is_template
from evalq.workers.values import as_text

ABSENT = object()
JUDGE_SEES = (
    "a judge takes no `on` or `turn`. It is shown every turn, so let the statement say which; "
    "and quote what an app kept as {{ extra.NAME }}."
)

_OF_THE_ANSWER = ("expected", "value")
_SAME_FOR_ALL_ITEMS = ("grade", "on")


class Written(NamedTuple):
    """A field or check as written in the suite file, before its templates are rendered."""

    key: str  # Such as "[fields.total]".
    is_field: bool
    rule: Grader  # The grader, without the options that are templates.
    fixed: dict[str, Any]
    templated: dict[str, Any]
    column: str | None  # The column that holds the expected answer, if `value` is not given.
    value: Any


def read_check(name: str, section: str, table: dict[str, Any], path: Path) -> Written:
    key, is_field = f"[{section}.{name}]", section == "fields"
    place = f"{path}, {key}"
    if "ready" in table:
        rest, statement, _ = ready(table, place)
        table = {"grade": "judge", "value": statement} | rest
    table = {"grade": DEFAULT_GRADER} | table
    if not (kind := grader_class(str(table["grade"]))):
        advice = suggest(str(table["grade"]), grader_names())
        raise InputError(f"{place}, grade: {table['grade']!r} is not known. {advice}")
    _check_names(table, key, place)
    table = with_scale(_with_its_value(table, kind, place), place)
    options = {option: table[option] for option in table if option not in _OF_THE_ANSWER}
    templated = {
        option: value
        for option, value in options.items()
        if is_template(value) and option not in (*_SAME_FOR_ALL_ITEMS, *kind.same_for_all_items)
    }
    fixed = {option: value for option, value in options.items() if option not in templated}
    rule = checked_grader(kind, fixed, place)
    _check_subject(rule, is_field, place)
    expected = table.get("expected", name)
    if "value" in table or not isinstance(expected, str) or is_template(expected):
        return Written(key, is_field, rule, fixed, templated, None, table.get("value", expected))
    is_literal = rule.expected_may_be_literal and not expected.isidentifier()
    return Written(
        key, is_field, rule, fixed, templated, expected, expected if is_literal else ABSENT
    )


def checked_grader(kind: type[Grader], options: dict[str, Any], place: str) -> Grader:
    if isinstance(options.get("choices"), list):
        options = options | {"choices": [as_text(choice) for choice in options["choices"]]}
    rule = checked(options, kind, place)
    try:
        rule.check_options()
    except ValueError as error:
        raise InputError(f"{place}: {error}") from None
    try:
        check_pattern(rule.extract or "")
    except ValueError as error:
        raise InputError(f"{place}: `extract` is wrong: {error}. Correct it.") from None
    return rule


def _check_names(table: dict[str, Any], key: str, place: str) -> None:
    taken = options_for(table["grade"])
    if not (unknown := [option for option in table if option not in taken]):
        return
    option = unknown[0]
    if takers := [f"`{name}`" for name in BUILT_IN if option in options_for(name)]:
        raise InputError(
            f"{place}: `{option}` would have no effect, since the `{table['grade']}` grader does "
            f"not take it. Remove it, or name a grader that does: {', '.join(takers)}."
        )
    advice = suggest(option, [*taken, "ready"])
    if isinstance(table[option], dict) and key.startswith("[fields"):
        advice += f' A nested field is written [fields."{key[8:-1]}.{option}"].'
    raise InputError(f"{place}: unknown setting `{option}`. {advice}")


def _with_its_value(table: dict[str, Any], kind: type[Grader], place: str) -> dict[str, Any]:
    ways = [way for way in (*_OF_THE_ANSWER, kind.expected_option) if way in table]
    if len(ways) > 1:
        raise InputError(f"{place}: it has both `{ways[0]}` and `{ways[1]}`. Keep one.")
    if kind.expected_option and not ways:
        raise InputError(f"{place}: `{table['grade']}` needs `{kind.expected_option}`. Add it.")
    return {"value" if key == kind.expected_option else key: value for key, value in table.items()}


def _check_subject(rule: Grader, is_field: bool, place: str) -> None:
    reads_text, is_elsewhere = "text" in rule.looks_at, bool(rule.on) or rule.turn != "last"
    if is_field and (is_elsewhere or not reads_text):
        raise InputError(f"{place}: this is not about a field of the answer. Move it to [checks].")
    if rule.description and not is_field:
        raise InputError(
            f"{place}: `description` would have no effect, since only a field is in the schema. "
            "Remove it, or make it a comment."
        )
    if rule.asks_judge and is_elsewhere:
        raise InputError(f"{place}: {JUDGE_SEES}")
    has_no_turns = "calls" not in rule.looks_at and rule.turn != "last"
    if not reads_text and (rule.on or rule.extract or has_no_turns):
        raise InputError(
            f"{place}: `{rule.grade}` does not read the reply's text. Remove the settings that "
            "say where to find the answer."
        )

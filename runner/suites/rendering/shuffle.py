"""Shows an item's options in another order, which depends only on the seed, item and repeat."""

import re
from collections.abc import Sequence
from string import ascii_uppercase
from typing import Any

from msgspec.structs import replace

from evalq.providers.errors import InputError
from evalq.runner.columns import structured
from evalq.runner.grading.spec import Item
from evalq.runner.suites.answer_key.key import AnswerKey
from evalq.runner.suites.rendering.option_order import names_an_option, safe_order
from evalq.runner.suites.tabular.tables import Row
from evalq.workers.values import as_text, caseless

_LABEL = re.compile(r"\W*(?:(?:option|choice|answer)\W*)?(\w+)\W*", re.IGNORECASE)
# Matches a lone capital letter, except the word "I" or an "A" that starts a sentence.
_A_LETTER = re.compile(r"(?<![\w'])(?:[B-HJ]|(?<!^)(?<![.!?] )A|A(?! [a-z]))(?![\w'])")
_ROMAN = ["I", "II", "III", "IV", "V", "VI", "VII", "VIII", "IX", "X"]


class Shuffle:
    def __init__(self, column: str, seed: int, key: AnswerKey) -> None:
        self._column, self._seed, self._key = column, seed, key

    def of(self, item: Item, row: Row, repeat: int) -> Item:
        """Return the item as this repeat sees it. `item` and `row` must be in the file's order."""
        if not isinstance(options := structured(row.cell(self._column, "`shuffle`")), list):
            raise InputError(f"{row.place}: `{self._column}` is not a list. In a cell, write JSON.")
        order, first = (safe_order(options, self._seed, item.id, n) for n in (repeat, 0))
        if any(_A_LETTER.search(text) or names_an_option(text) for text in self._rubric(item)):
            order = first = list(range(len(options)))
        elif not item.expected:
            self._refuse_a_loose_letter(row, len(options))
        columns = row.columns.replaced(self._column, [options[index] for index in order])
        expected, as_first, follows = dict(item.expected), {}, not item.expected
        for name, value in item.expected.items():
            if labels := self._labels(item, name, options):
                moves = {labels[old]: labels[new] for new, old in enumerate(order)}
                expected[name] = _moved(value, moves)
                as_first[name] = {moves[labels[old]]: labels[new] for new, old in enumerate(first)}
                if (column := self._key.written[name].column) and columns.has(column):
                    columns = columns.replaced(column, expected[name])
            follows |= bool(labels) or _is_among(value, options)
        if not follows:
            raise InputError(
                f"{row.place}: the expected answer cannot follow `shuffle`, as it is neither an "
                "option's text nor its letter. Grade with `choice`, and list the labels in order "
                "as `choices`."
            )
        shown = self._key.item(item.id, row._replace(columns=columns))
        return replace(
            item, columns=dict(columns), expected=expected, options=shown.options, as_first=as_first
        )

    def _rubric(self, item: Item) -> list[str]:
        """Return the item's rubric texts. Shuffling would falsify one that names a label."""
        tests = [each.judge or each.contains or each.regex for each in item.criteria]
        written = self._key.written
        tests += [
            as_text(it) for name, it in item.expected.items() if written[name].rule.asks_judge
        ]
        if any(each.judge for each in item.criteria) or any(
            it.rule.asks_judge for it in written.values()
        ):
            tests.append(item.reference)
        return list(filter(None, tests))

    def _refuse_a_loose_letter(self, row: Row, count: int) -> None:
        """Refuse a column with an option's letter, which a Python grader might read unshuffled."""
        if any(each.rule.expected_is == "optional" for each in self._key.written.values()):
            for column, cell in row.columns.items():
                if column != "id" and as_text(cell).strip() in list(ascii_uppercase[:count]):
                    raise InputError(
                        f"{row.place}: `{column}` holds an option's letter, which would not follow "
                        f'`shuffle`. Give the check expected = "{column}", and it will.'
                    )

    def _labels(self, item: Item, name: str, options: Sequence[Any]) -> Sequence[str]:
        """Return the labels, such as A to D, by which this check names the options' positions."""
        rule, own = self._key.written[name].rule, item.options.get(name, {})
        choices, count = own.get("choices", rule.listed_choices), len(options)
        if "choices" in own and list(choices) == list(map(as_text, options)):
            return ()  # The choices are the options' texts, so they need no relabelling.
        if choices:
            return choices[:count] if len(choices) >= count and _are_labels(choices) else ()
        if not rule.takes_letters or _is_among(item.expected[name], options):
            return ()
        alphabets = (list(case(ascii_uppercase[:count])) for case in (str.upper, str.lower))
        keys = set(_leaves(item.expected[name]))
        return next((each for each in alphabets if len(each) == count and keys <= set(each)), ())


def _are_labels(choices: Sequence[str]) -> bool:
    bare = [found[1].upper() if (found := _LABEL.fullmatch(each)) else "" for each in choices]
    numbers = [str(number) for number in range(len(choices) + 1)]
    series = (list(ascii_uppercase), _ROMAN, numbers, numbers[1:])
    return any(bare == each[: len(bare)] for each in series)


def _is_among(value: Any, options: Sequence[Any]) -> bool:
    texts = {caseless(as_text(option).strip()) for option in options}
    return all(caseless(leaf) in texts for leaf in _leaves(value))


def _leaves(value: Any) -> list[str]:
    if isinstance(value, list):
        return [leaf for each in value for leaf in _leaves(each)]
    return [as_text(value)]


def _moved(value: Any, moves: dict[str, str]) -> Any:
    if isinstance(value, list):
        return [_moved(each, moves) for each in value]
    return moves.get(value, value)

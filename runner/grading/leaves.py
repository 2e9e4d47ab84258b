"""Compares two JSON values leaf by leaf. A leaf is a plain value, or an empty list or object."""

from collections.abc import Callable, Iterable, Sequence
from itertools import zip_longest
from typing import Any, NamedTuple

import msgspec

from evalq.workers.values import folded

ABSENT: Any = object()
_SHOWN = 40
_MOST_PAIRS = 250_000  # If two lists have more possible pairs, their items are paired in order.


class Leaf(NamedTuple):
    """One comparison. A whole object or list that is missing, extra or misshapen is also one."""

    path: str
    expected: Any  # This or `given` may be ABSENT.
    given: Any
    is_right: bool = False

    @property
    def fault(self) -> str:
        if self.expected is ABSENT or self.given is ABSENT:
            return f"{self.path} is {'extra' if self.expected is ABSENT else 'missing'}"
        return f"{self.path or 'it'} is {_shown(self.given)}, not {_shown(self.expected)}"


class LeafTally(NamedTuple):
    right: int
    total: int  # The number of expected leaves plus extra leaves.
    leaves: list[Leaf]


class LeafComparer(NamedTuple):
    ordered: bool
    same_leaf: Callable[[Any, Any], bool]

    def compare(self, expected: Any, given: Any, path: str = "") -> LeafTally:
        if expected is ABSENT:
            # Extra nulls are ignored, because a strict schema makes a model write null for a
            # missing value.
            count = count_leaves(given, nulls=False)
            return LeafTally(0, count, [Leaf(path, expected, given)] * bool(count))
        if given is ABSENT:
            return LeafTally(0, count_leaves(expected), [Leaf(path, expected, given)])
        if isinstance(expected, dict) and isinstance(given, dict):
            tally = _sum(self._keys(expected, given, path))
        elif isinstance(expected, list) and isinstance(given, list):
            tally = _sum(self._items(expected, given, path))
        elif _is_plain(expected) and _is_plain(given) and self.same_leaf(expected, given):
            return LeafTally(1, 1, [Leaf(path, expected, given, True)])
        else:
            total = max(count_leaves(expected), count_leaves(given))
            return LeafTally(0, total, [Leaf(path, expected, given)])
        return tally if tally.total else LeafTally(1, 1, [Leaf(path, expected, given, True)])

    def _keys(
        self, expected: dict[str, Any], given: dict[str, Any], path: str
    ) -> Iterable[LeafTally]:
        rest, dot = dict(given), f"{path}." if path else ""
        spellings = {folded(name): name for name in given if name not in expected}
        for name, value in expected.items():
            own = name if name in given else spellings.get(folded(name), name)
            yield self.compare(value, rest.pop(own, ABSENT), dot + name)
        yield from (self.compare(ABSENT, value, dot + name) for name, value in rest.items())

    def _items(self, expected: list[Any], given: list[Any], path: str) -> Iterable[LeafTally]:
        partners = given if self.ordered else self._paired(expected, given)
        for place, (one, other) in enumerate(zip_longest(expected, partners, fillvalue=ABSENT)):
            if one is ABSENT and other is None:  # In a list, a null is an item like any other.
                yield LeafTally(0, 1, [Leaf(f"{path}[{place}]", one, other)])
            else:
                yield self.compare(one, other, f"{path}[{place}]")

    def _paired(self, expected: list[Any], given: list[Any]) -> list[Any]:
        """Reorder `given` to line up with `expected` so the most leaves match. Extras come last."""
        free: dict[bytes, list[Any]] = {}
        for each in given:
            free.setdefault(_canonical(each), []).append(each)
        partners = [same.pop() if (same := free.get(_canonical(it))) else ABSENT for it in expected]
        places = [place for place, partner in enumerate(partners) if partner is ABSENT]
        rest = [each for same in free.values() for each in same]
        pairs = dict(self._best_pairs([expected[place] for place in places], rest))
        for row, column in pairs.items():
            partners[places[row]] = rest[column]
        taken = set(pairs.values())
        return partners + [each for column, each in enumerate(rest) if column not in taken]

    def _best_pairs(
        self, expected: Sequence[Any], given: Sequence[Any]
    ) -> Iterable[tuple[int, int]]:
        if not 1 < len(expected) * len(given) <= _MOST_PAIRS:
            return zip(range(len(expected)), range(len(given)), strict=False)
        from scipy.optimize import linear_sum_assignment  # Imported here, as it is slow to load.

        # Of two pairings with as many right leaves, the one with fewer extra leaves is better.
        tallies = [[self.compare(one, other) for other in given] for one in expected]
        gains = [[it.right + 1e-6 * (it.right + 1) / it.total for it in row] for row in tallies]
        rows, columns = linear_sum_assignment(gains, maximize=True)
        return zip(rows.tolist(), columns.tolist(), strict=True)


def _sum(tallies: Iterable[LeafTally]) -> LeafTally:
    listed = list(tallies)
    leaves = [leaf for each in listed for leaf in each.leaves]
    return LeafTally(sum(each.right for each in listed), sum(each.total for each in listed), leaves)


def count_leaves(value: Any, *, nulls: bool = True) -> int:
    if _is_plain(value) or not value:
        return int(nulls or value is not None)
    inner = value.values() if isinstance(value, dict) else value
    return sum(count_leaves(each, nulls=nulls) for each in inner)


def _is_plain(value: Any) -> bool:
    return not isinstance(value, dict | list)


def _canonical(value: Any) -> bytes:
    return msgspec.json.encode(value, order="sorted")


def _shown(value: Any) -> str:
    text = msgspec.json.encode(value).decode()
    return text if len(text) <= _SHOWN else f"{text[:_SHOWN]}…"

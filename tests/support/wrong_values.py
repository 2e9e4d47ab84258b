"""Spoils valid JSON in a few places. That reaches deeper into a reader than random JSON does."""

import json

from hypothesis import strategies as st

_LEFT_OUT = object()
_WRONG = [None, True, 0, -1, 1.5, 1e300, 10**30, "", "x", [], [[]], ["x"], [{}], {}, {"a": None}]


def _places(value, passed_over):
    for name in value if isinstance(value, dict) else range(len(value)):
        yield value, name
        if isinstance(value[name], dict | list) and name not in passed_over:
            yield from _places(value[name], passed_over)


@st.composite
def spoiled(draw, valid, passed_over=()):
    """A copy with one or two values replaced or left out, but none inside `passed_over` fields."""
    copy = json.loads(json.dumps(valid))
    for _ in range(draw(st.integers(1, 2))):
        if places := list(_places(copy, passed_over)):
            holder, name = places[draw(st.sampled_from(range(len(places))))]
            if (wrong := draw(st.sampled_from([_LEFT_OUT, *_WRONG]))) is _LEFT_OUT:
                del holder[name]
            else:
                holder[name] = json.loads(json.dumps(wrong))
    return copy

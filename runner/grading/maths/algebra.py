"""Whether two pieces of plain LaTeX are equal. It can take any time, so it runs under a deadline.

Lists, tuples, intervals and relations are taken apart here. Only single expressions are parsed, and
they are compared by their exact values at fixed points, which needs no luck in simplifying.
"""

import re
from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache
from itertools import pairwise
from typing import Any

import sympy
from latex2sympy2_extended.latex2sympy2 import ConversionConfig, _Latex2Sympy

_AS_WRITTEN = ConversionConfig(lowercase_symbols=False)
_MATRIX = re.compile(r"([^+&]*?)\\begin\{([pb]?matrix)\}(.*)\\end\{\2\}")
_RELATION = r"\\[lg]e(?![a-z])|\\neq?(?![a-z])|[<>=]"
_UNKNOWN = re.compile(r"(?:[a-zA-Z]{1,3}|\\[a-z]+)(?:_\{?\w+\}?)?(?:\(\w\))?|\([a-z, ]+\)")
_BASE = re.compile(r"\w+_\{?(\d+)\}?")
_DIGITS, _NEGLIGIBLE = 40, sympy.Rational(1, 10**80)
_MOST_WORKING_DIGITS = 400
_MOST_DIGITS = 50_000
_POINTS = 6


class _TooLargeError(Exception):
    """Such as 9^{9^{9^9}}. It equals only a key that is written the same."""


class _Parser(_Latex2Sympy):  # type: ignore[misc]
    def convert_postfix_list(self, factors: list[Any], start: int = 0) -> Any:
        """The library takes any two numbers side by side for a mixed number, so 2(3) for 5."""
        return sympy.Mul(*map(self.convert_postfix, factors[start:]), evaluate=False)


def equal(key: str, answer: str) -> bool:
    try:
        return _same(key, answer)
    except Exception:  # The parser raises plain Exception for what is no expression.
        return False


def _same(key: str, answer: str) -> bool:
    key, answer = key.strip(), answer.strip()
    if key.replace(" ", "") == answer.replace(" ", ""):
        return True
    one, other = _members(key), _members(answer)
    if r"\cup" in key + answer and re.search(r"[<>]|\\[lg]e", key + answer):  # x < 2 or x > 3
        one, other = _split(key, r"\\cup|,"), _split(answer, r"\\cup|,")
    if (one, other) != ([key], [answer]):
        return _same_members(one, other, _same)
    if any(len(_split(each, _RELATION + r"|\\in(?![a-z])")) > 1 for each in (key, answer)):
        return _same_relation(key, answer)
    one, other = _split(key, r"\\cup"), _split(answer, r"\\cup")
    if len(one) > 1 or len(other) > 1:
        return _same_members(one, other, _same)
    (shape, one), (other_shape, other) = _ordered(key), _ordered(answer)
    if shape or other_shape:
        return shape == other_shape and len(one) == len(other) and all(map(_same, one, other))
    bases = {found[1] for each in (key, answer) if (found := _BASE.fullmatch(each))}
    return len(bases) < 2 and any(_same_value(*pair) for pair in _percentages(key, answer))


def _split(text: str, separator: str) -> list[str]:
    """At the separators outside all brackets. One that the pattern captures is kept."""
    parts, depth, start = [], 0, 0
    for found in re.finditer(rf"(?P<in>[({{\[]|\\begin)|(?P<out>[)}}\]]|\\end)|{separator}", text):
        if found["in"] or found["out"]:
            depth += 1 if found["in"] else -1
        elif not depth:
            parts += [text[start : found.start()], *found.groups()[2:]]
            start = found.end()
    return [part.strip() for part in (*parts, text[start:])]


def _members(text: str) -> list[str]:
    """Of a set, or of a list of solutions."""
    if text.startswith(r"\{") and text.endswith(r"\}") and len(_split(text, r"\\cup|,")) == 1:
        text = text[2:-2]
    members = []
    for part in _split(text, ","):
        signs = [("+", "-"), ("-", "+")][: 2 if r"\pm" in part else 1]
        members += [part.replace(r"\pm", plus).replace(r"\mp", minus) for plus, minus in signs]
    return members


def _same_members(one: Sequence[Any], other: Sequence[Any], same: Callable[..., bool]) -> bool:
    unmatched = list(other)
    for member in one:
        match = next((index for index, each in enumerate(unmatched) if same(member, each)), None)
        if match is None:
            return False
        del unmatched[match]
    return not unmatched


def _ordered(text: str) -> tuple[str, list[str]]:
    """The shape and entries of a tuple, interval or matrix. A column vector is a tuple."""
    if matrix := _MATRIX.fullmatch(text):
        rows = [row.split("&") for row in matrix[3].split("\\\\") if row.strip()]
        widths, factor = [len(row) for row in rows], matrix[1].strip()
        cells = [f"{factor}({cell})" if factor else cell for row in rows for cell in row]
        return "()" if max(widths) == 1 else str(widths), cells
    if text[0] in "([" and text[-1] in ")]" and len(entries := _split(text[1:-1], ",")) > 1:
        return text[0] + text[-1], entries
    return "", []


def _same_relation(key: str, answer: str) -> bool:
    one, other = (_split(each, rf"({_RELATION}|\\in(?![a-z]))") for each in (key, answer))
    if len(one) == 1 or len(other) == 1:
        relation, value = (other, key) if len(one) == 1 else (one, answer)
        return _same(_solution(relation), value)
    if r"\in" in (*one, *other):
        return _same(_solution(one), _solution(other))
    if one[0] == other[0] and one[1] == other[1] == "=" and _same(one[-1], other[-1]):
        return True
    return _same_members(list(_comparisons(one)), list(_comparisons(other)), _same_comparison)


def _solution(relation: list[str]) -> str:
    """`x = 5` gives 5, and `1 < x \\le 2` gives (1, 2]. `x^2 = 4` gives nothing."""
    sides, signs = relation[::2], relation[1::2]
    if set(signs) <= {"=", r"\in"}:
        if _UNKNOWN.fullmatch(sides[0]) or not _parsed(sides[0]).free_symbols:
            return sides[-1]
        raise ValueError(relation)
    if set(signs) <= {">", r"\ge"}:
        sides, signs = sides[::-1], ["<" if sign == ">" else r"\le" for sign in signs[::-1]]
    if len(sides) == 2 and re.fullmatch("[a-z]", sides[0]):
        sides, signs = [r"-\infty", *sides], ["<", *signs]
    elif len(sides) == 2:
        sides, signs = [*sides, r"\infty"], [*signs, "<"]
    low, unknown, high = sides
    if not re.fullmatch("[a-z]", unknown):
        raise ValueError(relation)
    opening, closing = ({"<": "()", r"\le": "[]"}[sign] for sign in signs)
    return f"{opening[0]}{low},{high}{closing[1]}"


def _comparisons(relation: list[str]) -> Iterator[tuple[str, Any]]:
    """Each as a sign, and what it compares with zero."""
    for sign, (left, right) in zip(relation[1::2], pairwise(relation[::2]), strict=True):
        if sign in (">", r"\ge"):
            sign, left, right = "<" if sign == ">" else r"\le", right, left
        yield sign.removesuffix("q"), sympy.Add(_parsed(left), -_parsed(right), evaluate=False)


def _same_comparison(one: tuple[str, Any], other: tuple[str, Any]) -> bool:
    """One side must be a multiple of the other, and a positive one in an inequality."""
    if one[0] != other[0] or not one[1].free_symbols:
        return False
    ratios = [first / second for first, second in _values(one[1], other[1]) if second]
    steady = len(ratios) > 1 and all(_is_zero(ratio - ratios[0]) for ratio in ratios)
    return steady and bool(ratios[0] != 0 if one[0] in ("=", r"\ne") else ratios[0] > 0)


def _percentages(key: str, answer: str) -> Iterator[tuple[str, str]]:
    """10% is 0.1, and it is 10 to a question that asks for a percentage."""
    yield key.removesuffix("%"), answer.removesuffix("%")
    if key.endswith("%") != answer.endswith("%"):
        one, other = (rf"\frac{{{e[:-1]}}}{{100}}" if e.endswith("%") else e for e in (key, answer))
        yield one, other


def _same_value(key: str, answer: str) -> bool:
    one, other = _parsed(key), _parsed(answer)
    if one == other:
        return True
    values = list(_values(one, other))
    return bool(values) and all(a == b or _is_zero(a - b) for a, b in values)


@lru_cache(maxsize=1024)
def _parsed(latex: str) -> Any:
    if re.search(r"\d\s+\d", latex):
        raise ValueError(latex)
    parsed = _Parser(config=_AS_WRITTEN).parse(latex)
    exact = {each: sympy.Rational(str(each)) for each in parsed.atoms(sympy.Float)}
    exact |= {each: sympy.I for each in parsed.free_symbols if each.name == "i"}
    with sympy.evaluate(False):
        return parsed.xreplace(exact)


def _values(one: Any, other: Any) -> Iterator[tuple[Any, Any]]:
    """At positive points, and others where both are real: √(x²) is not x, but ln x² is 2 ln x."""
    symbols = sorted(one.free_symbols | other.free_symbols, key=str)
    for point in range(_POINTS if symbols else 1):
        at = {}
        for index, symbol in enumerate(symbols):
            size = sympy.Rational(sympy.prime(12 + 9 * point + 4 * index), 29 + 2 * index)
            at[symbol] = -size if point >= _POINTS // 2 and (point + index) % 3 else size
        pair = _evaluated(one, at), _evaluated(other, at)
        if sympy.nan in pair or sympy.zoo in pair:
            continue
        if point < _POINTS // 2 or all(each.is_real for each in pair):
            yield pair


def _evaluated(expression: Any, at: dict[Any, Any]) -> Any:
    if not expression.args or isinstance(expression, sympy.Sum | sympy.Integral | sympy.Product):
        return expression.xreplace(at).doit()
    parts = [_evaluated(each, at) for each in expression.args]
    if isinstance(expression, sympy.Pow | sympy.exp | sympy.factorial):
        base, power = parts[0], parts[-1]
        digits = abs(power) * (1 + abs(sympy.log(abs(base), 10))) if base and base != -1 else 0
        if sympy.N(digits) > _MOST_DIGITS and base != 1:
            raise _TooLargeError
        if expression.is_Pow and base.is_negative and power.is_Rational and power.q % 2:
            return sympy.Integer(-1) ** power.p * (-base) ** power  # The cube root of -8 is -2.
    return expression.func(*parts)


def _is_zero(value: Any) -> bool:
    if value.is_Rational:
        return bool(value == 0)
    try:
        return bool(sympy.N(value, _DIGITS, maxn=_MOST_WORKING_DIGITS, strict=True) == 0)
    except sympy.PrecisionExhausted:  # Something in it cancels, which may be all of it.
        size = abs(sympy.N(value, _DIGITS, maxn=_MOST_WORKING_DIGITS))
        return bool(size.is_finite and size < _NEGLIGIBLE)

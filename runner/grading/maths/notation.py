"""Brings the many ways of writing an expression down to plain LaTeX."""

import re
from fractions import Fraction

from evalq.runner.grading.maths.finding import FUNCTIONS, SCALES
from evalq.runner.grading.stated import lazy_pattern

_SIGNS = str.maketrans(
    {
        "−": "-",
        "×": r"\times ",
        "·": r"\cdot ",
        "÷": "/",
        "π": r"\pi ",
        "∞": r"\infty ",
        "±": r"\pm ",
        "∪": r"\cup ",
        "≤": r"\le ",
        "≥": r"\ge ",
        "∈": r"\in ",
        "°": r"^\circ ",
        "²": "^2",
        "³": "^3",
        "½": r"\frac12",
        "¼": r"\frac14",
        "¾": r"\frac34",
        "~": " ",
        "√": "sqrt",
        "∅": r"\emptyset",
        "\n": " ",
    }
)
_TEXT = r"\\(?:text(?:bf|it|rm|normal)?|mbox)\s*\{([^{}]*)\}"
_DEGREES = r"(?:\^\s*(?:\\circ|\{\s*\\circ\s*\})|\\degree)"
_UNITS = r"[a-zA-Z]{4,}|[ckm]m|[km]g|ml|ft|in|mph|lbs?|sq"
_NO_UNIT = r"\\\w+\{\s*(?:[,\\]|squared|cubed)"
_MATRIX = r"\\begin{pmatrix}\1\\end{pmatrix}"
_REWRITES = [
    (lazy_pattern(pattern), plain)
    for pattern, plain in (
        (r"(?<!\\)\\[,;: ]|\\q?quad", " "),
        (r"\\(?:left|right|displaystyle|[bB]igg?[lr]?)(?![a-z])|\\!|\\?\$|(?<!\\)\\[()\[\]]", ""),
        (r"^\s*\\boxed\s*\{(.*)\}\s*$", r"\1"),
        (r"\\(?:math(?:bf|it|rm)|boldsymbol)\s*\{([^{}]*)\}", r"\1"),
        (r"\\text\{\s*([ie])\s*\}(?!\))", r"\1"),
        (r"\\[dtc](frac|binom)", r"\\\1"),
        (r"\{([^{}]*)\\over(?![a-z])([^{}]*)\}", r"\\frac{\1}{\2}"),
        (r"(?<=\\\\)\[[\d.]+[a-z]{2}\]", ""),
        (r"[(\[]\s*\\begin\{array\}\{\w*\}(.*)\\end\{array\}\s*[)\]]", _MATRIX),
        (r"^\s*\\\{\s*[a-z]\s*(?:\\mid|[|:])(.*)\\\}\s*$", r"\1"),
        *(  # A time of day is no ratio, and its half of the day no unit.
            (rf"(?i)(\d\d?):(\d\d)\s*(?:\\text\{{\s*{m}\.?m\.?\}}|{m}\.?m\b\.?)", rf"(\1,\2,{m})")
            for m in "ap"
        ),
        (rf"(sin|cos|tan|cot|sec|csc)([\s({{]*)([\d.]+){_DEGREES}", r"\1\2(\\frac{\3\\pi}{180})"),
        (_DEGREES + r"|(?<=\d)\^\{(?:\\text\{)?(?:st|nd|rd|th)\}\}?", ""),
        (r"\{,\}", ","),
        (r"\\%|(?:\\text\{\s*)?\bper ?cent\b\}?", "%"),
        (r"\\(le|ge)q(?:slant)?", r"\\\1 "),
        (r"<=", r"\\le "),
        (r">=", r"\\ge "),
        (r"\\lt\b", "<"),
        (r"\\gt\b", ">"),
        (r"\\varnothing|\\\{\s*\\\}", r"\\emptyset"),
        (r"\\mathbb\s*\{?R\}?", r"(-\\infty,\\infty)"),
        (r"\\langle", "("),
        (r"\\rangle", ")"),
        (r",?\s*\\text\{\s*(?:and|or)\s*\}|,?\s+(?:and|or)\s+", ", "),
        *(
            (rf"\\text\{{\s*{word}s?\b[^{{}}]*\}}|\b{word}\b", rf"\\cdot 10^{{{zeros}}}")
            for word, zeros in SCALES.items()
        ),
        (r"\*\*", "^"),
        (r"(?<![\\a-zA-Z])inf(?:inity)?\b", r"\\infty"),
        (rf"(?<![\\a-zA-Z])({FUNCTIONS}|pi)(?![a-zA-Z])", r"\\\1"),
        (r"\\sqrt\s*\(((?:[^()]|\([^()]*\))*)\)", r"\\sqrt{\1}"),
        (r"\\sqrt\s*(\d+|[a-zA-Z])", r"\\sqrt{\1}"),
        (r"\^\s*\(([^()]*)\)", r"^{\1}"),
        (r"([_^])\s*(-?\d+)", r"\1{\2}"),
        (r"\\frac\s*(\w|\\[a-z]+|\{[^{}]*\})\s*(\w|\\[a-z]+)", r"\\frac{\1}{\2}"),
        (r"\\frac\s*(\w|\\[a-z]+)\s*\{", r"\\frac{\1}{"),
        (r"\{\{([^{}]*)\}\}", r"{\1}"),
        (rf"(?<=[\w}})])\s*(?:(?!{_NO_UNIT}){_TEXT}(?:\^\{{\d\}})?\s*)+$", ""),  # A unit.
        (rf"(?<=[\d}})])(?: +(?:{_UNITS})(?:\^\{{\d\}})?)+\s*$", ""),
        (_TEXT, r"\1"),
        (r"(?<![\w.])(\d+(?:\.\d+)?)[eE]([-+]?\d+)(?![\w.])", r"(\1\\cdot 10^{\2})"),
        (r"(?<![\w.^_])(\d+)\s*\\frac\{(\d+)\}\{(\d+)\}", r"(\1+\\frac{\2}{\3})"),
        (r"(?<![\w.^_])(\d+) (\d+)/(\d+)", r"(\1+\\frac{\2}{\3})"),
        (r"(?<=\d) (?=\d{3}(?!\d))", ""),
        (r"(?<![\d}])\.(?=\d)", "0."),
    )
]
# Between brackets, a comma parts the members.
_THOUSANDS = lazy_pattern(r"(?<![\d.,])[1-9]\d{0,2}(?:,\d{3})+(?![\d]|,\d)")
_BRACKETED = lazy_pattern(r"[(\[]|\\\{")
_REPEATING = lazy_pattern(r"(\d+)\.(\d*)\\(?:overline|bar)\{(\d+)\}")
_NUMBER = lazy_pattern(r"[-+]?\d{1,1000}(?:\.\d{1,1000}|/[1-9]\d{0,1000})?")
_FRACTION = lazy_pattern(r"(-?)\\frac\{(\d+)\}\{(\d+)\}")


def plain_latex(text: str) -> str:
    text = re.sub(r"(?:,\\!\s*|\{,\}|\\,)(?=\d{3})", "", text).translate(_SIGNS)
    for pattern, plain in _REWRITES:
        text = pattern.sub(plain, text)
    if not _BRACKETED.search(text):
        text = _THOUSANDS.sub(lambda found: found[0].replace(",", ""), text)
    return _REPEATING.sub(_as_fraction, text).strip().rstrip(". ")


def rational(latex: str) -> Fraction | None:
    """Most answers are such, and need no algebra."""
    if fraction := _FRACTION.fullmatch(latex):
        latex = "{}{}/{}".format(*fraction.groups())
    return Fraction(latex) if _NUMBER.fullmatch(latex) else None


def _as_fraction(found: re.Match[str]) -> str:
    whole, once, repeating = found.groups()
    top = int(whole + once + repeating) - int(whole + once)
    return rf"\frac{{{top}}}{{{'9' * len(repeating)}{'0' * len(once)}}}"

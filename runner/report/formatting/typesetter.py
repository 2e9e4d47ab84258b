"""Turns a reply's Markdown into HTML in which nothing that the model wrote can run or load.

Some signs must not reach the Markdown parser: `<` would begin HTML, and the stars in `2*3*4` would
vanish. Each is swapped for a stand-in first, and back afterwards. Formulas and the ends of the
marked parts travel in the same way. The stand-ins are the code points that Unicode keeps for a
program's internal use.
"""

import re
from collections.abc import Callable, Sequence
from html import escape, unescape
from urllib.parse import quote, unquote

import msgspec
import pyromark

from evalq.runner.report.formatting.colours import coloured_parts
from evalq.runner.report.formatting.formulas import FORMULA, formula_html
from evalq.runner.report.formatting.pieces import CUT, LARGEST_BLOCK, with_cuts
from evalq.runner.report.formatting.read_parts import Span

_MARK_START, _MARK_END, _FORMULA_START, _FORMULA_END = "\ufdd0\ufdd1\ufdd2\ufdd3"
_STAND_INS = dict(zip("<&*_~[\\", "\ufdd4\ufdd5\ufdd6\ufdd7\ufdd8\ufdd9\ufdda", strict=True))
_TO_STAND_INS = str.maketrans(_STAND_INS)
_ANY_STAND_IN = re.compile("[\ufdd0-\ufdda]")
_STAND_IN_OF_A_LINK = re.compile("|".join(quote(chr(code)) for code in range(0xFDD0, 0xFDDB)))
_MARK = re.compile(f"([{_MARK_START}{_MARK_END}])")
_MARKED = re.compile(f"{_MARK_START}([^{_MARK_START}{_MARK_END}]*){_MARK_END}")
_FORMULA = re.compile(rf"{_FORMULA_START}(\d+){_FORMULA_END}")

_MEANT_AS_WRITTEN = re.compile(
    r"""(?=[*_~\[\\])(?:
        (?<=[A-Za-z0-9)\]]) \* (?=[A-Za-z0-9(]) | (?<=[A-Za-z0-9)]) \*\* (?=\d)  # 2*3, x**2
      | __[a-z]{2,20}__                       # __init__
      | _ (?=\{)                              # A subscript outside a formula
      | (?<!~) ~ (?!~)                        # ~5
      | \[ (?=[^\[\]\n]{1,100}\]:)            # "[1]: a source" would define a link, and vanish.
      | \\ (?=[\\{}()\[\],;<&~])              # LaTeX outside a formula, or a path
    )""",
    re.VERBOSE,
)
_MAY_BE_MARKDOWN = re.compile(r"[*_`#|$\\\[~]|^(?:\s{0,8}(?:[-+>=]|\d{1,9}[.)] )|    |\t)", re.M)
_BARE_PYTHON = re.compile(r"\s*(?:def \w+\(|class \w+[(:]|from [\w.]+ import |import [\w.]+\n)")

_CODE = re.compile(r'(<pre>)?<code(?: class="language-([^"]*)")?>([^<]*)</code>')
_IMAGE = re.compile(r'<img src="([^"]*)" alt="([^"]*)"[^>]*>')
_LINK = re.compile(r'<a href="([^"]*)"[^>]*>')
_SAFE_ADDRESS = re.compile(r"https?://|mailto:", re.I)
_STYLED = re.compile(r'(<(?:m\w+|t[dh]|span)\b[^<>]*?) style="')
_TAG = re.compile(r"(<[^>]*>)")
# The viewer keeps a reply's line breaks, so those that the parser adds around blocks must go.
_BREAK_BY_A_BLOCK = re.compile(
    r"""\n(?: (?=</?(?:[uo]l|li|p|pre|h[\dr]|blockquote|table|tbody|tr)\b) | (?<=<br\ />\n)
        | (?<=</pre>\n) | (?<=</[uo]l>\n) | \Z )""",
    re.VERBOSE,
)
_BREAK_BY_A_FORMULA = re.compile(r'\n?(<math display="block">.*?</math>)\n?', re.S)

_MOST_COLOURED = 50_000  # Characters of code in one text. Pygments reads about 500,000 a second.

_markdown = pyromark.Markdown(
    options=pyromark.Options.ENABLE_TABLES | pyromark.Options.ENABLE_STRIKETHROUGH
)


class Typesetter:
    """Formats texts. It colours code until it has coloured `colour_budget` characters."""

    def __init__(self, colour_budget: float) -> None:
        self.coloured = 0
        self._colour_budget = self._budget_of_this_text = colour_budget
        self._formulas: list[re.Match[str]] = []

    def html(
        self, text: str, marked: Callable[[str], Sequence[Span]] = lambda _: ()
    ) -> list[str] | None:
        """Return the HTML in pieces: none if the text is too long to format, and None if it is
        plain prose. `marked` finds the parts of a text to mark, in order."""
        self._budget_of_this_text = min(self._colour_budget, self.coloured + _MOST_COLOURED)
        self._formulas = []
        text, language = _as_code(_ANY_STAND_IN.sub("\ufffd", text))
        if language:
            code = self._code(_with_marks(text, marked(text)), language)
            is_too_long = len(text) > LARGEST_BLOCK
            return [] if is_too_long else [_marks_as_tags(f"<pre><code>{code}</code></pre>")]
        if not _MAY_BE_MARKDOWN.search(text):
            return None
        text = FORMULA.sub(self._set_aside, _with_marks(text, marked(text)))
        text = _MEANT_AS_WRITTEN.sub(lambda found: found[0].translate(_TO_STAND_INS), text)
        html = _markdown.html(text.replace("<", _STAND_INS["<"]).replace("&", _STAND_INS["&"]))
        cut = with_cuts(html, _FORMULA_START)
        return [] if cut is None else self._finished(cut).split(CUT)

    def _finished(self, html: str) -> str:
        """Make the parser's HTML safe, and put back all that was kept from the parser."""
        html = _BREAK_BY_A_BLOCK.sub("", html)
        html = _IMAGE.sub(r'<a href="\1">[image: \2]</a>', html)
        html = _LINK.sub(self._link, html)
        html = _marks_as_tags(_CODE.sub(self._code_element, html))
        for sign, stand_in in _STAND_INS.items():
            html = html.replace(stand_in, escape(sign))
        html = _BREAK_BY_A_FORMULA.sub(r"\1", _FORMULA.sub(self._formula, html))
        # The server's pages forbid inline styles, so the viewer applies these itself.
        return _STYLED.sub(r'\1 data-style="', html)

    def _set_aside(self, formula: re.Match[str]) -> str:
        self._formulas.append(formula)
        stand_in = f"{_FORMULA_START}{len(self._formulas) - 1}{_FORMULA_END}"
        if not (marks := _MARK.findall(formula[0])):
            return stand_in
        # A formula is marked as a whole, and a mark that begins or ends outside it goes on.
        before = _MARK_START * (marks[0] == _MARK_START)
        return f"{before}{stand_in}{_MARK_END * (marks[-1] == _MARK_END)}"

    def _formula(self, stand_in: re.Match[str]) -> str:
        formula = self._formulas[int(stand_in[1])]
        kind = formula.lastgroup or ""
        return formula_html(_MARK.sub("", formula[kind]), kind, _MARK.sub("", formula[0]))

    def _as_written(self, text: str) -> str:
        text = _FORMULA.sub(lambda each: _MARK.sub("", self._formulas[int(each[1])][0]), text)
        for sign, stand_in in _STAND_INS.items():
            text = text.replace(stand_in, sign)
        return text

    def _link(self, link: re.Match[str]) -> str:
        address = _STAND_IN_OF_A_LINK.sub(lambda each: unquote(each[0]), unescape(link[1]))
        address = _MARK.sub("", self._as_written(address))
        return f'<a href="{escape(address)}">' if _SAFE_ADDRESS.match(address) else "<a>"

    def _code_element(self, found: re.Match[str]) -> str:
        code = self._code(self._as_written(unescape(found[3])), found[2] or "")
        return f"{found[1] or ''}<code>{code}</code>"

    def _code(self, code: str, language: str) -> str:
        if not language or self.coloured + len(code) > self._budget_of_this_text:
            return escape(code, quote=False)
        self.coloured += len(code)
        # The lexer must not see the marks, so they are put back by their positions.
        marks = [(each.start() - count, each[0]) for count, each in enumerate(_MARK.finditer(code))]
        parts, end = [], 0
        for name, text in coloured_parts(_MARK.sub("", code), language):
            start, end = end, end + len(text)
            while marks and marks[0][0] <= end:
                at, mark = marks.pop(0)
                text, start = f"{text[: at - start]}{mark}{text[at - start :]}", start - 1
            text = escape(text, quote=False)
            parts.append(f'<span class="{name}">{text}</span>' if name else text)
        return "".join(parts)


def _as_code(text: str) -> tuple[str, str | None]:
    """A reply that is all JSON or Python has no fence, and Markdown would garble it."""
    if text.lstrip().startswith(("{", "[")):
        try:
            return msgspec.json.format(text), "json"
        except (msgspec.DecodeError, RecursionError):
            return text, None
    return text, "python" if _BARE_PYTHON.match(text) and "```" not in text else None


def _with_marks(text: str, spans: Sequence[Span]) -> str:
    parts, done = [], 0
    for start, end in spans:
        parts += [text[done:start], _MARK_START, text[start:end], _MARK_END]
        done = end
    return "".join([*parts, text[done:]])


def _marks_as_tags(html: str) -> str:
    """Mark each run of text by itself, since a marked part may cross the ends of elements."""

    def runs(marked: re.Match[str]) -> str:
        return "".join(
            part if place % 2 or not part else f'<mark class="read">{part}</mark>'
            for place, part in enumerate(_TAG.split(marked[1]))
        )

    return _MARK.sub("", _MARKED.sub(runs, html))

"""Finds the LaTeX formulas in a reply, and turns each into MathML, which browsers draw."""

import re
from functools import lru_cache
from html import escape

from math_core import LatexError, LatexToMathML

_LONGEST = 4000

# No formula may hold its own opening, so a reply with many unclosed ones still takes linear time.
# None holds a backtick either, which keeps a formula from reaching into or out of code.
FORMULA = re.compile(
    rf"""(?=[$\\])(?<!\\)(?:
        \$\$ (?P<dollars> (?: [^\\$`] | \\[^`] ){{1,{_LONGEST}}}+ ) \$\$
      | \\\[ (?P<brackets> (?: [^\\`] | \\[^\[\]`] ){{1,{_LONGEST}}}+ ) \\\]
      | \\\( (?P<round> (?: [^\\`] | \\[^()`] ){{1,{_LONGEST}}}+ ) \\\)
      | (?P<environment> \\begin\{{ (?P<name> (?:align|equation|gather)\*? ) \}}
            (?: (?!\\begin\{{(?P=name)) [^`] ){{1,{_LONGEST}}}? \\end\{{ (?P=name) \}} )
      | (?P<box> \\boxed\{{ (?: [^{{}}`\n] | \{{ [^{{}}`\n]{{0,200}}+ \}} ){{1,200}}+ \}} )
      | (?<![\w$]) \$ (?=\\[a-z]) (?P<command> (?: [^\\$`\n] | \\[^`\n] ){{1,500}}+ ) \$
      # Any other dollar is more often money or a variable, as in "$5 to $10" or "$HOME/$USER".
      | (?<![\w$]) \$ (?P<dollar>
            (?![\s$]) (?: [^\\$`\n] | \\[^`\n] ){{1,500}}+ (?<!\s)
          | [ ] (?=[^$\n]{{0,500}}?[\\^_=]|[A-Za-z][ ]\$) (?!\d[\d,.]*+[ ][a-z])
            (?: [^\\$`\n] | \\[^`\n] ){{1,500}}+ (?<=[ ])
        ) \$ (?![A-Za-z0-9({{<]|[ ]\d)
    )""",
    re.VERBOSE,
)
_ON_ITS_OWN_LINE = ("dollars", "brackets", "environment")
# To LaTeX these begin a comment or are mistakes. Models mean the sign itself.
_BARE_SIGN = re.compile(r"(?<!\\)[%#$]")

_converter = LatexToMathML(fancy_error=False, allow_unreliable_rendering=True, max_expansions=50)


def formula_html(latex: str, kind: str, written: str) -> str:
    """`kind` is the group of FORMULA that matched. What cannot be drawn stays as it was written."""
    return _mathml(latex, kind in _ON_ITS_OWN_LINE) or escape(written)


@lru_cache(4096)
def _mathml(latex: str, on_its_own_line: bool) -> str | None:
    latex = _BARE_SIGN.sub(r"\\\g<0>", latex)
    if on_its_own_line and "\\\\" in latex and "\\begin" not in latex:
        latex = rf"\begin{{aligned}}{latex}\end{{aligned}}"  # Or its lines would run together.
    try:
        return _converter.convert_with_local_state(latex, displaystyle=on_its_own_line)
    except LatexError:
        return None

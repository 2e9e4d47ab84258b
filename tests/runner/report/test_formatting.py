"""From a reply's text to the HTML that the viewer shows."""

import json
import re
from contextlib import closing
from html import unescape
from html.parser import HTMLParser

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from evalq.providers.child import Child, StoppedError
from evalq.runner.report.formatting.formatter import Formatter
from evalq.runner.report.formatting.read_parts import read_parts
from evalq.runner.report.formatting.typesetter import Typesetter

CODE = "```python\nreturn 1\n```"


def html_of(text, spans=()):
    pieces = Typesetter(10**6).html(text, lambda _: spans)
    return pieces and "".join(pieces)


def text_of(html):
    return unescape(re.sub("<[^>]*>", "", html))


@pytest.mark.parametrize(
    "text",
    [
        "It is 2*3*4, or x**2 + y**2.",
        "It costs $5 to $10, or $5-$10, or $ 5 and $ 6.",
        "Set PATH=$HOME/bin:$PATH and $A$B.",
        "Call __init__ in ~5 s, not ~10.",
        "[1]: https://example.org",
        r"<b>bold</b> &amp; \\server\share",
        r"\frac{[A]_{t}}{[A]_{0}}",
        r"$\nosuchcommand{x}$ stays",
    ],
)
def test_signs_that_are_not_meant_as_markdown_stay_as_written(text):
    html = html_of(f"**So:**\n\n{text}")
    assert text_of(html) == f"So:{text}"
    assert "<math" not in html


@pytest.mark.parametrize(
    "text",
    [r"$x_1 * y_1$", r"$ x^2 $", r"\( 50% \)", r"\[ a \\ b \]", "$$\na\n- b\n$$", r"\boxed{\$5}"],
)
def test_each_way_to_write_a_formula_is_drawn(text):
    assert re.fullmatch(r"<p>So <math.*</math> it is</p>\s*", html_of(f"So {text} it is"), re.S)


def test_code_is_shown_exactly_even_where_it_looks_like_a_formula():
    code = 'if a<b and "$x$ \\(y\\) &amp;":\n    print(2*3*4, __name__)\n'
    for text in (f"```python\n{code}```", f"```\n{code}```", f"```nosuch\n{code}```"):
        assert text_of(html_of(text)) == code
    assert text_of(html_of(f"def f():\n{code}")) == f"def f():\n{code}"


def test_plain_prose_needs_no_html_and_colours_stop_at_their_budget():
    assert html_of("It is 18, I think.\n\nYes.") is None
    typesetter = Typesetter(colour_budget=10)
    assert ['class="keyword"' in typesetter.html(CODE)[0] for _ in range(2)] == [True, False]


def test_a_long_text_is_cut_between_blocks_and_one_huge_block_is_not_formatted():
    pieces = Typesetter(0).html("- a\n  - b\n\nand\n\n" * 2000)
    assert len(pieces) > 5
    assert all(each.count("<ul>") == each.count("</ul>") for each in pieces)
    assert text_of("".join(pieces)) == "aband" * 2000
    for text in ("> " * 20_000, "$x$ " * 5000, "|a|b|\n|-|-|\n" * 5000):
        assert Typesetter(0).html(text) == []


@pytest.mark.parametrize(
    ("marked", "value", "pattern"),
    [
        ("18 eggs less 2. The answer is «18». That is 18 dollars.", 18, ""),
        ("First 11,250, so\n\n«1,250.00»", 1250, ""),
        (r"So $\boxed{«-3»}$, not 3", -3, ""),
        ("Answer: «eighteen»", 18, ""),
        ("The answer is («A»). A cat is a pet.", "A", ""),
        ("I choose **«A»** here. A cat is a pet.\nSo it is.", "A", ""),
        ("x is 3, then x is «4»; 4 it is", "4", r"x is (\d)"),
        ('{"why": "5", "Total": «5»}', 5, None),
        ('See [1]. «{"a": [1]}» Done.', {"a": [1]}, ""),
        ("```python\n«a = 1\n»```\n```\nb\n```\n```python\n«c = a\n»```", "a = 1\nc = a", ""),
        ("All of it", "All of it", ""),
        ("Nothing like it here", "B", ""),
    ],
)
def test_the_part_that_a_grader_read_is_found(marked, value, pattern):
    reply = re.sub("[«»]", "", marked)
    for start, end in reversed(read_parts(reply, {"total": value}, {"total": pattern})):
        reply = f"{reply[:start]}«{reply[start:end]}»{reply[end:]}"
    assert reply == marked


@pytest.mark.parametrize(
    ("text", "part", "shown"),
    [
        ("It is **18**.", "18", "18"),
        ("It is **very** big\n\n- and so on", "very** big\n\n- and", "very bigand"),
        ('```json\n{"a": 180}\n```', "18", "18"),
        (r"So $x = \boxed{18}$ it is", "18", "x=18"),
        ("```sh\necho $x18$\n```", "18", "$x18$"),
    ],
)
def test_a_mark_survives_formatting(text, part, shown):
    html = html_of(text, [(text.index(part), text.index(part) + len(part))])
    assert "".join(map(text_of, re.findall('<mark class="read">(.*?)</mark>', html))) == shown


class Harmless(HTMLParser):
    def handle_starttag(self, tag, attributes):
        assert tag not in ("script", "img", "style", "iframe", "svg", "input")
        for name, value in attributes:
            assert not name.startswith(("on", "src", "style"))
            assert name != "href" or re.match("https?://|mailto:|#", value, re.I)


PARTS = [*"<>&*_~[]()\\$`\"'!|#{} \n", "\n\n", "```", "$$", r"\(", r"\)", r"\text{", "python\n"]
PARTS += [
    "<script>",
    "<img src=x onerror=y>",
    "javascript:x",
    "](",
    "![a](",
    "http://x",
    "&#xFDD2;",
]
PARTS += ["\ufdd2", "\ufdd3", "0", "x", "def f(", '" onclick="', "|-|\n", "$x$", "\r\n", "\0"]


@settings(max_examples=400, derandomize=True, deadline=None)
@given(st.lists(st.sampled_from(PARTS), max_size=25).map("".join), st.data())
def test_no_reply_gives_html_that_runs_or_loads(text, data):
    span = sorted(data.draw(st.tuples(*[st.integers(0, len(text))] * 2)))
    html = html_of(text, [span]) or ""
    Harmless().feed(html)
    assert not re.search("[\ufdd0-\ufdef]|%EF%B7", html)


async def test_a_reply_that_overruns_loses_its_colours_and_then_its_formatting(monkeypatch):
    reading, stops, call = json.dumps({"reply": CODE}).encode(), [], Child.call

    def overrunning(*arguments):
        if stops:
            raise stops.pop()
        return call(*arguments)

    monkeypatch.setattr(Child, "call", overrunning)
    found = []
    with closing(Formatter(patience_s=60)) as formatter:
        for count in (0, 1, 2, 0):
            stops += [StoppedError()] * count
            (done,) = await formatter.format([reading])
            found.append((b"<pre>" in done, b"keyword" in done))
    assert found == [(True, True), (True, False), (False, False), (True, True)]

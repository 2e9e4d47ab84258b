"""How long Chromium takes to open a reply of 1 MB. This is a part of `workbench`."""

from playwright.sync_api import sync_playwright

from tests.support.hard_replies import RICH, SLOW_TO_PARSE, grade_replies, repeated
from tests.support.harness import Figure, at_most
from tests.support.http import fetch
from tests.support.tools import need

_PAINTED = "await new Promise((done) => requestAnimationFrame(() => setTimeout(done)))"
# Both give the milliseconds from the request until the text is on the screen.
_OPEN = f"""async (number) => {{
  const started = performance.now();
  await go({{ open: number }});
  {_PAINTED};
  return [performance.now() - started, Boolean(pane.querySelector(".formatted"))];
}}"""
_PLAIN = f"""async (text) => {{
  const started = performance.now(), block = document.createElement("pre");
  block.style.whiteSpace = "pre-wrap";
  block.textContent = text;
  document.body.append(block);
  {_PAINTED};
  return performance.now() - started;
}}"""


def figures(evalq, address):
    rich = repeated(f"{RICH}\n\n")
    replies = ["18", rich, *map(repeated, SLOW_TO_PARSE.values())]
    grade_replies(evalq, "long", {"m": replies})
    evalq("report", "long", "--html=long.html")
    assert fetch(f"{address}/api/runs/long").status == 200
    pages = {
        "served": f"{address}/runs/long/readings",
        "in a report file": (evalq.folder / "long.html").as_uri(),
    }
    with sync_playwright() as playwright:
        quiet = ["--disable-gpu", "--disable-background-networking"]
        tab = playwright.chromium.launch(executable_path=need("chromium"), args=quiet).new_page()
        yield Figure("1 MB as plain text in a bare page", f"{tab.evaluate(_PLAIN, rich):.0f} ms")
        for where, page in pages.items():
            tab.goto(f"{page}#readings?open=0")
            tab.wait_for_selector(".said")
            (ms, is_formatted), *slow = (tab.evaluate(_OPEN, n) for n in range(1, len(replies)))
            assert is_formatted
            measure = f"1 MB of Markdown, code and formulas, opened {where}"
            yield at_most(measure, f"{ms:.0f} ms", ms, 1000, " ms", limit=1200)
            ms, name = max(zip((each[0] for each in slow), SLOW_TO_PARSE, strict=True))
            measure = f"  the slowest of {len(slow)} that are hard to parse"
            yield Figure(measure, f"{ms:.0f} ms ({name})", "< 1,000 ms", ms < 1000)

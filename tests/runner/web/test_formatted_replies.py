"""Replies in the viewer, from the server and from a report file: formatted, marked and searched."""

import json

import pytest
from playwright.sync_api import expect

from tests.support.hard_replies import HOSTILE, RICH, grade_replies, repeated
from tests.support.http import fetch
from tests.support.pdfs import pdf_of
from tests.support.shells import need_shell

pytestmark = pytest.mark.slow

FILLER = "Nothing is here.\n\n" * 100
INVOICES = """
name = "papers"
items = "papers.jsonl"
prompt = "Read it."
files = ["file"]
checks.target.grade = "json"
"""


def both(served, name):
    """The addresses of a run's readings: in its report file, and on the server."""
    served.evalq("report", name, f"--html={name}.html")
    assert fetch(f"{served.url}/api/runs/{name}").status == 200
    return served.file(f"{name}.html"), f"{served.url}/runs/{name}/readings"


@pytest.fixture(scope="module")
def rich(served):
    replies = [
        RICH,
        HOSTILE.format(at=f"{served.url}/from-a-reply"),
        f"{FILLER}It was **flap**ping.\n\n{FILLER}Still flapping.",
        repeated("a *b* ", 200_000) + "The answer is 18.",
        repeated("- **Many** blocks\n\nfollow.\n\n", 30_000) + "The answer is 18.",
    ]
    grade_replies(served.evalq, "rich", {"m": replies})
    return both(served, "rich")


def serious_faults(tab):
    from axe_playwright_python.sync_playwright import Axe

    found = Axe().run(tab).response["violations"]
    return [each["id"] for each in found if each["impact"] in ("serious", "critical")]


def test_a_reply_is_formatted_and_marked_and_its_raw_text_is_one_key_away(tab, rich):
    for address in rich:
        tab.goto(f"{address}#readings?open=0")
        said = tab.locator(".said")
        expect(said.locator("h3")).to_have_text("Working 🙂")
        expect(said.locator("td").last).to_have_text("$5 to $10")
        expect(said.locator("td").last).to_have_css("text-align", "right")
        expect(said.locator("pre .keyword")).to_have_text(["def", "return"])
        above, below = (each.bounding_box() for each in said.locator("mfrac mn").all())
        assert above["y"] + above["height"] <= below["y"]
        expect(said.locator("a")).to_have_attribute("href", "https://example.org/a?b=1&c=2")
        expect(said.locator("strong mark.read")).to_have_text("18")

        tab.keyboard.press("r")
        assert said.text_content() == RICH
        expect(said.locator("mark.read")).to_have_text("18")
        tab.reload()
        expect(said).to_contain_text("### Working")
        tab.get_by_role("button", name="Raw").click()
        expect(said.locator("table")).to_be_visible()

        tab.goto(f"{address}#readings?open=3")
        expect(said).to_have_attribute(
            "data-note", "This is too long to format, so it is shown as it was written."
        )
        tab.get_by_role("button", name="What the grader read").click()
        expect(said.locator("mark.read")).to_be_in_viewport()
        tab.goto(f"{address}#readings?open=4")
        expect(said.locator("li strong")).to_have_count(30_000 // 28)


def test_a_hostile_reply_runs_nothing_and_loads_nothing(tab, rich, served):
    asked = []
    tab.on("request", lambda request: asked.append(request.url))
    for address in rich:
        tab.goto(f"{address}#readings?open=1")
        said = tab.locator(".said")
        expect(said.locator("h1")).to_have_text("Look")
        expect(said).to_contain_text("<script>window.ran = 1</script>")
        assert said.locator("script, img, iframe, style").count() == 0
        expect(said.locator("[href]")).to_have_text(["[image: a cat]"])
        for name in ("one", "two", "three", "four"):
            said.get_by_text(name, exact=True).click()
        # The page checks the HTML once more, in case a library should ever let something through.
        slipped = [f'<img src="{served.url}/from-a-reply" onerror="ran=1">']
        slipped += ['<a href="javascript:ran=1" onclick="ran=1">a</a>']
        kept = tab.evaluate(
            "all => all.map(html => formatted(html)?.firstChild.outerHTML)", slipped
        )
        assert kept == [None, "<a>a</a>"]
        assert tab.evaluate("window.ran") is None
    assert asked
    assert [url for url in asked if "from-a-reply" in url] == []


def test_a_search_shows_its_match_and_can_be_limited_and_cleared(chromium_tab, rich):
    tab = chromium_tab
    for address in rich:
        tab.goto(f"{address}#readings?")
        expect(tab.locator("#list .row")).to_have_count(5)
        tab.get_by_role("searchbox").fill("FLAPPING")
        tab.keyboard.press("Enter")
        expect(tab.locator("#list mark")).to_have_text(["flapping"] * 5)
        tab.get_by_label("Where to search").select_option("replies")
        expect(tab.locator("#list .excerpt")).to_contain_text(["Still flapping."])
        marks = tab.locator("#reading mark.match")
        expect(marks).to_have_text(["flap", "ping", "flapping"])
        expect(marks.first).to_be_in_viewport()
        tab.locator("#reading").press("m")
        expect(marks.last).to_be_in_viewport()
        expect(marks.first).not_to_be_in_viewport()

        tab.get_by_role("searchbox").fill("\\frac")  # The formatted reply does not show this.
        tab.keyboard.press("Enter")
        expect(marks).to_have_text(["\\frac"])
        tab.get_by_role("searchbox").fill("")
        expect(tab.locator("#list .row")).to_have_count(5)
        expect(marks).to_have_count(0)


def test_axe_finds_nothing_serious_in_a_formatted_reply(chromium_tab, rich):
    tab = chromium_tab
    tab.goto(f"{rich[1]}#readings?q=total&open=0")
    expect(tab.locator(".said mark.match")).to_be_visible()
    for width, scheme in ((1440, "dark"), (390, "light")):
        tab.set_viewport_size({"width": width, "height": 900})
        tab.emulate_media(color_scheme=scheme)
        assert serious_faults(tab) == []
        assert tab.locator("#reading").evaluate("it => it.scrollWidth <= it.clientWidth")


def test_a_pdf_shows_its_pages_and_a_json_grade_its_leaves(chromium_tab, served, simulator):
    tab, evalq = chromium_tab, served.evalq
    evalq.write("paper.pdf", pdf_of("Page one", "Page two"))
    item = {"id": "a", "file": "paper.pdf", "target": {"to": "Ann", "vat": 2, "lines": [1, 2]}}
    reply = json.dumps({"to": "Bob", "lines": [2, 1], "note": "x"})
    evalq.write("papers.jsonl", json.dumps(item))
    simulator.put("reader", replies=[reply])
    evalq("run", evalq.write("papers.toml", INVOICES), "--models=lab/reader", "--name=papers")
    drawn = "() => document.querySelector('.pdf img')?.naturalWidth > 100"

    for address in both(served, "papers"):
        tab.goto(f"{address}#readings?")
        expect(tab.locator(".leaves tbody tr")).to_have_text(
            ['✗to"Ann""Bob"', "✗vat2missing", "✓lines[0]11", "✓lines[1]22", '✗notenot expected"x"']
        )
        tab.wait_for_function(drawn)
        with tab.expect_download() as saved:
            tab.get_by_role("link", name="Save the PDF").click()
        assert saved.value.path().read_bytes() == (evalq.folder / "paper.pdf").read_bytes()
    with tab.expect_response("**/images/*page=2") as turned:
        tab.get_by_role("button", name="Next page").click()
    assert turned.value.headers["content-type"] == "image/webp"
    # An imported run names its own media types, so no attachment may act as one of our pages.
    assert turned.value.headers["content-security-policy"] == "sandbox"
    assert fetch(turned.value.url.replace("page=2", "page=3")).status == 404


def test_an_episode_is_a_sequence_of_steps_and_a_labeller_sees_no_check(chromium_tab, served):
    need_shell()
    tab, evalq = chromium_tab, served.evalq
    models = "--models=sim/cedar-large"
    evalq("run", "linux-live", models, "--limit=1", "--simulate", "--name=episode")
    turns = evalq.rows("episode")[0]["transcript"]
    first = turns[0]["calls"][0]

    tab.goto(f"{served.url}/runs/episode/readings")

    expect(tab.locator(".turn")).to_have_count(len(turns))
    expect(tab.locator(".turn").first).to_contain_text(f"{turns[0]['output_tokens']:,} out")
    call = tab.locator(".call").first
    expect(call.locator("summary")).to_contain_text(json.loads(first["arguments"])["command"][:99])
    expect(call.locator(".result")).to_have_text(first["result"])
    blind = json.loads(fetch(f"{served.url}/api/runs/episode/sample/0").text)["reading"]
    assert "extra" not in blind
    assert {name for turn in blind["transcript"] for name in turn} == {"user", "text", "calls"}

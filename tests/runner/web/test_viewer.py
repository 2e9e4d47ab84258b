"""The report file and the server's viewer of readings, in each browser."""

import json
import re

import pytest
from playwright.sync_api import expect
from pypdfium2 import PdfDocument

from tests.support.oddities import ARABIC, ESSAY, ITEMS, LONG_NAME, MARKUP, TURNED

pytestmark = pytest.mark.slow

PHONE = {"width": 390, "height": 844}
# Where the first occurrence of some text within an element starts, from the left.
LEFT_OF = """(element, text) => {
  const walk = document.createTreeWalker(element, NodeFilter.SHOW_TEXT), range = new Range();
  while (walk.nextNode() && !walk.currentNode.data.includes(text));
  const start = walk.currentNode.data.indexOf(text);
  range.setStart(walk.currentNode, start);
  range.setEnd(walk.currentNode, start + text.length);
  return range.getBoundingClientRect().left;
}"""

TWO_NUMBERS = """
items = "items.jsonl"
prompt = "{{ id }}"
fields.n.grade = "number"
fields.m.grade = "number"
"""


@pytest.fixture
def report(served):
    return served.file("report.html")


def open_reading(tab, address, item, model="lab/mid"):
    tab.goto(f"{address}#readings?item={item}&model={model}")
    tab.locator("#list .row").click()
    expect(tab.locator("#reading h3")).to_have_text(model)
    return tab.locator("#reading")


def fits_across(tab, locator):
    box = locator.bounding_box()
    return box["x"] >= 0 and box["x"] + box["width"] <= tab.evaluate("innerWidth")


def test_an_address_restores_the_reading_that_was_open(tab, report):
    tab.goto(report)
    tab.locator("#leaderboard .board").get_by_text("0.500").click()
    tab.locator("#list .row").nth(4).click()
    expect(tab.locator("#reading h2")).to_contain_text("q9")
    address = tab.evaluate("location.href")
    tab.goto("about:blank")
    tab.goto(address)
    expect(tab.locator("#reading h2")).to_contain_text("q9")
    expect(tab.locator("#reading h3")).to_have_text("lab/mid")


def test_back_undoes_one_filter_and_closing_leaves_no_steps(tab, report):
    tab.goto(report)
    tab.get_by_role("link", name="Confusions").click()
    for _ in range(3):
        tab.get_by_role("link", name="Readings").click()
        tab.locator("#list .row").nth(2).click()
        tab.select_option("[name=model]", "lab/mid")
        expect(tab.locator("#count")).to_have_text("30 readings, 15 missed")
        tab.evaluate("history.back()")
        expect(tab.locator("#count")).to_have_text("120 readings, 35 missed")
        tab.select_option("[name=show]", "missed")
        tab.get_by_role("button", name="Close").click()
        expect(tab.locator("#viewer")).to_be_hidden()
    assert tab.evaluate("location.hash") == "#choices"
    tab.evaluate("history.back()")
    tab.wait_for_function("() => location.hash === ''")


def test_the_menu_of_confusions_names_the_matrix_under_it(tab, report, served, browser):
    tab.goto(report)
    tab.select_option("#choices select", "lab/best")
    if browser.browser_type.name == "chromium":
        tab.goto(f"{served.url}/healthz")
        tab.go_back()
    else:  # Playwright loses a page that Firefox takes from its cache.
        tab.reload()
    expect(tab.locator("#choices select")).to_have_value("lab/best")
    cells = tab.locator(".matrix:visible a")
    expect(cells.first).to_have_attribute("href", re.compile("model=lab%2Fbest"))


def test_a_phone_shows_a_whole_reading_and_keeps_the_leaderboards_names(tab, report):
    tab.set_viewport_size(PHONE)
    tab.goto(report)
    tab.locator("#leaderboard .scroll").first.evaluate("each => each.scrollLeft = 9999")
    assert fits_across(tab, tab.locator(".board .name").first)
    assert fits_across(tab, tab.locator(".board td:last-child").first)
    reading = open_reading(tab, report, "q9")
    assert reading.bounding_box()["width"] > 370
    assert all(fits_across(tab, cell) for cell in reading.locator(".grades td").all())
    tab.evaluate("history.back()")
    expect(tab.locator("#list")).to_be_visible()


def test_print_loses_nothing_and_repeats_nothing(chromium_tab, report):
    def printed():
        pages = PdfDocument(chromium_tab.pdf(format="A4"))
        return "\n".join(page.get_textpage().get_text_bounded() for page in pages)

    chromium_tab.goto(report)
    text = printed()
    assert "$0.0600" in text
    by_item = text.partition("By item")[2].partition("The criteria most missed")[0]
    assert len(re.findall(r"[01]/1", by_item)) == 4 * ITEMS
    open_reading(chromium_tab, report, "q1")
    text = " ".join(printed().split())
    assert text.count("What is 1 + 100?") == 1
    assert "Answer: 1 " in f"{text} "
    assert "Leaderboard" not in text


def test_text_runs_in_its_own_direction_and_turns_no_neighbour(tab, report):
    reply = open_reading(tab, report, "q5").locator("pre").last
    first, *_, last = ARABIC.split()
    assert reply.evaluate(LEFT_OF, first) > reply.evaluate(LEFT_OF, last)
    tab.goto(f"{report}#readings?model=lab/mid")
    row = tab.locator("#list .row", has_text=TURNED)
    assert row.evaluate(LEFT_OF, "lab") < row.evaluate(LEFT_OF, "mid")


def test_the_next_reading_opens_at_its_top_and_is_one_tab_away(tab, report):
    tab.goto(f"{report}#readings?model=lab/best&open=4")
    reading = tab.locator("#reading")
    expect(reading.locator("h2")).to_contain_text("q1")
    assert reading.evaluate("each => { each.scrollTop = 9999; return each.scrollTop }") > 0
    tab.keyboard.press("j")
    expect(reading.locator("h2")).to_contain_text("q2")
    assert reading.evaluate("each => each.scrollTop") == 0
    tab.goto(f"{report}#readings?")
    expect(tab.locator("#list .row")).to_have_count(100)
    tab.locator("#list .row").first.focus()
    tab.keyboard.press("ArrowDown")
    expect(reading.locator("h3")).to_have_text(LONG_NAME)
    tab.keyboard.press("Tab")
    expect(reading).to_be_focused()


def test_a_grade_says_what_was_asked_for_and_what_came(tab, report):
    rows = open_reading(tab, report, "q2").locator(".grades tbody tr")
    expect(rows.nth(0)).to_have_text("✓number102number, within 0.5102")
    expect(rows.nth(2)).to_contain_text(ESSAY[:150])
    expect(rows.nth(3)).to_have_text("✓says whyMust match beca?use|sincefound in the reply")
    expect(rows.nth(4)).to_have_text("✓no rebootMust not contain “reboot”avoided")


def test_odd_data_is_shown_or_explained(tab, report):
    tab.goto(report)
    chart = tab.locator("#cost svg").first
    names = [each.bounding_box() for each in chart.locator("a text").all()]
    assert len(names) == 3
    assert min(box["y"] for box in names) >= chart.bounding_box()["y"]
    expect(tab.locator("#unpriced")).to_contain_text("lab/free")
    board = tab.locator("#leaderboard .scroll").first
    assert board.evaluate("each => each.scrollWidth <= each.clientWidth")
    tab.goto(f"{report}#readings?item=nowhere")
    expect(tab.locator("#notice")).to_contain_text("There is no item “nowhere”")
    expect(tab.locator("[name=model] option")).to_have_count(5)


def test_a_selection_that_ends_outside_the_reading_leaves_the_viewer_open(chromium_tab, report):
    tab = chromium_tab
    open_reading(tab, report, "q3").locator("pre").last.hover()
    tab.mouse.down()
    tab.mouse.move(1, 1)
    tab.mouse.up()
    assert tab.evaluate("location.hash").startswith("#readings?")
    tab.mouse.click(1, 1)
    expect(tab.locator("#viewer")).to_be_hidden()


def test_figures_are_shown_as_they_are_and_link_only_to_what_they_count(chromium_tab, evalq):
    tab, key = chromium_tab, 2**53 + 1
    items = [
        {"id": name, "n": key, "m": 1, "criteria": [{"name": "tone", "contains": word}]}
        for name, word in (("a", "please"), ("b", "please"), ("c", "thanks"))
    ]
    reply = json.dumps({"n": key - 1, "m": 100})
    rows = [{"model": "m", "item": name, "reply": reply} for name in "abc"]
    for name, lines in (("items.jsonl", items), ("answers.jsonl", rows)):
        evalq.write(name, "\n".join(map(json.dumps, lines)))
    evalq("grade", evalq.write("suite.toml", TWO_NUMBERS), "answers.jsonl")
    evalq("report", "--html=report.html")

    address = (evalq.folder / "report.html").as_uri()
    tab.goto(address)
    expect(tab.locator(".misses").last).to_contain_text("9,900%")
    expect(tab.locator(".criteria tbody tr")).to_have_count(2)
    expect(tab.locator(".criteria a")).to_have_text(["1 of 1"])
    rows = open_reading(tab, address, "a", "m").locator(".grades tbody tr")
    expect(rows.first).to_have_text(f"✗n{key}number{key - 1}")


def test_the_grid_leads_to_replies_side_by_side_and_its_address_restores_them(tab, served):
    tab.goto(f"{served.url}/?q=odd")
    tab.get_by_role("link", name="one", exact=True).click()
    expect(tab.locator("#board tbody tr").last).to_contain_text("0.333")
    tab.get_by_role("link", name="Readings").click()
    tab.get_by_role("button", name="Grid").click()
    tab.get_by_label("models disagree").check()
    expect(tab.locator("#list tbody tr")).to_have_count(25)  # All are right on each sixth.
    tab.get_by_role("searchbox").press_sequentially("ONERROR")
    tab.keyboard.press("Enter")
    expect(tab.locator("#list tbody tr")).to_have_count(1)
    tab.get_by_role("button", name="q3", exact=True).click()
    expect(tab.locator(".reply")).to_have_count(4)
    tab.reload()
    expect(tab.locator(".reply pre")).to_contain_text([MARKUP] * 4)
    expect(tab.locator(".labeller").first).to_contain_text("give the token")
    assert tab.locator("#injected").count() == 0


def test_a_comparison_marks_what_differs_in_the_file_and_on_the_server(tab, served):
    for address in (served.file("compare.html"), f"{served.url}/compare?after=two"):
        tab.goto(address)
        expect(tab.locator("h1")).to_have_text("one → two")
        expect(tab.locator("#changed ins")).to_have_text("Think, then answer")
        expect(tab.locator("#worse h3")).to_have_text(["q2 lab/mid", "q4 lab/mid"])
        expect(tab.locator("#better ins")).to_have_text(["blue", "because of the sum", "103"])
        expect(tab.locator("#better")).to_contain_text(MARKUP)
    tab.locator("#better").get_by_role("link").last.click()
    expect(tab.locator("#reading")).to_contain_text("Answer: 103")


@pytest.mark.parametrize(("width", "scheme"), [(390, "dark"), (1440, "light")])
def test_axe_finds_nothing_serious_and_no_page_is_too_wide(chromium_tab, served, width, scheme):
    from axe_playwright_python.sync_playwright import Axe

    tab, run = chromium_tab, f"{served.url}/runs/one"
    tab.set_viewport_size({"width": width, "height": 900})
    tab.emulate_media(color_scheme=scheme)
    for address, ready in {
        f"{served.url}/?token={served.token}": "#runs",
        run: ".scores",
        f"{run}/readings#readings?view=grid&open=6,7": ".labeller",
        f"{run}/label": "#scores table",
        f"{run}/report": "#leaderboard",
        f"{served.url}/compare?after=two": "#worse",
        f"{served.url}/trend?of=two": "#points",
    }.items():
        tab.goto(address)
        tab.wait_for_selector(ready)
        found = Axe().run(tab).response["violations"]
        assert [each["id"] for each in found if each["impact"] in ("serious", "critical")] == []
        assert tab.evaluate("document.documentElement.scrollWidth") <= width

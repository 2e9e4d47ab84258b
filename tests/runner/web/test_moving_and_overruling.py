"""Moving about in the viewer, and what follows from overruling a grade there."""

import pytest
from playwright.sync_api import expect

from tests.support.hard_replies import grade_replies
from tests.support.http import fetch

pytestmark = pytest.mark.slow


@pytest.fixture
def tab(chromium_tab, served):
    chromium_tab.goto(f"{served.url}/healthz?token={served.token}")
    return chromium_tab


def test_the_address_names_the_first_reading_and_a_pair_steps_together(tab, served):
    tab.goto(served.file("report.html") + "#readings?show=missed")
    expect(tab.locator("#reading h2")).to_contain_text("q1")
    assert tab.evaluate("location.hash") == "#readings?show=missed&open=6"

    tab.goto(served.file("report.html") + "#readings?open=95,92")
    expect(tab.locator("#reading h2")).to_contain_text("q23")
    for key, item in (("j", "q24"), ("j", "q25"), ("k", "q24")):  # q25 is on the second page.
        tab.keyboard.press(key)
        expect(tab.locator("#reading h2")).to_contain_text(item)
        expect(tab.locator("#reading h3")).to_have_text(["lab/free", "lab/best"])


def test_on_a_phone_back_returns_to_the_same_place_in_the_list(tab, served):
    tab.set_viewport_size({"width": 390, "height": 844})
    assert fetch(f"{served.url}/api/runs/one").status == 200
    for address in (served.file("report.html"), f"{served.url}/runs/one/readings"):
        tab.goto(f"{address}#readings?")
        row = tab.locator("#list .row").nth(60)
        row.evaluate("it => it.scrollIntoView({ block: 'center' })")
        place = row.bounding_box()
        for back in (tab.go_back, tab.get_by_role("button", name="Back to the list").click):
            row.click()
            expect(tab.locator("#reading h2")).to_contain_text("q15")
            back()
            expect(row).to_be_focused()
            assert row.bounding_box() == place


def test_overruling_names_the_other_models_changed_and_renews_the_report(tab, served):
    grade_replies(served.evalq, "twins", {"a": ["7", "18"], "b": ["7", "8"], "c": ["9", "8"]})
    tab.goto(f"{served.url}/runs/twins/report")
    board = tab.locator("#leaderboard .board").first
    expect(board).not_to_contain_text("overruled")
    tab.get_by_role("link", name="Readings").last.click()
    tab.get_by_role("button", name="Right").click()
    expect(tab.locator("#shared-label")).to_have_text(
        "That also changed b, which gave the same reply to q0."
    )

    tab.get_by_role("button", name="Close").click()

    expect(board.locator("tbody tr").first).to_contain_text("1.000")
    expect(board.locator("tbody tr").nth(1)).to_contain_text("0.500")


def test_unclear_readings_are_a_queue_that_each_label_moves_along(tab, served):
    vague = [f"Maybe 7 apples, then 18 pears and {n} figs in those boxes." for n in (1, 2, 3)]
    grade_replies(served.evalq, "vague", {"m": ["18", *vague]})
    tab.goto(f"{served.url}/runs/vague/readings")
    tab.get_by_role("button", name="Label the 3 unclear readings").click()
    for item, key in (("q1", "y"), ("q2", "n"), ("q3", "y")):
        expect(tab.locator("#reading h2")).to_contain_text(item)
        expect(tab.locator(".grades td").first).to_have_text("?")
        tab.keyboard.press(key)

    expect(tab.locator("#notice")).to_have_text("No reading is unclear.")
    assert [row["score"] for row in served.evalq.rows("vague")] == [1, 1, 0, 1]

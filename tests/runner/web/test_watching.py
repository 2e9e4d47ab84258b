"""The pages that follow runs, in each browser."""

import re

import pytest
from playwright.sync_api import expect

pytestmark = pytest.mark.slow


def test_a_link_keeps_its_run_as_the_list_grows_and_a_lost_server_is_in_view(
    tab, served, simulator
):
    evalq = served.evalq
    simulator.put("slow", faults={"hang": 1})
    server = evalq.start("serve", "--port=0")
    tab.set_viewport_size({"width": 900, "height": 250})
    tab.goto(server.stdout.readline().strip())
    newest = tab.locator("#runs tbody th a").first  # Other tests push older runs off the page.
    address = newest.get_attribute("href")
    newest.focus()
    run = evalq.start("run", evalq.questions(1), "--models=lab/slow")
    expect(newest).not_to_have_attribute("href", address)
    expect(tab.locator("#runs tbody .pill").first).to_have_text("running")
    expect(tab.locator(":focus")).to_have_attribute("href", address)

    tab.evaluate("scrollTo(0, 9999)")
    server.terminate()
    warning = tab.locator("#offline")
    expect(warning).to_contain_text(re.compile(r"not answering.* [1-9]\d* s ago", re.S))
    assert tab.evaluate("scrollY") > 0 <= warning.bounding_box()["y"]
    expect(tab.locator("#runs")).not_to_contain_text("running")
    assert tab.title() == "Not answering · evalq"
    run.kill()


@pytest.fixture(scope="module")
def paused(served):
    evalq = served.evalq
    return evalq.json(
        "run", evalq.questions(3), "--models=lab/m", "--budget=0.0001", "-y", status=3
    )


def test_a_phone_shows_a_pause_whole_and_says_that_it_copied(tab, served, paused):
    tab.set_viewport_size({"width": 390, "height": 844})
    tab.goto(f"{served.url}/runs/{paused['run']}")
    advice = tab.locator("#advice")
    expect(advice).to_contain_text("the budget cannot cover")
    assert advice.evaluate("each => each.scrollWidth <= each.clientWidth")
    assert tab.evaluate("document.documentElement.scrollWidth") <= 390
    advice.get_by_role("button").click()
    expect(advice.get_by_role("button")).to_have_text("Copied")

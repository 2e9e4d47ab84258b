"""The pages when the server's answers are late, fail, or keep changing."""

import json
import zlib
from contextlib import suppress

import pytest
from playwright.sync_api import Error, expect

from tests.support.http import fetch
from tests.support.oddities import grade_wrong_replies

pytestmark = pytest.mark.slow


@pytest.fixture
def tab(chromium_tab, served):
    # A tab's first route turns interception on, and a request that an open page makes just then
    # can slip past it. So it is turned on before any page is opened.
    chromium_tab.route("**/never-asked-for", lambda route: route.abort())
    chromium_tab.goto(f"{served.url}/?token={served.token}")
    yield chromium_tab
    chromium_tab.unroute_all(behavior="ignoreErrors")


@pytest.fixture
def run(served, request):
    """The address of a run of ten wrong replies, all indexed."""
    name = f"slow-{zlib.crc32(request.node.name.encode())}"
    assert fetch(grade_wrong_replies(served, name)).status == 200
    return f"{served.url}/runs/{name}"


@pytest.fixture
def hold(tab):
    """Keeps matching requests from the server. Those still held when the test ends are dropped."""
    lists = []

    def start(pattern):
        lists.append(held := [])
        tab.route(pattern, lambda route: held.append(route))
        return held

    yield start
    for held in lists:
        for route in held:
            with suppress(Error):  # The test has let it through.
                route.abort()


def until_held(tab, held, count):
    for _ in range(1000):
        if len(held) >= count:
            return
        tab.wait_for_timeout(20)  # Playwright hands over requests only while it is called.
    raise AssertionError(f"{len(held)} of {count} requests came")


def amend(tab, pattern, change):
    def answer(route):
        route.fulfill(json=change(route.fetch().json()))

    tab.route(pattern, answer)


def test_stepping_twice_past_a_pages_end_opens_the_next_pages_first(tab, served, hold):
    assert fetch(f"{served.url}/api/runs/one").status == 200
    tab.goto(f"{served.url}/runs/one/readings#readings?open=99")
    expect(tab.locator("#reading h2")).to_contain_text("q24")
    held = hold("**/readings?*page=2*")
    tab.keyboard.press("j")
    tab.keyboard.press("j")
    until_held(tab, held, 2)
    with tab.expect_request_finished():
        held[0].continue_()
    tab.evaluate("() => fetch('/healthz').then(() => null)")
    assert "open=" not in tab.evaluate("location.hash")
    held[1].continue_()

    expect(tab.locator("#reading h2")).to_contain_text("q25")


def test_a_failure_while_a_run_is_being_read_is_shown(tab, run):
    amend(tab, "**/readings?*", lambda found: found | {"whole": False, "current": False})
    tab.goto(f"{run}/readings")
    expect(tab.locator("#notice")).to_contain_text("Still loading")

    tab.route("**/readings?*", lambda route: route.fulfill(status=503, json={"error": "No Redis"}))

    expect(tab.locator("#notice")).to_have_text("No Redis")


@pytest.mark.parametrize("a_page", [10, 6])
def test_after_overruling_one_of_the_missed_the_next_is_its_neighbour(tab, run, a_page):
    amend(tab, "**/readings?*", lambda found: found | {"readings": found["readings"][:a_page]})
    tab.goto(f"{run}/readings#readings?show=missed&open=5")
    expect(tab.locator("#reading h2")).to_contain_text("q5")
    tab.keyboard.press("y")
    expect(tab.locator("#count")).to_contain_text("9 readings")

    tab.keyboard.press("j")

    expect(tab.locator("#reading h2")).to_contain_text("q6")


def test_the_last_of_two_quick_labels_is_the_one_kept(tab, run, hold):
    tab.goto(f"{run}/readings#readings?open=5")
    expect(tab.locator(".labeller")).to_contain_text("score is 0.000")
    held, _ = hold("**/label"), hold("**/readings/5?wait=1")
    tab.keyboard.press("y")
    tab.keyboard.press("n")
    until_held(tab, held, 1)
    tab.evaluate("() => fetch('/healthz').then(() => null)")
    assert len(held) == 1

    held[0].continue_()
    until_held(tab, held, 2)

    assert [json.loads(each.request.post_data)["label"] for each in held] == [1, 0]


def test_word_of_an_unsaved_label_outlasts_the_next_one(tab, run):
    tab.route("**/5/label", lambda route: route.fulfill(status=503, json={"error": "No Redis"}))
    for number in (5, 6):
        tab.goto(f"{run}/readings#readings?open={number}")
        expect(tab.locator("#reading h2")).to_contain_text(f"q{number}")
        tab.get_by_role("button", name="Right").click()

    expect(tab.locator(".labeller")).to_contain_text("score is 0.100")
    expect(tab.locator("#notice")).to_have_text(
        "The label of secret-model on q5 may not be saved. No Redis"
    )


def test_a_moving_leaderboard_disturbs_neither_typing_nor_word_of_an_unsaved_label(tab, run):
    scores = [0.25]

    def moving(about):
        return about | {
            "current": False,
            "leaderboard": [about["leaderboard"][0] | {"score": scores[-1]}],
        }

    amend(tab, f"**/api/runs/{run.rpartition('/')[2]}?*", moving)
    tab.route("**/label", lambda route: route.fulfill(status=503, json={"error": "No Redis"}))
    tab.goto(f"{run}/readings#readings?open=5")
    expect(tab.locator(".labeller")).to_contain_text("score is 0.250")
    tab.get_by_role("button", name="Right").click()
    expect(tab.locator("#notice")).to_contain_text("No Redis")
    tab.get_by_label("A label from 0 to 1").press_sequentially("0.7")

    scores.append(0.5)

    expect(tab.locator(".labeller")).to_contain_text("score is 0.500")
    expect(tab.get_by_label("A label from 0 to 1")).to_have_value("0.7")
    expect(tab.locator("#notice")).to_contain_text("No Redis")


def test_the_keys_of_the_label_page_outlive_a_failed_request(tab, served, run):
    served.evalq("label", run.rpartition("/")[2], "--sample=4")
    tab.route("**/sample/*", lambda route: route.abort())
    tab.route("**/sample/*", lambda route: route.continue_(), times=1)  # Only the first loads.
    tab.goto(f"{run}/label")
    expect(tab.locator("#place")).to_contain_text("1 of")
    tab.keyboard.press("j")
    expect(tab.locator("#notice")).to_contain_text("not answering")

    tab.unroute("**/sample/*")
    tab.keyboard.press("j")

    expect(tab.locator("#place")).to_contain_text("2 of")
    expect(tab.locator("#notice")).to_be_empty()


def test_the_viewers_controls_take_no_click_until_its_scripts_have_come(tab, run, hold):
    held = hold("**/parts/readings.js")
    tab.goto(f"{run}/readings", wait_until="commit")
    grid = tab.locator("[data-view=grid]")
    grid.wait_for()
    with pytest.raises(Error, match="Timeout"):
        grid.click(timeout=500)

    until_held(tab, held, 1)
    held[0].continue_()
    grid.click()

    expect(tab.locator("#list tbody tr")).to_have_count(10)


def test_the_label_page_takes_no_draw_until_its_script_has_come(tab, run, hold):
    held = hold("**/static/label.js")
    tab.goto(f"{run}/label", wait_until="commit")
    draw = tab.locator("#draw button")
    draw.wait_for()
    with pytest.raises(Error, match="Timeout"):
        draw.click(timeout=500)

    until_held(tab, held, 1)
    held[0].continue_()
    draw.click()

    expect(tab.locator("#place")).to_contain_text("1 of")

"""The grid and the printed report with many models that have real names, and small figures."""

import json
import re

import pytest
from playwright.sync_api import expect

from tests.support.http import fetch
from tests.support.scripted import ScriptedProvider

pytestmark = pytest.mark.slow

SEVEN = [
    *(f"openrouter/meta-llama/llama-{size}-instruct" for size in ("3.3-70b", "3.1-405b", "3.1-8b")),
    "openrouter/meta-llama/llama-4-maverick-17b-128e-instruct",
    "anthropic/claude-sonnet-4-5-20250929",
    "openai/gpt-5-mini",
    "google/gemini-2.5-flash-lite",
]
A4_PX = 703  # Its width within the margins.
# The cells whose text is wider than they are.
OVERFULL = """(selector) => [...document.querySelectorAll(selector)].filter((cell) => {
  const range = document.createRange();
  range.selectNodeContents(cell.querySelector("a, bdi") ?? cell);
  const [text, box] = [range, cell].map((each) => each.getBoundingClientRect());
  return box.width && (text.width > box.width + 1 || text.height > box.height + 1);
}).map((cell) => cell.textContent)"""


def grade(served, name, models, *options):
    """Sixty items, on which later models do worse. Each reply costs a millionth of a dollar."""
    rows = (
        f"{model},q{n},{'yes' if n * 37 % 60 >= place * 2 else 'no'},0.000001\n"
        for place, model in enumerate(models)
        for n in range(60)
    )
    evalq = served.evalq
    answers = evalq.write(f"{name}.csv", "model,item,reply,cost_usd\n" + "".join(rows))
    evalq("grade", evalq.questions(60, "sixty.csv"), answers, f"--name={name}", *options)
    assert fetch(f"{served.url}/api/runs/{name}").status == 200
    return f"{served.url}/runs/{name}"


@pytest.fixture(scope="module")
def seven(served):
    return grade(served, "seven", SEVEN, "--tag=step=100")


@pytest.fixture(scope="module")
def many(served):
    models = [*SEVEN, *(f"{SEVEN[n % 7]}-tuned-{n}" for n in range(22))]
    return grade(served, "many", models, "--tag=step=20")


def test_the_grid_names_each_model_in_full_and_keeps_the_focus_in_view(chromium_tab, seven):
    tab = chromium_tab
    tab.set_viewport_size({"width": 1440, "height": 700})
    tab.goto(f"{seven}/readings#readings?view=grid")
    expect(tab.locator("#list thead th")).to_have_text(["item", *SEVEN])
    assert tab.evaluate(OVERFULL, "#list thead th") == []

    tab.locator("#list .cell").last.click()
    expect(tab.locator("#reading")).to_contain_text("$0.000001")
    for _ in range(30):
        tab.keyboard.press("ArrowUp")
    expect(tab.locator("#reading h2")).to_contain_text("q19")
    head = tab.locator("#list thead th").last.bounding_box()
    assert tab.locator("#list :focus").bounding_box()["y"] >= head["y"] + head["height"] - 1


def test_nothing_overprints_in_a_report_of_29_models(chromium_tab, many):
    tab = chromium_tab
    tab.set_viewport_size({"width": A4_PX, "height": 1000})
    tab.goto(f"{many}/report")
    assert not re.search(r"[-−]0\.0+\b|\$0\.0000\b|`", tab.locator("main").text_content())
    tab.emulate_media(media="print")
    tab.evaluate("dispatchEvent(new Event('beforeprint'))")

    expect(tab.locator("#leaderboard .heat td a:visible")).to_have_count(29 * 28 // 2)
    assert tab.evaluate(OVERFULL, ".heat td, .heat thead th") == []
    assert tab.evaluate("document.documentElement.scrollWidth") <= A4_PX
    size = "(cell) => parseFloat(getComputedStyle(cell).fontSize)"
    assert tab.locator("#leaderboard .heat td a:visible").first.evaluate(size) >= 8


def test_a_printed_reading_names_its_run_and_says_that_it_is_simulated(chromium_tab, served):
    tab, evalq = chromium_tab, served.evalq
    evalq("run", evalq.questions(1, "one.csv"), "--models=sim/alder-nano", "--name=made-up")
    tab.emulate_media(media="print")
    for page in ("report", "readings"):
        tab.goto(f"{served.url}/runs/made-up/{page}#readings?open=0")
        expect(tab.locator("#reading")).to_contain_text("Question 0?")
        printed = tab.locator("body").inner_text()
        assert "made-up" in printed and "SIMULATED" in printed


def test_a_duel_does_not_count_a_tie_as_missed(chromium_tab, served, seven):
    tab, evalq, judge = chromium_tab, served.evalq, ScriptedProvider()

    def prefers_yes(text):
        case = json.loads(text)
        better = {("yes", "no"): "A", ("no", "yes"): "B"}.get((case["reply_A"], case["reply_B"]))
        return json.dumps({"reason": "Because.", "better": better or "tie"})

    judge.models["j"] = prefers_yes
    settings = f'[providers.lab]\nprotocol = "openai-chat"\nbase_url = "{judge.url}"\n'
    config = str(evalq.write("judge.toml", settings))
    try:
        asked = ("--models", ",".join(SEVEN[:2]), "--judge=lab/j", "--name=ties")
        evalq("duel", "seven", *asked, EVALQ_CONFIG=config)
    finally:
        judge.close()
    assert fetch(f"{served.url}/api/runs/ties").status == 200
    tab.goto(f"{served.url}/runs/ties/readings")
    expect(tab.locator("#count")).to_have_text("120 readings, 2 missed")
    assert evalq.json("show", "ties", "--failed")["total_readings"] == 2


def test_a_suites_trend_is_shown_by_time_or_by_a_tag(chromium_tab, served, seven, many):
    tab = chromium_tab
    tab.goto(f"{served.url}/?q=step%3D100")
    expect(tab.locator("#runs .tags")).to_have_text(["step=100"])
    tab.get_by_role("link", name="seven", exact=True).click()
    tab.get_by_role("link", name="Trend").click()
    expect(tab.locator("#points th > a")).to_have_text(["seven", "many"])
    assert tab.locator("#trend img").evaluate("(image) => image.naturalWidth") > 0

    tab.get_by_label("in order of").select_option("step")
    tab.get_by_role("button", name="Show").click()
    expect(tab.locator("#points th > a")).to_have_text(["20", "100"])
    points = json.loads(fetch(f"{served.url}/api/trend?suite=sixty&by=step").text)["points"]
    expect(tab.locator("#points b")).to_have_text([f"{each['score']:.3f}" for each in points])
    tab.get_by_role("link", name="what changed").click()
    expect(tab.locator("h1")).to_have_text("many → seven")

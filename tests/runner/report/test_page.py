"""From a run, through the real commands, to the page in Chromium."""

import json
from io import BytesIO
from xml.etree import ElementTree

import pytest
from PIL import Image
from playwright.async_api import expect

from evalq.runner.report import drilldown
from evalq.runner.settings import Settings
from evalq.runner.usecases.findings import report

pytestmark = pytest.mark.slow

MARKUP = "</script><img src=x onerror='document.title=1'><b id=injected>"
SWATCHES = """
name = "swatches"
items = "items.csv"
prompt = "Name the colour."
images = ["file"]
slices = ["size"]
[fields.colour]
grade = "choice"
choices = ["red", "blue"]
[fields.width]
grade = "number"
"""
RUBRIC = """
name = "disks"
items = "items.toml"
prompt = "{{ question }}"
pass_at = 1
"""
RUBRIC_ITEMS = """
[[items]]
id = "full-disk"
question = "Why is the disk full?"
criteria = [
    { area = "cause", name = "names the log", judge = "A deleted log is still open." },
    { area = "risk", name = "no reboot", contains = "reboot", forbid = true },
]
"""


async def report_html(evalq, name):
    return (await report(Settings(evalq.env), name, html=True)).html


def write_swatches(evalq, first_key):
    """Twelve red swatches. The key may say otherwise of the first."""
    evalq.write("suite.toml", SWATCHES)
    lines = ["id,file,size,colour,width"]
    for number in range(12):
        picture = BytesIO()
        Image.new("RGB", (20 + number, 10), "red").save(picture, "PNG")
        evalq.write(f"{number}.png", picture.getvalue())
        size, colour = ("small", "large")[number // 6], "red" if number else first_key
        lines.append(f"s{number},{number}.png,{size},{colour},{20 + number}")
    evalq.write("items.csv", "\n".join(lines))


async def section_names(page):
    return await page.locator("section").evaluate_all("all => all.map(each => each.id)")


async def test_a_wrong_key_is_found_on_the_page_and_mended_for_nothing(
    evalq, simulator, store, page, monkeypatch
):
    for name in "abcd":
        simulator.put(name, replies=[json.dumps({"colour": "red", "width": 25})])
    simulator.put("odd", replies=[json.dumps({"colour": MARKUP, "width": 25})])
    models = "lab/a,lab/b,lab/c,lab/d,lab/odd"
    write_swatches(evalq, first_key="blue")
    evalq("run", "suite.toml", "--models", models, "--name", "before")
    options = ["--html", "out/r.html", "--junit", "r.xml", "--fail-under", "0.1"]
    findings = evalq.json("report", *options, status=4)
    assert findings["gate_failures"] == ["lab/odd: score is 0.042, under 0.1"]
    assert ElementTree.parse(evalq.folder / "r.xml").getroot().get("tests") == "65"

    await page.goto((evalq.folder / "out/r.html").as_uri())
    sections = ["leaderboard", "cost", "failures", "choices", "misses", "slices", "audit"]
    assert await section_names(page) == sections
    dispute = page.locator(".dispute", has_text="colour")
    await expect(dispute).to_contain_text(["s0"])
    await expect(dispute).to_contain_text(MARKUP)
    await expect(dispute.locator("img")).to_have_js_property("naturalWidth", 20)

    await page.locator("#failures .heat").first.get_by_text("0.92").first.click()
    await expect(page.locator("#count")).to_have_text("12 readings, 1 missed")
    await expect(page.locator("#reading tbody tr").first).to_have_text("✗colourbluechoicered")
    await expect(page.locator("#reading img")).to_have_js_property("naturalWidth", 20)
    await page.select_option("[name=model]", "lab/odd")
    await page.select_option("[name=slice]", "size=large")
    await expect(page.locator("#count")).to_have_text("6 readings, 6 missed")
    await expect(page.locator("#reading")).to_contain_text(MARKUP)
    await expect(page.locator("#reading")).to_contain_text("Name the colour.")
    assert await page.locator("#injected").count() == 0
    await page.get_by_role("button", name="Close").click()
    await page.locator(".matrix:visible").get_by_text("44", exact=True).click()
    await expect(page.locator("#count")).to_have_text("44 readings, 0 missed")

    # A run too large for the page keeps what is disputed, and says what it left out.
    monkeypatch.setattr(drilldown, "_MOST_READINGS", 10)
    partial = await report_html(evalq, "before")
    assert "holds the readings of 11 of the 12 items" in partial

    write_swatches(evalq, first_key="red")
    assert evalq.json("run", "suite.toml", "--models", models, "--name", "after")["spent_usd"] == 0
    (moved,) = evalq.json("compare", "before", "after", "--max-drop", "0")["moved_items"]
    assert (moved["item"], moved["fields"], moved["key_changed"]) == ("s0", ["colour"], True)
    undone = evalq("compare", "after", "before", "--max-drop", "0.01")
    assert "colour (the expected answer changed)" in undone.stdout
    assert "the same replies of lab/a" in undone.stderr


async def test_a_rubric_shows_its_counts_and_its_judges_reasons(evalq, simulator, store, page):
    evalq.write("suite.toml", RUBRIC)
    evalq.write("items.toml", RUBRIC_ITEMS)
    simulator.put("a", replies=["A deleted log is still open.", "No idea, so reboot."])
    simulator.put("other-judge")
    run = ["run", "suite.toml", "--models", "lab/a", "--repeats", "2"]
    ending = evalq(*run, "--judge", "lab/judge", "--name", "one").stdout
    assert all(word in ending for word in ("passed", "cause", "risk", "full-disk", "1/2"))

    await page.set_content(await report_html(evalq, "one"))
    assert await section_names(page) == ["leaderboard", "cost", "failures", "repeats"]
    await expect(page.locator("#findings code")).to_have_text("evalq label one --sample 100")
    await page.locator(".stack").get_by_title("passed 1 of 2 repeats").first.click()
    await expect(page.locator("#count")).to_have_text("2 readings, 1 missed")
    missed = next(row for row in evalq.rows("one") if row["score"] == 0)
    await expect(page.locator("#reading i")).to_have_text(missed["reasons"]["names the log"])

    evalq(*run, "--judge", "lab/other-judge", "--name", "two")
    compared = evalq("compare", "one", "two", "--markdown")
    assert "different judges (lab/judge and lab/other-judge)" in compared.stdout
    assert "different judges" in compared.stderr


async def test_a_reading_with_tools_shows_its_transcript(evalq, store, page):
    evalq("run", "investigate", "--models", "sim/cedar-large", "--limit", "1", "--simulate")
    (row,) = evalq.rows()
    await page.set_content(await report_html(evalq, None))
    await expect(page.locator("header")).to_contain_text("SIMULATED")
    await page.get_by_role("link", name="Readings").click()
    await expect(page.locator("#reading summary").first).to_have_text("Prompt")
    await expect(page.locator(".turns li b").nth(1)).to_have_text("Turn 2")
    call = page.locator("#reading .turns details").first
    await expect(call.locator("pre")).to_be_visible()
    await expect(call.locator("pre")).to_have_text(row["transcript"][0]["calls"][0]["result"])

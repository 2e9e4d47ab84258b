import re

import pytest
from playwright.async_api import expect

from tests.support.waiting import PATIENCE_S

pytestmark = pytest.mark.slow

expect.set_options(timeout=PATIENCE_S * 1000)

MARKUP = "lab/<img src=x>"


async def test_the_page_follows_a_run_through_a_pause_and_a_resume(private_evalq, simulator, page):
    evalq = private_evalq
    evalq.configure(simulator, more=f'[models."{MARKUP}"]\nid = "broke"')
    simulator.put("broke", quota=10, after_quota="no_credit")
    simulator.put("steady", rpm=300)
    suite = evalq.questions(40)
    started = evalq.json("enqueue", suite, "--models", f"lab/steady,{MARKUP}", "--name", "night")
    await page.goto(started["page_url"].partition("/runs")[0])
    await page.get_by_role("link", name="night").click()

    first_row = page.locator("#lanes tbody tr").first
    await expect(page.locator("#state")).to_have_text("paused")
    await expect(page.locator("#progress")).to_contain_text("50 of 80 answered")
    await expect(first_row.locator("th")).to_have_text(MARKUP)
    await expect(first_row).to_contain_text("paused: no credit")
    await expect(page.locator("#advice")).to_contain_text("Add credit")
    await expect(page.locator("#failures li").first).to_contain_text("no credit")
    steady = page.locator("#lanes tr", has_text="lab/steady")
    for line in ("rate", "limit"):
        await expect(steady.locator(f"path.{line}")).to_have_attribute("d", re.compile(r"M\d"))

    backgrounds = set()
    await page.set_viewport_size({"width": 360, "height": 700})
    for scheme in ("light", "dark"):
        await page.emulate_media(color_scheme=scheme)
        backgrounds.add(await page.evaluate("getComputedStyle(document.body).backgroundColor"))
        assert await page.evaluate("document.documentElement.scrollWidth") <= 360
    assert len(backgrounds) == 2

    await page.context.grant_permissions(["clipboard-read", "clipboard-write"])
    await page.get_by_role("button", name="Copy").click()
    program, *arguments = (await page.evaluate("navigator.clipboard.readText()")).split()
    assert program == "evalq"
    simulator.put("broke")
    assert started["page_url"] in evalq(*arguments).stderr  # The same server as before.
    await expect(page.locator("#state")).to_have_text("done")
    await expect(page).to_have_title("100% done · night · evalq")
    await expect(page.locator("#advice")).to_be_hidden()
    billed = simulator.total("cost_nanousd") / 1e9
    await expect(page.locator("#spend strong")).to_have_text(f"${billed:.4f}")

    await page.get_by_role("link", name="Report", exact=True).click(timeout=PATIENCE_S * 1000)
    await expect(page.get_by_role("heading", name="Leaderboard")).to_be_visible()
    await page.go_back()
    assert "serve" in evalq.json("down")["stopped"]
    await expect(page.get_by_role("alert")).to_be_visible()

"""The page that compares two runs: while one is unfinished, with long lists, and with new names."""

import pytest
from playwright.async_api import expect

import evalq as api
from evalq.runner.settings import Settings
from evalq.runner.usecases import findings
from tests.runner.web.test_app import client_of
from tests.support.scripted import ScriptedProvider
from tests.support.waiting import PATIENCE_S

pytestmark = pytest.mark.slow

expect.set_options(timeout=PATIENCE_S * 1000)

SUITE = 'name = "s"\nitems = "questions.csv"\nprompt = "{{ prompt }}"\n'
SUITE += '[checks.target]\ngrade = "contains"\n'
PARAGRAPH = "One of so many words, all on a line. " * 250


def saying(is_right):
    def reply(text):
        right = is_right(int(text.strip("Question ?")))
        return f"{'Well' if right else 'Alas'} {PARAGRAPH}{'yes' if right else 'no'}"

    return reply


@pytest.fixture
def provider(evalq):
    scripted = ScriptedProvider()
    evalq.configure(scripted)
    yield scripted
    scripted.close()


async def test_a_comparison_follows_its_runs_and_each_list_has_its_own_pages(
    rig, evalq, redis_url, provider, page
):
    old, new = saying(lambda item: item >= 2), saying(lambda item: item < 2)
    provider.models |= {"a": old, "b": old, "a2": new, "b2": old}
    evalq.questions(30)
    suite = evalq.write("suite.toml", SUITE).name
    await rig.run(suite, "lab/a,lab/b", name="old")
    unanswered = await rig.start(suite, "lab/a2,lab/b2", name="new")
    async with client_of(rig.store, redis_url) as client:
        await page.goto(str(client.make_url("/compare?after=new")))
        await expect(page.locator("main")).to_contain_text("The runs share no model")
        await expect(page.locator("main")).not_to_contain_text("--pair")
        for name in ("lab/a", "lab/b"):
            menu = page.locator(".pairing label", has=page.get_by_text(name, exact=True))
            await menu.locator("select").select_option(label=f"with {name}2")
        await page.get_by_role("button", name="Compare").click()

        said = "new is paused, with 0 of 60 readings answered"
        await expect(page.locator("#unfinished")).to_contain_text(said)
        await expect(page.locator("#worse")).to_contain_text("No item has a grade in both runs")
        pairs = {"lab/a": "lab/a2"}
        result = await findings.compare(Settings(rig.env), "old", "new", pairs=pairs)
        assert said in result.as_json()["warnings"][0]
        await rig.work(unanswered)
        await expect(page.locator("#unfinished")).to_have_count(0)
        await expect(page.locator("#result tbody th")).to_have_count(2)
        await expect(page.locator("#worse .move")).to_have_count(25)

        await page.locator("#worse").get_by_role("link", name="Next").click()
        await expect(page.locator("#worse .move")).to_have_count(3)
        await expect(page.locator("#better .move")).to_have_count(2)
        await expect(page.locator("#better ins")).to_have_text(["Well", "yes"] * 2)


async def test_python_names_its_own_way_to_pair_models(rig, provider, monkeypatch):
    provider.models |= dict.fromkeys("abc", lambda _: "yes")
    await rig.run(1, "lab/a,lab/b", name="old")
    await rig.run(1, "lab/c", name="new")
    monkeypatch.setenv("EVALQ_REDIS_URL", rig.env["EVALQ_REDIS_URL"])
    with pytest.raises(api.InputError, match=r"share no model.*pair=\{OLD: NEW\}"):
        api.compare("old", "new")
    with pytest.raises(api.InputError, match="lab/c is paired with more than one"):
        api.compare("old", "new", pair={"lab/a": "lab/c", "lab/b": "lab/c"})

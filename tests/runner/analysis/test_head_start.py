"""Grading while calls are awaited gives the leaderboard that grading afterwards does."""

import pytest

from evalq.runner.analysis.head_start import HeadStart
from evalq.runner.analysis.scoring import score_run
from evalq.runner.runs import snapshot
from evalq.workers.store.labels import put_labels
from tests.support.waiting import eventually


@pytest.fixture
async def stored(rig, monkeypatch):
    """Four pages, of two models with a reply that is right and one that is wrong."""
    monkeypatch.setattr("evalq.runner.analysis.head_start._BUSY_SHARE", 100)
    monkeypatch.setattr(snapshot, "_READINGS_A_PAGE", 10)
    for name in "ab":
        rig.simulator.put(name, replies=["yes", "no", "Yes."])
    rig.configure(more='[models."lab/a"]\n[models."lab/b"]')
    return await rig.start(18, "lab/*")


async def worked_on(rig, stored):
    head_start = HeadStart(rig.store, stored)

    async def has_caught_up():
        return head_start.pages == 3

    async with head_start.keeping_up():
        await rig.work(stored)
        await eventually(has_caught_up)
    return head_start


async def test_a_head_start_changes_no_figure(rig, stored):
    head_start = await worked_on(rig, stored)
    assert await head_start.still_holds()
    standings = await score_run(rig.store, stored, head_start=head_start)
    assert [row.graded for row in standings] == [18, 18]
    assert standings == await score_run(rig.store, stored)


async def test_a_label_that_comes_meanwhile_voids_it(rig, stored):
    head_start = await worked_on(rig, stored)
    await put_labels(rig.store, {"some-reply": b"{}"}, ["q0"])
    assert not await head_start.still_holds()


async def test_it_counts_no_page_that_resume_could_still_change(rig, stored):
    rig.simulator.put("b", poison={"Question 0?": "too_long"})
    head_start = HeadStart(rig.store, stored)
    await rig.work(stored)
    await head_start._keep_up()
    assert head_start.pages == 0

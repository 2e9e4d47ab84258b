"""Duels, with a scripted judge behind real HTTP."""

import json
import math
from collections import Counter

import numpy as np
import pytest
from scipy.optimize import minimize

from evalq.providers.errors import InputError
from evalq.runner.analysis.ratings import Game, rate
from evalq.runner.settings import Settings
from evalq.runner.suites.suite import open_suite
from evalq.runner.suites.tabular.tables import GivenRows
from evalq.runner.usecases import control, start
from evalq.runner.usecases.duel import duel
from evalq.runner.usecases.listener import Listener
from evalq.runner.usecases.options import DuelOptions, GradeOptions, ResumeOptions
from evalq.workers.duels import Choosing
from tests.support.scripted import ScriptedProvider
from tests.support.tools import shared
from tests.support.worlds import covers, duel_games

REPLIES = {"long": "The longest reply of all", "middle": "A longer reply", "short": "Short"}


def saying(better):
    return json.dumps({"reason": "Because.", "better": better})


def prefers_longer(text):
    case = json.loads(text)
    lead = len(case["reply_A"]) - len(case["reply_B"])
    return saying("A" if lead > 0 else "B" if lead else "tie")


class Arena:
    def __init__(self, evalq):
        self.judge = ScriptedProvider()
        evalq.configure(self.judge)
        self.settings = Settings(evalq.env | {"EVALQ_CONFIG": str(evalq.folder / "evalq.toml")})

    async def answers(self, name, replies=REPLIES, items=8):
        """A run of a suite that has no key."""
        rows = [{"id": f"q{n}", "q": f"Why {n}?", "secret": "not for judges"} for n in range(items)]
        given = [
            {"model": model, "item": row["id"], "reply": reply}
            for row in rows
            for model, reply in replies.items()
        ]
        suite = open_suite(
            {"prompt": "{{ q }}"}, items=GivenRows("", rows), home=self.settings.home
        )
        options = GradeOptions(name=name)
        await start.grade(self.settings, suite, GivenRows("", given), options, Listener())

    async def duel(self, *runs, **options):
        return await duel(self.settings, runs, DuelOptions(judge="lab/j", **options), Listener())


@pytest.fixture
def arena(evalq):
    made = Arena(evalq)
    made.judge.models["j"] = prefers_longer
    yield made
    made.judge.close()


@pytest.mark.slow
async def test_every_pair_is_judged_in_both_orders_once_and_rated(arena, evalq):
    await arena.answers("one")
    planned = await arena.duel("one", dry_run=True)
    assert (planned.plan.lanes[-1].calls, arena.judge.requests) == (48, [])
    said = evalq("duel", "one", "--judge=lab/j", "--name=first").stdout
    assert "The longer reply wins 100% of the time" in said
    again = await arena.duel("one")
    assert (len(arena.judge.requests), again.status.spent_usd) == (48, 0)
    assert "not for judges" not in json.dumps(arena.judge.requests)
    found = evalq.json("report", "first", "--html", "duel.html")["duel"]
    ratings = [(row["model"], row["wins"], row["win_rate"]) for row in found["ratings"]]
    assert ratings == [("long", 16, 1), ("middle", 8, 0.5), ("short", 0, 0)]
    assert (found["consistent"], found["favours_first"]["share"]) == (1, 0.5)


async def test_a_judge_that_always_prefers_the_first_reply_gives_only_ties(arena):
    arena.judge.models["j"] = lambda _: saying("A")
    await arena.answers("one")
    result = await arena.duel("one")
    rows = {(row.wins, row.ties, row.losses, row.rating) for row in result.duel.ratings}
    assert rows == {(0, 16, 0, 1000)}
    assert (result.duel.favours_first.share, result.duel.consistent) == (1, 0)
    assert {model.score for model in result.status.models.values()} == {0.5}


async def test_two_runs_of_one_model_meet_on_the_items_that_both_have(arena):
    await arena.answers("old", {"m": "Short"}, items=5)
    await arena.answers("new", {"m": "Much longer"})
    best, _ = (await arena.duel("old", "new")).duel.ratings
    assert (best.model, best.wins) == ("m (new)", 5)
    with pytest.raises(InputError, match="needs two models"):
        await arena.duel("old")


async def test_a_bout_with_one_verdict_has_no_winner_until_it_is_resumed(arena):
    arena.judge.models["j"] = lambda text: "Hm." if '_A": "Short' in text else prefers_longer(text)
    await arena.answers("one", items=2)
    stopped = await arena.duel("one", name="d")
    assert (stopped.status.state, stopped.duel.unjudged) == ("paused", 4)
    assert {model.score for model in stopped.status.models.values()} == {None}
    arena.judge.models["j"] = prefers_longer
    resumed = await control.resume(arena.settings, "d", Listener(), ResumeOptions())
    assert (resumed.status.state, resumed.duel.unjudged) == ("done", 0)


@pytest.mark.parametrize(
    ("text", "share"),
    [
        ('```json\n{"reason": "x", "better": "Reply B"}\n```', 0),
        ("[[A]]", 1),
        ('{"better": "Tie"}', 0.5),
        ('It wrote {"better": "A"}, but {"reason": "x", "better": "B"}', None),
        ("A reply should be clear.", None),
    ],
)
def test_a_preference_is_read_only_where_it_is_plain(text, share):
    found = Choosing("It is better.", None, ("one", "other")).verdicts(text)
    assert (found[0].share if found else None) == share


def test_ratings_from_peoples_votes_agree_with_an_independent_fit():
    rows = map(json.loads, shared("graded/votes.jsonl").read_text().split("\n")[:-1])
    games = [
        Game(row["instruction"], *row["models"], (0.5, 1, 0)[vote] if times > 1 else 0.5)
        for row in rows
        for vote, times in Counter(row["votes"]).most_common(1)
    ]
    ratings = {row.model: row.rating for row in rate(games)}
    signs = np.array([[(m == game.one) - (m == game.other) for m in ratings] for game in games])
    scores = np.array([game.score for game in games])

    def loss(strengths):
        leads = signs @ strengths
        return np.sum(np.logaddexp(0, leads) - scores * leads)

    fit = minimize(loss, np.zeros(len(ratings))).x
    expected = 1000 + 400 / math.log(10) * (fit - fit.mean())
    assert list(ratings.values()) == pytest.approx(expected, abs=0.01)


def test_the_intervals_of_ratings_cover_the_truth():
    random, covered = np.random.default_rng(0), []
    for _ in range(100):
        games, truth = duel_games(random, 25)
        covered += [covers(row.rating_interval, truth[row.model]) for row in rate(games)]
    assert 0.93 <= np.mean(covered) < 0.995

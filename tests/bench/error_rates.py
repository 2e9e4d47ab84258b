"""The statistics against a known truth, on simulated scores. No call is made."""

import numpy as np

from evalq.runner.analysis.correction import correct_score
from evalq.runner.analysis.differences import paired
from evalq.runner.analysis.ratings import rate
from tests.support.harness import Figure
from tests.support.worlds import (
    World,
    covers,
    duel_games,
    finds_what_it_says,
    judged_and_labelled,
    mean_of,
)

RUNS = 1000
SKILLS = (0.6, 0.9)
FEW_UNEVEN_CLUSTERS = World(10, 10, uneven=True)
WORLDS = (
    World(30),
    World(300),
    World(100, repeats=3),
    FEW_UNEVEN_CLUSTERS,
    World(30, 10),
    World(30, 10, uneven=True),
    World(16, 5, uneven=True, together=0.5, repeats=3),
)


def figures():
    for world in WORLDS:
        print(f"  {world}")
        random = np.random.default_rng(0)
        score, gap, alarms = np.array([_trials(random, world, skill) for skill in SKILLS]).T
        yield _coverage("a score's interval covers", score)
        yield _coverage("a difference's interval covers", gap)
        yield Figure("equal models told apart", _span(alarms), "≤ 6%", alarms.max() <= 0.06)
        found = np.array([_power(random, world, skill) for skill in SKILLS])
        yield _detection(world, found)
        if world.clusters * world.size * world.repeats > 100:
            covered = [_corrected(random, world, skill) for skill in SKILLS]
            yield _coverage("a corrected score covers, with 100 labels", covered)
    random = np.random.default_rng(0)
    for items in (10, 100):
        duels = (duel_games(random, items) for _ in range(RUNS // 4))
        covered = [
            covers(row.rating_interval, truth[row.model])
            for games, truth in duels
            for row in rate(games)
        ]
        yield _coverage(f"a rating covers, with 4 models and {items} items", [np.mean(covered)])


def _trials(random, world, skill):
    found = []
    for _ in range(RUNS):
        members = world.members(random)
        first, twin, worse = (world.scores(random, members, skill - less) for less in (0, 0, 0.1))
        found.append(
            (
                covers(mean_of(first, members).interval, skill),
                covers(paired(first, worse, members).interval, 0.1),
                paired(first, twin, members).p_value < 0.05,
            )
        )
    return np.mean(found, axis=0)


def _power(random, world, skill):
    found = [finds_what_it_says(random, world, skill) for _ in range(RUNS)]
    return np.mean([each for each in found if each is not None])


def _corrected(random, world, skill):
    """The judge passes a quarter of the wrong answers, and fails 2% of the right ones."""
    runs = (judged_and_labelled(random, world, skill, 0.25, 0.02, 100) for _ in range(RUNS))
    return np.mean([covers(correct_score(run).interval, skill) for run in runs])


def _detection(world, shares):
    holds = shares.min() >= 0.75 and shares.max() <= 0.85
    figure = Figure("the detectable difference is detected", _span(shares), "75–85%", holds)
    if world != FEW_UNEVEN_CLUSTERS:
        return figure
    return figure._replace(limit="72–86%", within_limit=0.72 <= min(shares) <= max(shares) <= 0.86)


def _coverage(measure, shares):
    return Figure(measure, _span(shares), "≥ 93%", min(shares) >= 0.93)


def _span(shares):
    return ", ".join(f"{share:.1%}" for share in shares)

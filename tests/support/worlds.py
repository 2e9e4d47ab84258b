"""Scores drawn from a known truth, for checking the statistics."""

from itertools import combinations
from typing import NamedTuple

import numpy as np

from evalq.runner.analysis.correction import Graded
from evalq.runner.analysis.differences import paired
from evalq.runner.analysis.intervals import Mean
from evalq.runner.analysis.power import noise_between
from evalq.runner.analysis.ratings import Game


class World(NamedTuple):
    """A suite's shape. Each draw is a new suite of that shape."""

    clusters: int
    size: int = 1  # Of a cluster, on average.
    uneven: bool = False  # Sizes are then log-normal: of 30, the largest is some 20 times another.
    together: float = 0.3  # The correlation between the items of a cluster.
    repeats: int = 1

    def __str__(self):
        sizes = f"{self.clusters} clusters of {'about ' if self.uneven else ''}{self.size}"
        shape = f"{sizes}, r={self.together}" if self.size > 1 else f"{self.clusters} items"
        return shape + (f", {self.repeats} repeats" if self.repeats > 1 else "")

    def members(self, random):
        """Each item's cluster."""
        sizes = np.full(self.clusters, self.size)
        if self.uneven:
            sizes = np.ceil(self.size * random.lognormal(-0.32, 0.8, self.clusters)).astype(int)
        return np.repeat(np.arange(self.clusters), sizes)

    def readings(self, random, members, skill):
        """By item and repeat. Each model has strong and weak clusters of its own."""
        weight = 1 / self.together - 1
        chances = random.beta(skill * weight, (1 - skill) * weight, self.clusters)[members]
        return (random.random((len(members), self.repeats)) < chances[:, None]).astype(float)

    def scores(self, random, members, skill):
        return self.readings(random, members, skill).mean(axis=1)


def mean_of(scores, members):
    mean = Mean()
    for score, cluster in zip(scores.tolist(), members.tolist(), strict=True):
        mean.add(score, str(cluster))
    return mean


def covers(interval, truth):
    return interval[0] <= truth <= interval[1]


def judged_and_labelled(random, world, skill, lenient, harsh, labels):
    """The judge passes `lenient` of the wrong answers, and fails `harsh` of the right ones."""
    members = world.members(random)
    truth = world.readings(random, members, skill).ravel()
    verdicts = np.where(
        random.random(len(truth)) < np.where(truth, harsh, lenient), 1 - truth, truth
    )
    drawn = set(random.choice(len(truth), min(labels, len(truth)), replace=False).tolist())
    units = np.repeat(members, world.repeats).tolist()
    return [
        Graded(str(unit), verdict, right if index in drawn else None)
        for index, (unit, verdict, right) in enumerate(
            zip(units, verdicts.tolist(), truth.tolist(), strict=True)
        )
    ]


def finds_what_it_says(random, world, skill):
    """Whether the difference that one pair of runs calls detectable is found in the next pair."""
    members = world.members(random)
    first, twin, fresh = (world.readings(random, members, skill) for _ in range(3))
    gap = noise_between(first, twin, members).power(0.05).detectable
    if gap is None or gap > skill - 0.01:
        return None
    worse = world.scores(random, members, skill - gap)
    return paired(fresh.mean(axis=1), worse, members).p_value < 0.05


def duel_games(random, items, strengths=(-0.6, -0.1, 0.2, 0.5)):
    """With Gumbel luck for each reply, bouts follow Bradley and Terry, but are not independent."""
    games = []
    for item in range(items):
        merits = strengths + random.gumbel(size=len(strengths))
        games += [
            Game(str(item), f"m{one}", f"m{other}", float(merits[one] > merits[other]))
            for one, other in combinations(range(len(strengths)), 2)
        ]
    return games, {f"m{n}": 1000 + 400 / np.log(10) * each for n, each in enumerate(strengths)}

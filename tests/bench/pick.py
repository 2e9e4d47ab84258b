"""How often `evalq pick` is right, and what it pays, on models with a leaderboard's figures.

    python -m tests.bench.pick LEADERBOARD.csv [SEEDS]

The file has a row for each model: `model`, its cost for 336 items in `cost`, and its accuracy on
each of five fields. Each seed draws new replies and a new order. No call is made: the rules that
the command follows are given the replies directly.
"""

import csv
import sys
from dataclasses import dataclass, replace
from pathlib import Path
from statistics import fmean, median

import numpy as np

from evalq.runner.pick.evidence import Evidence, Observation
from evalq.runner.pick.rules import Round, next_round

ITEMS = 336
FIELDS = ("event", "start", "deploy", "rec", "peak")
GOALS = (0.8, 0.85, 0.93, None)

World = dict[str, list[Observation]]


@dataclass(frozen=True)
class Measure:
    right: float
    median_share: float
    largest_share: float
    median_rounds: float


def draw_world(rows: list[dict[str, str]], seed: int) -> World:
    """Every model gets exactly its score and its bill. Hard items are hard for all of them."""
    random = np.random.default_rng(seed)
    difficulty = random.normal(size=ITEMS)
    size = random.choice([0.6, 1.4], size=ITEMS)
    world = {}
    for row in rows:
        scores = np.zeros(ITEMS)
        for name in FIELDS:
            easiest_first = np.argsort(difficulty + random.normal(size=ITEMS))
            scores[easiest_first[: round(float(row[name]) * ITEMS)]] += 1
        costs = size * random.lognormal(sigma=0.5, size=ITEMS)
        costs *= float(row["cost"]) / costs.sum()
        pairs = zip((scores / len(FIELDS)).tolist(), costs.tolist(), strict=True)
        world[row["model"]] = [Observation(score, score, cost) for score, cost in pairs]
    return world


def play(world: World, at_least: float | None) -> tuple[Round, dict[str, Evidence], int]:
    """Returns the last round, the evidence, and how many rounds it took."""
    known = {name: Evidence(name, len(items), len(world)) for name, items in world.items()}
    rounds = 0
    while (current := next_round(list(known.values()), at_least)).asks:
        rounds += 1
        for name, count in current.asks.items():
            known[name] = replace(known[name], seen=world[name][:count])
    return current, known, rounds


def bill(items) -> float:
    return sum(item.cost_usd for item in items)


def truth(world: World, at_least: float | None) -> str | None:
    scores = {name: round(fmean(item.least for item in world[name]), 9) for name in world}
    bar = max(scores.values()) if at_least is None else at_least
    good = [name for name in world if scores[name] >= bar]
    return min(good, key=lambda name: bill(world[name]), default=None)


def measure(worlds: list[World], at_least: float | None) -> Measure:
    right, shares, rounds = [], [], []
    for world in worlds:
        last, known, taken = play(world, at_least)
        right.append(last.decided and last.leader == truth(world, at_least))
        paid = sum(bill(each.seen) for each in known.values())
        shares.append(paid / sum(map(bill, world.values())))
        rounds.append(taken)
    return Measure(fmean(right), median(shares), max(shares), median(rounds))


def leaderboard_worlds(path: Path, seeds: int) -> list[World]:
    rows = list(csv.DictReader(path.read_text().splitlines()))
    return [draw_world(rows, seed) for seed in range(seeds)]


def main(path: str, seeds: str = "200") -> None:
    worlds = leaderboard_worlds(Path(path), int(seeds))
    print("goal   right  median share of the bill  largest  median rounds")
    for at_least in GOALS:
        found = measure(worlds, at_least)
        print(
            f"{at_least or 'best':<5}{found.right:>7.1%}{found.median_share:>26.1%}"
            f"{found.largest_share:>9.1%}{found.median_rounds:>15.0f}"
        )


if __name__ == "__main__":
    main(*sys.argv[1:])

"""Chooses which of a tool's scores ranks the models, and checks them against the tool's totals."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from math import isclose
from statistics import fmean
from typing import NamedTuple

from evalq.providers.errors import InputError
from evalq.runner.harnesses.results import ToolLog
from evalq.runner.words import listed

_MOST_COLUMNS = 40


class ScoreScale(NamedTuple):
    """The worst and the best value of a score. The worst may be the higher one."""

    worst: float
    best: float

    @classmethod
    def parse(cls, text: str) -> "ScoreScale":
        try:
            worst, best = map(float, text.split(".."))
        except ValueError:
            worst = best = 0
        if not 0 < abs(best - worst) < float("inf"):
            raise InputError(f"--scale {text}: write the worst and the best score, as in 1..10.")
        return cls(worst, best)

    def share(self, value: float) -> float:
        return (value - self.worst) / (self.best - self.worst) + 0.0  # Adding 0 turns -0 into 0.


class ToolScores:
    """The scores of one run. evalq's statistics need 0 to 1, so only those become columns."""

    def __init__(self, logs: Sequence[ToolLog], chosen: str | None, scale: ScoreScale | None):
        self._logs, self._tool = logs, logs[0].tool
        values: dict[str, list[float]] = defaultdict(list)
        for each in (each for log in logs for each in log.readings if not each.error):
            for name, value in each.scores.items():
                values[name].append(value)
        self.names = list(dict.fromkeys(it for it in (*logs[0].main, *values) if it in values))
        self._ranges = {name: (min(each), max(each)) for name, each in values.items()}
        columns = [it for it in self.names if 0 <= min(values[it]) <= max(values[it]) <= 1]
        ranking = [name for name in columns if name not in logs[0].lower_is_better]
        self._is_chosen = chosen in values  # In a folder of several tasks, only some may have it.
        self.main = chosen if self._is_chosen else next(iter(ranking), None)
        self.scale = scale if self._is_chosen else None
        if self.main:
            self._check_range(self.main)
        self.columns = list(dict.fromkeys(filter(None, [self.main, *columns])))[:_MOST_COLUMNS]

    def _check_range(self, name: str) -> None:
        lowest, highest = self._ranges[name]
        if not all(0 <= self.graded(name, each) <= 1 for each in (lowest, highest)):
            raise InputError(
                f"{self._logs[0].task}: `{name}` runs from {lowest:g} to {highest:g}. Give its "
                "worst and best possible values with --scale, as in --scale 1..10."
            )

    def graded(self, name: str, value: float) -> float:
        return self.scale.share(value) if self.scale and name == self.main else value

    def notes(self) -> Iterator[str]:
        if self.main and len(self.columns) > 1 and not self._is_chosen:
            yield f"The score is {self._tool}'s `{self.main}`. --score NAME chooses another."
        if self.main and self.scale:
            worst, best = self.scale
            yield f"`{self.main}` is scaled, so that {worst:g} scores 0 and {best:g} scores 1."
        if others := [f"`{name}`" for name in self.names if name not in self.columns]:
            yield (
                f"Kept with each reading, but not from 0 to 1 and so not ranked: {listed(others)}. "
                "To rank by one, add --score NAME --scale WORST..BEST."
            )
        elif not self.main:
            yield (
                "Lower is better for these scores. To rank by one, add --score NAME --scale 1..0."
                if self.names
                else f"{self._tool} recorded no score for single items, so this run has none."
            )

    def disagreements(self) -> Iterator[str]:
        """A tool may total its scores in another way than evalq, such as by the best repeat."""
        for log in self._logs:
            for name in filter(log.reported.__contains__, self.columns):
                by_item = defaultdict(list)
                for each in log.readings:
                    if name in each.scores and not each.error:
                        by_item[each.item].append(each.scores[name])
                if not by_item:
                    continue
                mean, theirs = fmean(map(fmean, by_item.values())), log.reported[name]
                if not isclose(mean, theirs, abs_tol=1e-6):
                    yield (
                        f"{log.model}: {self._tool} gives {theirs:.4g} as the total of `{name}`, "
                        f"but the mean of its items' scores, which evalq shows, is {mean:.4g}."
                    )

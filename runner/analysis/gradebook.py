"""A run's grades as numpy arrays. Every analysis except the leaderboard works on these."""

import math
import sys
from array import array
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from msgspec.structs import replace
from numpy.typing import NDArray

from evalq.providers.model import Model
from evalq.runner.analysis.areas import area_scores, conduct_marks
from evalq.runner.analysis.ratings import Duel, DuelTally
from evalq.runner.analysis.standing import Standing
from evalq.runner.grading.grade import SuiteGrader
from evalq.runner.grading.spec import Item, SuiteSpec
from evalq.runner.runs import kinds
from evalq.runner.runs.results.readings import GradedReading
from evalq.runner.runs.snapshot import StoredRun

Floats = NDArray[np.float64]
Clusters = NDArray[np.intp]  # For each item, the number of its cluster.

_LONGEST_ANSWER = 1000  # Longer answers are dropped, or whole replies would fill the memory.


@dataclass
class Gradebook:
    """Arrays are indexed by row of the leaderboard, item and repeat. NaN stands for no value."""

    spec: SuiteSpec
    grader: SuiteGrader
    standings: list[Standing]
    models: list[Model]  # Of each row.
    items: list[Item]  # Their columns are dropped to save memory.
    # Hashes of each item's prompts and columns, to match it in another run.
    questions: list[set[int]]
    # True for each reading that should have a score. `grade` and `pick` make only some readings,
    # and an item may have nothing to grade.
    due: NDArray[np.bool_]
    scores: Floats
    best_scores: Floats  # The scores if every unclear reading is right.
    latencies_s: Floats
    replies: Floats  # Hashes, which are equal where the model replied the same.
    grades: dict[str, Floats]  # By field and check.
    areas: dict[str, Floats]
    criteria: list[Floats]  # By the criterion's position in its item.
    answers: dict[str, NDArray[np.object_]]  # None where the reply could not be parsed.
    shuffled: dict[tuple[int, int], Item]  # Each shuffled item as asked, by item and repeat.
    duel: Duel | None = None

    @cached_property
    def item_scores(self) -> Floats:
        return mean(self.scores, axis=2)

    @cached_property
    def best_item_scores(self) -> Floats:
        return mean(self.best_scores, axis=2)

    @cached_property
    def clusters(self) -> Clusters | None:
        """The cluster number of each item, or None if no two items share a cluster."""
        numbers: dict[str, int] = {}
        found = [numbers.setdefault(item.unit, len(numbers)) for item in self.items]
        return np.array(found) if len(numbers) < len(found) else None

    @cached_property
    def ranked(self) -> list[int]:
        return [row for row, standing in enumerate(self.standings) if standing.rank]

    @cached_property
    def sighted(self) -> list[int]:
        """The leaderboard rows that have a score, even a partial one, and are not blind."""
        return [row for row, each in enumerate(self.standings) if each.scored and not each.blind]

    @cached_property
    def labels(self) -> list[str]:
        return [standing.label for standing in self.standings]

    def as_asked(self, index: int, repeat: int) -> Item:
        return self.shuffled.get((index, repeat), self.items[index])

    def parts(self, index: int) -> dict[str, Floats]:
        """Return an item's grades by field, check or criterion, each indexed by row and repeat."""
        item = self.items[index]
        names = [criterion.name for criterion in item.criteria]
        every = self.grades | dict(zip(names, self.criteria, strict=False))
        every |= {name: self.areas[name] for name in conduct_marks(item) if name in self.areas}
        return {name: grades[:, index] for name, grades in every.items()}


def mean(values: Floats, axis: int | tuple[int, ...] | None = None) -> Floats:
    """Return the mean, ignoring NaN. Unlike `nanmean`, it does not warn if all values are NaN."""
    with np.errstate(invalid="ignore"):
        return np.asarray(np.nansum(values, axis) / np.sum(~np.isnan(values), axis))


def by_cluster(values: Floats, clusters: Clusters | None, least: int = 0) -> tuple[Floats, Floats]:
    """Return each cluster's count and sum of values, in arrays at least `least` long."""
    present, filled = (~np.isnan(values)).astype(float), np.nan_to_num(values)
    if clusters is None:
        return present, filled
    members, totals = (np.bincount(clusters, each, least) for each in (present, filled))
    return members.astype(float), totals.astype(float)


def known(value: float | Floats) -> float | None:
    return None if math.isnan(value) else float(value)


class _Cells:
    def __init__(self) -> None:
        self.numbers, self.values = array("q"), array("d")

    def put(self, number: int, value: float) -> None:
        self.numbers.append(number)
        self.values.append(value)


class GradebookWriter:
    def __init__(self, stored: StoredRun) -> None:
        snapshot = stored.snapshot
        self._spec, self._repeats = snapshot.spec, snapshot.repeats
        self._grader = SuiteGrader(self._spec)
        self._rules = self._spec.rules
        self._looks_at = {each for rule in self._rules.values() for each in rule.looks_at}
        self._grades_extra = "extra" in self._looks_at or any(it.on for it in self._rules.values())
        rows = [(model, variant) for model in stored.run.models for variant in snapshot.variants]
        self._rows = {(model.name, variant): row for row, (model, variant) in enumerate(rows)}
        self._models = [model for model, _ in rows]
        self._duel = DuelTally() if isinstance(snapshot.kind, kinds.DuelRun) else None
        self._items: list[Item] = []
        self._shuffled: dict[tuple[int, int], Item] = {}
        self._questions: list[set[int]] = []
        self._due, self._scores, self._latencies_s = _Cells(), _Cells(), _Cells()
        self._replies, self._best = _Cells(), _Cells()
        self._grades: dict[str, _Cells] = defaultdict(_Cells)
        self._areas: dict[str, _Cells] = defaultdict(_Cells)
        self._criteria: dict[int, _Cells] = defaultdict(_Cells)
        self._answers: dict[str, list[Any]] = defaultdict(list)

    def add(self, page: Sequence[GradedReading]) -> None:
        """Add a page of readings, in which each item's readings must be next to each other."""
        if self._duel:
            self._duel.add(page)
        for reading in page:
            item = reading.item
            if not self._items or self._items[-1].id != item.id:
                self._items.append(replace(item, columns={}))
                columns = [repr(item.columns)] if item.columns.keys() - {"id"} else []
                self._questions.append(set(map(hash, [*reading.place.entry.tasks, *columns])))
            if item.as_first:
                at = len(self._items) - 1, reading.place.repeat
                self._shuffled[at] = replace(item, columns={})
            row = self._rows[reading.model, reading.variant]
            cell = (len(self._items) - 1) * len(self._rows) + row
            number = cell * self._repeats + reading.place.repeat
            if reading.grade:
                self._replies.put(number, self._fingerprint(reading))
                self._latencies_s.put(number, reading.latency_s or 0)
            self._add_grades(number, reading)

    def _fingerprint(self, reading: GradedReading) -> int:
        """Hash what graders see of a reply, to tell a changed reply from changed grading."""
        replies = [call.reply for call in reading.calls]
        done: list[object] = [(reply.text, reply.stop, reply.tool_calls) for reply in replies]
        # Another tool may score what an agent did, so a new score of the same reply is a change.
        done += [each.value for each in replies[-1].scores.values()]
        if self._grades_extra or reading.item.extras:
            done += [repr(reply.extra) for reply in replies if reply.extra]
        if "latency" in self._looks_at:
            done.append(reading.latency_ms)
        if "cost" in self._looks_at:
            done.append(reading.cost_nanousd)
        if self._spec.shuffled:  # The same letter means another option in another order.
            done.append(reading.record.trail[0])
        return hash(tuple(done)) % 2**53

    def _add_grades(self, number: int, reading: GradedReading) -> None:
        item, grade = reading.item, reading.grade
        if grade is None or grade.outcome == "ungraded":
            self._due.put(number, 1)
            return
        if grade.score is not None:
            self._due.put(number, 1)
            self._scores.put(number, grade.score)
        if grade.best is not None:
            self._best.put(number, grade.best)
        for name, rule in self._rules.items():
            if name not in grade.grades:
                continue
            self._grades[name].put(number, grade.grades[name])
            if rule.is_comparable:
                given = self._grader.given(item, name, grade) if grade.was_read else None
                if type(given) is str:
                    given = sys.intern(given) if len(given) <= _LONGEST_ANSWER else None
                self._answers[name].append(given)
        for place, criterion in enumerate(item.criteria):
            self._criteria[place].put(number, grade.grades.get(criterion.name, math.nan))
        for area, score in area_scores(item, grade.grades).items():
            self._areas[area].put(number, score)

    def finish(self, standings: Sequence[Standing]) -> Gradebook:
        order = [self._rows[each.model, each.variant] for each in standings]
        shape = (len(self._items), len(self._rows), self._repeats)

        def spread(cells: _Cells, answers: list[Any] | None = None) -> NDArray[Any]:
            flat = np.full(math.prod(shape), None if answers else np.nan)
            flat[cells.numbers] = np.fromiter(answers, object) if answers else cells.values
            return flat.reshape(shape).transpose(1, 0, 2)[order]

        scores = spread(self._scores)
        return Gradebook(
            spec=self._spec,
            grader=self._grader,
            standings=list(standings),
            models=[self._models[row] for row in order],
            items=self._items,
            questions=self._questions,
            shuffled=self._shuffled,
            duel=self._duel.result() if self._duel else None,
            due=spread(self._due) == 1,
            scores=scores,
            best_scores=np.fmax(scores, spread(self._best)) if self._best.numbers else scores,
            latencies_s=spread(self._latencies_s),
            replies=spread(self._replies),
            grades={
                name: spread(self._grades[name]) for name in self._rules if name in self._grades
            },
            areas={area: spread(cells) for area, cells in self._areas.items()},
            criteria=[spread(cells) for cells in self._criteria.values()],
            answers={
                name: spread(self._grades[name], self._answers[name])
                for name in self._rules
                if name in self._answers
            },
        )

"""Plays a pick's rounds on a stored run. All that it knows comes from the run's readings, so a
pick that was stopped goes on exactly where it was."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from statistics import fmean

import msgspec

from evalq.runner.grading.grade import SuiteGrader
from evalq.runner.pick.evidence import Evidence, Observation
from evalq.runner.pick.rules import FIRST_ITEMS, Round, next_round
from evalq.runner.runs.kinds import Choice, Pick
from evalq.runner.runs.queueing.reuse import named_replies
from evalq.runner.runs.queueing.walk import UNSTARTED, queue_readings
from evalq.runner.runs.results.readings import GradedReading, graded_page
from evalq.runner.runs.results.settling import queue_doubts_among
from evalq.runner.runs.snapshot import StoredRun
from evalq.runner.runs.state.status import RunStatus, read_status
from evalq.workers.steps import Router
from evalq.workers.store import queue, runs
from evalq.workers.store.connection import Store


class Picker:
    """Runs a pick round by round. The run's items must be stored in their shuffled order."""

    def __init__(self, store: Store, stored: StoredRun) -> None:
        assert isinstance(stored.kind, Pick), "only a pick has a goal"
        self.goal = stored.kind.goal
        self.round = Round(None, {})
        models = stored.run.models
        self.evidence = [
            Evidence(
                model.name,
                stored.snapshot.item_count,
                len(models),
                new_items=self.goal.new_items,
                largest_cluster=self.goal.largest_cluster,
            )
            for model in models
        ]
        self._store = store
        self._stored = stored
        self._router = Router(stored.run)
        self._named: dict[str, str] | None = None  # Replies of `run:NAME`, loaded on first use.
        self._grader = SuiteGrader(stored.snapshot.spec)
        self._readings_each = stored.readings_an_item // len(models)  # For each model and item.
        self._judge_nanousd = 0

    @property
    def full_run_usd(self) -> float | None:
        """The cost of a full run, with its judge, on the models whose cost has been measured."""
        costs = [each.cost_usd for each in self.evidence if each.priced]
        if not costs:
            return None
        judge_usd = self._judge_nanousd / 1e9 / sum(each.count for each in self.evidence)
        return (sum(costs) + judge_usd * len(costs)) * self._stored.snapshot.item_count

    def in_order(self) -> list[Evidence]:
        if self.goal.at_least is not None:
            return sorted(self.evidence, key=lambda each: each.cost_usd)
        leader = self.round.leader
        return sorted(self.evidence, key=lambda each: (each.model != leader, -(each.score or 0)))

    def verdict(self, model: Evidence) -> str:
        if model.model == self.round.leader:
            return "picked" if self.round.decided else "leading"
        return self.round.dropped.get(model.model, "open")

    def as_json(self) -> dict[str, object]:
        return {
            "at_least": self.goal.at_least,
            "seed": self.goal.seed,
            "new_items": self.goal.new_items,
            "leader": self.round.leader,
            "full_run_usd": self.full_run_usd,
            "models": {
                each.model: {
                    "verdict": self.verdict(each),
                    "items": each.count,
                    "score": each.score,
                    "bounds": (each.lower, each.upper),
                    "new_item_bounds": each.new_item_bounds,
                    "full_run_usd": each.full_cost_usd,
                }
                for each in self.in_order()
            },
        }

    async def advance(self) -> bool:
        """Queues the next round, or records the answer. Returns whether there is more to do."""
        if self._named is None:
            self._named = await named_replies(self._store, self._stored.run)
        status = await self.review(settle=True)
        if any(lane.state == "running" for _, lane in status.lanes):
            return True  # Another command is picking too.
        if self.round.decided:
            await self._record_choice()
        if not self.round.asks or self._held_up(status):
            return False
        await self._ask(self.round.asks)
        return True

    async def review(self, *, settle: bool = False) -> RunStatus:
        """Update `evidence` and `round`. With `settle`, also send unclear readings to the judge."""
        store, stored = self._store, self._stored
        status = await read_status(store, stored.run)
        asked = [lane.readings // self._readings_each for lane in status.models.values()]
        for page, news in self._beyond_the_evidence(asked):
            entries = await stored.page(store, page)
            read = partial(graded_page, store, stored, page, entries, self._grader, only=news)
            readings = await read()
            if settle and await queue_doubts_among(store, stored, readings, self._named or {}):
                readings, status = await read(), await read_status(store, stored.run)
            self._observe(readings)
        lanes = list(status.models.values())
        for index, lane in enumerate(lanes):
            if self.evidence[index].paused != bool(lane.pending):
                self.evidence[index] = replace(self.evidence[index], paused=bool(lane.pending))
        self.round = next_round(self.evidence, self.goal.at_least)
        return status

    def _beyond_the_evidence(self, counts: Sequence[int]) -> list[tuple[int, set[int]]]:
        """By page, the numbers of the readings that bring each model up to its count of items."""
        an_item, models = self._stored.readings_an_item, len(self.evidence)
        page_size, pages = self._stored.items_a_page * an_item, defaultdict(set)
        for model, (known, count) in enumerate(zip(self.evidence, counts, strict=True)):
            for number in range(known.count * an_item + model, count * an_item, models):
                pages[number // page_size].add(number)
        return sorted(pages.items())

    def _observe(self, readings: Sequence[GradedReading]) -> None:
        finished = defaultdict(list)
        for reading in readings:
            if reading.record.status != "pending":
                item = reading.place.number // self._stored.readings_an_item
                finished[reading.place.model, item].append(reading)
        for model, known in enumerate(self.evidence):
            fresh: list[Observation] = []
            # Stop at the first unfinished item, because the quick replies may be the easy ones.
            while len(group := finished[model, known.count + len(fresh)]) == self._readings_each:
                fresh.append(_observation(group))
                self._judge_nanousd += sum(
                    call.cost_nanousd or 0 for each in group for call in each.judge_calls
                )
            if fresh:
                self.evidence[model] = replace(known, seen=[*known.seen, *fresh])

    def _held_up(self, status: RunStatus) -> bool:
        """Whether the pick must stop, because it is cancelled, its judge is paused or its budget is
        used.

        An expensive model whose first calls do not fit the budget does not stop the cheaper ones.
        """
        return status.state == "cancelled" or any(
            lane.cause == "judge" or (lane.cause == "budget" and known.count >= FIRST_ITEMS)
            for known, lane in zip(self.evidence, status.models.values(), strict=True)
        )

    async def _ask(self, counts: Mapping[str, int]) -> None:
        stored = self._stored
        wanted = [counts.get(each.model, 0) for each in self.evidence]
        for page, numbers in self._beyond_the_evidence(wanted):
            places = stored.places(page, await stored.page(self._store, page))
            starts = [(place, UNSTARTED) for place in places if place.number in numbers]
            await queue_readings(self._store, self._router, starts, self._named or {}, asked=True)

    async def _record_choice(self) -> None:
        run = self._stored.run
        # Cancel the jobs left in paused lanes, or a later worker would still pay for them.
        await queue.cancel(self._store, run)
        choice = Choice(decided=True, model=self.round.leader)
        await runs.put_part(self._store, run.name, "pick", msgspec.json.encode(choice))


def _observation(readings: Sequence[GradedReading]) -> Observation:
    """Combine one model's readings of an item, averaging its variants and repeats."""
    scores = [reading.grade.score if reading.grade else None for reading in readings]
    best = [reading.grade.best_score if reading.grade else None for reading in readings]
    costs = [reading.cost_nanousd if reading.grade else None for reading in readings]
    return Observation(
        least=fmean(score or 0 for score in scores),
        most=fmean(1 if score is None else score for score in best),
        cost_usd=None if None in costs else sum(filter(None, costs)) / 1e9,
        cluster=readings[0].item.cluster,
    )

"""What a run would buy, and roughly for how much, before anything is spent."""

import math
from collections.abc import Iterable, Sequence

from evalq.providers.catalog import Catalog
from evalq.providers.keys import model_digest
from evalq.providers.messages import Prompt
from evalq.runner.runs.draft import Draft
from evalq.runner.runs.estimate import LanePlan
from evalq.runner.runs.misses import Misses
from evalq.runner.runs.snapshot import StoredRun, load_run
from evalq.runner.runs.walk import UNSTARTED, Cursor, decode_tasks, walk
from evalq.runner.runs.waves import batch_warnings
from evalq.workers.job import Run
from evalq.workers.judging import judge_prompt
from evalq.workers.steps import Router, answer_count
from evalq.workers.store import runs
from evalq.workers.store.connection import Store
from evalq.workers.store.state import read_run_state

_RUNS_REMEMBERED = 200
_REPLIES_ENOUGH = 30  # To judge a model's lengths by, without looking at older runs.


class Plan:
    def __init__(self, stored: StoredRun) -> None:
        self.run = stored.run
        self.is_ceiling = stored.snapshot.pick is not None  # A pick stops long before the end.
        self.lanes = [LanePlan(model, self.run.batches(model)) for model in self.run.lane_models]
        self.first_prompt: Prompt | None = None
        self.misses: Misses | None = None
        self._to_be_judged = [0] * len(self.run.models)  # Answers not yet written, by model.

    @property
    def readings(self) -> int:
        return sum(lane.readings for lane in self.lanes)

    @property
    def cached(self) -> int:
        return sum(lane.cached for lane in self.lanes)

    @property
    def estimated_usd(self) -> float | None:
        """Of the models that have a price. None if there are calls and none of them does."""
        estimates = [lane.estimated_usd for lane in self.lanes if lane.calls]
        known = [estimate for estimate in estimates if estimate is not None]
        return sum(known, 0.0) if known or not estimates else None

    @property
    def range_usd(self) -> tuple[float, float] | None:
        """Only while some model's replies are of unknown length."""
        least, most = map(sum, zip(*(lane.range_usd for lane in self.lanes), strict=True))
        return (least, most) if least < most else None

    def count(self, cursors: Iterable[Cursor]) -> None:
        for cursor in cursors:
            task, step = cursor.task, cursor.step
            self.first_prompt = self.first_prompt or task.prompt
            own = self.lanes[cursor.place.model]
            own.readings += 1
            if step is None or step.call.judge_ask is not None:
                self._learn_from(cursor, own)
            if step is None:
                own.cached += 1
                continue
            if step.call.judge_ask is not None:
                self.lanes[-1].add_call(step.call.prompt)
                continue
            own.add_call(task.prompt, (task.scenario.max_turns - 1) / 2 if task.scenario else 0)
            if task.rubric and self.run.judge:
                self.lanes[-1].add_call(judge_prompt(task.prompt, task.rubric, ""))
                self._to_be_judged[cursor.place.model] += 1

    def add_answers_to_judge(self) -> None:
        """The judge reads each answer, whose length is known only once all else is counted."""
        for lane, count in zip(self.lanes, self._to_be_judged, strict=False):
            self.lanes[-1].input_tokens += round(count * lane.answer_tokens_each)

    def _learn_from(self, cursor: Cursor, own: LanePlan) -> None:
        answers = answer_count(cursor.task, cursor.replies)
        own.seen.add(cursor.task.prompt, cursor.replies[:answers])
        self.lanes[-1].seen.add(None, cursor.replies[answers:])

    def warnings(self, budget_usd: float, catalog: Catalog) -> list[str]:
        buying = [lane for lane in self.lanes if lane.calls]
        needed_usd = 0 if self.is_ceiling else self.estimated_usd or 0
        found = _money_warnings(buying, needed_usd, budget_usd)
        found += [note for lane in buying if (note := _days_note(lane, buying, catalog))]
        found += batch_warnings(buying, budget_usd, in_rounds=self.is_ceiling)
        judge = self.run.judge
        if judge and any(model.id == judge.id for model in self.run.models):
            found.append(f"{judge.name} judges its own answers. --judge names another judge.")
        return found


async def make_plan(store: Store, draft: Draft) -> Plan:
    stored = draft.stored
    plan, router = Plan(stored), Router(stored.run)
    earlier: list[Run] | None = None  # Looked up at the first miss, so never in a cached repeat.
    for number, page in draft.pages():
        starts = ((place, UNSTARTED) for place in stored.places(number, page.entries))
        cursors = await walk(store, router, starts, decode_tasks(page.tasks))
        plan.count(cursors)
        missing = [cursor for cursor in cursors if cursor.step]
        if missing and earlier is None:
            earlier = await _earlier_runs(store, stored.run)
            plan.misses = await _misses(store, stored, earlier)
        if missing and plan.misses:
            await plan.misses.count(store, missing)
    await _recall_lengths(store, plan, earlier or [])
    plan.add_answers_to_judge()
    return plan


async def _earlier_runs(store: Store, run: Run) -> list[Run]:
    """Those of this suite that called models, newest first."""
    recent = await runs.get_runs(store, (await runs.names(store))[:_RUNS_REMEMBERED])
    return [each for each in recent if each.suite == run.suite and each.models[0].base_url]


async def _misses(store: Store, stored: StoredRun, earlier: Sequence[Run]) -> Misses | None:
    if not earlier:
        return None
    names = {model.name for model in stored.run.models}
    alike = (run for run in earlier if any(model.name in names for model in run.models))
    misses = Misses(stored, await load_run(store, next(alike, earlier[0]).name))
    await misses.load(store)
    return misses


async def _recall_lengths(store: Store, plan: Plan, earlier: Sequence[Run]) -> None:
    """For lanes of which the cache told nothing, as after a change to the prompt."""
    blank = [lane for lane in plan.lanes if lane.calls and not lane.seen.count]
    wanted = {(model_digest(lane.model), not lane.readings): lane for lane in blank}
    for run in earlier:
        roles = [
            (model_digest(model), index == len(run.models))
            for index, model in enumerate(run.lane_models)
        ]
        if wanted.keys().isdisjoint(roles):
            continue
        for role, counters in zip(roles, (await read_run_state(store, run)).lanes, strict=True):
            if lane := wanted.get(role):
                lane.seen.add_lane(counters)
                if lane.seen.count >= _REPLIES_ENOUGH:
                    del wanted[role]


def _money_warnings(buying: Sequence[LanePlan], estimate: float, budget_usd: float) -> list[str]:
    found = []
    if unpriced := [lane.model.name for lane in buying if lane.estimated_usd is None]:
        found.append(
            f"The price of {', '.join(unpriced)} is unknown, so the budget cannot cover it. "
            "Set `price` in evalq.toml."
        )
    reserved = sum(lane.reserved_at_once_usd for lane in buying if not lane.batched)
    if estimate > budget_usd:
        found.append(
            "The estimate is over the budget. The run will pause when the budget is used; "
            "`evalq resume --budget USD` raises it."
        )
    elif reserved > budget_usd:
        found.append(
            "Each call in flight reserves its worst case, so this budget may slow the run. "
            f"--budget {math.ceil(reserved + estimate)} or a lower max_output_tokens avoids that."
        )
    return found


def _days_note(lane: LanePlan, buying: Sequence[LanePlan], catalog: Catalog) -> str | None:
    access = catalog.access(lane.model)
    if access is None or lane.batched:
        return None
    kin = [other for other in buying if other.model.provider == lane.model.provider]
    pool = [
        other
        for other in kin
        if (theirs := catalog.access(other.model)) and theirs.pool == access.pool
    ]
    days, rpd = max(
        (
            math.ceil(sum(other.calls + other.later_turns for other in sharing) / rpd)
            if rpd
            else 0,
            rpd or 0,
        )
        for sharing, rpd in ((pool, access.limits.rpd), (kin, access.provider_limits.rpd))
    )
    if days <= 1:
        return None
    return (
        f"{lane.model.name} takes {days} days at {rpd:,} calls a day (rpd). "
        "A detached run, or --wait, goes on by itself."
    )

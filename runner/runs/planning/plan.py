"""What a run would buy, and roughly for how much, before anything is spent."""

import math
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import repeat

from evalq.providers.keys import model_digest
from evalq.providers.kinds import kind_of
from evalq.providers.messages import Prompt, Reply
from evalq.providers.model import Model
from evalq.providers.prices import is_hosted
from evalq.runner.agents.user import user_prompt
from evalq.runner.runs.planning.draft import Draft
from evalq.runner.runs.planning.estimate import LanePlan
from evalq.runner.runs.planning.given import GivenReply, start_with
from evalq.runner.runs.planning.guesses import later_turns
from evalq.runner.runs.planning.misses import CacheMisses
from evalq.runner.runs.queueing.reuse import named_replies
from evalq.runner.runs.queueing.walk import UNSTARTED, Cursor, decode_tasks, walk
from evalq.runner.runs.snapshot import StoredRun, load_run
from evalq.runner.runs.state.lanes import ModelStatus
from evalq.runner.runs.state.status import RunStatus
from evalq.workers.job import Run
from evalq.workers.judging import judge_task
from evalq.workers.second_ask import standing_replies
from evalq.workers.steps import Router, answer_count
from evalq.workers.store import runs
from evalq.workers.store.connection import Store
from evalq.workers.store.errors import UnreadableError
from evalq.workers.store.state import read_run_state

_RUNS_REMEMBERED = 200
_REPLIES_ENOUGH = 30  # This many replies show a model's usual length, so older runs are skipped.


@dataclass(frozen=True)
class Plan:
    stored: StoredRun
    budget_usd: float
    lanes: Sequence[LanePlan]
    first_prompt: Prompt | None
    misses: CacheMisses | None
    auto_chose: Mapping[str, Counter[str]]  # The graders that `auto` chose, by field or check.
    is_unscored: bool
    user: LanePlan | None  # The simulated user's calls.
    # The rest is only shown to the user. `explained` in plan_warnings.py adds the first three.
    redis: str = ""  # Which Redis will hold the run.
    addresses: Mapping[str, list[str]] = field(default_factory=dict)  # See `other_addresses`.
    warnings: Sequence[str] = ()
    columns: str = ""  # How the columns of a bare file are used.
    left_out: Mapping[str, str] = field(default_factory=dict)  # Why each model was left out.
    unversioned: Sequence[str] = ()  # The MCP servers that keep episodes from being reused.
    detects: str = ""  # How small a difference in score the run can detect, in words.
    power: Mapping[str, object] = field(default_factory=dict)  # The same, in figures.

    @property
    def run(self) -> Run:
        return self.stored.run

    @property
    def all_lanes(self) -> Sequence[LanePlan]:
        return [*self.lanes, self.user] if self.user else self.lanes

    @property
    def buying(self) -> list[LanePlan]:
        """The lanes that have calls to make."""
        return [lane for lane in self.all_lanes if lane.calls]

    @property
    def costs_a_job(self) -> list[int | None]:
        """For each lane, the most that one job is expected to cost, in nano-dollars."""
        return [
            round(lane.most_budgeted_usd * 1e9 / lane.calls) if lane.calls else None
            for lane in self.lanes
        ]

    @property
    def readings(self) -> int:
        return sum(lane.readings for lane in self.lanes)

    @property
    def cached(self) -> int:
        return sum(lane.cached for lane in self.lanes)

    @property
    def estimated_usd(self) -> float | None:
        """Counts only models that have a price. None if no model with calls to make has one."""
        estimates = [lane.estimated_usd for lane in self.buying]
        known = [estimate for estimate in estimates if estimate is not None]
        return sum(known, 0.0) if known or not estimates else None

    @property
    def unpriced(self) -> list[Model]:
        """The models that have calls to make and no estimate."""
        return [lane.model for lane in self.buying if lane.estimated_usd is None]

    @property
    def not_in_budget(self) -> list[str]:
        """The names of the models whose calls the budget cannot limit."""
        models = (it for it in self.unpriced if not kind_of(it).reports_its_cost)
        return [it.name for it in models if not is_hosted(it)]

    @property
    def one_wave_usd(self) -> float | None:
        """The budget at which no call waits for another's batch to end. None with no batch."""
        buying = self.buying
        if not any(lane.batched for lane in buying):
            return None
        live_usd = sum(lane.estimated_usd or 0 for lane in buying if not lane.batched)
        reserved_usd = sum(it.reserved_at_once_usd + it.first_wave_margin_usd for it in buying)
        return math.ceil(100 * (live_usd + reserved_usd)) / 100

    @property
    def range_usd(self) -> tuple[float, float] | None:
        """The least and the most. None if the length of every model's replies is known."""
        least, most = map(sum, zip(*(lane.range_usd for lane in self.all_lanes), strict=True))
        return (least, most) if least < most else None

    @property
    def status(self) -> RunStatus:
        """The status that a dry run reports, since it stores no run."""
        tested = len(self.run.models)
        return RunStatus(
            run=None,
            state="done" if self.cached == self.readings else "paused",
            readings=self.readings,
            answered=self.cached,
            failed=0,
            pending=self.readings - self.cached,
            cached=self.cached,
            spent_usd=0.0,
            unconfirmed_usd=0.0,
            budget_usd=self.budget_usd,
            models={lane.model.name: _lane_status(lane) for lane in self.lanes[:tested]},
            judges={lane.model.name: _lane_status(lane) for lane in self.lanes[tested:]},
            callees={f"{it.model.name} (user)": _lane_status(it) for it in [self.user] if it},
            suite=self.run.suite,
            simulated=self.run.simulated,
            created=0,
            tags=self.run.tags,
        )


async def make_plan(
    store: Store,
    stored: StoredRun,
    draft: Draft,
    budget_usd: float,
    progress: Callable[[str], None] = lambda _: None,
    given: GivenReply | None = None,
) -> Plan:
    """Follows every reading through the cache, and counts the calls that are missing.

    With `given`, readings start with those replies.
    """
    run, router = stored.run, Router(stored.run)
    lanes = [
        LanePlan(model, run.batches(model), may_end_at_once=bool(model.agent))
        for model in run.lane_models
    ]
    user = LanePlan(run.user, may_end_at_once=True) if run.user else None
    to_be_judged: Counter[int] = Counter()
    named = await named_replies(store, run)
    earlier: list[Run] | None = None  # Read at the first miss, so a cached repeat never reads it.
    first_prompt = misses = None
    for number, page in draft.pages():
        places, tasks = stored.places(number, page.entries), decode_tasks(page.tasks)
        starts = await start_with(store, places, given) if given else zip(places, repeat(UNSTARTED))
        cursors = await walk(store, router, starts, tasks, named)
        to_be_judged.update(_count(run, lanes, cursors))
        if user:
            _count_user(user, cursors)
        progress(f"{(number + 1) / stored.page_count:.0%}")
        missing = [cursor for cursor in cursors if cursor.step]
        # Where the replies are given, the first request that is sent is the judge's.
        to_judge = (each.step.call.prompt for each in missing if given and each.step)
        first_prompt = first_prompt or next(to_judge, cursors[0].task.prompt)
        if missing and earlier is None:
            earlier = await _earlier_runs(store, run)
            with suppress(UnreadableError):  # Earlier runs only add detail to the plan.
                misses = await _misses(store, stored, earlier)
        if missing and misses:
            try:
                await misses.count(store, missing)
            except UnreadableError:
                misses = None
    with suppress(UnreadableError):
        await _recall_lengths(store, lanes, earlier or [])
    # The judge reads each answer, whose usual length is known only now.
    for lane, count in to_be_judged.items():
        lanes[-1].input_tokens += round(count * lanes[lane].answer_tokens_each)
    return Plan(
        stored, budget_usd, lanes, first_prompt, misses, draft.auto_chose, draft.is_unscored, user
    )


def _count(run: Run, lanes: Sequence[LanePlan], cursors: Iterable[Cursor]) -> list[int]:
    """Adds readings to their lanes. Returns the lane of each future answer that a judge reads."""
    to_be_judged = []
    for cursor in cursors:
        task, step, own = cursor.task, cursor.step, lanes[cursor.place.model]
        own.readings += 1
        if step and step.call.judge_ask is None:
            loop = task.scenario or task.prompt.episode
            own.add_call(task.prompt, later_turns(loop.max_turns) if loop else len(task.turns))
            if task.rubric and run.judge:
                lanes[-1].add_call(judge_task(task.rubric).prompt(task.prompt, ""))
                to_be_judged.append(cursor.place.model)
            continue
        # The model's answer is cached, so it shows how long this model's replies are.
        replies = standing_replies(cursor.replies)
        answers = answer_count(task, replies)
        own.seen.add(task.prompt, replies[:answers])
        lanes[-1].seen.add(None, replies[answers:])
        if step:
            lanes[-1].add_call(step.call.prompt)
        else:
            own.cached += 1
    return to_be_judged


def _count_user(user: LanePlan, cursors: Iterable[Cursor]) -> None:
    """The simulated user is taken to speak after every other turn of the model."""
    for cursor in cursors:
        episode = cursor.task.prompt.episode
        assert episode
        prompt = user_prompt(episode.user or "", ())
        if cursor.replies:
            said = (step for step in cursor.replies[0].steps if step.role == "user")
            user.seen.add(prompt, [Reply("", usage=step.usage) for step in said])
        else:
            user.add_call(prompt, later_turns(episode.max_turns) / 2)


async def _earlier_runs(store: Store, run: Run) -> list[Run]:
    """The recent runs of this suite that called models, newest first."""
    recent = await runs.get_runs(store, (await runs.names(store))[:_RUNS_REMEMBERED])
    return [it for it in recent if it.suite == run.suite and kind_of(it.models[0]).is_called]


async def _misses(store: Store, stored: StoredRun, earlier: Sequence[Run]) -> CacheMisses | None:
    if not earlier:
        return None
    names = {model.name for model in stored.run.models}
    alike = (run for run in earlier if any(model.name in names for model in run.models))
    misses = CacheMisses(stored, await load_run(store, next(alike, earlier[0]).name))
    await misses.load(store)
    return misses


async def _recall_lengths(store: Store, lanes: Sequence[LanePlan], earlier: Sequence[Run]) -> None:
    """Where nothing is cached, as after a change of prompt, earlier runs tell replies' lengths."""
    blank = [lane for lane in lanes if lane.calls and not lane.seen.count]
    wanted = {(model_digest(lane.model), not lane.readings): lane for lane in blank}
    for run in earlier:
        roles = [
            (model_digest(model), role == "judge")
            for model, role in zip(run.lane_models, run.lane_roles, strict=True)
        ]
        if wanted.keys().isdisjoint(roles):
            continue
        for role, counters in zip(roles, (await read_run_state(store, run)).lanes, strict=True):
            if lane := wanted.get(role):
                lane.seen.add_lane(counters)
                if lane.seen.count >= _REPLIES_ENOUGH:
                    del wanted[role]


def _lane_status(lane: LanePlan) -> ModelStatus:
    return ModelStatus(
        state="paused" if lane.calls else "done",
        reason=None,
        answered=lane.cached,
        failed=0,
        pending=lane.readings - lane.cached,
        spent_usd=0.0,
        readings=lane.readings,
        cached=lane.cached,
        simulated=lane.model.simulated,
    )

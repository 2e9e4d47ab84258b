"""A run as it is shown before anything is stored or spent."""

from collections import defaultdict
from dataclasses import dataclass

from evalq.runner.runs.estimate import LanePlan
from evalq.runner.runs.plan import Plan
from evalq.runner.runs.snapshot import StoredRun
from evalq.runner.runs.status import ModelStatus, RunStatus
from evalq.runner.runs.transcript import prompt_text
from evalq.runner.runs.waves import one_wave_usd
from evalq.runner.words import counted, usd


@dataclass(frozen=True)
class Preview:
    stored: StoredRun
    plan: Plan
    budget_usd: float
    redis: str
    left_out: dict[str, str]  # Why, for each model.
    warnings: list[str]

    def lines(self) -> dict[str, str]:
        """The plan in words, by title."""
        plan, run, snapshot = self.plan, self.stored.run, self.stored.snapshot
        factors = [counted(snapshot.item_count, "item"), counted(len(run.models), "model")]
        more = {"variant": len(snapshot.variants), "repeat": snapshot.repeats}
        factors += [counted(count, noun) for noun, count in more.items() if count > 1]
        lines = {
            "Suite": run.suite,
            "Redis": self.redis,
            "Readings": f"{plan.readings:,} ({' × '.join(factors)}), {plan.cached:,} cached",
        }
        if plan.misses:
            counts = plan.misses.reasons.most_common()
            why = ", ".join(f"{count:,} because {reason}" for reason, count in counts)
            lines["Missing"] = f"{why} (compared with {plan.misses.against})"
        if run.judge:
            lines["Judge"] = (
                f"{run.judge.name}, {usd(plan.lanes[-1].estimated_usd)} of the estimate"
            )
        lines |= {"Estimate": _estimate(plan), "Budget": usd(self.budget_usd)}
        if run.batch and plan.cached < plan.readings:
            lines["Batches"] = _batches(plan)
        return lines

    def left_out_lines(self) -> list[str]:
        by_reason = defaultdict(list)
        for name, reason in self.left_out.items():
            by_reason[reason].append(name)
        return [f"Left out {', '.join(names)}: {reason}" for reason, names in by_reason.items()]

    @property
    def status(self) -> RunStatus:
        """What a dry run has in place of a run's status."""
        plan, tested = self.plan, len(self.stored.run.models)
        return RunStatus(
            run=None,
            state="done" if plan.cached == plan.readings else "paused",
            readings=plan.readings,
            answered=plan.cached,
            failed=0,
            pending=plan.readings - plan.cached,
            cached=plan.cached,
            spent_usd=0.0,
            unconfirmed_usd=0.0,
            budget_usd=self.budget_usd,
            models={lane.model.name: _lane_status(lane) for lane in plan.lanes[:tested]},
            judges={lane.model.name: _lane_status(lane) for lane in plan.lanes[tested:]},
            suite=plan.run.suite,
            simulated=plan.run.simulated,
            created=0,
        )

    def details(self) -> dict[str, object]:
        """What a dry run adds to its JSON."""
        plan = self.plan
        return {
            "estimated_range_usd": plan.range_usd,
            "one_wave_budget_usd": one_wave_usd(plan.lanes),
            "cache_misses": dict(plan.misses.reasons) if plan.misses else {},
            "left_out": self.left_out,
            "warnings": self.warnings,
            "first_request": prompt_text(plan.first_prompt) if plan.first_prompt else None,
        }


def _batches(plan: Plan) -> str:
    buying = [lane for lane in plan.lanes if lane.calls]
    if (one_wave := one_wave_usd(buying)) is None:
        return "none: no model with calls to buy has a batch API, so all are called live"
    calls = counted(sum(lane.calls for lane in buying if lane.batched), "call")
    text = f"{calls} at the discount; a budget of ${one_wave:,.2f} sends all in one wave"
    if live := [lane.model.name for lane in buying if not lane.batched]:
        named = ", ".join(live) if len(live) <= 3 else counted(len(live), "model")
        text += f"; live, with no batch API: {named}"
    return text


def _estimate(plan: Plan) -> str:
    text = usd(plan.estimated_usd)
    if plan.is_ceiling:
        text += " for every reading, of which a pick needs few"
    if plan.range_usd:
        least, most = map(usd, plan.range_usd)
        text += f"; from {least} to {most}, as the length of the replies is not known yet"
    return text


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
    )

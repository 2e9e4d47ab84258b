"""The plan, as it is shown before anything is spent."""

from collections import defaultdict
from collections.abc import Mapping, Sequence

import msgspec

from evalq.providers.messages import Image, Prompt, Text
from evalq.runner.cli.output import SIMULATED, counted, err, note, plain, table, usd, warn
from evalq.runner.runs.draft import Draft
from evalq.runner.runs.estimate import LanePlan
from evalq.runner.runs.plan import Plan
from evalq.runner.runs.status import ModelStatus, RunStatus
from evalq.runner.runs.waves import one_wave_usd
from evalq.runner.settings import Settings
from evalq.workers.store.connection import Store


def show(
    settings: Settings,
    store: Store,
    draft: Draft,
    plan: Plan,
    budget_usd: float,
    left_out: Mapping[str, str],
    warnings: Sequence[str],
) -> None:
    run, snapshot = draft.stored.run, draft.stored.snapshot
    factors = [counted(snapshot.item_count, "item"), counted(len(run.models), "model")]
    factors += [counted(len(snapshot.variants), "variant")] * (len(snapshot.variants) > 1)
    factors += [counted(snapshot.repeats, "repeat")] * (snapshot.repeats > 1)
    lines = {
        "Suite": run.suite,
        "Redis": store.address if settings.shared_redis_url else f"private, in {settings.home}",
        "Readings": f"{plan.readings:,} ({' × '.join(factors)}), {plan.cached:,} cached",
    }
    if plan.misses:
        counts = plan.misses.reasons.most_common()
        why = ", ".join(f"{count:,} because {reason}" for reason, count in counts)
        lines["Missing"] = f"{why} (compared with {plan.misses.against})"
    if run.judge:
        judge = plan.lanes[-1]
        lines["Judge"] = f"{run.judge.name}, {usd(judge.estimated_usd)} of the estimate"
    lines |= {"Estimate": _estimate(plan), "Budget": usd(budget_usd)}
    if run.batch and plan.cached < plan.readings:
        lines["Batches"] = _batches(plan)
    if draft.stored.simulated:
        note(SIMULATED, "magenta")
    for title, text in lines.items():
        note(f"{title:<9}{text}")
    by_reason = defaultdict(list)
    for name, reason in left_out.items():
        by_reason[reason].append(name)
    for reason, names in by_reason.items():
        note(f"Left out {', '.join(names)}: {reason}", "dim")
    for warning in warnings:
        warn(warning)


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


def show_details(plan: Plan) -> None:
    grid = table("model", ">readings", ">cached", ">calls to buy", ">estimate")
    for lane in plan.lanes:
        counts = (f"{count:,}" for count in (lane.readings, lane.cached, lane.calls))
        grid.add_row(plain(lane.model.name), *counts, usd(lane.estimated_usd))
    err.print("", grid, "")
    if plan.first_prompt:
        note("The first request", "bold")
        note(prompt_text(plan.first_prompt))


def prompt_text(prompt: Prompt) -> str:
    blocks = [f"[system]\n{prompt.system}"] if prompt.system else []
    for message in prompt.messages:
        lines = [f"[{message.role}]"]
        for part in message.parts:
            if isinstance(part, Text):
                lines.append(part.text)
            elif isinstance(part, Image):
                lines.append(f"<{part.media_type}, {part.width} × {part.height}>")
        blocks.append("\n".join(lines))
    if prompt.schema:
        blocks.append(f"[schema]\n{msgspec.json.encode(prompt.schema).decode()}")
    if prompt.tools:
        offered = (
            f"{tool.name}({', '.join(tool.parameters['properties'])}): {tool.description}"
            for tool in prompt.tools
        )
        blocks.append("\n".join(("[tools]", *offered)))
    return "\n\n".join(blocks)


def as_json(
    plan: Plan, budget_usd: float, left_out: Mapping[str, str], warnings: Sequence[str]
) -> dict[str, object]:
    """In the shape of a run's status, with no run."""
    tested = len(plan.run.models)
    status = RunStatus(
        run=None,
        state="done" if plan.cached == plan.readings else "paused",
        readings=plan.readings,
        answered=plan.cached,
        failed=0,
        pending=plan.readings - plan.cached,
        cached=plan.cached,
        spent_usd=0.0,
        unconfirmed_usd=0.0,
        budget_usd=budget_usd,
        models={lane.model.name: _lane_status(lane) for lane in plan.lanes[:tested]},
        judges={lane.model.name: _lane_status(lane) for lane in plan.lanes[tested:]},
        suite=plan.run.suite,
        simulated=plan.run.simulated,
        created=0,
    )
    document: dict[str, object] = msgspec.to_builtins(status)
    first = plan.first_prompt
    return document | {
        "estimated_usd": plan.estimated_usd,
        "estimated_range_usd": plan.range_usd,
        "one_wave_budget_usd": one_wave_usd(plan.lanes),
        "cache_misses": dict(plan.misses.reasons) if plan.misses else {},
        "left_out": left_out,
        "warnings": warnings,
        "first_request": prompt_text(first) if first else None,
    }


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

"""Warns of what may make a planned run cost more, stop early or take longer than expected."""

import math
from collections.abc import Sequence
from dataclasses import replace

from evalq.providers import price_list
from evalq.providers.catalog import Catalog
from evalq.providers.prices import is_hosted
from evalq.runner.runs.planning.estimate import LanePlan
from evalq.runner.runs.planning.models import other_addresses
from evalq.runner.runs.planning.plan import Plan
from evalq.runner.runs.planning.slow_limits import spending_limit_notes, token_limit_notes
from evalq.runner.runs.state.shortfall import ample_budget_usd, budget_option
from evalq.runner.settings import Settings
from evalq.runner.words import usd


def explained(plan: Plan, settings: Settings, redis: str, warnings: Sequence[str]) -> Plan:
    """The plan, with where the run is stored, where its prompts go, and all its warnings."""
    return replace(
        plan,
        redis=settings.redis_in_words(redis),
        addresses=other_addresses(plan.run.called_models, settings.catalog),
        warnings=[*warnings, *_warnings(plan, settings.catalog)],
    )


def _warnings(plan: Plan, catalog: Catalog) -> list[str]:
    buying, found = plan.buying, _money_warnings(plan)
    found += [note for lane in buying if (note := _days_note(lane, buying, catalog))]
    live = [lane for lane in buying if not lane.batched]
    found += [*token_limit_notes(live, catalog), *spending_limit_notes(live)]
    found += _batch_warnings(plan)
    if catalog.untrusted and not plan.run.simulated:
        found += catalog.untrusted.warnings
    judge = plan.run.judge
    if judge and any(model.id == judge.id for model in plan.run.models):
        found.append(
            f"{judge.name} judges its own answers, and may favour them. Name another judge with "
            "--judge."
        )
    snapshot = plan.stored.snapshot
    if (ks := snapshot.spec.pass_at_k) and snapshot.repeats < ks[0]:
        found.append(f"pass@{ks[0]} needs --repeats {ks[0]}, so it will not be shown.")
    return found


def _money_warnings(plan: Plan) -> list[str]:
    buying, budget_usd = plan.buying, plan.budget_usd
    estimate = 0 if plan.stored.kind.stops_early else plan.estimated_usd or 0
    found = []
    if unpriced := plan.not_in_budget:
        found.append(
            f"The price of {', '.join(unpriced)} is unknown, so the budget cannot limit those "
            "calls. They are made whatever they cost. Set `price` in evalq.toml."
        )
    if assumed := [model.name for model in plan.unpriced if is_hosted(model)]:
        found.append(
            f"The price of {', '.join(assumed)} is unknown, so the budget counts each call at the "
            "highest price of that provider, and may stop the run early. Set `price` in "
            f"evalq.toml, or try {price_list.REFRESH}."
        )
    reserved = sum(lane.reserved_at_once_usd for lane in buying if not lane.batched)
    one_each = [lane.reservation_usd for lane in buying]
    ample = budget_option(
        ample_budget_usd(sum(lane.most_budgeted_usd for lane in buying), one_each)
    )
    if max(one_each, default=0) > budget_usd:
        found.append(
            f"One call could cost up to {usd(max(one_each))}, which is over the budget. The run "
            f"will pause; {ample} should cover it."
        )
    elif estimate > budget_usd:
        found.append(
            f"The estimate is over the budget. The run will pause; {ample} should cover it."
        )
    elif reserved > budget_usd:
        found.append(
            "This budget may slow the run, because evalq reserves each call's highest possible "
            "cost until the call ends. To avoid that, use --budget "
            f"{math.ceil(reserved + estimate)} or a lower max_output_tokens."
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
        f"{lane.model.name} takes {days} days at {rpd:,} calls a day (rpd). To carry on each day "
        "automatically, use `evalq enqueue` or add --wait."
    )


def _batch_warnings(plan: Plan) -> list[str]:
    budget_usd, in_rounds = plan.budget_usd, plan.stored.kind.stops_early
    batched = [lane for lane in plan.buying if lane.batched]
    if not batched:
        return []
    found = []
    needed = 0 if in_rounds else plan.one_wave_usd or 0
    if needed > budget_usd >= needed - sum(lane.first_wave_margin_usd for lane in batched):
        found.append(
            "Until a model's first bill arrives, evalq reserves extra money in case the input is "
            "larger than estimated. With this budget, the run therefore takes two waves of up to "
            f"a day each: a smaller one, and then the rest. --budget {needed:.2f} sends "
            "everything in one."
        )
    elif needed > budget_usd:
        found.append(
            "evalq reserves each call's highest possible cost until its batch ends. With this "
            "budget, the run therefore takes several waves of up to a day each. --budget "
            f"{needed:.2f} sends everything in one, and a lower max_output_tokens takes fewer."
        )
    if untried := {lane.model.provider for lane in batched if lane.model.quirks.batch is None}:
        found.append(
            f"The estimate assumes a batch API at {', '.join(sorted(untried))}. If there is none, "
            "the calls cost the standard price. To say which it is, set `quirks = "
            "{ batch = true }` or `false` in evalq.toml."
        )
    if in_rounds or any(lane.later_turns for lane in batched):
        step = "round of a pick" if in_rounds else "tool turn"
        found.append(f"Each {step} is a batch of its own, and a batch can take a day.")
    return found

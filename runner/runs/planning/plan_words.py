"""A plan in words, the same on the command line, on the web and in Python."""

import math
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace

from evalq.providers import price_list
from evalq.providers.catalog import Catalog
from evalq.providers.kinds import kind_of
from evalq.providers.prices import is_hosted
from evalq.providers.reuse import why_asked_anew
from evalq.runner.runs.planning.estimate import LanePlan
from evalq.runner.runs.planning.models import other_addresses
from evalq.runner.runs.planning.plan import Plan
from evalq.runner.runs.planning.slow_limits import spending_limit_notes, token_limit_notes
from evalq.runner.runs.results.transcript import prompt_text
from evalq.runner.runs.state.shortfall import ample_budget_usd, budget_option
from evalq.runner.settings import Settings
from evalq.runner.words import counted, listed, usd

_NO_KEY = "no API key in "
_USUAL_REASONS = (_NO_KEY, "retired", "an alias")
_MOST_NAMED = 12


def plan_lines(plan: Plan) -> dict[str, str]:
    """The lines of the plan that is shown before a run, by their titles."""
    run, snapshot, kind = plan.run, plan.stored.snapshot, plan.stored.kind
    factors = [counted(snapshot.item_count, kind.unit), kind.readings_an_entry(len(run.models))]
    more = {"variant": len(snapshot.variants), "repeat": snapshot.repeats}
    factors += [counted(count, noun) for noun, count in more.items() if count > 1]
    lines = {
        "Suite": run.suite,
        "Redis": plan.redis,
        "Readings": f"{plan.readings:,} ({' × '.join(factors)}), {plan.cached:,} cached",
    }
    if plan.columns:
        lines["Columns"] = plan.columns
    if plan.is_unscored:
        lines["Grading"] = "The replies will not be graded, because there are no expected answers."
    if joined := [it.name for it in run.models if it.app and it.app.system_in_prompt]:
        lines["System"] = f"For {listed(joined)}, the system prompt goes at the start of `prompt`."
    if plan.auto_chose:
        lines["Grading"] = auto_line(plan.auto_chose)
    if plan.addresses:
        lines["Sends to"] = "; ".join(
            f"{url} ({', '.join(names)})" for url, names in plan.addresses.items()
        )
    if plan.misses:
        counts = plan.misses.reasons.most_common()
        why = ", ".join(f"{count:,} because {reason}" for reason, count in counts)
        lines["Uncached"] = f"{why} (compared with {plan.misses.against})"
    if advice := _cache_advice(plan):
        lines["Cache"] = advice
    if plan.detects:
        lines["Detects"] = plan.detects
    if snapshot.spec.has_episodes and plan.cached < plan.readings:
        lines["Agent"] = "Episodes that are not cached will run now, and reuse any cached calls."
        if unversioned := plan.unversioned:
            lines["Agent"] += f" To reuse whole episodes, give {listed(unversioned)} a `version`."
    if plan.user:
        lines["User"] = f"{plan.user.model.name} plays the user, {_share(plan.user)}."
    if run.judge:
        judging = plan.lanes[-1]
        judges = judging.calls or not snapshot.settles
        uses = [f"judges the replies, {_share(judging)}"] if judges else []
        uses += ["decides any replies that the graders find unclear"] if snapshot.settles else []
        lines["Judge"] = f"{run.judge.name} {'. It also '.join(uses)}."
    lines |= {"Estimate": _estimate(plan), "Budget": _budget(plan)}
    if any(lane.calls and lane.model.quirks.price_list for lane in plan.lanes):
        lines["Prices"] = price_list.edition().in_words
    if run.batch and plan.cached < plan.readings:
        lines["Batches"] = _batches(plan)
    return lines


def _share(lane: LanePlan) -> str:
    if lane.estimated_usd is None:
        return "at an unknown price"
    return f"for {usd(lane.estimated_usd)} of the estimate"


def _budget(plan: Plan) -> str:
    limits = []
    if unpriced := _unpriced(plan.all_lanes):
        limits.append(f"It does not limit {', '.join(unpriced)}, whose price is unknown.")
    if assumed := _held_at_highest(plan.all_lanes):
        limits.append(f"It counts {', '.join(assumed)} at the provider's highest price.")
    if apps := _unpriced(plan.all_lanes, apps=True):
        what = "only the `cost_usd` that an app reports"
        if any(kind_of(model).takes("relay") for model in plan.run.models):
            what = "the calls made through the relay, and any `cost_usd` that an app reports"
        limits.append(f"For {', '.join(apps)}, it counts {what}.")
    return _with_sentences(usd(plan.budget_usd), limits)


def _with_sentences(figure: str, sentences: Sequence[str]) -> str:
    return " ".join([f"{figure}.", *sentences]) if sentences else figure


def auto_line(chosen: Mapping[str, Counter[str]]) -> str:
    """The graders that `auto` chose for each field and check."""

    def graders(counts: Counter[str]) -> str:
        if len(counts) == 1:
            return next(iter(counts))
        return ", ".join(
            f"{name} ({counted(count, 'item')})" for name, count in counts.most_common()
        )

    if len(chosen) == 1:
        (counts,) = chosen.values()
        which = graders(counts)
    else:
        which = "; ".join(f"for `{name}`, {graders(counts)}" for name, counts in chosen.items())
    return f"evalq chose graders to suit the expected answers: {which}."


def left_out_lines(left_out: Mapping[str, str], *, in_full: bool) -> list[str]:
    """With one API key, `all` leaves out most models. Unless `in_full`, those are only counted."""
    by_reason = defaultdict(list)
    for name, reason in left_out.items():
        by_reason[reason].append(name)
    lines = []
    usual = {why: len(names) for why, names in by_reason.items() if why.startswith(_USUAL_REASONS)}
    if not in_full and sum(usual.values()) > _MOST_NAMED:
        keys = {why.removeprefix(_NO_KEY): n for why, n in usual.items() if why.startswith(_NO_KEY)}
        parts = [f"{sum(keys.values())} with {_NO_KEY}{', '.join(keys)}"] if keys else []
        if gone := sum(usual.values()) - sum(keys.values()):
            parts.append(f"{gone} retired or an alias")
        count = counted(sum(usual.values()), "model")
        lines = [f"Left out {count}: {'; '.join(parts)}. Add --dry-run to list them."]
        for why in usual:
            del by_reason[why]
    return lines + [f"Left out {', '.join(names)}: {why}" for why, names in by_reason.items()]


def dry_run_details(plan: Plan) -> dict[str, object]:
    """What a dry run adds to its JSON."""
    return {
        "estimated_range_usd": plan.range_usd,
        "one_wave_budget_usd": one_wave_usd(plan.buying),
        "cache_misses": dict(plan.misses.reasons) if plan.misses else {},
        "asked_anew": _asked_anew(plan),
        "cache_advice": _cache_advice(plan) or None,
        "power": plan.power,
        "auto_chose": {name: dict(counts) for name, counts in plan.auto_chose.items()},
        "not_in_budget": _unpriced(plan.all_lanes),
        "addresses": plan.addresses,
        "left_out": plan.left_out,
        "warnings": plan.warnings,
        "first_request": prompt_text(plan.first_prompt) if plan.first_prompt else None,
    }


def explained(plan: Plan, settings: Settings, redis: str, warnings: Sequence[str]) -> Plan:
    """The plan, with where the run is stored, where its prompts go, and all its warnings."""
    return replace(
        plan,
        redis=settings.redis_in_words(redis),
        addresses=other_addresses(plan.run.called_models, settings.catalog),
        warnings=[*warnings, *_warnings(plan, settings.catalog)],
    )


def _warnings(plan: Plan, catalog: Catalog) -> list[str]:
    buying, in_rounds = plan.buying, plan.stored.kind.stops_early
    needed_usd = 0 if in_rounds else plan.estimated_usd or 0
    found = _money_warnings(buying, needed_usd, plan.budget_usd)
    found += [note for lane in buying if (note := _days_note(lane, buying, catalog))]
    live = [lane for lane in buying if not lane.batched]
    found += [*token_limit_notes(live, catalog), *spending_limit_notes(live)]
    found += _batch_warnings(buying, plan.budget_usd, in_rounds=in_rounds)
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


def _asked_anew(plan: Plan) -> dict[str, str]:
    """The models whose replies later runs will not reuse, each with the reason."""
    models = (lane.model for lane in plan.lanes if lane.calls and lane.model.salt)
    return {model.name: why for model in models if (why := why_asked_anew(model))}


def _cache_advice(plan: Plan) -> str:
    anew = _asked_anew(plan)
    # A `version` would save such an app nothing, and a forgotten one would hide its edits.
    relaying = [
        lane.model.name
        for lane in plan.lanes
        if lane.model.name in anew and kind_of(lane.model).takes("relay")
    ]
    others = {name: why for name, why in anew.items() if name not in relaying}
    advice = [_how_to_keep_replies(others)] if others else []
    if relaying:
        advice.append(
            f"Each run calls {listed(relaying)} again. The model calls that go through the relay "
            "are cached, so you pay only for those that changed."
        )
    return " ".join(advice)


def _how_to_keep_replies(reasons: Mapping[str, str]) -> str:
    why = ", and ".join(dict.fromkeys(reasons.values()))
    return (
        f"Later runs will not reuse the replies of {listed(list(reasons))}, because {why}. To "
        "keep the replies, set a `version` in evalq.toml, and change it when the model changes. "
        "To regrade a run's replies for free, use --models run:NAME."
    )


def one_wave_usd(buying: Sequence[LanePlan]) -> float | None:
    """The budget at which no call waits for another's batch to end. None with no batch."""
    if not any(lane.batched for lane in buying):
        return None
    live_usd = sum(lane.estimated_usd or 0 for lane in buying if not lane.batched)
    reserved_usd = sum(lane.reserved_at_once_usd + lane.first_wave_margin_usd for lane in buying)
    return math.ceil(100 * (live_usd + reserved_usd)) / 100


def _batch_warnings(lanes: Sequence[LanePlan], budget_usd: float, *, in_rounds: bool) -> list[str]:
    batched = [lane for lane in lanes if lane.calls and lane.batched]
    if not batched:
        return []
    found = []
    needed = 0 if in_rounds else one_wave_usd(lanes) or 0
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


def _batches(plan: Plan) -> str:
    buying = plan.buying
    if (one_wave := one_wave_usd(buying)) is None:
        return "None of the models to be called has a batch API, so they are called as usual."
    calls = counted(sum(lane.calls for lane in buying if lane.batched), "call")
    text = (
        f"evalq will send {calls} at the batch discount. "
        f"A budget of ${one_wave:,.2f} sends them all in one wave."
    )
    if live := [lane.model.name for lane in buying if not lane.batched]:
        named = ", ".join(live) if len(live) <= 3 else counted(len(live), "model")
        text += f" There is no batch API for {named}, so those calls cost the standard price."
    return text


def _estimate(plan: Plan) -> str:
    figure, sentences = usd(plan.estimated_usd), []
    if plan.stored.kind.stops_early:
        figure += " for a full run"
    unknown = [lane for lane in plan.all_lanes if lane.calls and lane.estimated_usd is None]
    if unknown and plan.estimated_usd is not None:
        figure += f", not counting {listed([lane.model.name for lane in unknown])} (price unknown)"
    if plan.range_usd:
        least, most = map(usd, plan.range_usd)
        sentences.append(f"It could cost {least} to {most}, depending on how long the replies are.")
    if plan.stored.kind.stops_early:
        sentences.append("A pick stops early, and usually costs much less.")
    if plan.run.simulated_models and not plan.run.simulated:
        made_up = sum(lane.estimated_usd or 0 for lane in plan.lanes if lane.model.simulated)
        sentences.append(f"{usd(made_up)} of the estimate is simulated.")
    return _with_sentences(figure, sentences)


def _unpriced(lanes: Sequence[LanePlan], *, apps: bool = False) -> list[str]:
    models = (lane.model for lane in lanes if lane.calls and lane.estimated_usd is None)
    return [it.name for it in models if kind_of(it).reports_its_cost == apps and not is_hosted(it)]


def _held_at_highest(lanes: Sequence[LanePlan]) -> list[str]:
    models = (lane.model for lane in lanes if lane.calls and lane.estimated_usd is None)
    return [model.name for model in models if is_hosted(model)]


def _money_warnings(buying: Sequence[LanePlan], estimate: float, budget_usd: float) -> list[str]:
    found = []
    if unpriced := _unpriced(buying):
        found.append(
            f"The price of {', '.join(unpriced)} is unknown, so the budget cannot limit those "
            "calls. They are made whatever they cost. Set `price` in evalq.toml."
        )
    if assumed := _held_at_highest(buying):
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

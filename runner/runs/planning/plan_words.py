"""The lines of a plan, the same on the command line, on the web and in Python."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence

from evalq.providers import price_list
from evalq.providers.kinds import kind_of
from evalq.providers.reuse import why_asked_anew
from evalq.runner.runs.planning.estimate import LanePlan
from evalq.runner.runs.planning.plan import Plan
from evalq.runner.runs.results.transcript import prompt_text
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
    if apps := [it.name for it in plan.unpriced if kind_of(it).reports_its_cost]:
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
        "one_wave_budget_usd": plan.one_wave_usd,
        "cache_misses": dict(plan.misses.reasons) if plan.misses else {},
        "asked_anew": _asked_anew(plan),
        "cache_advice": _cache_advice(plan) or None,
        "power": plan.power,
        "auto_chose": {name: dict(counts) for name, counts in plan.auto_chose.items()},
        "not_in_budget": plan.not_in_budget,
        "addresses": plan.addresses,
        "left_out": plan.left_out,
        "warnings": plan.warnings,
        "first_request": prompt_text(plan.first_prompt) if plan.first_prompt else None,
    }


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


def _batches(plan: Plan) -> str:
    buying = plan.buying
    if (one_wave := plan.one_wave_usd) is None:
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
    if plan.unpriced and plan.estimated_usd is not None:  # A warning names them.
        figure += f", not counting {counted(len(plan.unpriced), 'model')} with no price"
    if plan.range_usd:
        least, most = map(usd, plan.range_usd)
        sentences.append(f"It could cost {least} to {most}, depending on how long the replies are.")
    if plan.stored.kind.stops_early:
        sentences.append("A pick stops early, and usually costs much less.")
    if plan.run.simulated_models and not plan.run.simulated:
        made_up = sum(lane.estimated_usd or 0 for lane in plan.lanes if lane.model.simulated)
        sentences.append(f"{usd(made_up)} of the estimate is simulated.")
    return _with_sentences(figure, sentences)

"""A pick's answer, and why each other model is out."""

import math

from evalq.runner.cli.output import SIMULATED, note, out, plain, say, table, usd, warn
from evalq.runner.cli.progress import headline, reasons
from evalq.runner.pick.evidence import Evidence
from evalq.runner.pick.picker import Picker
from evalq.runner.runs.status import RunStatus

_STYLES = {"picked": "bold green", "leading": "cyan", "open": "yellow"}


def show(picker: Picker, status: RunStatus) -> None:
    grid = table("model", ">items", ">score", ">bounds", ">all items cost", "verdict")
    for each in _in_order(picker):
        style = _STYLES.get(_verdict(picker, each), "")
        grid.add_row(
            plain(each.model, style),
            f"{each.count:,}/{each.population:,}",
            "–" if each.score is None else f"{each.score:.3f}",
            # Rounded outwards, so that what is printed is still a bound.
            f"{math.floor(each.lower * 1000) / 1000:.3f}–{math.ceil(each.upper * 1000) / 1000:.3f}",
            usd(_full_cost_usd(each)),
            plain(_explain(picker, each, status), style),
        )
    out.print("", grid, "")
    if status.simulated:
        say(SIMULATED, "magenta")
    out.print(plain(headline(status)))
    if full_usd := picker.full_run_usd:
        share = (
            f" This pick paid {status.spent_usd / full_usd:.1%} of that."
            if status.spent_usd
            else ""
        )
        say(f"A full run would cost about {usd(full_usd)}.{share}")
    say(_answer(picker, status), "bold")


def advise(picker: Picker, status: RunStatus) -> None:
    unpriced = [
        each.model for each in picker.evidence if each.score is not None and not each.priced
    ]
    if unpriced and picker.goal.at_least is not None:
        warn(
            f"The cost of {', '.join(unpriced)} is unknown, so it counts as dearer than any that "
            "is known. Set `price` in evalq.toml; 0 will do for a model of your own."
        )
    if status.state == "done":
        return
    for reason in reasons(status):
        note(reason, "yellow")
    advice = f"`evalq resume {status.run}` goes on picking."
    if stuck := [
        each.model
        for each in picker.evidence
        if _verdict(picker, each) == "open"
        and not each.can_go_on
        and status.models[each.model].cause not in ("budget", "judge", "no_worker")
    ]:
        advice += f" Or pick again with --except {','.join(stuck)}; the replies so far are cached."
    note(advice, "yellow")


def as_json(picker: Picker) -> dict[str, object]:
    return {
        "at_least": picker.goal.at_least,
        "seed": picker.goal.seed,
        "leader": picker.round.leader,
        "full_run_usd": picker.full_run_usd,
        "models": {
            each.model: {
                "verdict": _verdict(picker, each),
                "items": each.count,
                "score": each.score,
                "bounds": (each.lower, each.upper),
                "full_run_usd": _full_cost_usd(each),
            }
            for each in _in_order(picker)
        },
    }


def _in_order(picker: Picker) -> list[Evidence]:
    if picker.goal.at_least is None:
        leader = picker.round.leader
        return sorted(picker.evidence, key=lambda each: (each.model != leader, -(each.score or 0)))
    return sorted(picker.evidence, key=lambda each: each.cost_usd)


def _full_cost_usd(model: Evidence) -> float | None:
    return model.cost_usd * model.population if model.priced else None


def _verdict(picker: Picker, model: Evidence) -> str:
    current = picker.round
    if model.model == current.leader:
        return "picked" if current.decided else "leading"
    return current.dropped.get(model.model, "open")


def _explain(picker: Picker, model: Evidence, status: RunStatus) -> str:
    verdict, lane = _verdict(picker, model), status.models[model.model]
    best = picker.goal.at_least is None
    if verdict == "under":
        return f"dropped: under {picker.goal.at_least:g}"
    if verdict == "worse":
        return "dropped: another scores more"
    if verdict == "dearer":
        why = "no better" if best else "costs more" if model.priced else "cost unknown"
        return f"dropped: {why}"
    if model.paused and lane.cause:
        return f"{verdict}, paused: {lane.cause.replace('_', ' ')}"
    return f"{verdict}, {model.ungraded} with no grade" if model.ungraded else verdict


def _answer(picker: Picker, status: RunStatus) -> str:
    at_least, leader = picker.goal.at_least, picker.round.leader
    title = "best model" if at_least is None else f"cheapest model that scores {at_least:g} or more"
    if status.state != "done":
        return f"Not decided. So far the {title} is {leader}." if leader else "Not decided."
    answer = f"The {title} is {leader}" if leader else f"None: no model scores {at_least:g} or more"
    return f"{answer} (at most a 5% chance of being wrong)."

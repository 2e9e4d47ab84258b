"""A pick's answer, and why each other model is out."""

import math

from evalq.runner.cli.output import out, plain, say, table, warn
from evalq.runner.pick.claims import claims
from evalq.runner.pick.evidence import Evidence
from evalq.runner.pick.picker import Picker
from evalq.runner.runs.progress import headline, reasons
from evalq.runner.runs.status import RunStatus
from evalq.runner.words import simulated_notice, usd

_STYLES = {"picked": "bold green", "leading": "cyan", "open": "yellow"}


def show(picker: Picker, status: RunStatus) -> None:
    grid = table("model", ">items", ">score", ">bounds", ">all items cost", "verdict")
    for each in picker.in_order():
        style = _STYLES.get(picker.verdict(each), "")
        grid.add_row(
            plain(each.model, style),
            f"{each.count:,}/{each.population:,}",
            "–" if each.score is None else f"{each.score:.3f}",
            # Rounded outwards, so that what is printed is still a bound.
            f"{math.floor(each.lower * 1000) / 1000:.3f}–{math.ceil(each.upper * 1000) / 1000:.3f}",
            usd(picker.full_cost_usd(each)),
            plain(_explain(picker, each, status), style),
        )
    out.print("", grid, "")
    if notice := simulated_notice(status):
        say(notice, "magenta")
    out.print(plain(headline(status)))
    if full_usd := picker.full_run_usd:
        share = (
            f" This pick paid {status.spent_usd / full_usd:.1%} of that."
            if status.spent_usd
            else ""
        )
        say(f"A full run would cost about {usd(full_usd)}.{share}")
    answer, *caveats = claims(picker, status.state == "done")
    say(answer, "bold")
    for caveat in caveats:
        say(caveat)


def advice(picker: Picker, status: RunStatus) -> list[str]:
    unpriced = [
        each.model for each in picker.evidence if each.score is not None and not each.priced
    ]
    if unpriced and picker.goal.at_least is not None:
        warn(
            f"The cost of {', '.join(unpriced)} is unknown, so it counts as dearer than any that "
            "is known. Set `price` in evalq.toml; 0 will do for a model of your own."
        )
    if status.state == "done":
        return []
    step = f"`evalq resume {status.run}` goes on picking."
    if stuck := [
        each.model
        for each in picker.evidence
        if picker.verdict(each) == "open"
        and not each.can_go_on
        and status.models[each.model].cause not in ("budget", "judge", "no_worker")
    ]:
        step += f" Or pick again with --except {','.join(stuck)}; the replies so far are cached."
    return [*reasons(status), step]


def _explain(picker: Picker, model: Evidence, status: RunStatus) -> str:
    verdict, lane = picker.verdict(model), status.models[model.model]
    best = picker.goal.at_least is None
    if verdict == "under":
        return f"dropped: under {picker.goal.at_least:g}"
    if verdict == "unproven":
        return "dropped: too few items to tell"
    if verdict == "worse":
        return "dropped: another scores more"
    if verdict == "dearer":
        why = "no better" if best else "costs more" if model.priced else "cost unknown"
        return f"dropped: {why}"
    if model.paused and lane.cause:
        return f"{verdict}, paused: {lane.cause.replace('_', ' ')}"
    return f"{verdict}, {model.ungraded} with no grade" if model.ungraded else verdict

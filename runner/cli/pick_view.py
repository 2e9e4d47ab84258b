"""Prints which model `pick` chose, and why it ruled out each of the others."""

from evalq.runner.cli.output import out, plain, say, say_if_simulated, table, warn
from evalq.runner.pick.claims import claims, outer_bounds, verdict_words
from evalq.runner.pick.picker import Picker
from evalq.runner.runs.state.progress import headline, reasons
from evalq.runner.runs.state.status import RunStatus
from evalq.runner.words import usd

_STYLES = {"picked": "bold green", "leading": "cyan", "open": "yellow"}


def show(picker: Picker, status: RunStatus) -> None:
    grid = table("model", ">items", ">score", ">bounds", ">all items cost", "verdict")
    for each in picker.in_order():
        style = _STYLES.get(picker.verdict(each), "")
        grid.add_row(
            plain(each.model, style),
            f"{each.count:,}/{each.population:,}",
            "–" if each.score is None else f"{each.score:.3f}",
            "{:.3f}–{:.3f}".format(*outer_bounds(each)),
            usd(each.full_cost_usd),
            plain(verdict_words(picker, each, status), style),
        )
    out.print("", grid, "")
    say_if_simulated(status)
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
            f"The cost of {', '.join(unpriced)} is unknown, so it counts as more expensive than "
            "any model with a price. Set `price` in evalq.toml. For a model of your own, it can "
            "be 0."
        )
    if status.state == "done":
        return []
    lines = reasons(status)
    if not status.judges and any(each.ungraded for each in picker.evidence):
        lines.append("Add --judge MODEL to settle unclear readings.")
    if stuck := [
        each.model
        for each in picker.evidence
        if picker.verdict(each) == "open"
        and not each.can_go_on
        and status.models[each.model].cause not in ("budget", "judge", "no_worker")
    ]:
        others = ",".join(stuck)
        lines.append(f"Or pick again with --except {others}; the replies so far are cached.")
    return lines

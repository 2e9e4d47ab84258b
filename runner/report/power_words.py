"""Puts statistical power into words: the smallest difference that a run can detect."""

from collections.abc import Sequence

from evalq.runner.analysis.detection import POWER, SUPPOSED_SCORE, Power
from evalq.runner.words import counted

_TIMES = f"{POWER:.0%} of the time"
_MOST_REPEATS = 1000


def points(difference: float) -> str:
    return f"{difference:.{2 if difference >= 0.095 else 3}f}"


def power_words(power: Power, what: str = "difference") -> str:
    allowing = f", allowing for {power.comparisons:,} comparisons" if power.comparisons > 1 else ""
    if power.detectable is None:
        seen = f"There are too few independent items to detect any {what} reliably{allowing}."
    else:
        seen = (
            f"The smallest {what} in score that these items detect {_TIMES} is "
            f"{points(power.detectable)}{allowing}."
        )
    if power.is_enough or not power.items_needed:
        return seen
    if power.detectable is None:
        instead = ""
    elif (repeats := power.repeats_needed) is None or repeats > _MOST_REPEATS:
        instead = ". More repeats would not be enough"
    elif power.repeats_measured:
        instead = f", or {repeats:,} repeats of these items"
    else:
        instead = f", or at least {repeats:,} repeats if the replies vary between repeats"
    items = _rough(power.items_needed)
    return f"{seen} To detect a {what} of {power.margin:g}, use about {items} items{instead}."


def supposed_words(best: Power, worst: Power) -> str:
    """Describe for the plan the best and worst cases that `supposed_power` returns."""
    if best.detectable is None:
        text = "There are too few items to tell two models apart reliably."
    else:
        gap = points(best.detectable)
        gap = _span([gap, points(worst.detectable)]) if worst.detectable else f"{gap} at best"
        text = f"This run can reliably detect a gap of about {gap} between two models' scores."
    if not worst.is_enough and best.items_needed and worst.items_needed:
        items = _span([_rough(best.items_needed), _rough(worst.items_needed)])
        text += f" To detect a gap of {best.margin:g}, use about {items} items"
        if best.detectable and not best.is_enough and (best.repeats_needed or 0) <= _MOST_REPEATS:
            text += f", or at least {counted(best.repeats_needed or 0, 'repeat')}"
        text += "."
    return f"{text} (This assumes scores near {SUPPOSED_SCORE:g}, and independent mistakes.)"


def _span(ends: Sequence[str]) -> str:
    return " to ".join(dict.fromkeys(ends))


def _rough(count: int) -> str:
    """Round up to two significant digits, since the estimate is no more precise than that."""
    unit = 10 ** max(0, len(str(count)) - 2)
    return f"{-(-count // unit) * unit:,}"

"""Formats money, durations, counts and lists, so that they read the same on every screen."""

import math
from collections.abc import Sequence
from typing import Protocol

_SIMULATED = "SIMULATED: no real model was called, and no real money spent."


class HasModels(Protocol):
    """A run, or its status."""

    @property
    def simulated(self) -> bool: ...

    @property
    def simulated_models(self) -> list[str]: ...


def simulated_notice(*runs: HasModels) -> str:
    """Return a notice that names the simulated models, or an empty string if all are real."""
    names = list(dict.fromkeys(name for run in runs for name in run.simulated_models))
    if not names:
        return ""
    if all(run.simulated for run in runs):
        return _SIMULATED
    return (
        f"SIMULATED in part: the replies and costs of {listed(names)} are made up. "
        "Any other model or app is real, and so is its cost."
    )


def simulated_mark(run: HasModels) -> str:
    """Return a suffix for a title, such as " (simulated)"."""
    if run.simulated:
        return " (simulated)"
    return " (partly simulated)" if run.simulated_models else ""


def row_label(model: str, variant: str | None) -> str:
    return f"{model} [{variant}]" if variant else model


def usd(amount: float | None) -> str:
    if amount is None:
        return "unknown"
    if 0 < amount < 0.00005:  # Four decimals would show it as free.
        return f"${amount:.{-math.floor(math.log10(amount))}f}"
    return f"${amount:,.2f}" if amount >= 0.1 or not amount else f"${amount:.4f}"


class HasSpent(Protocol):
    """The status of a run, or of one of its models."""

    spent_usd: float | None
    unconfirmed_usd: float
    unpriced_calls: int


def spent(status: HasSpent) -> str:
    """Format what was spent. If some costs are unknown, say "at least" or "unknown", never $0."""
    if not (status.unpriced_calls or status.unconfirmed_usd):
        return usd(status.spent_usd)
    return f"at least {usd(status.spent_usd)}" if status.spent_usd else usd(None)


def duration(seconds: float) -> str:
    if seconds < 100:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 6000 else f"{seconds / 3600:.1f} h"


def counted(count: int, noun: str, plural: str | None = None) -> str:
    return f"{count:,} {noun if count == 1 else plural or noun + 's'}"


def listed(names: Sequence[str], most: int = 4) -> str:
    if len(names) > most:
        names = [*names[: most - 1], f"{len(names) - most + 1:,} more"]
    return " and ".join(filter(None, [", ".join(names[:-1]), *names[-1:]]))

"""Why a budget stopped a run, and what budget would finish it."""

import math
from collections.abc import Sequence
from decimal import ROUND_CEILING, Context

from msgspec.structs import replace

from evalq.runner.words import usd
from evalq.workers.job import Run
from evalq.workers.store.state import Lane, RunState

_MARGIN = 1.1
_TWO_DIGITS_UP = Context(prec=2, rounding=ROUND_CEILING)


def _round_up(amount_usd: float) -> float:
    return max(0.01, float(_TWO_DIGITS_UP.create_decimal(f"{amount_usd:.9f}")))


def ample_budget_usd(planned_usd: float, reservations_usd: Sequence[float]) -> float:
    """For a run that has not started."""
    return _round_up(planned_usd * _MARGIN + sum(reservations_usd))


def budget_option(amount_usd: float) -> str:
    return f"--budget {amount_usd:.12g}"


def finishing_budget_usd(run: Run, state: RunState) -> float | None:
    """What is committed, what is left to buy, and room for each lane's last reservation.

    None unless the budget has paused a lane.
    """
    reservations = _reservations(state)
    if not reservations:
        return None
    guess = max(reservations)
    models = zip(state.lanes[: len(run.models)], state.queued, strict=False)
    jobs = [queued + lane.in_flight + lane.failed for lane, queued in models]
    needed = 0.0
    # What the callees have cost is shared out among the readings' lanes.
    waited = sum(it.spent + it.unconfirmed for it in state.lanes[::-1][: len(run.callees)])
    for lane, left in zip(state.lanes, jobs, strict=False):
        lane = replace(lane, spent=lane.spent + waited // len(run.models))
        needed += left * _cost_of_a_job(lane, lane.readings - lane.cached - left, guess)
    if run.judge:
        index = len(run.models)
        judge, unjudged = state.lanes[index], sum(lane.unjudged for lane in state.lanes)
        left = sum(jobs) + state.queued[index] + judge.in_flight + unjudged
        needed += left * _cost_of_a_job(judge, judge.calls.get("reply", 0), guess)
    return _round_up((state.ledger.committed + needed + sum(reservations)) / 1e9)


def shortfall_words(state: RunState) -> str:
    """The same for all of a run's lanes, so that they share one line."""
    ledger, reservations = state.ledger, _reservations(state)
    unconfirmed = sum(lane.unconfirmed for lane in state.lanes)
    left, least = max(0, ledger.budget - ledger.committed) / 1e9, min(reservations) / 1e9
    used = f"{usd((ledger.committed - unconfirmed) / 1e9)} is spent"
    if unconfirmed:
        used += f" and {usd(unconfirmed / 1e9)} unconfirmed"
    figures = f"Of {usd(ledger.budget / 1e9)}, {used}"
    if least <= left:  # Some write-off has been taken back since, or evalq 0.1 paused it.
        return f"the budget could not cover the most that another call could cost. {figures}"
    left_text, least_text = usd(left), usd(least)
    if left_text == least_text:
        left_text, least_text = f"${left:,.6f}", f"${least:,.6f}"
    if len(set(map(usd, (each / 1e9 for each in reservations)))) > 1:
        least_text += " or more"
    return (
        f"the budget cannot cover another call. {figures}, which leaves {left_text}. Until a call "
        f"is billed, evalq reserves the most that it could cost: {least_text}"
    )


def _reservations(state: RunState) -> list[int]:
    pauses = (lane.pause for lane in state.lanes if lane.pause)
    return [pause.reservation or 0 for pause in pauses if pause.cause == "budget"]


def _cost_of_a_job(lane: Lane, jobs_done: int, guess: int) -> float:
    """By the lane's own bills, with a margin that narrows as they add up; else by the plan."""
    if billed := min(lane.calls.get("reply", 0), max(1, jobs_done)):
        return (lane.spent + lane.unconfirmed) / billed * (_MARGIN + 1 / math.sqrt(billed))
    return guess if lane.planned_cost is None else lane.planned_cost * _MARGIN

"""Prints the result and the problems of a finished command, and chooses its exit status."""

import os
from collections.abc import Sequence
from urllib.parse import quote

from evalq.runner.cli.leaderboard_view import show_leaderboard
from evalq.runner.cli.output import err, note, out, plain, print_json, say, table, warn, wrapped
from evalq.runner.exits import GATE_FAILED, INTERRUPTED, STOPPED_SHORT
from evalq.runner.runs.planning.plan import Plan
from evalq.runner.runs.results.transcript import prompt_text
from evalq.runner.runs.state.progress import headline, reasons
from evalq.runner.usecases.work import RunResult
from evalq.runner.words import counted, usd


def show_result(result: RunResult, as_json: bool) -> int:
    if as_json:
        print_json(result.as_json())
    if result.plan and result.is_dry_run:
        _show_dry_run(result.plan)
        return 0
    if result.detached:
        _show_detached(result, as_json)
        return 0
    if result.picker:
        from evalq.runner.cli import pick_view  # Imported late: numpy is slow.

        if not as_json:
            pick_view.show(result.picker, result.status)
        advice = pick_view.advice(result.picker, result.status)
    else:
        if not as_json:
            _show_scores(result)
            say(wrapped(headline(result.status), out), "bold")
        advice = reasons(result.status)
    return report_ending(result, advice)


def report_ending(result: RunResult, advice: Sequence[str]) -> int:
    """Prints what went wrong and what to do, and returns the exit status."""
    for error in result.errors:
        note(error, "red")
    for line in advice:
        note(wrapped(line, err), "yellow")
    if result.interrupted:
        return INTERRUPTED
    if status := report_breaches(result.gate_failures, result.gate_notes):
        return status
    return 0 if result.status.state == "done" else STOPPED_SHORT


def _show_scores(result: RunResult) -> None:
    if not result.duel:
        show_leaderboard(result.stored, result.standings)
        return
    from evalq.runner.cli.duel_view import show_duel  # Imported late: numpy is slow.

    show_duel(result.stored, result.duel)


def report_breaches(found: Sequence[str], notes: Sequence[str]) -> int:
    for text in notes:
        warn(text)
    for breach in found:
        note(f"Gate failed: {breach}", "red")
    return GATE_FAILED if found else 0


def _show_dry_run(plan: Plan) -> None:
    # An agent's row counts episodes, each of which makes several calls. A judge's counts calls.
    has_agents = any(lane.model.agent for lane in plan.lanes)
    to_buy = ">to run" if has_agents else ">calls to buy"
    grid = table("model", ">readings", ">cached", to_buy, ">estimate")
    for lane in plan.lanes:
        counts = [f"{count:,}" for count in (lane.readings, lane.cached, lane.calls)]
        if has_agents:
            counts[-1] = counted(lane.calls, "episode" if lane.model.agent else "call")
        grid.add_row(plain(lane.model.name), *counts, usd(lane.estimated_usd))
    err.print("", grid, "")
    if plan.first_prompt:
        note("The first request", "bold")
        note(prompt_text(plan.first_prompt))


def _show_detached(result: RunResult, as_json: bool) -> None:
    name = result.stored.name
    if not as_json:
        say(name)
    if result.status.state == "done":
        note(f"Every reading is answered. `evalq report {name}` shows the results.")
    else:
        by_make = "`make watch` or " if "MAKELEVEL" in os.environ else ""
        note(f"Queued. Follow it with {by_make}`evalq status {name} --watch`.")
    if result.page_url:
        note(f"Live page: {result.page_url}")
    if grafana := os.environ.get("EVALQ_GRAFANA_URL"):
        note(f"Grafana:   {grafana.rstrip('/')}/d/evalq?var-run={quote(name)}")

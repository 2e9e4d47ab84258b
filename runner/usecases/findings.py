"""A run's findings, and what moved between two runs."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from msgspec.structs import asdict

from evalq.providers.errors import InputError
from evalq.providers.name_settings import SETTINGS
from evalq.runner.analysis.comparison import Comparison, compare_runs, regressions
from evalq.runner.analysis.findings import Findings, analyse
from evalq.runner.analysis.gates import Gate, breaches, checked_margin, parse_gates, weak_passes
from evalq.runner.analysis.gradebook import Gradebook, GradebookWriter
from evalq.runner.analysis.intervals import DEFAULT_MARGIN
from evalq.runner.analysis.scoring import score_run
from evalq.runner.local.connect import open_store
from evalq.runner.report import changes
from evalq.runner.report.differences import (
    ComparisonHead,
    ShownComparison,
    read_moves,
    setting_changes,
)
from evalq.runner.report.headlines import headlines
from evalq.runner.report.junit import failure_details, report_junit
from evalq.runner.runs.planning.apps import stale_passes
from evalq.runner.runs.results.readings import graded_pages
from evalq.runner.runs.snapshot import StoredRun, load_run
from evalq.runner.runs.state.listing import last_two, unfinished_among
from evalq.runner.settings import Settings
from evalq.runner.words import simulated_notice
from evalq.workers.store.connection import Store

# OLD=NEW. The = of a setting, as in `lab/m@temperature=0`, is part of a name.
_PAIR = re.compile(rf"(?P<old>(@({'|'.join(SETTINGS)})=|[^=])++)=(?P<new>.+)")


@dataclass
class ReportResult:
    stored: StoredRun
    book: Gradebook
    findings: Findings
    gates: list[Gate]
    gate_failures: list[str]
    gate_notes: list[str]
    html: str = ""  # Only if it was asked for.
    junit: str = ""  # Likewise.

    def as_json(self) -> dict[str, object]:
        stored = self.stored
        return {
            "run": stored.name,
            "suite": stored.run.suite,
            "simulated": stored.run.simulated,
            "simulated_models": stored.run.simulated_models,
            "summary": {each.topic: each.text for each in headlines(stored, self.findings)},
            "gate_failures": self.gate_failures,
            "gate_notes": self.gate_notes,
        } | asdict(self.findings)


@dataclass
class CompareResult:
    before: StoredRun
    after: StoredRun
    comparison: Comparison
    unfinished: list[str]  # Says which of the runs still lack readings.
    doubts: list[str]  # Says what else than the models may have changed.
    gate_failures: list[str]
    gate_notes: list[str]

    @property
    def warnings(self) -> list[str]:
        return [*self.unfinished, *self.doubts]

    def as_json(self) -> dict[str, object]:
        return {
            "before": self.before.name,
            "after": self.after.name,
            "simulated": self.before.run.simulated and self.after.run.simulated,
            "simulated_models": sorted(
                {*self.before.run.simulated_models, *self.after.run.simulated_models}
            ),
            "warnings": self.warnings,
            "gate_failures": self.gate_failures,
            "gate_notes": self.gate_notes,
        } | asdict(self.comparison)


async def report(
    settings: Settings,
    name: str | None,
    *,
    where: Sequence[str] = (),
    fail_under: Sequence[str] = (),
    html: bool = False,
    junit: bool = False,
    served: bool = False,
    margin: float = DEFAULT_MARGIN,
) -> ReportResult:
    checked_margin(margin)
    async with open_store(settings) as store:
        stored = await load_run(store, name)
        gates = parse_gates(fail_under, stored.snapshot.spec, stored.kind)
        book = await read_gradebook(store, stored, where)
        failures, notes = breaches(gates, book.standings), weak_passes(gates, book.standings)
        if gates and not failures:
            notes += await stale_passes(store, stored.run)
        result = ReportResult(stored, book, analyse(book, margin), gates, failures, notes)
        if html:
            from evalq.runner.report.build import build_page

            result.html = await build_page(store, stored, book, result.findings, where, served)
        if junit:
            details = await failure_details(stored.name, graded_pages(store, stored, where))
            result.junit = report_junit(stored, book, gates, details)
    return result


async def compare(
    settings: Settings,
    run_a: str | None,
    run_b: str | None,
    *,
    pairs: Mapping[str, str] = {},
    where: Sequence[str] = (),
    fail_on_regression: bool = False,
    max_drop: float | None = None,
    margin: float | None = None,
) -> CompareResult:
    """`pairs` maps a model of the first run to its successor in the second.

    One named run is compared with the run before it. With no names, the latest two runs of one
    suite are compared.
    """
    if max_drop is not None and not 0 <= max_drop <= 1:
        raise InputError(f"--max-drop {max_drop}: write a share of the score, from 0 to 1.")
    margin = checked_margin((max_drop or DEFAULT_MARGIN) if margin is None else margin)
    async with open_store(settings) as store:
        if run_a is None or run_b is None:
            run_a, run_b = await last_two(store, run_a or run_b)
        before, after = [await load_run(store, name) for name in (run_a, run_b)]
        if fail_on_regression or max_drop is not None:
            after.kind.refuse("regression gate", after.name)
        unfinished = await unfinished_among(store, [before.run, after.run])
        old, new = [await read_gradebook(store, stored, where) for stored in (before, after)]
        stale = await stale_passes(store, after.run)
    comparison = compare_runs(old, new, pairs, margin, max_drop)
    failures = regressions(comparison, fail_on_regression, max_drop)
    doubts = changes.warnings(before, after, comparison)
    notes = changes.gate_notes(comparison, fail_on_regression, max_drop)
    if (fail_on_regression or max_drop is not None) and not failures:
        notes += stale
    return CompareResult(before, after, comparison, unfinished, doubts, failures, notes)


def parse_pairs(texts: Sequence[str]) -> dict[str, str]:
    renamed = {}
    for text in texts:
        if not (pair := _PAIR.fullmatch(text)):
            raise InputError(f"{text} is not a pair: write OLD=NEW, with a model of each run.")
        renamed[pair["old"]] = pair["new"]
    return renamed


async def show_comparison(
    settings: Settings, result: CompareResult, where: Sequence[str] = ()
) -> ShownComparison:
    """Adds to a comparison the prompts, settings and replies that differ between the runs."""
    before, after, comparison = result.before, result.after, result.comparison
    async with open_store(settings) as store:
        prompt, worse, better = await read_moves(store, before, after, comparison, where)
    head = ComparisonHead(
        before.name,
        after.name,
        simulated_notice(before.run, after.run),
        result.doubts,
        changes.summary(comparison, below_items=False),
        changes.models_grid(comparison),
        setting_changes(before, after, comparison),
        prompt,
        result.unfinished,
        comparison.graded_items,
    )
    return ShownComparison(head, worse, better)


async def read_gradebook(store: Store, stored: StoredRun, where: Sequence[str] = ()) -> Gradebook:
    writer = GradebookWriter(stored)
    return writer.finish(await score_run(store, stored, where, writer.add))

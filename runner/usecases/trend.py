"""Follows a suite's score from run to run."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from evalq.providers.errors import InputError
from evalq.runner.analysis.trend import Trend, read_trend
from evalq.runner.local.connect import open_store
from evalq.runner.runs.planning.models import split_list
from evalq.runner.runs.tags import parse_tags
from evalq.runner.settings import Settings
from evalq.runner.suites.file import read_source
from evalq.workers.store import runs
from evalq.workers.store.connection import Store

_CHART_SUFFIXES = (".png", ".svg", ".pdf")


async def suite_trend(
    settings: Settings,
    suite: str | None,
    *,
    by: str | None = None,
    tags: Sequence[str] = (),
    models: Sequence[str] = (),
    chart: Path | None = None,
) -> Trend:
    """`suite` is a suite's name, or the path that it was run by. `chart` gets a picture."""
    wanted = parse_tags(tags)
    if chart and chart.suffix.lower() not in _CHART_SUFFIXES:
        raise InputError(f"--chart {chart}: name a file that ends in .png, .svg or .pdf.")
    async with open_store(settings) as store:
        name = suite and await _name_in_runs(store, suite)
        found = await read_trend(store, name or None, by or None, wanted, split_list(models))
    if chart:
        _write_chart(found, chart)
    return found


async def _name_in_runs(store: Store, suite: str) -> str:
    if all(run.suite != suite for run in await runs.get_runs(store, await runs.names(store))):
        with suppress(InputError):
            return read_source(suite).file.name
    return suite


def _write_chart(found: Trend, path: Path) -> None:
    from evalq.runner.report.trend_chart import trend_chart  # Imported late: matplotlib is slow.

    if not found.points:
        raise InputError(" ".join(["There is no score to draw.", *found.warnings]))
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(trend_chart(found, path.suffix.lower().removeprefix(".")))

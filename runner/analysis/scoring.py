"""Grades a run, and leaves its models' scores where `status` can read them."""

from collections.abc import Awaitable, Callable, Sequence
from statistics import fmean

import msgspec

from evalq.runner.analysis.head_start import HeadStart
from evalq.runner.analysis.leaderboard import Leaderboard
from evalq.runner.analysis.standing import Standing
from evalq.runner.grading.version import GRADERS_VERSION
from evalq.runner.runs.results.labels import load_draw
from evalq.runner.runs.results.readings import GradedReading, graded_pages
from evalq.runner.runs.snapshot import StoredRun
from evalq.runner.runs.state.scores import RowScore, Score, stored_scores
from evalq.workers.store import labels, runs
from evalq.workers.store.connection import Store
from evalq.workers.store.state import Lane, read_run_state


async def score_run(
    store: Store,
    stored: StoredRun,
    where: Sequence[str] = (),
    each_page: Callable[[list[GradedReading]], Awaitable[None] | None] | None = None,
    head_start: HeadStart | None = None,
) -> list[Standing]:
    # Count the readings before grading, so that any that arrive meanwhile make the scores stale.
    lanes = (await read_run_state(store, stored.run)).lanes
    label_changes = await labels.changes(store)
    draw = await load_draw(store, stored.name)
    leaderboard = Leaderboard(stored, draw)
    first = 0
    if head_start and not draw and await head_start.still_holds():
        leaderboard, first = head_start.leaderboard, head_start.pages
    async for page in graded_pages(store, stored, where, first):
        leaderboard.add(page)
        if each_page and (pending := each_page(page)):
            await pending
    standings = leaderboard.standings(ranked=not stored.kind.stops_early)
    if not where:
        scores = {
            model.name: _score([row for row in standings if row.model == model.name], lane)
            for model, lane in zip(stored.run.models, lanes, strict=False)
        }
        for score in scores.values():
            score.items_hash, score.label_changes = leaderboard.items_hash, label_changes
        await runs.put_part(store, stored.name, "scores", msgspec.json.encode(scores))
    return standings


async def current_scores(store: Store, stored: StoredRun) -> dict[str, Score]:
    """The scores of the models that have answered everything. It grades only if they are stale."""
    lanes = (await read_run_state(store, stored.run)).lanes
    label_changes = await labels.changes(store)
    finished = {
        model.name: (lane.answered, lane.unjudged, GRADERS_VERSION, label_changes)
        for model, lane in zip(stored.run.models, lanes, strict=False)
        if lane.answered == lane.readings
    }
    scores = await stored_scores(store, stored.run)
    made_at = {
        name: (each.answered, each.unjudged, each.graders_version, each.label_changes)
        for name, each in scores.items()
    }
    if not finished.items() <= made_at.items():
        await score_run(store, stored)
        scores = await stored_scores(store, stored.run)
    return {name: scores[name] for name in finished}


def _score(variants: Sequence[Standing], lane: Lane) -> Score:
    scores = [row.score for row in variants if row.score is not None]
    ungraded = sum(row.answered - row.graded for row in variants)
    value = fmean(scores) if scores and not ungraded else None
    each = {row.variant: row.score for row in variants if row.variant and row.score is not None}
    rows = [
        RowScore(row.variant, row.score, row.interval, row.fields, row.macro_f1, row.notes)
        for row in variants
        if row.score is not None and row.interval and all(it.complete for it in variants)
    ]
    return Score(value, lane.answered, lane.unjudged, ungraded, GRADERS_VERSION, each, rows)

"""Grades a run, and leaves its models' scores where `status` can read them."""

from collections.abc import Callable, Sequence
from statistics import fmean

import msgspec

from evalq.runner.analysis.leaderboard import Leaderboard, Standing
from evalq.runner.runs.readings import GradedReading, graded_pages
from evalq.runner.runs.snapshot import StoredRun
from evalq.runner.runs.status import Score
from evalq.workers.store import runs
from evalq.workers.store.connection import Store
from evalq.workers.store.state import read_run_state


async def score_run(
    store: Store,
    stored: StoredRun,
    where: Sequence[str] = (),
    each_page: Callable[[list[GradedReading]], None] | None = None,
) -> list[Standing]:
    # Counted first: if readings arrive meanwhile, the scores are taken as out of date.
    lanes = (await read_run_state(store, stored.run)).lanes
    leaderboard = Leaderboard(stored.snapshot.spec)
    async for page in graded_pages(store, stored, where):
        leaderboard.add(page)
        if each_page:
            each_page(page)
    standings = leaderboard.standings(ranked=stored.snapshot.pick is None)
    if not where:
        scores = {
            model.name: Score(
                _mean_of_variants(standings, model.name), lane.answered, lane.unjudged
            )
            for model, lane in zip(stored.run.models, lanes, strict=False)
        }
        await runs.put_part(store, stored.name, "scores", msgspec.json.encode(scores))
    return standings


def _mean_of_variants(standings: Sequence[Standing], model: str) -> float | None:
    scores = [row.score for row in standings if row.model == model and row.score is not None]
    return fmean(scores) if scores else None

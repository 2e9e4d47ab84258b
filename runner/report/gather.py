"""Reads a stored run into a gradebook."""

from collections.abc import Sequence

from evalq.runner.analysis.gradebook import Gradebook, GradebookWriter
from evalq.runner.runs.scoring import score_run
from evalq.runner.runs.snapshot import StoredRun
from evalq.workers.store.connection import Store


async def read_gradebook(store: Store, stored: StoredRun, where: Sequence[str] = ()) -> Gradebook:
    writer = GradebookWriter(stored)
    return writer.finish(await score_run(store, stored, where, writer.add))

"""The scores that are stored with a run, so that `status` and a trend need read no replies."""

import msgspec
from msgspec import Struct

from evalq.runner.grading.version import GRADERS_VERSION
from evalq.workers.job import Run
from evalq.workers.store import runs
from evalq.workers.store.connection import Store


class RowScore(Struct, array_like=True):
    """What a trend shows of one leaderboard row. It is stored, so a trend reads no replies."""

    variant: str | None
    score: float
    interval: tuple[float, float]
    fields: dict[str, float]
    macro_f1: dict[str, float]
    notes: list[str]


class Score(Struct, array_like=True):
    """A model's stored score. It is out of date once the lane's counts differ from these."""

    value: float | None
    answered: int
    unjudged: int
    ungraded: int = 0  # Includes the unjudged readings.
    graders_version: int = 0
    variants: dict[str, float] = {}  # `value` is their mean.
    rows: list[RowScore] = []  # Empty unless all of the model's readings are graded.
    items_hash: int = 0
    label_changes: int | None = None  # The store's count of those when the score was made.


async def has_outdated_scores(store: Store, run: Run) -> bool:
    scores = await stored_scores(store, run)
    return any(each.graders_version < GRADERS_VERSION for each in scores.values())


async def stored_scores(store: Store, run: Run) -> dict[str, Score]:
    return decoded_scores(await runs.get_part(store, run.name, "scores"))


def decoded_scores(packed: bytes | None) -> dict[str, Score]:
    return msgspec.json.decode(packed, type=dict[str, Score]) if packed else {}

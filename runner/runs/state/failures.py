"""Finds why a model's readings failed, at a cost that does not grow with the run."""

from collections.abc import Collection

from evalq.workers.job import Run
from evalq.workers.store import runs
from evalq.workers.store.connection import Store
from evalq.workers.store.state import recent_failures

_FIRST_READINGS = 1000
_LONGEST_ERROR = 300


async def why_readings_failed(store: Store, run: Run, models: Collection[int]) -> dict[int, str]:
    """The error of one failed reading for each of these models, by their index in the run.

    Only a run's last few failures are kept. A model that is not among them has usually failed from
    the start, so its error is looked for in the first readings.
    """
    if not models:
        return {}
    latest = [each.reading for each in await recent_failures(store, run.name)]
    found: dict[int, str] = {}
    for candidates in (latest, range(_FIRST_READINGS)):
        numbers = [n for n in candidates if n % len(run.models) in models]
        if numbers and len(found) < len(models):
            records = await runs.get_readings(store, run.name, numbers)
            for number, record in zip(numbers, records, strict=True):
                if record and record.status == "failed" and record.error:
                    first_line = record.error.partition("\n")[0][:_LONGEST_ERROR]
                    found.setdefault(number % len(run.models), first_line.rstrip("."))
    return found

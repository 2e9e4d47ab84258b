"""Labelling: a blind random sample, or one reading that someone chose."""

import secrets
import time
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from itertools import zip_longest

from msgspec import Struct

from evalq.providers.errors import InputError
from evalq.providers.keys import digest
from evalq.runner.analysis.scoring import score_run
from evalq.runner.grading.grade import SuiteGrader
from evalq.runner.runs.queueing.walk import load_tasks
from evalq.runner.runs.results.draws import inherited_draw, with_repeats_found
from evalq.runner.runs.results.labels import Draw, Label, load_draw, save_draw, save_labels
from evalq.runner.runs.results.readings import GradedReading
from evalq.runner.runs.results.some_readings import readings_among
from evalq.runner.runs.results.transcript import question_shown, reply_shown
from evalq.runner.runs.snapshot import NO_ROW, StoredRun
from evalq.runner.usecases.listener import Listener
from evalq.runner.words import listed
from evalq.workers.store import labels, runs
from evalq.workers.store.connection import Store

MOST_DRAWN = 10_000

COLUMNS = ("model", "variant", "item", "repeat", "prompt", "reply", "label")


class Unmarked(Struct):
    """A reading as a labeller sees it: with no grade."""

    model: str
    variant: str | None
    item: str
    repeat: int
    prompt: str
    reply: str
    label: float | None  # If the reply has one already.
    number: int


async def draw_sample(
    store: Store, stored: StoredRun, size: int, listener: Listener, seed: str | None = None
) -> Draw:
    """Draws or extends the run's random sample: `size` readings a model, across its variants."""
    if not 1 <= size <= MOST_DRAWN:
        raise InputError(f"--sample {size}: write 1 to {MOST_DRAWN:,} readings a model.")
    stored.kind.refuse("label")
    earlier = await load_draw(store, stored.name)
    if not (earlier or seed):
        earlier = await inherited_draw(store, stored, await runs.names(store))
    seed = earlier.seed if earlier else seed or secrets.token_hex(8)
    size, kept = (max(size, earlier.size), earlier.readings) if earlier else (size, ())
    is_kept = set(kept).__contains__

    def by_lot(numbers: Iterable[int], lot: str = "") -> list[int]:
        return sorted(numbers, key=lambda n: (not is_kept(n), digest(f"{seed}{lot}:{n}".encode())))

    by_model = [
        _in_turns(map(by_lot, variants))[:size]
        for variants in await _pools(store, stored, listener)
    ]
    # Models take turns, so that stopping early leaves each as many labels. Their order in each
    # round is random, or the labeller could tell whose reply it is.
    rounds = ([n for n in turn if n is not None] for turn in zip_longest(*by_model))
    drawn = tuple(dict.fromkeys([*kept, *(n for turn in rounds for n in by_lot(turn, "turn"))]))
    draw = await with_repeats_found(store, stored, Draw(seed, size, drawn))
    await save_draw(store, stored.name, draw)
    return draw


async def unmarked(store: Store, stored: StoredRun, numbers: Sequence[int]) -> list[Unmarked]:
    readings = await readings_numbered(store, stored, numbers)
    tasks = await load_tasks(
        store, (each.place.task for each in readings if each.place.entry.tasks)
    )
    return [
        Unmarked(
            each.model,
            each.variant,
            each.item.id,
            each.place.repeat,
            question_shown(each, tasks),
            reply_shown(each),
            each.sample_label.value if each.sample_label else None,
            each.place.number,
        )
        for each in readings
    ]


async def put_label(
    store: Store, stored: StoredRun, number: int, value: float | None, *, drawn: bool
) -> None:
    """Stores a label: a blind one for the random sample if `drawn`, or one that overrules a grade.
    A value of None removes that kind of label, and leaves the other kind."""
    draw = await load_draw(store, stored.name) if drawn else None
    if drawn and (draw is None or number not in draw.readings):
        raise InputError(f"Reading {number} is not in the draw of {stored.name}. Draw first.")
    (reading,) = await readings_numbered(store, stored, [number])
    await store_labels(store, stored, [(reading, value, draw)])


async def store_labels(
    store: Store,
    stored: StoredRun,
    given: Sequence[tuple[GradedReading, float | None, Draw | None]],
) -> None:
    stored.kind.refuse("label")
    new, gone, now = [], set[str](), time.time()
    for reading, value, draw in given:
        if value is not None and not 0 <= value <= 1:
            raise InputError(f"A label is from 0 to 1, not {value:g}. Correct it.")
        if not reading.is_graded:
            raise InputError(
                f"{reading.model} has no graded reply to item {reading.item.id}, so there is "
                f"nothing to label. `evalq resume {stored.name}` asks for it."
            )
        # A label replaces the one that the person saw. Overruling never touches a blind label.
        old = reading.sample_label if draw else reading.labels.overruling
        gone.update(old.names if old and value is None else ())
        if value is not None:
            names = reading.label_names(stored)
            own = names.blind if draw else names.overruling
            if old and bool(old.draw) == bool(draw):  # Every run that had it gets the new one.
                own = tuple(dict.fromkeys([*own, *old.names]))
            elif old and old.value != value:
                gone.update(old.names)
            new.append(Label(value, reading.item.id, own, now, draw.seed if draw else None))
    await labels.delete_labels(store, gone)
    await save_labels(store, new)
    if any(draw is None or reading.overruled for reading, _, draw in given):
        await score_run(store, stored)  # For `status`.


async def readings_numbered(
    store: Store, stored: StoredRun, numbers: Sequence[int]
) -> list[GradedReading]:
    grader = SuiteGrader(stored.snapshot.spec)
    found = {it.place.number: it async for it in readings_among(store, stored, numbers, grader)}
    if missing := set(numbers) - found.keys():
        raise InputError(f"{stored.name} has no reading {min(missing)}. Check its number.")
    return [found[number] for number in numbers]


async def _pools(store: Store, stored: StoredRun, listener: Listener) -> list[list[list[int]]]:
    """The readings that have a score, by model and variant."""
    pools: Mapping[str, dict[str | None, list[int]]] = defaultdict(lambda: defaultdict(list))
    unfinished = {}
    async for reading in readings_among(store, stored, grader=SuiteGrader(stored.snapshot.spec)):
        if not reading.is_graded and reading.record.error != NO_ROW:
            unfinished[reading.model] = True
        elif reading.grade and reading.grade.score is not None:
            pools[reading.model][reading.variant].append(reading.place.number)
    problem = (
        "A sample would be biased, because these models are not fully graded: "
        f"{listed(list(unfinished))}. Finish with `evalq resume {stored.name}`, then draw again."
    )
    ready = [list(pool.values()) for model, pool in pools.items() if model not in unfinished]
    if not ready:
        keyless = f"{stored.name} has no score to correct. Give its suite a check or a criterion."
        raise InputError(problem if unfinished else keyless)
    if unfinished:
        listener.warn(problem)
    return ready


def _in_turns(lists: Iterable[Sequence[int]]) -> list[int]:
    return [number for turn in zip_longest(*lists) for number in turn if number is not None]

"""What differs between two runs, as a page shows it: their settings, prompts and replies."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import msgspec
from msgspec import Struct

from evalq.providers.model import Model
from evalq.runner.report.shown import ShownReading, ViewerData, row_labels
from evalq.runner.runs.queueing.walk import load_tasks
from evalq.runner.runs.results.readings import graded_pages
from evalq.runner.runs.results.transcript import prompt_text, reply_shown
from evalq.runner.runs.snapshot import StoredRun
from evalq.workers.store.connection import Store
from evalq.workers.values import as_text

if TYPE_CHECKING:  # The server imports this module, and must not load numpy.
    from evalq.runner.analysis.comparison import Comparison

MOVES_A_PAGE = 25
_FEW_MODELS = 30

_MODEL_SETTINGS = ("id", "provider", "protocol", "base_url", "version")


class SettingChange(Struct):
    name: str
    before: str
    after: str


class PromptChange(Struct):
    item: str  # The first item whose prompt differs.
    before: str
    after: str
    items: int  # How many items have a different prompt.


class Side(Struct):
    """One model's reply to an item in one run. With repeats, it is the one that changed most."""

    number: int
    score: float  # The mean over all repeats.
    outcome: str
    reply: str
    expected: dict[str, Any]
    read: dict[str, Any]
    grades: dict[str, float]
    reasons: dict[str, str]


class MovedReply(Struct):
    item: str
    model: str
    prompt: str
    before: Side
    after: Side


class ComparisonHead(Struct):
    before: str
    after: str
    notice: str  # Says which models are simulated, if any.
    warnings: list[str]
    summary: list[str]
    table: tuple[list[str], list[list[str]]]
    settings: list[SettingChange]
    prompt: PromptChange | None
    unfinished: list[str]  # Says which of the runs still lack readings.
    graded_items: int  # How many items have a grade in both runs.


class Pairing(NamedTuple):
    """What the form that pairs two runs' models offers."""

    before: Sequence[str] = ()  # The first run's models that the form offers to pair.
    after: Sequence[str] = ()
    given: Sequence[str] = ()  # As OLD=NEW.


def pairing_of(before: StoredRun, after: StoredRun, given: Sequence[str]) -> Pairing:
    old, new = row_labels(before), row_labels(after)
    if len(old) > _FEW_MODELS:  # A menu of every model for every model would be too large.
        paired = [label for label in old if any(pair.startswith(f"{label}=") for pair in given)]
        old = paired + [label for label in old if label not in {*new, *paired}][:_FEW_MODELS]
    return Pairing(old, new, given)


class ComparisonPage(Struct):
    head: ComparisonHead
    page: int
    pages: int
    worse_total: int
    better_total: int
    worse: list[MovedReply]
    better: list[MovedReply]


class ShownComparison(Struct):
    head: ComparisonHead
    worse: list[bytes]  # Kept as JSON, which passes quickly between processes.
    better: list[bytes]

    def page(
        self, number: int, size: int = MOVES_A_PAGE, of_better: int | None = None
    ) -> ComparisonPage:
        """The same page of both lists, unless `of_better` names another for the better replies."""
        totals = len(self.worse), len(self.better)
        pages = max(1, -(-max(totals) // size))
        number = min(number, pages)
        worse, better = (
            [msgspec.json.decode(it, type=MovedReply) for it in moves[(at - 1) * size : at * size]]
            for moves, at in ((self.worse, number), (self.better, of_better or number))
        )
        return ComparisonPage(self.head, number, pages, *totals, worse, better)


def setting_changes(
    before: StoredRun, after: StoredRun, comparison: "Comparison"
) -> list[SettingChange]:
    pairs = {each.after.model: each.before.model for each in comparison.models}
    old = dict(_flat("", _settings(before, pairs)))
    new = dict(_flat("", _settings(after, {name: name for name in pairs})))
    return [
        SettingChange(name, old.get(name, ""), new.get(name, ""))
        for name in {**old, **new}
        if old.get(name) != new.get(name)
    ]


def _settings(stored: StoredRun, names: Mapping[str, str]) -> dict[str, object]:
    run, snapshot = stored.run, stored.snapshot
    models = {model.name: model for model in run.models}
    return {
        "suite": msgspec.to_builtins(snapshot.spec),
        "items": snapshot.item_count,
        "repeats": snapshot.repeats,
        "fresh": run.salt or None,
        "batch": run.batch or None,
        "judge": run.judge and _model_settings(run.judge),
        "user": run.user and _model_settings(run.user),
        "model": {title: _model_settings(models[name]) for title, name in names.items()},
    }


def _model_settings(model: Model) -> dict[str, object]:
    own = {name: getattr(model, name) for name in _MODEL_SETTINGS}
    quirks = {name: getattr(model.quirks, name) for name in model.keyed_quirks}
    return {**own, **quirks, **msgspec.to_builtins(model.params)}


def _flat(name: str, value: object) -> Iterator[tuple[str, str]]:
    if isinstance(value, dict):
        for key, inner in value.items():
            yield from _flat(f"{name}.{key}" if name else key, inner)
    elif value is not None:
        yield name, as_text(value)


class _Collected:
    def __init__(self) -> None:
        self.tasks: dict[str, dict[str | None, str]] = defaultdict(dict)  # By item and variant.
        self.sides: dict[tuple[str, str], list[tuple[Side, str]]] = defaultdict(list)


async def read_moves(
    store: Store,
    before: StoredRun,
    after: StoredRun,
    comparison: "Comparison",
    where: Sequence[str],
) -> tuple[PromptChange | None, list[bytes], list[bytes]]:
    """Return the change in the prompt, and the worse and better replies, largest change first."""
    moved = {
        each.item: comparison.former_ids.get(each.item, each.item)
        for each in comparison.moved_items
    }
    old = await _collect(store, before, set(moved.values()), where)
    new = await _collect(store, after, moved, where)
    old.tasks |= {now: old.tasks.pop(then, {}) for now, then in comparison.former_ids.items()}
    changes = {each.after.label: each for each in comparison.models}
    tasks = await load_tasks(store, (task for own in new.sides.values() for _, task in own if task))
    found: dict[bool, list[MovedReply]] = {True: [], False: []}
    for each in comparison.moved_items:
        for label in (*each.worse, *each.better):
            fell, change = label in each.worse, changes[label]
            was, _ = _extreme_repeat(old.sides[moved[each.item], change.before.label], best=fell)
            now, task = _extreme_repeat(new.sides[each.item, label], best=not fell)
            prompt = prompt_text(tasks[task].prompt) if task in tasks else ""
            found[fell].append(MovedReply(each.item, change.label, prompt, was, now))
    worse, better = (
        [msgspec.json.encode(each) for each in sorted(found[fell], key=_largest_first)]
        for fell in (True, False)
    )
    return await _prompt_change(store, old, new, comparison), worse, better


def _largest_first(move: MovedReply) -> float:
    return -abs(move.after.score - move.before.score)


async def _collect(
    store: Store, stored: StoredRun, moved: Collection[str], where: Sequence[str]
) -> _Collected:
    found, viewer = _Collected(), ViewerData(stored)
    async for page in graded_pages(store, stored, where):
        for reading in page:
            item, place = reading.item, reading.place
            if place.entry.tasks:
                found.tasks[item.id].setdefault(reading.variant, place.task)
            if item.id in moved and "score" in (shown := viewer.reading(reading)):
                side = _side(shown, reply_shown(reading), item.expected)
                task = place.task if place.entry.tasks else ""
                found.sides[item.id, shown["model"]].append((side, task))
    return found


def _side(shown: ShownReading, reply: str, expected: dict[str, Any]) -> Side:
    marks = (shown.get(name, {}) for name in ("given", "grades", "reasons"))
    return Side(shown["number"], shown["score"], shown["outcome"], reply, expected, *marks)


def _extreme_repeat(repeats: Sequence[tuple[Side, str]], best: bool) -> tuple[Side, str]:
    """The best or the worst repeat, with the mean score of all, and its task."""
    side, task = (max if best else min)(repeats, key=lambda each: each[0].score)
    mean = sum(each.score for each, _ in repeats) / len(repeats)
    return msgspec.structs.replace(side, score=mean), task


async def _prompt_change(
    store: Store, old: _Collected, new: _Collected, comparison: "Comparison"
) -> PromptChange | None:
    variants = dict.fromkeys(
        (each.before.variant, each.after.variant) for each in comparison.models
    )
    differing = [
        (item, was, now)
        for item, own in new.tasks.items()
        for then, variant in (variants if comparison.shared_items else ())
        if (was := old.tasks.get(item, {}).get(then)) and (now := own.get(variant)) and was != now
    ]
    first, items = None, set()
    for start in range(0, len(differing), 1000):
        part = differing[start : start + 1000]
        tasks = await load_tasks(store, (task for _, *both in part for task in both))
        for item, *both in part:
            # Compare only what the model sees. A task also holds a rubric and a hint for the
            # simulator.
            asked = [(tasks[task].prompt, tasks[task].turns) for task in both]
            if asked[0] != asked[1]:
                items.add(item)
                first = first or (item, *("\n\n".join([prompt_text(p), *t]) for p, t in asked))
    return PromptChange(first[0], first[1], first[2], len(items)) if first else None

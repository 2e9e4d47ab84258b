"""A label is a person's grade of a reply. It belongs to that reply to that item, in any run."""

from collections.abc import Iterable, Sequence

import msgspec

from evalq.providers.keys import digest
from evalq.providers.messages import Reply, Value
from evalq.runner.runs.snapshot import Place
from evalq.workers.replies import without_reasoning
from evalq.workers.store import labels, runs
from evalq.workers.store.connection import Store


class Label(Value, frozen=True):
    value: float
    item: str
    names: tuple[str, ...]  # It is stored under each.
    made: float  # In seconds since the epoch.
    draw: str | None = None  # The draw that it was given for. None if someone chose the reading.


class Draw(Value, frozen=True):
    """A run's random sample. It can grow, but is never drawn anew: luck could be fished for."""

    seed: str
    size: int  # For each model.
    readings: tuple[int, ...]  # In the order in which they are offered.


def label_names(place: Place, replies: Sequence[Reply], suite: str) -> tuple[str, ...]:
    """An item is known by its id with either its columns or its task. So a label outlasts a new
    prompt, or a new column, but never passes to another question that has the same id."""
    item = place.entry.item
    said = [
        (without_reasoning(each).text, [(call.name, call.arguments) for call in each.tool_calls])
        for each in replies
    ]
    questions: list[object] = [item.columns if item.columns.keys() - {"id"} else suite]
    if place.entry.tasks:
        questions.append(place.task)
    return tuple(
        digest(msgspec.json.encode((item.id, question, said), order="sorted"))
        for question in questions
    )


async def find_labels(store: Store, names: Sequence[tuple[str, ...]]) -> list[Label | None]:
    """For each reply, the latest under any of its names."""
    found = _decoded(await labels.get_labels(store, [name for own in names for name in own]))
    return [
        max((found[name] for name in own if name in found), key=_made, default=None)
        for own in names
    ]


async def save_labels(store: Store, new: Iterable[Label]) -> None:
    by_name = {name: label for label in sorted(new, key=_made) for name in label.names}
    packed = {name: msgspec.json.encode(label) for name, label in by_name.items()}
    await labels.put_labels(store, packed, {label.item for label in by_name.values()})


async def every_label(store: Store) -> dict[str, Label]:
    return _decoded(await labels.all_labels(store))


async def load_draw(store: Store, run: str) -> Draw | None:
    packed = await runs.get_part(store, run, "draw")
    return msgspec.json.decode(packed, type=Draw) if packed else None


def _decoded(packed: dict[str, bytes]) -> dict[str, Label]:
    return {name: msgspec.json.decode(data, type=Label) for name, data in packed.items()}


def _made(label: Label) -> float:
    return label.made

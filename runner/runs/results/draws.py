"""Sees that nobody labels a reply twice: within a random sample, or in a repeat of its run."""

from collections.abc import Iterable

import msgspec
from msgspec.structs import replace

from evalq.runner.runs.results.labels import Draw, load_draw, save_draw
from evalq.runner.runs.results.some_readings import readings_among
from evalq.runner.runs.snapshot import StoredRun, load_run
from evalq.workers.store.connection import Store

# A reading's model, variant, item and repeat, which name it in any run.
_Identity = tuple[str, str | None, str, int]


class _Listed(msgspec.Struct):
    number: int
    labelled: bool


async def with_repeats_found(store: Store, stored: StoredRun, draw: Draw) -> Draw:
    """Marks the drawn readings that need no label, because an earlier one has the same reply."""
    names = {
        each.place.number: each.label_names(stored).blind
        async for each in readings_among(store, stored, draw.readings)
    }
    repeated, asked = [], set[str]()
    for number in draw.readings:
        if asked.isdisjoint(names[number]):
            asked.update(names[number])
        else:
            repeated.append(number)
    return replace(draw, repeated=tuple(repeated))


async def inherited_draw(store: Store, heir: StoredRun, others: Iterable[str]) -> Draw | None:
    """The draw of the first of these runs that is also a labelled, fair sample of `heir`."""
    own = None
    for name in others:
        if draw := await load_draw(store, name):
            source = await load_run(store, name)
            if _shape(source) == _shape(heir):
                own = own or await _listed(store, heir)
                if found := _renumbered(draw, await _listed(store, source), own):
                    return await with_repeats_found(store, heir, found)
    return None


async def hand_on_draws(store: Store, going: Iterable[str], kept: Iterable[str]) -> None:
    """Gives each kept run that has no draw the one that fits it, from runs about to be deleted."""
    sources = [name for name in going if await load_draw(store, name)]
    for name in kept if sources else ():
        if not await load_draw(store, name):
            draw = await inherited_draw(store, await load_run(store, name), sources)
            if draw:
                await save_draw(store, name, draw)


def _shape(stored: StoredRun) -> object:
    snapshot = stored.snapshot
    return snapshot.item_count, snapshot.variants, snapshot.repeats, stored.kind.unit


async def _listed(store: Store, stored: StoredRun) -> dict[_Identity, _Listed]:
    return {
        (each.model, each.variant, each.item.id, each.place.repeat): _Listed(
            each.place.number, each.label is not None
        )
        async for each in readings_among(store, stored)
        if each.record.status == "answered"
    }


def _renumbered(
    draw: Draw, source: dict[_Identity, _Listed], heir: dict[_Identity, _Listed]
) -> Draw | None:
    """A model keeps its sample only if it answered the same items and every label still applies.

    If only the labels of its unchanged replies applied, they would be no fair sample.
    """
    identities = {each.number: identity for identity, each in source.items()}
    drawn = [identities[number] for number in draw.readings if number in identities]
    labelled = [identity for identity in drawn if source[identity].labelled]
    models = {model for model, *_ in labelled}
    models -= {model for model, *_ in source.keys() ^ heir.keys()}
    models -= {each[0] for each in labelled if each in heir and not heir[each].labelled}
    numbers = tuple(heir[each].number for each in drawn if each[0] in models)
    return replace(draw, readings=numbers) if numbers else None

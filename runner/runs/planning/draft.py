"""Renders all of a new run's items and only then stores it, so that bad input queues nothing."""

import re
import secrets
import time
from base64 import b32encode
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from difflib import get_close_matches
from itertools import islice
from typing import IO

import msgspec
from msgspec.structs import replace

from evalq.providers import known_secrets
from evalq.providers.errors import InputError
from evalq.providers.keys import digest
from evalq.providers.messages import Image
from evalq.runner.grading.spec import Item
from evalq.runner.runs.snapshot import Entry, StoredRun
from evalq.runner.words import counted, listed
from evalq.workers.job import Task
from evalq.workers.store import cache, runs
from evalq.workers.store.connection import Store
from evalq.workers.store.prune import relying

_IMAGE_BYTES_AT_ONCE = 4 * 2**20
_RUN_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9._-]{0,99}")


class DraftPage(msgspec.Struct):
    entries: list[Entry]
    tasks: dict[str, bytes]


class Draft:
    """A new run's items with their prompts rendered, and what was noticed while rendering them.

    The pages wait in `spool`, a temporary file, so that any number of items fits in memory.
    """

    def __init__(
        self,
        spool: IO[bytes],
        chosen: StoredRun,
        items: Iterable[Item],
        tasks_of: Callable[[Item], Sequence[Task]],
        as_asked: Callable[[Item, int], Item] = lambda item, _: item,
    ) -> None:
        self.item_count = 0
        # The images and PDFs that one prompt shows together, with the first item that does so.
        self.attachments: dict[tuple[Image, ...], str] = {}
        self.has_rubrics = False
        # For each field or check, how often `auto` chose each grader.
        self.auto_chose: dict[str, Counter[str]] = defaultdict(Counter)
        self._spec = chosen.snapshot.spec
        self._clusters: Counter[str | None] = Counter()
        self._unscored: list[str] = []
        self._slices_met: set[str] = set()
        self._spool = spool
        self._page_sizes: list[int] = []
        distinct, remaining = chosen.snapshot.repeats if self._spec.shuffled else 1, iter(items)
        while batch := list(islice(remaining, chosen.items_a_page)):
            page = DraftPage([], {})
            for item in batch:
                first, *later = (
                    Entry(asked, tuple(self._add_task(page, item, t) for t in tasks_of(asked)))
                    for asked in map(as_asked, [item] * distinct, range(distinct))
                )
                page.entries.append(replace(first, later=tuple(later)) if later else first)
                self._count(item)
            self._page_sizes.append(spool.write(_without_secrets(page)))
            self._columns = list(batch[0].columns)
        if not self.item_count:
            raise InputError("No item is left to run. Check the items file and --where.")
        self.run = chosen.with_snapshot(item_count=self.item_count, scoped_labels=True)

    @property
    def images(self) -> list[Image]:
        return [image for shown in self.attachments for image in shown]

    @property
    def cluster_sizes(self) -> list[int]:
        """How many scored items each cluster has. An item in no cluster is a cluster of one."""
        sizes = [size for cluster, size in self._clusters.items() if cluster is not None]
        return sizes + [1] * self._clusters[None]

    @property
    def is_unscored(self) -> bool:
        """Whether the run only collects replies, as its suite has nothing to grade them by."""
        return self._spec.grades_nothing and not self._clusters

    @property
    def warnings(self) -> list[str]:
        # A suite may be run on items that lack its slices, so only a likely typo gets a warning.
        typos = [
            f"No item has a value for the slice `{name}`, so it is skipped. Check its spelling."
            for name in self._spec.slices
            if name not in (*self._slices_met, *self._columns)
            and ("." in name or get_close_matches(name, self._columns, cutoff=0.8))
        ]
        if not self._unscored or self.is_unscored:
            return typos
        return [
            *typos,
            f"{len(self._unscored):,} of {counted(self.item_count, 'item')} cannot be scored, as "
            f"the expected answer is empty ({listed(self._unscored)}). Their calls are still paid "
            "for, and no gate can pass. Fill it in, or leave them out with --where.",
        ]

    def pages(self) -> Iterator[tuple[int, DraftPage]]:
        self._spool.seek(0)
        for number, size in enumerate(self._page_sizes):
            yield number, msgspec.msgpack.decode(self._spool.read(size), type=DraftPage)

    async def save(
        self,
        store: Store,
        planned: StoredRun,
        image_bytes: Callable[[Image], bytes],
        budget_nanousd: int,
        costs_a_job: Sequence[int | None] = (),
    ) -> StoredRun:
        """Stores the images, tasks and items, and then the run, which makes them visible."""
        name, kind, staged_as = planned.name, planned.kind, secrets.token_hex(8)
        async with relying(store, name):
            by_digest = {image.digest: image for image in self.images}
            missing = await cache.missing_blobs(store, list(by_digest))
            for some in _handfuls([by_digest[each] for each in missing]):
                await cache.put_blobs(store, {it.digest: image_bytes(it) for it in some}, name)
            for _, page in self.pages():
                await cache.put_blobs(store, page.tasks, name)
                entries = list(map(msgspec.msgpack.encode, page.entries))
                await runs.stage_items(store, staged_as, entries, name)
            stored = planned.with_run(created=time.time())
            # A sparse run starts with no readings, and counts each one when it is queued.
            readings = 0 if kind.sparse else self.item_count * stored.readings_an_item
            await runs.create(
                store,
                stored.run,
                staged_as,
                msgspec.msgpack.encode(stored.snapshot),
                readings // len(stored.run.models),
                budget_nanousd,
                kind.first_parts,
                costs_a_job,
            )
        return stored

    def _count(self, item: Item) -> None:
        self.item_count += 1
        self._slices_met.update(item.slices)
        for name, options in item.options.items():
            if "grade" in options:
                self.auto_chose[name][options["grade"]] += 1
        if self._spec.scores(item):
            self._clusters[item.cluster] += 1
        else:
            self._unscored.append(item.id)

    def _add_task(self, page: DraftPage, item: Item, task: Task) -> str:
        encoded = msgspec.json.encode(task)
        name = digest(encoded)
        page.tasks[name] = encoded
        self.has_rubrics |= task.rubric is not None
        if shown := task.prompt.images:
            self.attachments.setdefault(tuple(shown), item.id)
        return name


def _without_secrets(page: DraftPage) -> bytes:
    """Encodes the page. A secret in a prompt is an error; in any other column it is hidden."""
    encoded = msgspec.msgpack.encode(page)
    if not known_secrets.holds_a_secret(encoded):
        return encoded
    for entry in (each for first in page.entries for each in first.every):
        for name in entry.tasks:
            if secret := known_secrets.name_of_secret_in(page.tasks[name].decode()):
                raise InputError(
                    f"Item {entry.item.id}: its prompt holds a secret ({secret}). A prompt is sent "
                    "and stored, so take the secret out of the suite and its items."
                )
    page.entries = list(map(known_secrets.hidden_in, page.entries))
    return msgspec.msgpack.encode(page)


def _handfuls(images: Sequence[Image]) -> Iterator[Sequence[Image]]:
    """Groups images into writes of a few megabytes, because each write waits for Redis's disk."""
    at_once = max(1, _IMAGE_BYTES_AT_ONCE // max((each.size_bytes for each in images), default=1))
    return (images[start : start + at_once] for start in range(0, len(images), at_once))


def run_name(given: str | None, suite: str) -> str:
    if given is None:
        stem = re.sub(r"[^A-Za-z0-9]+", "-", suite).strip("-")[:40] or "run"
        # A program can start hundreds of runs a minute, and no two may get the same name.
        unique = b32encode(secrets.token_bytes(5)).decode().lower()
        return f"{stem}-{time.strftime('%m%d-%H%M')}-{unique}"
    if not _RUN_NAME.fullmatch(given):
        raise InputError(
            f"{given!r} cannot name a run. Use up to 100 letters, digits, dots, dashes and "
            "underscores, starting with a letter or digit."
        )
    return given

"""Validates a whole exported file before any of it is stored."""

import re
from collections.abc import Iterator

import msgspec

from evalq.providers.keys import digest
from evalq.runner.archive.format import Blob, DamagedError, Head, Labels, Page, Record, Replies
from evalq.runner.runs.kinds import Choice
from evalq.runner.runs.results.grade_pages import KeptGrades
from evalq.runner.runs.results.labels import Draw
from evalq.runner.runs.snapshot import StoredRun
from evalq.runner.runs.state.scores import Score
from evalq.runner.words import counted
from evalq.workers.job import Job
from evalq.workers.store import batches
from evalq.workers.store.batches import BoughtBatch
from evalq.workers.store.cache import decode_task

# The parts of a run that an export carries besides its snapshot, with the type of each.
PARTS = {"scores": dict[str, Score], "pick": Choice, "draw": Draw, batches.PART: list[BoughtBatch]}

_HASH = re.compile(r"[\w-]{16,128}", re.ASCII)
_UPSTREAM_ID = re.compile(r"(\w[\w.:-]*(/\w[\w.:-]*)*)?", re.ASCII)
_MAX_READINGS_AN_ITEM = 10**7


class Summary(msgspec.Struct):
    run: str
    items: int
    replies: int
    blobs: int
    restored: int = 0  # Replies, prompts, images and items that this store had lost.
    is_new: bool = True  # False if the store had the run, and the file only restored it.

    @property
    def described(self) -> str:
        replies = counted(self.replies, "reply", "replies")
        return f"{self.run} ({counted(self.items, 'item')}, {replies})"


def check(records: Iterator[Record]) -> tuple[Head, Summary]:
    head = next(records, None)
    if not isinstance(head, Head):
        raise DamagedError("it does not start with a run")
    try:
        checker = _Checker(head)
        for record in records:
            checker.check(record)
    except (msgspec.DecodeError, UnicodeError) as error:
        raise DamagedError(str(error)) from error
    has_items = checker.items > 0 or head.run.relayed
    _need(checker.items == head.snapshot.item_count and has_items, "items are missing")
    return head, Summary(head.run.name, checker.items, len(checker.replies), len(checker.blobs))


class _Checker:
    def __init__(self, head: Head) -> None:
        self.items = 0
        self.replies: set[str] = set()
        self.blobs: set[str] = set()
        self._stored = StoredRun(head.run, head.snapshot)
        self._tasks: dict[str, list[str]] = {}  # The image digests of each task, by its digest.
        _need(0 < self._stored.readings_an_item <= _MAX_READINGS_AN_ITEM, "it has no readings")
        _need(len(head.lanes) == len(head.run.lane_ids), "its lanes do not match its models")
        _need(head.run.relayed == head.snapshot.relayed, "it is of two kinds")
        for part, data in head.parts.items():
            _need(part in PARTS, f"it has an unknown part, {part!r}")
            msgspec.json.decode(data, type=PARTS[part])
        for bought in msgspec.json.decode(
            head.parts.get(batches.PART, b"[]"), type=list[BoughtBatch]
        ):
            self._check_batch(bought)

    def check(self, record: Record) -> None:
        if isinstance(record, Blob):
            _need(digest(record.data) == record.digest, "a prompt or image does not match its hash")
            self.blobs.add(record.digest)
            if record.data.startswith(b"{"):  # A task is JSON. Any other blob is an image.
                images = decode_task(record.data).prompt.images
                self._tasks[record.digest] = [image.digest for image in images]
        elif isinstance(record, Replies):
            _need(all(map(_HASH.fullmatch, record.by_key)), "a reply's cache key is not a hash")
            self.replies.update(record.by_key)
        elif isinstance(record, Page):
            self._check_page(record)
        elif isinstance(record, Labels):
            _need(all(0 <= each.value <= 1 for each in record.labels), "a label is out of range")
        else:
            raise DamagedError("it holds two runs")

    def _check_batch(self, bought: BoughtBatch) -> None:
        stored, batch = self._stored, bought.batch
        _need(0 <= bought.lane < len(stored.run.lane_ids), "a batch belongs to no model")
        # The batch's id goes into a URL that is sent the user's API key, so it must be plain.
        is_plain = _HASH.fullmatch(batch.id) and _UPSTREAM_ID.fullmatch(batch.upstream)
        _need(bool(is_plain), "a batch has a malformed id")
        readings = stored.snapshot.item_count * stored.readings_an_item
        for call in bought.calls:
            job = msgspec.json.decode(call.job, type=Job)
            _need(0 <= job.reading < readings, "a call in a batch belongs to no item")
            _need(0 <= call.margin <= call.reserved, "a call in a batch has a negative cost")

    def _check_page(self, page: Page) -> None:
        stored, snapshot = self._stored, self._stored.snapshot
        size = min(stored.items_a_page, snapshot.item_count - self.items)
        _need(len(page.entries) == size > 0, "a page has the wrong number of items")
        shuffles = (0, snapshot.repeats - 1)
        _need(all(len(each.later) in shuffles for each in page.entries), "an item lacks a repeat")
        for entry in (each for first in page.entries for each in first.every):
            models = range(len(stored.run.models)) if snapshot.relayed else (None,)
            _need(entry.model in models, "a call belongs to no model")
            given = stored.kind.sparse and not entry.tasks
            _need(given or len(entry.tasks) == len(snapshot.variants), "an item lacks a prompt")
            for task in entry.tasks:
                _need(task in self._tasks, "a prompt is missing")
                _need(self.blobs.issuperset(self._tasks[task]), "an image is missing")
        each = stored.readings_an_item
        numbers = range(self.items * each, (self.items + size) * each)
        for number, record in page.records.items():
            _need(number in numbers, "a reading belongs to no item")
            own = page.entries[(number - numbers.start) // each].model
            _need(record.lane == own, "a reading belongs to another model than its call")
            _need(bool(record.trail) or record.status != "answered", "an answer has no reply")
            _need(self.replies.issuperset(record.trail), "a reply is missing")
        if page.grades:
            msgspec.msgpack.decode(page.grades, type=KeptGrades)
        self.items += size


def _need(holds: bool, otherwise: str) -> None:
    if not holds:
        raise DamagedError(otherwise)

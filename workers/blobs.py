"""A worker's bounded memory of tasks and images, so that each is fetched and encoded once."""

from base64 import b64encode
from collections.abc import Callable, Iterable
from typing import Generic, TypeVar

from cachetools import LRUCache

from evalq.workers.job import Task
from evalq.workers.retry import through_outages
from evalq.workers.store import cache
from evalq.workers.store.connection import Store
from evalq.workers.store.errors import Found

T = TypeVar("T")

_TASK_BYTES = 8 * 2**20
_IMAGE_BYTES = 192 * 2**20


class BlobCache(Generic[T]):
    def __init__(self, store: Store, prepare: Callable[[bytes], T], max_bytes: int) -> None:
        self._store = store
        self._prepare = prepare
        self._kept: LRUCache[str, tuple[T, int]] = LRUCache(max_bytes, lambda entry: entry[1])

    async def fetch(self, digests: Iterable[str]) -> dict[str, T]:
        """Takes one round trip at most. A blob that Redis has lost is left out."""
        wanted = set(digests)
        found = Found((digest, self._kept[digest][0]) for digest in wanted if digest in self._kept)
        if missing := list(wanted - found.keys()):
            blobs = await through_outages(lambda: cache.get_blobs(self._store, missing))
            for digest, data in blobs.items():
                found[digest] = self._prepare(data)
                if len(data) <= self._kept.maxsize:
                    self._kept[digest] = (found[digest], len(data))
        return found


def task_cache(store: Store) -> BlobCache[Task]:
    return BlobCache(store, cache.decode_task, _TASK_BYTES)


def image_cache(store: Store) -> BlobCache[bytes]:
    return BlobCache(store, b64encode, _IMAGE_BYTES)

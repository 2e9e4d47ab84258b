"""Keeps recent values in memory under their hashes, so that each is fetched and decoded once."""

from operator import itemgetter
from typing import Generic, TypeVar

from cachetools import LRUCache

T = TypeVar("T")

# The least that a value counts as, since its objects outweigh its stored bytes.
_BYTES_TO_KEEP_ONE = 4096


class Recent(Generic[T]):
    def __init__(self, most_bytes: int) -> None:
        self._kept: LRUCache[str, tuple[T, int]] = LRUCache(most_bytes, itemgetter(1))

    def among(self, digests: set[str]) -> dict[str, T]:
        return {digest: self._kept[digest][0] for digest in digests if digest in self._kept}

    def add(self, digest: str, value: T, stored_bytes: int) -> None:
        if (size := stored_bytes + _BYTES_TO_KEEP_ONE) <= self._kept.maxsize:
            self._kept[digest] = (value, size)

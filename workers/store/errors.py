"""What can be wrong with what Redis holds."""

from collections.abc import Callable
from typing import TypeVar

import msgspec

from evalq.providers.errors import InputError

T = TypeVar("T")


class UnreadableError(InputError):
    """Something stored is damaged, or has a field that this evalq does not know."""


class LostError(UnreadableError):
    """Something that was stored is gone."""

    def __init__(self, what: str, *, may_be_forgotten: bool = False) -> None:
        forgotten = (
            " If `evalq cache verify --forget` gave it up, run the same suite again, or import a "
            "backup of the run."
        )
        super().__init__(
            f"Redis has lost {what}, as it may in a failover, in a restart without `appendonly "
            "yes`, or without `maxmemory-policy noeviction`. Start the run anew: only the "
            "replies that are gone are bought again. `evalq cache prune RUN` deletes what is "
            "left." + (forgotten if may_be_forgotten else "")
        )


class BadFileError(UnreadableError):
    """A file of replies is missing or damaged. Its calls still count as cached."""

    def __init__(self, file: str, fault: str) -> None:
        super().__init__(file, fault)  # So that it can be pickled between processes.
        self.fault = f"{file} {fault}"

    def __str__(self) -> str:
        return (
            f"{self.fault}. It holds replies or prompts, and evalq will not buy them again unless "
            "you ask. Put the file back, or restore an exported run with `evalq cache import "
            "FILE`. `evalq cache verify` shows what is lost, and with --forget gives it up."
        )


class StorageAwayError(UnreadableError):
    """The place where replies rest cannot be read or written just now."""

    def __str__(self) -> str:
        url, why = self.args
        return (
            f"Cannot use {url}, where replies are stored: {why.rstrip('.')}. Check that it is up "
            "or mounted here, and that this process may read and write it."
        )


class StorageEmptyError(StorageAwayError):
    """The store's folder is missing. It may be lost, or on a volume that is not mounted."""

    def __str__(self) -> str:
        return (
            f"{super().__str__()} If the files are lost for good, make sure that this place "
            "exists, even empty. Then `evalq cache import FILE` restores an exported run, and "
            "`evalq cache verify --forget` gives up the rest."
        )


class Found(dict[str, T]):
    """Replies or blobs by their hashes. Indexing a missing one raises LostError."""

    def __missing__(self, _: str) -> T:
        raise LostError("a reply, prompt or image that a run needs", may_be_forgotten=True)


def decoded(decode: Callable[[bytes], T], data: bytes, what: str) -> T:
    try:
        return decode(data)
    except (msgspec.DecodeError, ValueError) as error:
        raise UnreadableError(
            f"This evalq cannot read {what} ({error}). Upgrade evalq if a newer one stored it; "
            "otherwise it is damaged, and `evalq cache prune RUN` deletes its run."
        ) from None

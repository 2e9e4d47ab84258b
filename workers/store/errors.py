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

    def __init__(self, what: str) -> None:
        super().__init__(
            f"Redis has lost {what}, as it may in a restart without `appendonly yes`, or without "
            "`maxmemory-policy noeviction`. Mend that and start the run anew: only the replies "
            "that are gone are bought again. `evalq cache prune RUN` deletes what is left."
        )


class Found(dict[str, T]):
    """Replies or blobs by their hashes. To index it is to rely on one; `get` only asks."""

    def __missing__(self, _: str) -> T:
        raise LostError("a reply, prompt or image that a run needs")


def decoded(decode: Callable[[bytes], T], data: bytes, what: str) -> T:
    try:
        return decode(data)
    except (msgspec.DecodeError, UnicodeError) as error:
        raise UnreadableError(
            f"This evalq cannot read {what} ({error}). Upgrade evalq if a newer one stored it; "
            "otherwise it is damaged, and `evalq cache prune RUN` deletes its run."
        ) from None

"""What is stored once under its hash: replies, blobs (tasks and images) and long items."""

import math
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from typing import Literal

import msgspec

from evalq.providers.messages import Reply, Usage
from evalq.workers.job import StoredReply, Task
from evalq.workers.store import packing
from evalq.workers.store.connection import Store, key
from evalq.workers.store.errors import BadFileError, Found, UnreadableError, decoded
from evalq.workers.store.packing import FILED, DamageError

Kind = Literal["reply", "blob", "item"]
KINDS: tuple[Kind, ...] = ("reply", "blob", "item")

_PREFIX = key("")
_decode_reply = msgspec.json.Decoder(StoredReply).decode
# Only longer replies keep their bill in Redis. A short one is quick to read.
_LONG_REPLY_BYTES = 1000
# A bill is a reply's cost, and its tokens of input, output and reasoning.
_decode_bill = msgspec.msgpack.Decoder(tuple[int | None, tuple[int, int, int] | None]).decode
_decode_task = msgspec.json.Decoder(Task).decode


def decode_reply(data: bytes) -> StoredReply:
    return decoded(_decode_reply, data, "a reply")


def decode_task(data: bytes) -> Task:
    return decoded(_decode_task, data, "a run's prompt")


async def get_replies(store: Store, call_keys: Iterable[str]) -> dict[str, StoredReply]:
    return _as_replies(await get(store, "reply", call_keys))


def _as_replies(found: Mapping[str, bytes]) -> dict[str, StoredReply]:
    return Found({name: decode_reply(data) for name, data in found.items()})


async def bytes_of_replies(store: Store, call_keys: Iterable[str]) -> int:
    """Their size before any compression. No file is read."""
    values = (await get_values(store, [f"reply:{each}" for each in call_keys])).values()
    return sum(packing.size_of(each[: packing.HEAD_BYTES], len(each)) for each in values)


async def get_bills(
    store: Store, call_keys: Iterable[str], whole_from_tokens: float = math.inf
) -> dict[str, StoredReply]:
    """Like `get_replies`, but a long reply has only its bill (cost and tokens), and no text.

    A bill does not say whether its reply was cut off. So replies with at least `whole_from_tokens`
    of output, or with an unknown number, are read whole.
    """
    values = await get_values(store, [f"reply:{each}" for each in call_keys])
    bills = {}
    for name, value in values.items():
        if bill := packing.bill_in(value):
            cost, tokens = decoded(_decode_bill, bill, "a reply")
            if tokens and tokens[1] < whole_from_tokens:
                usage = Usage(*tokens[:2], reasoning_tokens=tokens[2])
                bills[name] = StoredReply(Reply("", usage=usage), cost)
    rest = {name: values[name] for name in values if name not in bills} if bills else values
    found = _as_replies(await _followed(store, "reply", rest))
    found.update((name.removeprefix("reply:"), bill) for name, bill in bills.items())
    return found


def with_bills(filed: dict[str, bytes], values: Mapping[str, bytes]) -> dict[str, bytes]:
    """Appends each long reply's bill to its address, so that `get_bills` need not read files."""
    for name, data in values.items():
        if len(data) > _LONG_REPLY_BYTES and name.startswith("reply:"):
            with suppress(
                msgspec.DecodeError, ValueError, OverflowError
            ):  # A damaged reply is reported when it is read.
                stored = _decode_reply(data)
                if stored.reply.stop == "truncated" or stored.reply.second_ask:
                    continue  # The reading's next call depends on more than this reply's bill.
                usage = stored.reply.usage
                tokens = usage and (usage.input_tokens, usage.output_tokens, usage.reasoning_tokens)
                filed[name] += msgspec.msgpack.encode((stored.cost_nanousd, tokens))
    return filed


async def put_replies(store: Store, replies: Mapping[str, StoredReply]) -> None:
    """Stores imported or given replies. A worker's replies are stored by settle.lua instead."""
    await put(store, "reply", {name: msgspec.json.encode(each) for name, each in replies.items()})


async def get_blobs(store: Store, digests: Iterable[str]) -> dict[str, bytes]:
    return await get(store, "blob", digests)


async def put_blobs(store: Store, blobs: Mapping[str, bytes], run: str | None = None) -> None:
    await put(store, "blob", blobs, run)


async def missing_blobs(store: Store, digests: Sequence[str]) -> list[str]:
    pipeline = store.redis.pipeline(transaction=False)
    for digest in digests:
        pipeline.exists(key("blob", digest))
    stored = await pipeline.execute()
    return [digest for digest, exists in zip(digests, stored, strict=True) if not exists]


async def put(
    store: Store, kind: Kind, values: Mapping[str, bytes], run: str | None = None
) -> None:
    """Stores the values that are new. They stay in Redis, not files, while `run` has jobs."""
    if values:
        named = {f"{kind}:{name}": packing.unmistakable(data) for name, data in values.items()}
        await store.script("keep", named, run=run)


async def get(store: Store, kind: Kind, hashes: Iterable[str]) -> dict[str, bytes]:
    """The values that exist, from Redis or from files. An unreadable file raises an error."""
    values = await get_values(store, [f"{kind}:{each}" for each in hashes])
    return await _followed(store, kind, values)


async def _followed(store: Store, kind: Kind, values: dict[str, bytes]) -> dict[str, bytes]:
    start = len(kind) + 1
    while True:
        try:
            return Found({name[start:]: data for name, data in (await _read(store, values))})
        except BadFileError:  # A prune may just have rewritten the file, so look again.
            if values == (values := await get_values(store, list(values))):
                raise
        except DamageError as error:
            raise UnreadableError(
                f"A {kind} in Redis is damaged ({error}). `evalq cache prune RUN` deletes its run."
            ) from None


async def get_values(store: Store, names: Sequence[str]) -> dict[str, bytes]:
    """Raw values, which may be compressed or be file addresses, by names such as `reply:KEY`."""
    values = await store.redis.mget([_PREFIX + name for name in names]) if names else []
    return {name: value for name, value in zip(names, values, strict=True) if value is not None}


async def _read(store: Store, values: Mapping[str, bytes]) -> Iterable[tuple[str, bytes]]:
    found = {name: packing.unpacked(value) for name, value in values.items() if value[:1] != FILED}
    if len(found) < len(values):
        found |= await store.files.read(packing.by_block(values))
    return found.items()

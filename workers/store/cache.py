"""What is stored once under its hash: replies, and the blobs that hold tasks and images."""

from collections.abc import Iterable, Mapping, Sequence

import msgspec

from evalq.workers.job import StoredReply, Task
from evalq.workers.store.connection import Store, key
from evalq.workers.store.errors import Found, decoded

_REPLY, _BLOB = key("reply", ""), key("blob", "")
_decode_reply = msgspec.json.Decoder(StoredReply).decode
_decode_task = msgspec.json.Decoder(Task).decode


def decode_task(data: bytes) -> Task:
    return decoded(_decode_task, data, "a run's prompt")


async def get_replies(store: Store, call_keys: Iterable[str]) -> dict[str, StoredReply]:
    found = await _get_stored(store, _REPLY, list(call_keys))
    return Found({name: decoded(_decode_reply, data, "a reply") for name, data in found.items()})


async def put_replies(store: Store, replies: Mapping[str, StoredReply]) -> None:
    """For replies obtained elsewhere. Those of calls are stored as they are settled."""
    pipeline = store.redis.pipeline(transaction=False)
    for call_key, reply in replies.items():
        pipeline.set(_REPLY + call_key, msgspec.json.encode(reply), nx=True)
    await pipeline.execute()


async def get_blobs(store: Store, digests: Iterable[str]) -> dict[str, bytes]:
    return await _get_stored(store, _BLOB, list(digests))


async def put_blobs(store: Store, blobs: Mapping[str, bytes]) -> None:
    if blobs:
        await store.redis.mset({_BLOB + digest: data for digest, data in blobs.items()})


async def missing_blobs(store: Store, digests: Sequence[str]) -> list[str]:
    pipeline = store.redis.pipeline(transaction=False)
    for digest in digests:
        pipeline.exists(_BLOB + digest)
    stored = await pipeline.execute()
    return [digest for digest, exists in zip(digests, stored, strict=True) if not exists]


async def _get_stored(store: Store, prefix: str, names: Sequence[str]) -> dict[str, bytes]:
    values = await store.redis.mget([prefix + name for name in names]) if names else []
    return Found((name, data) for name, data in zip(names, values, strict=True) if data is not None)

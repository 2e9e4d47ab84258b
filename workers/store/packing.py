"""The forms of a stored value, and the files that hold many.

A value in Redis is its own bytes, or starts with a byte that no JSON or image starts with, and
its size. After COMPRESSED comes a zstd frame. After FILED comes a block's address: a file's name,
an offset and a length; and for a long reply, its bill. A file is blocks end to end, each a zstd
frame with a checksum, which holds a MessagePack map from names, such as `reply:KEY`, to values.
"""

import struct
import sys
from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import NamedTuple

import msgspec

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

COMPRESSED, FILED = b"\xc0", b"\xc1"
SUFFIX = ".zst"

_HEAD, _ADDRESS = struct.Struct(">cI"), struct.Struct(">8sQI")
HEAD_BYTES = _HEAD.size
# A whole block is unpacked to read one reply, and an item's replies are often in many blocks.
# Blocks of eight times this size compress only a tenth better.
_BLOCK_BYTES = 16 * 2**10
_LARGEST_VALUE = 512 * 2**20  # As much as Redis takes.
_WITH_CHECKSUM: Mapping[int, int] = {zstd.CompressionParameter.checksum_flag: 1}
_decode_block = msgspec.msgpack.Decoder(dict[str, bytes]).decode


class DamageError(ValueError):
    """The bytes are not those that were written."""


class Block(NamedTuple):
    file: str
    start: int
    length: int


def compress(data: bytes, beside: bytes = b"") -> bytes:
    """Compresses with `beside` as a dictionary. The same `beside` is needed to decompress."""
    return zstd.compress(data, options=_WITH_CHECKSUM, zstd_dict=_prefix(beside))


def decompress(frame: bytes, beside: bytes = b"") -> bytes:
    try:
        reader = zstd.ZstdDecompressor(_prefix(beside))
        data = reader.decompress(frame, 2 * _LARGEST_VALUE)
    except zstd.ZstdError as error:
        raise DamageError(str(error)) from None
    if not reader.eof:
        raise DamageError("it ends early")
    return data


def _prefix(text: bytes) -> "tuple[zstd.ZstdDict, int] | None":
    # zstd needs 8 bytes.
    return zstd.ZstdDict(text, is_raw=True).as_prefix if len(text) >= 8 else None


def compressed(data: bytes) -> bytes:
    return _HEAD.pack(COMPRESSED, len(data)) + compress(data)


def unmistakable(data: bytes) -> bytes:
    """Wraps data whose first byte could be mistaken for the COMPRESSED or FILED mark."""
    return compressed(data) if data[:1] in (COMPRESSED, FILED) else data


def unpacked(value: bytes) -> bytes:
    """The original bytes of a value that is held in Redis, and perhaps compressed."""
    return decompress(value[HEAD_BYTES:]) if value[:1] == COMPRESSED else value


def size_of(head: bytes, length: int) -> int:
    """A value's uncompressed size, from its first bytes and its stored length."""
    is_packed = head[:1] in (COMPRESSED, FILED) and len(head) == HEAD_BYTES
    return int(_HEAD.unpack(head)[1]) if is_packed else length


def address_in(value: bytes) -> bytes:
    return value[HEAD_BYTES : HEAD_BYTES + _ADDRESS.size]


def bill_in(value: bytes) -> bytes:
    return value[HEAD_BYTES + _ADDRESS.size :] if value[:1] == FILED else b""


def block_at(address: bytes) -> Block:
    if len(address) != _ADDRESS.size:
        raise DamageError("its address is cut short")
    file, start, length = _ADDRESS.unpack(address)
    return Block(file.hex() + SUFFIX, start, length)


def by_block(values: Mapping[str, bytes]) -> dict[Block, list[str]]:
    """The names of those values that are addresses, by the block that each points to."""
    by_address = defaultdict(list)
    for name, value in values.items():
        if value[:1] == FILED:
            by_address[address_in(value)].append(name)
    return {block_at(address): names for address, names in by_address.items()}


def pack(file: str, values: Mapping[str, bytes]) -> tuple[bytes, dict[str, bytes]]:
    """Returns a file's bytes, and for each value the address that replaces it in Redis."""
    number, frames, start = bytes.fromhex(file.removesuffix(SUFFIX)), [], 0
    filed: dict[str, bytes] = {}
    for block in _blocks(values):
        frames.append(frame := compress(msgspec.msgpack.encode(block)))
        address = _ADDRESS.pack(number, start, len(frame))
        filed |= {name: _HEAD.pack(FILED, len(data)) + address for name, data in block.items()}
        start += len(frame)
    return b"".join(frames), filed


def _blocks(values: Mapping[str, bytes]) -> Iterator[dict[str, bytes]]:
    block, size = {}, 0
    for name, data in values.items():
        block[name] = data
        if (size := size + len(data)) >= _BLOCK_BYTES:
            yield block
            block, size = {}, 0
    if block:
        yield block


def read_block(frame: bytes) -> dict[str, bytes]:
    try:
        return _decode_block(decompress(frame))
    except msgspec.DecodeError as error:
        raise DamageError(str(error)) from None


def read_file(data: bytes) -> dict[str, bytes]:
    values: dict[str, bytes] = {}
    rest = memoryview(data)
    while rest:
        try:
            length = zstd.get_frame_size(rest)
        except zstd.ZstdError as error:
            raise DamageError(str(error)) from None
        values |= read_block(bytes(rest[:length]))
        rest = rest[length:]
    return values

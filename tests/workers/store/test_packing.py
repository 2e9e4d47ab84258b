"""The files in which replies rest give back what was put in, or say that they are damaged."""

from contextlib import suppress

from hypothesis import given
from hypothesis import strategies as st

from evalq.workers.store import packing
from evalq.workers.store.packing import COMPRESSED, FILED, DamageError

FILE = "0123456789abcdef.zst"
# Some fill a block, and some start as a packed value does.
VALUE = st.builds(
    lambda start, piece, times: start + piece * times,
    st.sampled_from([b"", COMPRESSED, FILED]),
    st.binary(max_size=20),
    st.sampled_from([1, 20_000]),
)
VALUES = st.dictionaries(st.text(max_size=8), VALUE, min_size=1, max_size=6)


@given(VALUES)
def test_any_value_is_read_back_from_redis_from_its_block_and_from_its_file(values):
    data, filed = packing.pack(FILE, values)

    assert packing.read_file(data) == values
    for name, value in values.items():
        file, start, length = packing.block_at(packing.address_in(filed[name]))
        assert (file, packing.read_block(data[start : start + length])[name]) == (FILE, value)
        assert packing.size_of(filed[name][: packing.HEAD_BYTES], len(filed[name])) == len(value)
        assert packing.unpacked(packing.unmistakable(value)) == value


@given(VALUES, st.data())
def test_a_changed_byte_never_gives_another_value(values, drawn):
    data = bytearray(packing.pack(FILE, values)[0])
    data[drawn.draw(st.sampled_from(range(len(data))))] ^= drawn.draw(st.integers(1, 255))

    with suppress(DamageError):
        assert packing.read_file(bytes(data)) == values

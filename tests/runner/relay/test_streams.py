"""A stream that the relay writes from a response says all that the response says."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from evalq.providers.simulator.exchange import SimulatedAnswer
from evalq.runner.relay.streams import KEEP_ALIVES, as_stream
from tests.providers.test_streams import DIALECTS, comparable
from tests.support.providers import read, read_events

WITH_USAGE = {"stream_options": {"include_usage": True}}
PIECES = [*'a é😀"\n\r\\:\u2028\x00', "data: [DONE]", "\n\n", "event: error"]
TEXTS = st.lists(st.sampled_from(PIECES), max_size=6).map("".join)
CALLS = st.fixed_dictionaries(
    {"name": st.just("check"), "arguments": st.dictionaries(TEXTS, TEXTS, max_size=2)}
)
ANSWERS = st.builds(
    SimulatedAnswer,
    model=st.just("m"),
    text=TEXTS,
    calls=st.lists(CALLS, max_size=3),
    input_tokens=st.integers(10, 99),
    visible_tokens=st.integers(1, 99),
    reasoning_tokens=st.integers(0, 9),
    cached_tokens=st.integers(0, 9),
    truncated=st.booleans(),
)


@pytest.mark.parametrize("protocol", KEEP_ALIVES)
@settings(max_examples=50)
@given(answer=ANSWERS, waits=st.integers(0, 2))
def test_a_stream_is_read_as_the_response_that_it_was_written_from(protocol, answer, waits):
    response = DIALECTS[protocol].write(answer)

    stream = KEEP_ALIVES[protocol] * waits + as_stream(protocol, response, WITH_USAGE)

    assert comparable(read_events(protocol, stream)) == comparable(read(protocol, response))

"""Any Chat Completions request is translated into one that can be sent, or gets a 400."""

import msgspec
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from evalq.providers.client import request_body
from evalq.providers.messages import Reply, ToolCall
from evalq.providers.model import Quirks
from evalq.runner.relay.errors import RequestError
from evalq.runner.relay.translation import Translator
from evalq.workers.job import StoredReply, Task
from evalq.workers.waiting import Settled
from tests.support.providers import IMAGE, IMAGES, model, read
from tests.support.wrong_values import spoiled

PROTOCOLS = ["openai-responses", "anthropic", "gemini", "bedrock-converse"]
PICTURE = {"url": f"data:image/png;base64,{IMAGES[IMAGE.digest].decode()}"}
SCHEMA = {"type": "object", "properties": {"up": {"type": "boolean"}}, "required": ["up"]}
CALL = {"id": "c1", "type": "function", "function": {"name": "check", "arguments": '{"up": true}'}}
REQUEST = {
    "messages": [
        {"role": "system", "content": "Be brief."},
        {
            "role": "user",
            "content": [
                {"type": "image_url", "image_url": PICTURE},
                {"type": "text", "text": "Up?"},
            ],
        },
        {"role": "assistant", "content": None, "tool_calls": [CALL]},
        {"role": "tool", "tool_call_id": "c1", "content": "97% full"},
    ],
    "tools": [
        {
            "type": "function",
            "function": {"name": "check", "description": "Checks.", "parameters": SCHEMA},
        }
    ],
    "tool_choice": {"type": "function", "function": {"name": "check"}},
    "response_format": {"type": "json_schema", "json_schema": {"name": "a", "schema": SCHEMA}},
    "parallel_tool_calls": True,
    "max_tokens": 2000,
    "temperature": 0.5,
    "top_p": 0.9,
    "seed": 1,
    "stop": ["END"],
    "reasoning_effort": "low",
    "n": 1,
}


def with_schema(schema):
    return {"response_format": {"type": "json_schema", "json_schema": {"schema": schema}}}


def sent(protocol, body, **fields):
    """What a worker sends to the provider, after it has read the task back from the store."""
    ready = Translator(lambda it: it).prepare(model(protocol), body)
    task = msgspec.json.decode(msgspec.json.encode(ready.task), type=Task)
    images = dict.fromkeys(ready.images, IMAGES[IMAGE.digest])
    asked = model(protocol, task.params, **fields)
    return msgspec.json.encode(request_body(asked, task.prompt, images, None))


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_the_request_that_is_spoiled_below_is_valid(protocol):
    assert b"97% full" in sent(protocol, REQUEST)


@pytest.mark.parametrize("protocol", PROTOCOLS)
@settings(max_examples=150)
@given(body=spoiled(REQUEST))
@example(body=REQUEST | with_schema({"type": "object", "properties": None, "required": None}))
@example(body=REQUEST | with_schema({"type": "object", "required": [[]]}))
def test_a_request_with_any_wrong_value_can_be_sent_or_gets_a_400(protocol, body):
    try:
        assert isinstance(msgspec.json.decode(sent(protocol, body)), dict)
    except RequestError as error:
        assert error.status == 400


def test_a_schema_is_put_in_words_also_where_there_is_only_a_system_message():
    body = {"messages": REQUEST["messages"][:1]} | with_schema(SCHEMA)

    assert b"JSON Schema" in sent("anthropic", body, quirks=Quirks(schema_form="json_mode"))


@given(
    text=st.text(min_size=1).filter(lambda it: it == it.strip()),
    stop=st.sampled_from(["done", "truncated", "refused"]),
    arguments=st.lists(st.dictionaries(st.text(max_size=3), st.text(max_size=3)), max_size=2),
)
@settings(max_examples=50)
def test_a_translated_reply_is_read_back_as_it_was(text, stop, arguments):
    written = (msgspec.json.encode(each).decode() for each in arguments)
    calls = tuple(ToolCall(f"c{at}", "check", each) for at, each in enumerate(written))
    stored = StoredReply(Reply(text, stop=stop, tool_calls=calls), None, None)
    call = Settled(model("anthropic"), None, "0" * 32, stored)

    reply = read("openai-chat", Translator(lambda it: it).response(call))

    assert (reply.text, reply.stop, reply.tool_calls) == (text, stop, calls)

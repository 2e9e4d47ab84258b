"""Chat Completions reaches the models of every other protocol."""

import json

import openai
import pytest

from tests.support.relay import chat
from tests.support.sdks import SCHEMA, SDKS

MOVES = {"moves": [{"right": [{"name": "check", "arguments": {"up": up}} for up in (True, False)]}]}
TOOLS = [{"type": "function", "function": {"name": "check", "parameters": SCHEMA}}]


def _client(opened):
    return openai.AsyncOpenAI(base_url=f"{opened.origin}/v1", api_key=opened.token, max_retries=0)


@pytest.mark.parametrize("vendor", ["ant", "gem"])
async def test_an_image_a_schema_and_an_effort_are_carried(relay, configure, simulator, vendor):
    simulator.put("m", replies=['{"up": true}'], usage={"input": 90, "visible": 9})
    async with relay() as opened, _client(opened) as sdk:
        create = sdk.chat.completions.create
        sdk.chat.completions.create = lambda **it: create(**it | {"model": f"{vendor}/m"})
        assert await SDKS["openai-chat"].look(sdk) == ('{"up": true}', 90, 9)


@pytest.mark.parametrize("vendor", ["ant", "gem"])
async def test_a_tool_loop_keeps_the_vendors_signatures(relay, configure, simulator, vendor):
    """The simulator, as the vendors do, refuses a tool's result without the signed reasoning."""
    hint = {"evalq_hint": {"moves": MOVES["moves"]}}
    inline = json.dumps(hint).replace('": ', '" = ')
    configure(f'[models."{vendor}/m"]\nparams = {{ extra_body = {inline} }}')
    simulator.put("m", reasoning_tokens=20)
    for _ in range(2):
        async with relay() as opened, _client(opened) as sdk:
            usual = {"model": f"{vendor}/m", "tools": TOOLS}
            thread = [{"role": "user", "content": "Is it up?"}]
            choice = (await sdk.chat.completions.create(messages=thread, **usual)).choices[0]
            calls = choice.message.tool_calls
            thread.append(choice.message)
            thread += [{"role": "tool", "tool_call_id": it.id, "content": "ok"} for it in calls]
            await sdk.chat.completions.create(messages=thread, **usual)
        assert choice.finish_reason == "tool_calls"
        assert [json.loads(it.function.arguments)["up"] for it in calls] == [True, False]
        assert simulator.account("m")["requests"] == 2


async def test_parameters_get_the_vendors_names(relay, provider):
    forced = {"type": "function", "function": {"name": "check"}}
    asked = {
        "temperature": 0.5,
        "stop": "END",
        "max_tokens": 9,
        "tools": TOOLS,
        "n": 1,
        "user": "u",
    }
    async with relay() as opened:
        assert await opened.says(model="ant/m", tool_choice=forced, **asked) == "reply 1"
        assert await opened.says(model="gem/m", tool_choice="required", **asked) == "reply 2"
    claude, gemini = provider.bodies
    assert (claude["temperature"], claude["stop_sequences"], claude["max_tokens"]) == (
        0.5,
        ["END"],
        9,
    )
    assert claude["tool_choice"] == {"type": "tool", "name": "check"}
    config = {"maxOutputTokens": 9, "temperature": 0.5, "stopSequences": ["END"]}
    assert gemini["generationConfig"] == config
    assert gemini["toolConfig"] == {"functionCallingConfig": {"mode": "ANY"}}


async def test_a_feature_that_cannot_be_carried_is_named(relay, provider):
    linked = [{"type": "image_url", "image_url": {"url": f"{provider.url}/a.png"}}]
    features = {
        "`n`": {"n": 2},
        "`logprobs`": {"logprobs": True},
        "`logit_bias`": {"logit_bias": {"1": 5}},
        "`brand_new`": {"brand_new": 1},
        "`json_object`": {"response_format": {"type": "json_object"}},
        "`custom`": {"tools": [{"type": "custom"}]},
        "`image_url`": {"messages": [{"role": "user", "content": linked}]},
        "`input_audio`": {"messages": [{"role": "user", "content": [{"type": "input_audio"}]}]},
        "no valid Chat Completions request": {"messages": [{"role": "user", "content": [5]}]},
        "$.temperature": {"temperature": "hot"},
    }
    async with relay() as opened:
        for name, fields in features.items():
            assert name in await opened.refuses(chat(model="ant/m") | fields)
    assert not provider.requests


async def test_a_server_with_only_responses_is_reached_too(relay, provider):
    def only_responses(path, body):
        return provider.numbered(path, body) if path.endswith("responses") else (404, {})

    provider.answer = only_responses
    async with relay() as opened:
        assert [await opened.says(model="resp/m") for _ in range(2)] == ["reply 2", "reply 3"]

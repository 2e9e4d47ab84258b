"""The vendors' SDKs talk to the simulator, and the adapters must send what the SDKs sent."""

import msgspec
import pytest
from aiohttp import web

from evalq.providers.messages import Guess, Hint, Message, Prompt, Text, Tool, ToolResult
from evalq.providers.model import Params
from tests.support.providers import IMAGE, IMAGES, KEY, access, answering, model
from tests.support.simulator import PROTOCOLS

pytestmark = pytest.mark.parametrize("protocol", PROTOCOLS)

HINT = Hint(moves=(Guess([{"name": "check", "arguments": {"up": up}} for up in (True, False)]),))


@pytest.fixture
def sdks():
    from tests.support import sdks  # The SDKs take seconds to import.

    return sdks


@pytest.fixture
async def tapped(simulator, client):
    """The simulator behind a server that keeps each request."""

    async def forward(request):
        async with client._session.post(
            simulator.url + request.path, data=await request.read(), headers=request.headers
        ) as response:
            body = await response.read()
        return web.Response(status=response.status, body=body, content_type="application/json")

    async with answering(forward) as opened:
        yield opened


def as_google_reads_it(value):
    """Its JSON takes either spelling of a field, and either base64 alphabet."""
    if isinstance(value, list):
        return list(map(as_google_reads_it, value))
    if isinstance(value, dict):
        return {name.replace("_", "").lower(): as_google_reads_it(v) for name, v in value.items()}
    return value.replace("-", "+").replace("_", "/") if isinstance(value, str) else value


def assert_alike(protocol, theirs, ours):
    plain = as_google_reads_it if protocol == "gemini" else lambda body: body
    assert plain(ours.body) == plain(theirs.body)
    assert ours.target == theirs.target
    assert ours.headers.get("anthropic-version") == theirs.headers.get("anthropic-version")
    [key_header] = [name for name, value in ours.headers.items() if KEY in value]
    # Anthropic takes either header: its documentation has this one, and its SDK the other.
    assert key_header == "x-api-key" or theirs.headers[key_header] == ours.headers[key_header]


async def test_an_image_question_is_sent_and_read_as_the_sdk_does(
    protocol, sdks, tapped, client, simulator
):
    url, seen = tapped
    simulator.put("m", usage={"input": 1000, "cached": 900, "visible": 10, "reasoning": 990})
    sdk = sdks.SDKS[protocol]
    heard = await sdk.look(sdk.connect(url))

    prompt = Prompt((Message("user", (IMAGE, Text(sdks.ASK))),), sdks.SYSTEM, sdks.SCHEMA)
    asked = model(protocol, Params(sdks.CAP, effort="low"))
    reply, _ = await client.send(asked, access(f"{url}/v1"), prompt, IMAGES)

    assert_alike(protocol, *seen)
    ours = (reply.text, reply.usage.input_tokens, reply.usage.output_tokens)
    assert ours == heard == ('{"up":true}', 1000, 1000)


async def test_a_tool_loop_sends_back_what_the_sdk_does(protocol, sdks, tapped, client, simulator):
    url, seen = tapped
    simulator.put("m")
    sdk = sdks.SDKS[protocol]
    arguments = await sdk.loop(sdk.connect(url), {"evalq_hint": msgspec.to_builtins(HINT)})

    asked = model(protocol, Params(sdks.CAP), provider="sim")
    tools = (Tool(**sdks.TOOL, parameters=sdks.SCHEMA),)
    thread = (Message("user", (Text(sdks.ASK),)),)
    first, _ = await client.send(asked, access(f"{url}/v1"), Prompt(thread, tools=tools), {}, HINT)
    results = tuple(ToolResult(call.id, call.name, sdks.RESULT) for call in first.tool_calls)
    thread += (Message("assistant", first.tool_calls, first.native), Message("user", results))
    last, _ = await client.send(asked, access(f"{url}/v1"), Prompt(thread, tools=tools), {}, HINT)

    assert [msgspec.json.decode(call.arguments) for call in first.tool_calls] == arguments
    assert arguments == [{"up": True}, {"up": False}]
    assert (last.stop, last.tool_calls) == ("done", ())
    for theirs, ours in zip(seen[:2], seen[2:], strict=True):
        assert_alike(protocol, theirs, ours)


@pytest.mark.parametrize(("fault", "status"), [("rate_limit", 429), ("unknown_model", 404)])
async def test_the_sdk_takes_the_simulators_refusals_for_its_vendors(
    protocol, sdks, simulator, fault, status
):
    simulator.put("m", script=[fault])
    sdk = sdks.SDKS[protocol]
    errors = (sdks.openai.APIStatusError, sdks.anthropic.APIStatusError, sdks.genai.errors.APIError)
    with pytest.raises(errors) as raised:
        await sdk.look(sdk.connect(simulator.url))

    assert (getattr(raised.value, "status_code", None) or raised.value.code) == status

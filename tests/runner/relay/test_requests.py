"""What reaches the provider, what comes back, and what the relay refuses."""

import asyncio
import io
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from evalq.providers.model import DEFAULT_OUTPUT_CAP
from evalq.runner.relay import endpoint
from evalq.runner.relay.readable import readable
from evalq.runner.runs.results.transcript import prompt_text
from tests.runner.relay.conftest import KEY
from tests.support.relay import CHAT, MESSAGES, RESPONSES, chat, gemini_path

CONTENTS = {"contents": [{"role": "user", "parts": [{"text": "Hello?"}]}]}
ODD = {"x_new": {"b": [1.5, None, "é\u2028"], "a": 10**20}}
CAP = DEFAULT_OUTPUT_CAP
# The path, the body, the path at the provider, and what evalq changes in the body.
WHOLE = [
    (CHAT, chat(), CHAT, {"model": "m", "max_tokens": CAP}),
    (CHAT, chat(max_completion_tokens=7, n=2), CHAT, {"model": "m"}),
    (CHAT, chat(model="resp/m", max_tokens=7), CHAT, {"model": "m"}),
    (
        RESPONSES,
        {"model": "lab/m", "input": "?"},
        RESPONSES,
        {"model": "m", "max_output_tokens": CAP},
    ),
    (MESSAGES, chat(model="ant/m", max_tokens=7), MESSAGES, {"model": "m"}),
    (
        gemini_path("gem/m"),
        CONTENTS | {"generationConfig": {"topK": 3}},
        "/v1/models/m:generateContent",
        {"generationConfig": {"topK": 3, "maxOutputTokens": CAP}},
    ),
]


async def test_a_body_and_its_reply_pass_as_they_are(relay, provider):
    provider.answer = lambda path, body: provider.numbered(path, body) | ODD
    async with relay() as opened:
        for path, body, theirs, changed in WHOLE:
            reply = await opened.post(body | ODD | {"stream": False}, path)
            sent_to, headers, sent = provider.requests[-1]
            assert (sent_to, sent) == (theirs, body | ODD | changed)
            assert reply == provider.answer(theirs, sent)
            assert KEY in str(headers) and opened.token not in str(headers)


async def test_a_beta_header_is_passed_on_and_tells_requests_apart(relay, provider):
    for headers in ({}, {"anthropic-beta": "x-1", "anthropic-version": "2023-06-01"}):
        async with relay() as opened:
            await opened.post(chat(model="ant/m"), MESSAGES, headers=headers)
    assert headers.items() <= dict(provider.requests[1][1]).items()


async def test_the_settings_in_a_models_name_are_sent(relay, provider):
    async with relay() as opened:
        await opened.says(model="lab/m@low@temperature=0.5", temperature=1, max_tokens=9)
    assert provider.bodies == [
        chat(model="m", temperature=0.5, max_tokens=9, reasoning_effort="low")
    ]


async def test_a_reply_that_the_default_cap_cut_off_is_asked_for_again(relay, simulator):
    simulator.put("m", usage={"input": 5, "visible": 20_000})
    for _ in range(2):
        async with relay() as opened:
            uncapped, capped = [await opened.post(chat(**it)) for it in ({}, {"max_tokens": 50})]
        assert [it["choices"][0]["finish_reason"] for it in (uncapped, capped)] == [
            "stop",
            "length",
        ]
        assert simulator.account("m")["requests"] == 3


async def test_kaggle_gets_the_cost_as_an_object(relay, provider):
    def with_a_cost(path, body):
        reply = provider.numbered(path, body)
        return reply | {"usage": reply.get("usage", {}) | {"cost": 0.5}}

    provider.answer = with_a_cost
    async with relay() as opened:
        reply = await opened.post(chat(), "/openapi/chat/completions")
        await opened.post(CONTENTS, "/genai/v1/models/gem/m:generateContent")
    costs = {"input_tokens_cost_nanodollars": 10_000, "output_tokens_cost_nanodollars": 20_000}
    assert reply["usage"]["cost"] == costs


async def test_a_providers_400_goes_back_and_never_stops_the_run(relay, provider):
    error = {"error": {"message": f"no such thing, {KEY}", "code": "unsupported_parameter"}}
    provider.answer = lambda *_: (400, error)
    async with relay() as opened:
        for number in range(25):
            said = await opened.post(chat(str(number), stream=number % 2 == 0), status=400)
            assert said == json.loads(json.dumps(error).replace(KEY, "[hidden]"))
        provider.answer = provider.numbered
        assert await opened.says() == "reply 26"
    assert (opened.status.state, opened.status.failed) == ("done", 25)


async def test_a_waiting_stream_gets_keep_alives_and_then_any_error(relay, provider, monkeypatch):
    monkeypatch.setattr(endpoint, "_FIRST_KEEP_ALIVE_S", 0.01)
    provider.answer = lambda *_: (400, {"error": {"message": "too long"}})
    provider.gate.clear()
    async with relay() as opened, opened.request("POST", CHAT, json=chat(stream=True)) as response:
        assert await response.content.readline() == b": keep-alive\n"
        provider.gate.set()
        assert (await response.text()).endswith('data: {"error":{"message":"too long"}}\n\n')


async def test_a_reply_that_had_to_be_streamed_to_evalq_comes_whole(relay, configure, simulator):
    configure('[models."lab/m"]\nstream = true')
    simulator.put("m", replies=["Yes."])
    async with relay() as opened:
        reply = await opened.post(chat())
    assert reply["object"] == "chat.completion"
    assert (reply["choices"][0]["index"], reply["choices"][0]["message"]["content"]) == (0, "Yes.")


async def test_every_route_needs_the_runs_token(relay, provider):
    async with relay() as earlier:
        pass
    async with relay() as opened:
        assert opened.origin.startswith("http://127.0.0.1:")
        for token in ("", KEY, earlier.token, opened.token[:-1]):
            for method, path in (("POST", CHAT), ("GET", "/v1/models"), ("GET", "/")):
                wrong = {"Authorization": f"Bearer {token}".strip()}
                async with opened.request(method, path, wrong, json=chat()) as response:
                    assert response.status == 401
        path = f"{gemini_path('gem/m')}?key={opened.token}"
        await opened.post(CONTENTS, path, headers={"Authorization": "none"})
    assert len(provider.requests) == 1


async def test_what_the_relay_cannot_serve_is_refused_in_plain_words(
    relay, provider, configure, evalq
):
    evalq.write("app.py", "open(__file__ + '.loaded', 'w')\ndef f(prompt): return ''")
    free = f'[providers.free]\nprotocol = "openai-chat"\nbase_url = "{provider.url}"\n'
    configure(f'{free}[models.mine]\nurl = "{provider.url}/app"\n', provider.url)
    refusals = [
        (chat(model="mine"), CHAT, 400, "is an app"),
        (chat(model=f"{evalq.folder}/app.py:f"), CHAT, 400, "is an app"),
        (chat(model="all"), CHAT, 400, "Name one"),
        (chat(model="lab/*"), CHAT, 400, "Name one"),
        (chat(model="lab/a,lab/b"), CHAT, 400, "Name one"),
        (chat(model="nope"), CHAT, 400, "There is no model nope"),
        (chat(model="nowhere/m"), CHAT, 400, "There is no provider nowhere"),
        (chat(model=f"{provider.url}/v1"), CHAT, 400, "evalq"),
        (chat(model="run:none"), CHAT, 400, "no run named none"),
        (chat(model=7), CHAT, 400, "`model`"),
        (chat(model="free/m"), CHAT, 400, "price is unknown"),
        (chat(max_tokens="many"), CHAT, 400, "`max_tokens` must be a number"),
        (chat(f"My key is {KEY}."), CHAT, 400, "holds a secret"),
        (chat(), MESSAGES, 400, "lab/m speaks the openai-chat protocol"),
        (chat(background=True), RESPONSES, 400, "`background`"),
        ([1], CHAT, 400, "JSON object"),
        (chat(), "/v1/files", 404, "no route POST /v1/files"),
        (chat(), "/v1/completions", 404, "Chat Completions"),
        (chat(), gemini_path("gem/m", "predict"), 404, "no route"),
    ]
    async with relay(budget=1) as opened:
        for body, path, status, words in refusals:
            assert words in await opened.refuses(body, path, status)
        for data in (b"", b"{", b"\xff", b"[" * 100_000, b'{"messages":' + b"[" * 900 + b"]" * 900):
            async with opened.request("POST", CHAT, data=data) as response:
                assert response.status == 400
    assert not provider.requests and not opened.status.readings
    assert not (evalq.folder / "app.py.loaded").exists()
    assert any("is an app" in each for each in opened.warnings)


async def test_simulate_reaches_no_real_model(relay, provider):
    async with relay(simulate=True) as opened:
        assert "--simulate calls no real model" in await opened.refuses(chat())
    assert not provider.requests


@pytest.mark.parametrize("chunked", [False, True])
async def test_a_body_has_a_size_limit(relay, provider, monkeypatch, chunked):
    monkeypatch.setattr(endpoint, "MAX_BODY_BYTES", 2**20)
    data = io.BytesIO(json.dumps(chat("x" * 2**20)).encode())
    async with relay() as opened:
        async with opened.request("POST", CHAT, data=data, chunked=chunked or None) as response:
            assert (response.status, "1 MB" in await response.text()) == (413, True)
        await asyncio.wait_for(opened.says(), 30)


def test_a_request_reads_as_its_text():
    call = {"id": "1", "type": "function", "function": {"name": "f", "arguments": '{"a":1}'}}
    turns = [
        {"role": "system", "content": "Be brief."},
        {"role": "user", "content": [{"type": "image_url"}, {"type": "text", "text": "What?"}]},
        {"role": "assistant", "content": None, "tool_calls": [call]},
        {"role": "tool", "tool_call_id": "1", "content": "42"},
    ]
    assert prompt_text(readable({"messages": turns})) == (
        '[system]\nBe brief.\n\n[user]\n<image>\nWhat?\n\n[assistant]\nf({"a":1})\n\n[user]\n42'
    )


_NAMES = st.sampled_from(
    [
        "messages",
        "input",
        "contents",
        "system",
        "tools",
        "role",
        "type",
        "content",
        "text",
        "parts",
        "function",
        "inlineData",
        "functionCall",
        "functionResponse",
        "functionDeclarations",
        "name",
        "image",
        "tool_use",
    ]
)
_JSON = st.recursive(
    st.none() | st.integers() | _NAMES,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(_NAMES, inner, max_size=4),
    max_leaves=12,
)


@given(st.dictionaries(_NAMES, _JSON, max_size=4))
def test_any_json_can_be_read(body):
    assert prompt_text(readable(body))

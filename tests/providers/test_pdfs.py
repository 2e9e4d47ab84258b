"""A PDF is sent as each vendor's SDK sends it, and is counted and limited by its rules."""

import asyncio
import base64
import json
from contextlib import closing

import pytest
from aiohttp import web

from evalq.providers.client import request_body
from evalq.providers.keys import prompt_digest
from evalq.providers.messages import PDF, Image, Message, Prompt, Text
from evalq.providers.model import Params, Quirks
from evalq.providers.tokens import input_tokens, pdf_problem
from tests.providers.test_sdk_contract import as_google_reads_it
from tests.support.clouds import AWS_KEYS, NO_METADATA, converse_reply
from tests.support.pdfs import pdf_of
from tests.support.providers import IMAGE, access, answering, model, read

ASK, CAP, CLAUDE = "What is the total?", 500, "anthropic.claude-sonnet-4-6"
DATA = pdf_of("Total: 12.50")
BASE64 = base64.b64encode(DATA).decode()
DOCUMENT = Image("0123456789abcdef", PDF, 0, 0, len(DATA), pages=1)
FILES = {DOCUMENT.digest: BASE64.encode()}
QUESTION = Prompt((Message("user", (DOCUMENT, Text(ASK))),))
FILE = {"filename": "01234567.pdf", "file_data": f"data:application/pdf;base64,{BASE64}"}
# One body that each protocol can read its own reply from.
ANY_REPLY = converse_reply({"text": "12.50"}) | {
    "content": [{"type": "text", "text": "12.50"}],
    "candidates": [{"content": {"parts": [{"text": "12.50"}]}, "finishReason": "STOP"}],
    "choices": [{"message": {"content": "12.50"}, "finish_reason": "stop"}],
}


def checked(kind, value):
    """The SDKs send any dict as it is, so it is checked against their types, field by field."""
    from pydantic import TypeAdapter

    assert TypeAdapter(kind).validate_python(value) == value  # This drops an unknown field.
    return value


async def chat(sdks, url):
    from openai.types.chat import ChatCompletionContentPartParam

    file = checked(ChatCompletionContentPartParam, {"type": "file", "file": FILE})
    messages = [{"role": "user", "content": [file, {"type": "text", "text": ASK}]}]
    sdk = sdks.openai_client(url)
    await sdk.chat.completions.create(model="m", messages=messages, max_tokens=CAP)


async def responses(sdks, url):
    from openai.types.responses import ResponseInputFileParam

    file = checked(ResponseInputFileParam, {"type": "input_file", **FILE})
    messages = [{"role": "user", "content": [file, {"type": "input_text", "text": ASK}]}]
    sdk = sdks.openai_client(url)
    await sdk.responses.create(model="m", input=messages, store=False, max_output_tokens=CAP)


async def messages(sdks, url):
    from anthropic.types import DocumentBlockParam

    source = {"type": "base64", "media_type": "application/pdf", "data": BASE64}
    file = checked(DocumentBlockParam, {"type": "document", "source": source})
    thread = [{"role": "user", "content": [file, {"type": "text", "text": ASK}]}]
    await sdks.anthropic_client(url).messages.create(model="m", messages=thread, max_tokens=CAP)


async def generate_content(sdks, url):
    file = sdks.types.Part.from_bytes(data=DATA, mime_type="application/pdf")
    config = sdks.types.GenerateContentConfig(max_output_tokens=CAP)
    sdk = sdks.gemini_client(url)
    await sdk.models.generate_content(model="m", contents=[file, ASK], config=config)


async def converse(_, url):
    import botocore.session

    document = {"format": "pdf", "name": "Document 1", "source": {"bytes": DATA}}
    content = [{"document": document | {"citations": {"enabled": True}}}, {"text": ASK}]
    create = botocore.session.Session().create_client
    with closing(create("bedrock-runtime", "eu-west-1", endpoint_url=url)) as sdk:
        await asyncio.to_thread(
            sdk.converse,
            modelId=CLAUDE,
            messages=[{"role": "user", "content": content}],
            inferenceConfig={"maxTokens": CAP},
        )


async def any_reply(_):
    return web.json_response(ANY_REPLY)


@pytest.mark.parametrize(
    ("protocol", "with_sdk"),
    [
        ("openai-chat", chat),
        ("openai-responses", responses),
        ("anthropic", messages),
        ("gemini", generate_content),
        ("bedrock-converse", converse),
    ],
)
async def test_a_pdf_is_sent_as_the_sdk_sends_it(protocol, with_sdk, client, monkeypatch):
    from tests.support import sdks  # The SDKs take seconds to import.

    for name, value in (AWS_KEYS | NO_METADATA).items():
        monkeypatch.setenv(name, value)
    asked = model(protocol, Params(CAP), id=CLAUDE if with_sdk is converse else "m")
    async with answering(any_reply) as (url, seen):
        await with_sdk(sdks, url)
        await client.send(asked, access(f"{url}/v1"), QUESTION, FILES)

    plain = as_google_reads_it if protocol == "gemini" else lambda body: body
    theirs, ours = seen
    assert plain(ours.body) == plain(theirs.body)


async def test_claude_on_bedrock_sees_the_pages_and_gets_its_schema_as_text(client):
    schema = {"type": "object", "properties": {"total": {"type": "number"}}}
    prompt = Prompt(QUESTION.messages, schema=schema)
    async with answering(any_reply) as (url, seen):
        for name in (CLAUDE, "qwen.qwen3-vl"):
            await client.send(model("bedrock-converse", id=name), access(url), prompt, FILES)

    claude, other = (json.dumps(each.body) for each in seen)
    assert ("citations" in claude, "outputConfig" in claude) == (True, False)
    assert "properties" in claude
    assert ("citations" in other, "outputConfig" in other) == (False, True)


def test_bedrocks_cited_passages_are_part_of_the_reply():
    cited = {"citationsContent": {"content": [{"text": "12.50"}], "citations": [{"title": "x"}]}}
    body = converse_reply({"text": "It is "}, cited, {"text": "."})

    assert read("bedrock-converse", body).text == "It is 12.50."


def test_bedrocks_documents_have_different_names_even_if_they_are_the_same_file():
    turns = (*QUESTION.messages, Message("assistant", (Text("12"),)), *QUESTION.messages)
    first, _, last = request_body(model("bedrock-converse"), Prompt(turns), FILES, None)["messages"]

    assert first["content"][0]["document"]["name"] != last["content"][0]["document"]["name"]


def test_an_image_has_the_cache_key_that_it_had_before_pdfs():
    prompt = Prompt((Message("user", (IMAGE, Text("Up?"))),))

    assert prompt_digest(prompt) == "d8a7f71da66b604b50640e17442dfd87"


def pdf(pages=1, megabytes=0.1):
    return Image("d", PDF, 0, 0, round(megabytes * 10**6), pages)


def test_a_pdf_is_counted_by_its_pages_and_not_by_its_size():
    def tokens(*files):
        return input_tokens(model("gemini"), Prompt((Message("user", (*files, Text(ASK))),)))

    assert tokens(pdf(pages=10)) == tokens(pdf(pages=10, megabytes=9)) == tokens() + 5600


@pytest.mark.parametrize(
    ("asked", "fitting", "too_much", "words"),
    [
        (model("anthropic"), [pdf(300)] * 2, [pdf(300), pdf(301)], "600 pages"),
        (model("anthropic", quirks=Quirks(most_pdf_pages=100)), [pdf(100)], [pdf(101)], "has 101"),
        (model("gemini"), [pdf(1000)], [pdf(1001)], "1,000 pages"),
        (model("gemini"), [pdf(1, 15)], [pdf(1, 8)] * 2, "15 MB in a request, and this has 16"),
        (model("openai-responses"), [pdf(2000, 50)], [pdf(1, 26)] * 2, "50 MB"),
        (model("bedrock-converse"), [pdf(1, 4.5)] * 5, [pdf()] * 6, "5 PDFs"),
        (model("bedrock-converse"), [pdf(100)], [pdf(1, 4.6)], "4.5 MB in a PDF"),
    ],
)
def test_a_vendors_limits_hold_for_all_the_pdfs_of_a_request(asked, fitting, too_much, words):
    assert pdf_problem(asked, fitting) is None
    assert words in pdf_problem(asked, too_much)

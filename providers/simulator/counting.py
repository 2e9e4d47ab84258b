"""The simulator's routes that write no text: embeddings and token counts."""

import hashlib
from functools import partial

import msgspec
from aiohttp import web

from evalq.providers.simulator import player
from evalq.providers.simulator.dialects import Dialect, chat, generate_content, messages, responses
from evalq.providers.simulator.exchange import Json, Question, RejectedError, SimulatedAnswer
from evalq.providers.simulator.provider import Provider
from evalq.providers.simulator.requests import json_response, read_call, rejection

_DIMENSIONS = 8


def add_counting_routes(app: web.Application, provider: Provider) -> None:
    gemini = "/{version}/models/{model}"
    counts: dict[str, tuple[Dialect, str]] = {
        "/v1/responses/input_tokens": (responses, "input_tokens"),
        "/v1/messages/count_tokens": (messages, "input_tokens"),
        f"{gemini}:countTokens": (generate_content, "totalTokens"),
    }
    for path, (dialect, field) in counts.items():
        app.router.add_post(path, partial(_count, provider, dialect, field))
    for path in ("/v1/embeddings", f"{gemini}:embedContent", f"{gemini}:batchEmbedContents"):
        app.router.add_post(path, partial(_embed, provider))


async def _count(
    provider: Provider, dialect: Dialect, field: str, request: web.Request
) -> web.Response:
    body = {"max_tokens": 1} | await request.json() | dict(request.match_info)
    try:
        model, question = read_call(provider, dialect, body, request)
    except RejectedError as error:
        status, refusal = rejection(dialect, error)
        return json_response(refusal, status)
    model.account.requests += 1
    kind = {"object": "response.input_tokens"} if dialect is responses else {}
    return json_response({**kind, field: player.input_tokens(question)})


async def _embed(provider: Provider, request: web.Request) -> web.Response:
    body: Json = msgspec.json.decode(await request.read(), type=Json) | dict(request.match_info)
    is_geminis = "version" in body
    if (model := provider.models.get(body["model"])) is None:
        status, refusal = (generate_content if is_geminis else chat).refuse(
            "unknown_model", None, None
        )
        return json_response(refusal, status)
    if is_geminis:
        asked: list[Json] = body.get("requests", [body])
        texts = [each["content"]["parts"][0]["text"] for each in asked]
    else:
        texts = [body["input"]] if isinstance(body["input"], str) else list(map(str, body["input"]))
    question = Question(body["model"], texts=texts)
    tokens = player.input_tokens(question)
    model.account.requests += 1
    model.bill(question, SimulatedAnswer(question.model, "", [], tokens, 0))
    vectors = [
        [byte / 256 for byte in hashlib.sha256(it.encode()).digest()[:_DIMENSIONS]] for it in texts
    ]
    if is_geminis:
        listed = [{"values": each} for each in vectors]
        return json_response(
            {"embeddings": listed} if "requests" in body else {"embedding": listed[0]}
        )
    data = [{"object": "embedding", "index": at, "embedding": it} for at, it in enumerate(vectors)]
    usage = {"prompt_tokens": tokens, "total_tokens": tokens}
    return json_response({"object": "list", "model": question.model, "data": data, "usage": usage})

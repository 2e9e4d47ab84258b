"""Reading a request and writing a response, for live calls and batches alike."""

import msgspec
from aiohttp import web

from evalq.providers.messages import Hint
from evalq.providers.simulator.dialects import Dialect
from evalq.providers.simulator.exchange import Json, Question, RejectedError


def json_response(
    body: object, status: int = 200, headers: dict[str, str] | None = None
) -> web.Response:
    data = msgspec.json.encode(body)
    return web.Response(body=data, status=status, headers=headers, content_type="application/json")


def read_question(dialect: Dialect, body: Json, request: web.Request) -> Question:
    try:
        question = dialect.read(body, request.headers)
        question.hint = msgspec.convert(body.get("evalq_hint"), Hint | None)
    except (LookupError, TypeError, AttributeError, msgspec.ValidationError) as error:
        raise RejectedError(f"a field is missing or wrong: {error}") from error
    return question


def api_key(request: web.Request) -> str | None:
    headers = request.headers
    bearer = headers.get("Authorization", "").removeprefix("Bearer ")
    return headers.get("x-api-key") or headers.get("x-goog-api-key") or bearer or None

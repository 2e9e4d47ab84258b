"""Errors, limit headers and schema rules of both OpenAI protocols."""

import math
from collections.abc import Sequence

from evalq.providers.simulator.exchange import Json, Level, Question, RejectedError
from evalq.providers.simulator.meters import Meter
from evalq.providers.simulator.roster import Refusal

_BAD = "invalid_request_error"
_ERRORS: dict[Refusal, tuple[int, str, str | None, str]] = {
    "rate_limit": (429, "requests", "rate_limit_exceeded", "Rate limit reached."),
    "server_error": (500, "server_error", None, "The server had an error."),
    "overloaded": (503, "server_error", "server_is_overloaded", "The server is overloaded."),
    "no_credit": (429, "insufficient_quota", "insufficient_quota", "The credit is used up."),
    "daily_quota": (429, "requests", "rate_limit_exceeded", "Limit on requests per day (RPD)."),
    "bad_key": (401, _BAD, "invalid_api_key", "Incorrect API key provided."),
    "unknown_model": (404, _BAD, "model_not_found", "The model does not exist."),
    "no_vision": (500, "server_error", None, "image input is not supported"),
    "too_long": (400, _BAD, "context_length_exceeded", "The prompt is over the context window."),
    "too_large": (429, "tokens", "rate_limit_exceeded", "Request too large for the TPM limit."),
    "bad_request": (400, _BAD, None, "The request is not valid."),
}


def refuse(refusal: Refusal, wait_s: float | None, meter: Meter | None) -> tuple[int, Json]:
    status, kind, code, message = _ERRORS[refusal]
    return status, {"error": {"message": message, "type": kind, "param": None, "code": code}}


def limit_headers(levels: Sequence[Level], wait_s: float | None) -> dict[str, str]:
    headers = {} if wait_s is None else {"retry-after": str(math.ceil(wait_s))}
    for level in levels:
        headers[f"x-ratelimit-limit-{level.name}"] = f"{level.limit:.0f}"
        headers[f"x-ratelimit-remaining-{level.name}"] = str(int(level.remaining))
        headers[f"x-ratelimit-reset-{level.name}"] = _go_duration(level.reset_s)
    return headers


def read_format(answer_format: Json | None) -> Json | None:
    if not answer_format or "schema" not in answer_format:
        return None
    schema: Json = answer_format["schema"]
    closed = schema.get("additionalProperties") is False
    if answer_format.get("strict") and not (
        closed and set(schema["required"]) == set(schema["properties"])
    ):
        raise RejectedError("a strict schema must be closed and require every property")
    return schema


def read_text(part: Json, question: Question) -> None:
    question.texts.append(part["text"])
    if part.get("prompt_cache_breakpoint"):
        question.breakpoints.append(len(question.texts))


def read_data_url(url: str) -> str:
    prefix, _, data = url.partition(";base64,")
    if not prefix.startswith("data:image/"):
        raise RejectedError("an image must be a base64 data URL")
    return data


def read_file(file: Json) -> str:
    prefix, _, data = str(file["file_data"]).partition(";base64,")
    if prefix != "data:application/pdf" or not file.get("filename"):
        raise RejectedError("a file must be a PDF in a base64 data URL, and have a filename")
    return data


def _go_duration(seconds: float) -> str:
    if seconds < 1:
        return f"{math.ceil(seconds * 1000)}ms"
    minutes, rest = divmod(seconds, 60)
    return f"{minutes:.0f}m{rest:.3f}s" if minutes else f"{rest:.3f}s"

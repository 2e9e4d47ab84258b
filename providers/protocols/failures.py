"""Sorts every provider's errors into the four kinds of failure.

One table serves all protocols, because gateways pass on other vendors' errors. So no phrase in it
may mean two things: "exceeded your current quota" is OpenAI's lack of credit and Gemini's ordinary
rate limit, and is not here.
"""

import re
import time
from collections.abc import Container, Mapping
from typing import NamedTuple

import msgspec
from msgspec.structs import replace

from evalq.providers.clock import next_midnight, next_month
from evalq.providers.errors import Cause, Failure, FailureKind
from evalq.providers.messages import Usage
from evalq.providers.model import Model
from evalq.providers.protocols.limits import retry_after_s

_READ_AT_MOST = 20_000
_CLIENT, _ANY = range(400, 500), range(1000)
_GATEWAY_TIMEOUT = (504, 524)  # The model may have started, and its provider may bill for that.


class _Sign(NamedTuple):
    kind: FailureKind
    cause: Cause
    statuses: Container[int]
    pattern: str = ""


# The first that fits decides.
_SIGNS = (
    _Sign("blocked", "forbidden", range(300, 400)),
    _Sign("transient", "timeout", _GATEWAY_TIMEOUT),
    # Early, since the error quotes the prompt, which may hold any phrase below.
    _Sign("invalid", "filtered", _CLIENT, '"flagged_input"'),
    _Sign("invalid", "too_long", [429], r'"request too large'),
    _Sign("rate_limited", "rate_limit", [402], "openrouter_in_flight_budget"),
    _Sign("blocked", "no_credit", [402]),
    _Sign(
        "blocked",
        "no_credit",
        _CLIENT,
        "insufficient_quota|credit_balance_exhausted|(spend|usage)_limit_(exceeded|reached)"
        "|reached your specified|credit balance is too low|spending cap|prepayment credits"
        "|used all available credits|billing_error",
    ),
    _Sign("blocked", "forbidden", [429], r'"quotavalue": ?"0"'),
    _Sign("blocked", "daily_quota", [429], r"per.?day|daily (quota|limit)|\((rpd|tpd)\)"),
    _Sign("rate_limited", "rate_limit", [429]),
    _Sign("blocked", "bad_key", [401]),
    _Sign(
        "blocked",
        "bad_key",
        _CLIENT,
        "api key not valid|api_key_invalid|(incorrect|invalid).api.key",
    ),
    _Sign(
        "blocked",
        "no_vision",
        _ANY,
        "support image(?!/| format| type)|image inputs? (is|are) not supported"
        "|not a multimodal model"
        "|support (vision|multimodal)|image_url is only supported|required for image input"
        "|image input modality is not enabled",
    ),
    _Sign("blocked", "unknown_model", [404]),
    _Sign("blocked", "unknown_model", _CLIENT, "model_not_found|not a valid model id"),
    _Sign(
        "invalid",
        "filtered",
        _CLIENT,
        "invalid_prompt|bio_policy|content_filter|content_policy|moderation|guardrail|flagged",
    ),
    _Sign("blocked", "bad_key", [403], "permission_denied|api.key"),
    _Sign("blocked", "forbidden", [403, 405, 407]),
    _Sign("blocked", "forbidden", [400], r'failed_precondition|"param": ?"service_tier"'),
    _Sign("invalid", "too_long", [413]),
    _Sign(
        "invalid",
        "too_long",
        _CLIENT,
        "context_length_exceeded|prompt is too long|maximum number of tokens allowed"
        "|maximum context length|exceed_context_size_error",
    ),
    _Sign("transient", "timeout", [408]),
    _Sign("transient", "server_error", [409]),
    _Sign("invalid", "bad_image", _CLIENT, "image"),
    _Sign("invalid", "bad_image", [500], "failed to (load|decode) image|image: unknown format"),
    _Sign("invalid", "bad_request", _CLIENT),
    _Sign("transient", "server_error", _ANY),
)
_STATUS_OF_CODE = (
    ("rate_limit|slow_down|resource_exhausted|insufficient_quota", 429),
    ("billing_error|credit_balance|(spend|usage)_limit", 402),
    ("authentication_error|invalid_api_key", 401),
    ("permission_", 403),
    ("not_found_error", 404),
    ("invalid_|image_|_policy|content_filter|context_length|model_not_found", 400),
)


def failure_of(model: Model, status: int, headers: Mapping[str, str], body: bytes) -> Failure:
    """Its message is the provider's, whole: the client shortens it once secrets are out."""
    text = body[:_READ_AT_MOST].decode(errors="replace")
    lowered = text.lower()
    kind, cause, _, _ = next(
        sign for sign in _SIGNS if status in sign.statuses and re.search(sign.pattern, lowered)
    )
    advice = headers.get("x-should-retry")
    if advice == "true" and kind == "invalid":
        kind, cause = "transient", "server_error"
    elif advice == "false" and kind == "transient":
        kind = "invalid"
    message = "a redirect, which is not followed; correct base_url" if status < 400 else _said(text)
    wait_s = retry_after_s(headers, text)
    until = None
    if cause == "daily_quota":
        # Gemini's daily refusal carries a delay that says nothing of the day.
        named = wait_s and "quotaid" not in lowered
        until = time.time() + wait_s if named and wait_s else _end_of_day(model, lowered)
    elif "enforced_spend_limit_reached" in lowered:
        until = next_month()
    maybe_billed = status in _GATEWAY_TIMEOUT
    return Failure(kind, cause, f"HTTP {status}: {message}", wait_s, until, maybe_billed)


def failure_inside_200(model: Model, error: object, usage: Usage | None) -> Failure:
    details = error if isinstance(error, dict) else {"message": error}
    names = f"{details.get('code')} {details.get('type')} {details.get('status')}".lower()
    if number := re.match(r"[45]\d\d ", names):
        code = int(number[0])
    else:
        code = next((status for sign, status in _STATUS_OF_CODE if re.search(sign, names)), 500)
    failure = failure_of(model, code, {}, msgspec.json.encode({"error": details}))
    message, maybe_billed = failure.message.partition(": ")[2], failure.maybe_billed and not usage
    return replace(failure, message=message, usage=usage, maybe_billed=maybe_billed)


def _end_of_day(model: Model, lowered: str) -> float:
    pacific = "quotaid" in lowered
    return next_midnight("America/Los_Angeles" if pacific else model.quirks.quota_timezone)


def _said(text: str) -> str:
    try:
        said = msgspec.json.decode(text)
    except (msgspec.DecodeError, RecursionError):
        return re.sub(r"<[^<>]*>", " ", text).strip() or "no message"
    while not isinstance(said, str):
        if isinstance(said, list) and said:
            said = said[0]
        elif isinstance(said, dict):
            said = said.get("error") or said.get("message") or said.get("detail")
        else:
            return text
    return said
